//! The connections to the store's file. Each transaction has its own, so no read waits for a write.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::errors::failed;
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
    /// The last one used is used next, since it has the warmest cache.
    idle: Mutex<Vec<Open>>,
    /// Each failure closes the connections, so that the next request opens the file as it is by then.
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
        Connections { path, durability, may_create: true, idle: Mutex::default(), failures: 0.into() }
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
        // SQLite would go on writing to a file that has no name, and all of it would be lost.
        if !self.is_in_memory() && open.file != file_id(&self.path) {
            let cause = "it was moved, replaced or deleted while in use. Open the session again";
            return Err(self.close_all(failed(cause)));
        }
        Ok(Lease { pool: self, open: Some(open), failures_before })
    }

    /// Such a store lives in its one connection, so that is never closed, and transactions take turns on it.
    pub fn is_in_memory(&self) -> bool {
        self.path == Path::new(IN_MEMORY)
    }

    fn open(&self) -> Result<Open> {
        if self.is_in_memory() {
            return Ok(Open { connection: schema::open_in_memory()?, file: None });
        }
        if self.may_create {
            schema::create_private(&self.path).map_err(failed)?;
        }
        let connection = schema::open(&self.path, self.durability)?;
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
    /// Closes every connection if `error` is the store's own.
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
