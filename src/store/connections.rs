//! The connections to the store's file. Each thread that needs one takes its own, so no read waits for a write.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::failed;
use super::schema::{self, PATIENCE_MS, wait_briefly};
use crate::api::{Error, ErrorKind, Result};
use crate::config::Durability;

pub(super) struct Connections {
    pub path: PathBuf,
    durability: Durability,
    may_create: bool,
    /// The last one used is used next, since it has the warmest cache.
    idle: Mutex<Vec<Open>>,
    /// Each failure closes the connections, so that the next request meets the file as it is by then.
    pub failures: AtomicU64,
}

struct Open {
    connection: Connection,
    patience_ms: Arc<AtomicI32>,
    file: Option<FileId>,
}

impl Connections {
    pub fn new(path: PathBuf, durability: Durability) -> Connections {
        Connections { path, durability, may_create: true, idle: Mutex::default(), failures: 0.into() }
    }

    pub fn without_creating(&self) -> Connections {
        Connections { may_create: false, ..Connections::new(self.path.clone(), self.durability) }
    }

    /// Runs `work` on a connection that waits about `patience_ms` for a lock.
    pub fn with<T>(&self, patience_ms: i32, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let (idle, failures) = (self.idle.lock().pop(), self.failures.load(Relaxed));
        let open = idle.map_or_else(|| self.open(), Ok).map_err(|error| self.close_all(error))?;
        // SQLite would go on writing to a file that has no name, and all of it would be lost.
        if open.file != file_id(&self.path) {
            return Err(
                self.close_all(failed("it was moved, replaced or deleted while in use. Open the session again"))
            );
        }
        open.patience_ms.store(patience_ms, Relaxed);
        match work(&open.connection) {
            Err(error) if error.kind == ErrorKind::StoreFailed => Err(self.close_all(error)),
            outcome => {
                self.idle.lock().extend((self.failures.load(Relaxed) == failures).then_some(open));
                outcome
            }
        }
    }

    fn open(&self) -> Result<Open> {
        if self.may_create {
            schema::create_private(&self.path).map_err(failed)?;
        }
        let mut connection = schema::open(&self.path, self.durability)?;
        let patience_ms = Arc::new(AtomicI32::new(PATIENCE_MS));
        let patience = patience_ms.clone();
        connection.busy_handler(Some(move |attempts| attempts < patience.load(Relaxed) && wait_briefly(attempts)))?;
        Ok(Open { connection, patience_ms, file: file_id(&self.path) })
    }

    fn close_all(&self, error: Error) -> Error {
        self.failures.fetch_add(1, Relaxed);
        self.idle.lock().clear();
        Error { message: format!("The store {} failed: {}", self.path.display(), error.message), ..error }
    }
}

/// A device, and a file's number on it.
type FileId = (u64, u64);

#[cfg(unix)]
fn file_id(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Windows lets nobody move or delete an open store.
#[cfg(not(unix))]
fn file_id(_path: &Path) -> Option<FileId> {
    None
}
