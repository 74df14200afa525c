//! The only SQL: an append-only log of each session, in one SQLite file that several processes may share.

mod aging;
mod backup;
mod branches;
mod check;
mod claims;
mod connections;
mod decisions;
mod deletion;
mod errors;
mod imports;
mod index;
mod journal;
mod listing;
mod messages;
mod read_only;
mod schema;
mod sessions;
mod setups;
mod shared;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rusqlite::{OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, MutexGuard};

use crate::api::Result;
use crate::config::Durability;
pub use aging::{Among, Candidate};
pub use backup::back_up;
pub use branches::Holder;
use connections::{Connections, Lease};
use errors::{damaged, failed, is_busy};
pub use index::Index;
pub use listing::{Filter, Position};
pub use messages::{SeqRange, Status, Stored};
pub use read_only::Needs;
use schema::{BUSY_PAUSE, PATIENCE};
pub use shared::{Entry, SharedStore, Unreachable};

/// A session's number in the store. It is never used again, so a cache can tell a deleted session from its successor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(i64);

impl SessionKey {
    /// The id of the row that holds this session's message or decision `number`. The session's own id is in the high
    /// bits, so its rows lie together and in order.
    fn row(self, number: u64) -> i64 {
        self.0 << 32 | number.min(u32::MAX.into()) as i64
    }

    fn last_row(self) -> i64 {
        self.row(u64::MAX)
    }
}

fn session_of(row: i64) -> SessionKey {
    SessionKey(row >> 32)
}

/// The seq of the message, or the number of the decision, that is in this row.
fn number_in(row: i64) -> u64 {
    (row as u32).into()
}

pub struct Store {
    connections: Arc<Connections>,
    /// This process's writers queue here in order, so that only the first of them has to poll for SQLite's lock.
    writers: Arc<Mutex<()>>,
}

impl Store {
    /// Touches no file.
    pub fn new(path: PathBuf, durability: Durability) -> Store {
        Store { connections: Arc::new(Connections::new(path, durability)), writers: Arc::default() }
    }

    /// For a command that only looks. If this user cannot write the store, it is read without changing any file.
    pub fn for_looking(path: PathBuf, durability: Durability, needs: Needs) -> Result<Store> {
        let connections = match read_only::Source::of(&path, needs)? {
            Some(source) => Connections::read_only(path, source),
            None => Connections::new(path, durability),
        };
        Ok(Store { connections: Arc::new(connections), writers: Arc::default() })
    }

    /// The same store for work in the background, which must not create the file again after the user deleted it.
    pub fn for_housework(&self) -> Store {
        let connections = if self.connections.is_in_memory() {
            self.connections.clone()
        } else {
            Arc::new(self.connections.without_creating())
        };
        Store { connections, writers: self.writers.clone() }
    }

    pub fn path(&self) -> &Path {
        &self.connections.path
    }

    /// Any other use of a store creates its file.
    pub fn exists(&self) -> bool {
        self.connections.is_in_memory() || self.path().exists()
    }

    /// How often the store has failed. The file may have been replaced each time, so a cache is valid only while this
    /// number stays the same.
    pub fn failures(&self) -> u64 {
        self.connections.failures.load(Relaxed)
    }

    /// Runs `work` on one unchanging state of the store.
    pub async fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.begin_reading().await?.run(work)
    }

    pub async fn begin_reading(&self) -> Result<Transaction<'_>> {
        // A store in memory has only one connection, so its readers queue with the writers.
        let turn = if self.connections.is_in_memory() { Some(self.writers.lock().await) } else { None };
        self.begin("BEGIN", turn).await
    }

    /// Runs `work` as the store's only writer. All that it wrote is kept or, if it fails, none.
    pub async fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.begin_writing().await?.run(work)
    }

    /// Waits until this task is the store's only writer.
    pub async fn begin_writing(&self) -> Result<Transaction<'_>> {
        let turn = self.writers.lock().await;
        // A deferred transaction would fail at its first write, if another process had written since it began.
        self.begin("BEGIN IMMEDIATE", Some(turn)).await
    }

    /// While another process holds the lock, the task sleeps and its thread serves other requests.
    async fn begin<'a>(&'a self, sql: &str, turn: Option<MutexGuard<'a, ()>>) -> Result<Transaction<'a>> {
        let transaction = Transaction { connection: self.connections.lease().await?, _turn: turn };
        let mut waiting_since = None;
        loop {
            match transaction.try_begin(sql) {
                Ok(version) => {
                    let is_current = schema::check_still_current(&transaction.connection, version);
                    return is_current.map_err(|error| self.connections.close_all(error)).map(|()| transaction);
                }
                Err(error)
                    if is_busy(&error) && waiting_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    transaction.roll_back();
                    tokio::time::sleep(BUSY_PAUSE).await;
                }
                Err(error) => return Err(self.connections.close_all(error.into())),
            }
        }
    }
}

/// An open transaction. Its queries are in the file of their table. It rolls back if it is dropped before its commit.
pub struct Transaction<'a> {
    connection: Lease<'a>,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.roll_back();
    }
}

impl Transaction<'_> {
    /// Runs `work`, and commits if it succeeds.
    pub fn run<T>(self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.commit(work)
    }

    /// As [`Self::run`], but keeps the connection. Each later query on it is a transaction of its own.
    pub fn commit<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let outcome = work(self).and_then(|value| self.execute("COMMIT", []).map(|_| value));
        outcome.map_err(|error| self.connection.note_failure(error))
    }

    /// Runs `work`, and leaves the transaction open for more.
    pub fn step<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        work(self).map_err(|error| self.connection.note_failure(error))
    }

    /// Begins the transaction, and returns the store's format. SQLite takes a reader's lock at the first query, so
    /// after this one no other can fail because the store is busy.
    fn try_begin(&self, sql: &str) -> rusqlite::Result<u32> {
        self.connection.prepare_cached(sql)?.execute([])?;
        self.connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))
    }

    fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            // If even this fails, the next BEGIN reports it.
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    /// Passes each row to `visit` until it returns false.
    fn each(&self, sql: &str, params: impl Params, mut visit: impl FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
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

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(failed)
}

fn json_at<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(damaged)?).map_err(damaged)
}

/// SQLite's integers are signed. Our counts and times are far below their limit, so nothing real is cut off.
fn signed(number: u64) -> i64 {
    number.min(i64::MAX as u64) as i64
}

fn unsigned_at(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number.max(0) as u64)
}
