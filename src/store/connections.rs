//! The connections to the store's file. Each transaction has its own, so no read waits for a write.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::errors::failed;
use super::read_only::Source;
use super::schema;
use crate::api::{Error, ErrorKind, Result};
use crate::config::Durability;
use crate::threads::slow;

/// The path that asks for a store in memory, as it does in SQLite.
const IN_MEMORY: &str = ":memory:";

pub(super) struct Connections {
    pub path: PathBuf,
    durability: Durability,
    may_create: bool,
    /// Present if this user cannot write the store.
    read_only: Option<Source>,
    /// The connection that was returned last is leased next, since its cache of pages is the most useful.
    idle: Mutex<Vec<Open>>,
    /// Counts the failures. Each one closes all connections, so that the next request opens the file afresh.
    pub failures: AtomicU64,
}

struct Open {
    connection: Connection,
    file: Option<FileId>,
}

/// A connection in use. It never waits for a lock, and goes back to the pool when it is dropped.
pub(super) struct Lease<'a> {
    pool: &'a Connections,
    open: Option<Open>,
    failures_before: u64,
}

impl Connections {
    pub fn new(path: PathBuf, durability: Durability) -> Connections {
        Connections { path, durability, may_create: true, read_only: None, idle: Mutex::default(), failures: 0.into() }
    }

    pub fn read_only(path: PathBuf, source: Source) -> Connections {
        Connections { read_only: Some(source), ..Connections::new(path, Durability::Process) }
    }

    pub fn without_creating(&self) -> Connections {
        Connections { may_create: false, ..Connections::new(self.path.clone(), self.durability) }
    }

    pub async fn lease(&self) -> Result<Lease<'_>> {
        let failures_before = self.failures.load(Relaxed);
        let idle = self.idle.lock().pop();
        let open = match idle {
            Some(open) => open,
            // Opening may have to wait for another process, or migrate the store.
            None => slow(async { self.open() }).await.map_err(|error| self.close_all(error))?,
        };
        // If the file was deleted or replaced, SQLite would go on writing to the old one, and all of that would be lost.
        if !self.is_in_memory() && open.file != file_id(&self.path) {
            let cause = "it was moved, replaced or deleted while in use. Open the session again";
            return Err(self.close_all(failed(cause)));
        }
        Ok(Lease { pool: self, open: Some(open), failures_before })
    }

    /// A store in memory exists only in its one connection. That is never closed, and transactions take turns on it.
    pub fn is_in_memory(&self) -> bool {
        self.path == Path::new(IN_MEMORY)
    }

    fn open(&self) -> Result<Open> {
        if self.is_in_memory() {
            return Ok(Open { connection: schema::open_in_memory()?, file: None });
        }
        let connection = match &self.read_only {
            Some(Source::InPlace) => schema::open_immutable(&self.path)?,
            Some(Source::Copy(copy)) => schema::open(&copy.path(), self.durability)?,
            None => {
                if self.may_create {
                    schema::create_private(&self.path).map_err(failed)?;
                }
                schema::open(&self.path, self.durability)?
            }
        };
        Ok(Open { connection, file: file_id(&self.path) })
    }

    /// Closes every connection because of `error`, and returns that error with the store's path in it.
    pub fn close_all(&self, error: Error) -> Error {
        if !self.is_in_memory() {
            self.failures.fetch_add(1, Relaxed);
            self.idle.lock().clear();
        }
        Error { message: format!("The store {} failed: {}", self.path.display(), error.message), ..error }
    }
}

impl Lease<'_> {
    /// Closes every connection if `error` is a failure of the store, as opposed to a refused request.
    pub fn note_failure(&self, error: Error) -> Error {
        if error.kind == ErrorKind::StoreFailed { self.pool.close_all(error) } else { error }
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.open.as_ref().expect("a lease has its connection until it is dropped").connection
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if self.pool.failures.load(Relaxed) == self.failures_before {
            self.pool.idle.lock().extend(self.open.take());
        }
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
