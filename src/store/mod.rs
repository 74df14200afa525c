//! The only SQL: an append-only log of each session, in one SQLite file that several processes may share.

mod claims;
mod connections;
mod decisions;
mod imports;
mod index;
mod journal;
mod messages;
mod models;
mod schema;
mod sessions;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::{Error, ErrorKind, Result};
use crate::config::Durability;
use connections::Connections;
pub use index::{Index, IndexEntry, Order};
pub use messages::{SeqRange, Status, Stored};
pub use models::Knowledge;
use schema::PATIENCE_MS;

/// A session's number in the store. It is never used again, so a cache can tell a deleted session from its successor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(i64);

impl SessionKey {
    /// The row of this session's message or decision `number`. A session's rows are neighbours, in order.
    fn row(self, number: u64) -> i64 {
        self.0 << 32 | number.min(u32::MAX.into()) as i64
    }

    fn last_row(self) -> i64 {
        self.row(u64::MAX)
    }
}

fn number_in(row: i64) -> u64 {
    (row as u32).into()
}

pub struct Store {
    connections: Connections,
    /// This process's writers queue here, where they need not poll as they do for SQLite's lock.
    writer: Mutex<()>,
}

impl Store {
    /// Touches no file.
    pub fn new(path: PathBuf, durability: Durability) -> Store {
        Store { connections: Connections::new(path, durability), writer: Mutex::new(()) }
    }

    /// The same file, for work that nobody waits for, and that must not bring back a store that was deleted.
    pub fn for_housework(&self) -> Store {
        Store { connections: self.connections.without_creating(), writer: Mutex::new(()) }
    }

    pub fn path(&self) -> &Path {
        &self.connections.path
    }

    /// After a failure the file may be another one, so what was read under a lower count is void.
    pub fn failures(&self) -> u64 {
        self.connections.failures.load(Relaxed)
    }

    /// Runs `work` on one unchanging state of the store.
    pub fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.connected(|connection| Transaction::begin(connection, "BEGIN")?.run(work))
    }

    /// Runs `work` as the store's only writer, and keeps all that it wrote or, if it fails, none.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let _only_writer = self.writer.lock();
        self.connected(|connection| Transaction::begin(connection, BEGIN_WRITING)?.run(work))
    }

    /// As [`Self::write`], but does nothing if it would have to wait for another writer.
    pub fn write_if_free<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<Option<T>> {
        let Some(_only_writer) = self.writer.try_lock() else { return Ok(None) };
        self.connections.with(0, |connection| match Transaction::begin(connection, BEGIN_WRITING) {
            Err(error) if is_busy(&error) => Ok(None),
            transaction => transaction?.run(work).map(Some),
        })
    }

    fn connected<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.connections.with(PATIENCE_MS, work)
    }
}

/// A deferred transaction that turns to writing fails at once if another process wrote first.
const BEGIN_WRITING: &str = "BEGIN IMMEDIATE";

/// The store's queries, each in the file of its table. Dropped before its commit, it rolls back.
pub struct Transaction<'a>(&'a Connection);

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            // If even this fails, the next BEGIN reports it.
            let _ = self.0.execute_batch("ROLLBACK");
        }
    }
}

impl Transaction<'_> {
    fn begin<'a>(connection: &'a Connection, sql: &str) -> rusqlite::Result<Transaction<'a>> {
        connection.prepare_cached(sql)?.execute([]).map(|_| Transaction(connection))
    }

    fn run<T>(self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        schema::check_still_current(&self)?;
        let outcome = work(&self)?;
        self.execute("COMMIT", []).map(|_| outcome)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    /// Passes each row to `visit` until it returns false.
    fn each(&self, sql: &str, params: impl Params, mut visit: impl FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while rows.next()?.map_or(Ok(false), &mut visit)? {}
        Ok(())
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, params, |row| read(row).map(|entry| found.push(entry)).map(|()| true))?;
        Ok(found)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        let advice = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "Free some space, and try again",
            Some(ErrorCode::SystemIoFailure) => "The disk may be full or failing, or a quota or size limit is reached",
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                "The file and its folder must be writable by this user"
            }
            Some(ErrorCode::NotADatabase) => "Choose another path. The file was not changed",
            Some(ErrorCode::DatabaseCorrupt) => "Restore a backup, or move it aside to start a new store",
            Some(ErrorCode::DatabaseBusy) => "Another program has held its lock for a minute",
            _ => return failed(error),
        };
        failed(format!("{error}. {advice}"))
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::StoreFailed, cause.to_string())
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    failed(format!("an entry is damaged ({cause})"))
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(failed)
}

fn json_at<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(damaged)?).map_err(damaged)
}

/// SQLite's integers are signed. Ours are counts and times, which never come near the difference.
fn signed(number: u64) -> i64 {
    number.min(i64::MAX as u64) as i64
}

fn unsigned_at(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number.max(0) as u64)
}
