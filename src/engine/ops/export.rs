//! `session.export`: writes a session's log as JSON lines.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use crate::api::{Error, ErrorKind, ExportParams, ExportResult, Result};
use crate::engine::Engine;
use crate::log::Head;
use crate::store::{SessionKey, Transaction};
use crate::threads::slow;
use crate::transcript::Progress;
use crate::transcript::export::{Header, MessageLine, VERSION};

/// The store is read in pages of about this size, and is free while they are written.
const PAGE_BYTES: usize = 1 << 20;
const LARGEST_CONTENT_MIB: usize = 32;

impl Engine {
    pub async fn export(self: &Arc<Self>, params: ExportParams) -> Result<ExportResult> {
        if let Some(path) = &params.path {
            return self.export_to_file(&params.session_id, path, |_| {}).await;
        }
        let mut content = Bounded(Vec::new());
        let result = self.export_to(&params.session_id, &mut content, |_| {}).await?;
        Ok(ExportResult { content: Some(String::from_utf8_lossy(&content.0).into_owned()), ..result })
    }

    /// Writes a new file that only its owner can read. It appears whole or not at all.
    pub async fn export_to_file(
        self: &Arc<Self>,
        session_id: &str,
        path: &Path,
        progress: impl FnMut(Progress),
    ) -> Result<ExportResult> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::new(ErrorKind::Conflict, format!("{} exists already. Choose another path.", path.display()))
            }
            kind => Error::invalid_param("path", format!("cannot write {}: {kind}", path.display())),
        };
        if path.exists() {
            return Err(failed(io::ErrorKind::AlreadyExists.into()));
        }
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(failed)?;
        let result = self.export_to(session_id, BufWriter::new(file.as_file()), progress).await?;
        file.as_file().sync_all().map_err(failed)?;
        file.persist_noclobber(path).map_err(|refusal| failed(refusal.error))?;
        Ok(result)
    }

    /// Writes the log as it is now. What is appended meanwhile is left out.
    pub async fn export_to(
        self: &Arc<Self>,
        session_id: &str,
        mut writer: impl Write,
        mut progress: impl FnMut(Progress),
    ) -> Result<ExportResult> {
        let _access = self.for_reading(session_id, None).await;
        let find =
            |store: &Transaction| store.find_session(session_id)?.ok_or_else(|| Error::session_not_found(session_id));
        let (key, end) = self.store.read(|store| find(store).and_then(|key| Ok((key, store.head(key)?)))).await?;
        let (mut page, mut done, total) = (Vec::new(), Head::default(), end.last_seq + end.last_decision);
        add_line(&mut page, &Header { compactd_export: VERSION, session_id: session_id.to_owned(), entries: total });
        let mut warnings = Vec::new();
        while done != end {
            let write_page = async {
                let fill = |store: &Transaction| match find(store)? == key {
                    true => fill_page(store, key, &mut done, end, &mut page, &mut warnings),
                    false => Err(Error::session_not_found(session_id)),
                };
                self.store.read(fill).await?;
                writer.write_all(&std::mem::take(&mut page)).and_then(|()| writer.flush()).map_err(unwritable)
            };
            slow(write_page).await?;
            // This lets a cancellation through.
            tokio::task::yield_now().await;
            progress(Progress { done: done.last_seq + done.last_decision, total });
        }
        Ok(ExportResult { messages: end.last_seq, decisions: end.last_decision, warnings, content: None })
    }
}

/// Adds the entries that follow `done`, in the order in which they were logged.
fn fill_page(
    store: &Transaction,
    key: SessionKey,
    done: &mut Head,
    end: Head,
    page: &mut Vec<u8>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    while page.len() < PAGE_BYTES && *done != end {
        let before = *done;
        let next = store.decisions_after(key, done.last_decision, 1)?.pop().filter(|next| next.no <= end.last_decision);
        match next {
            None if done.last_decision < end.last_decision => {
                done.last_decision += 1;
                let no = done.last_decision;
                warnings.push(format!("Decision {no} is damaged in the store, and is left out of the export."));
            }
            Some(logged) if logged.after_seq <= done.last_seq => {
                add_line(page, &logged);
                done.last_decision = logged.no;
            }
            next => {
                store.scan(key, done.last_seq + 1..=next.map_or(end.last_seq, |next| next.after_seq), |stored| {
                    let (seq, time_ms, facts) = (stored.seq, stored.time_ms, stored.facts);
                    add_line(page, &MessageLine { seq, time_ms, facts, message: &stored.json });
                    if facts.damaged {
                        warnings.push(format!("Message #{seq} is damaged in the store. A note takes its place."));
                    }
                    done.last_seq = seq;
                    Ok(page.len() < PAGE_BYTES)
                })?
            }
        }
        if *done == before {
            return Err(Error::new(ErrorKind::StoreFailed, "an entry of the session's log is missing"));
        }
    }
    Ok(())
}

fn add_line(page: &mut Vec<u8>, line: &impl Serialize) {
    serde_json::to_writer(&mut *page, line).expect("what was read as JSON serialises");
    page.push(b'\n');
}

fn unwritable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::OutOfMemory {
        return Error::new(
            ErrorKind::TooLarge,
            format!("The export is over {LARGEST_CONTENT_MIB} MiB. Give a `path` for it."),
        );
    }
    Error::invalid_param("path", format!("cannot be written: {error}"))
        .with("brokenPipe", error.kind() == io::ErrorKind::BrokenPipe)
}

/// An export in memory, which has to fit in one response.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_CONTENT_MIB << 20 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
