//! Reads a store that this user cannot write, such as a backup on a read-only volume, without changing any file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::errors::failed;
use super::schema;
use crate::api::Result;

/// What a command reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Log,
    /// A search first adds the newest messages to the index, so it has to write.
    SearchIndex,
}

pub(super) enum Source {
    /// The file holds everything, in today's format, and is read where it is.
    InPlace,
    /// Reading means writing: to take in a journal, to migrate the store or to complete its index.
    Copy(ScratchCopy),
}

/// A copy of the store in a private folder, which is removed when this is dropped.
pub(super) struct ScratchCopy(TempDir);

impl Source {
    /// Gives nothing for a store that can be written, or does not exist. This process must not have connected to the
    /// store yet, because closing a handle on the file would release that connection's locks.
    pub fn of(path: &Path, needs: Needs) -> Result<Option<Source>> {
        // The journal lies beside the file itself, and not beside a link to it.
        let Some(file) = path.canonicalize().ok().filter(|file| file.is_file() && is_read_only(file)) else {
            return Ok(None);
        };
        let has_journal = journal_of(&file).metadata().is_ok_and(|journal| journal.len() > 0);
        if needs == Needs::Log && !has_journal && schema::open_immutable(&file).is_ok() {
            return Ok(Some(Source::InPlace));
        }
        let copy = ScratchCopy::of(&file, has_journal).map_err(|error| {
            failed(format!("{} is read-only, and could not be copied to a temporary folder: {error}", path.display()))
        })?;
        Ok(Some(Source::Copy(copy)))
    }
}

impl ScratchCopy {
    fn of(store: &Path, has_journal: bool) -> io::Result<ScratchCopy> {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let copy = ScratchCopy(folder.prefix("compactd-").tempdir()?);
        // `fs::copy` would make the copy read-only too.
        let copy_bytes = |from: &Path, to: &Path| io::copy(&mut File::open(from)?, &mut File::create(to)?);
        copy_bytes(store, &copy.path())?;
        if has_journal {
            copy_bytes(&journal_of(store), &journal_of(&copy.path()))?;
        }
        Ok(copy)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("store.db")
    }
}

/// SQLite has to write the file, and to create its journal in the same folder.
fn is_read_only(file: &Path) -> bool {
    let is_refused =
        |error: io::Error| matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
    File::options().write(true).open(file).is_err_and(is_refused)
        || file.parent().is_some_and(|folder| tempfile::tempfile_in(folder).is_err_and(is_refused))
}

fn journal_of(store: &Path) -> PathBuf {
    let mut name = store.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}
