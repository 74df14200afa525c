//! Checkpoints, which move the write-ahead log's pages into the store's file.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::schema::{APPLICATION_ID, MOST_JOURNAL_PAGES, PATIENCE};
use super::{Store, failed, is_busy};
use crate::api::Result;
use crate::threads::slow;

/// A checkpoint has to flush both files to disk, so one between turns waits until the journal has this many pages.
const DUE_PAGES: i64 = 500;
/// A checkpoint keeps all writers out while it waits for a reader, so it waits only this long at a time.
const READER_PATIENCE: Duration = Duration::from_millis(50);
/// A purge tries until it succeeds, so each of its attempts can give up sooner.
const PURGE_READER_PATIENCE: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Checkpoint {
    was_blocked: bool,
    /// The log's pages, or -1 if another checkpoint is running.
    pages: i64,
    moved: i64,
}

fn checkpoint(connection: &Connection, mode: &str) -> Result<Checkpoint> {
    Ok(connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| {
        Ok(Checkpoint { was_blocked: row.get(0)?, pages: row.get(1)?, moved: row.get(2)? })
    })?)
}

impl Store {
    pub async fn checkpoint_if_due(&self) -> Result<()> {
        self.with_journal(|connection| {
            if checkpoint(connection, "NOOP")?.pages < DUE_PAGES {
                return Ok(());
            }
            let Checkpoint { was_blocked, pages, moved } = checkpoint(connection, "PASSIVE")?;
            if was_blocked || moved < pages {
                return Ok(());
            }
            // The first write after a checkpoint starts the journal afresh, which costs a flush to disk. We make that
            // write here, with a value that changes nothing, so that no turn has to wait for the flush.
            match connection.pragma_update(None, "application_id", APPLICATION_ID) {
                Err(error) if !is_busy(&error) => Err(error.into()),
                _ => Ok(()),
            }
        })
        .await
    }

    /// The journal starts afresh only after a checkpoint during which nobody wrote. Several busy processes never leave
    /// such a gap, so this makes one.
    pub async fn restart_journal_if_overgrown(&self) -> Result<()> {
        self.with_journal(|connection| {
            if checkpoint(connection, "NOOP")?.pages < 2 * MOST_JOURNAL_PAGES {
                return Ok(());
            }
            let Checkpoint { pages, moved, .. } = checkpoint(connection, "PASSIVE")?;
            // Writers wait while a restart waits for readers, so there is none while a reader is far behind.
            if pages - moved >= DUE_PAGES {
                return Ok(());
            }
            checkpoint(connection, "RESTART").map(drop)
        })
        .await
    }

    /// Empties the journal, which still holds the pages of whatever was just deleted.
    pub async fn purge_journal(&self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let purge = |connection: &Connection| {
            // The first checkpoint does most of the work while others can still write.
            checkpoint(connection, "PASSIVE")?;
            connection.busy_timeout(PURGE_READER_PATIENCE)?;
            checkpoint(connection, "TRUNCATE")
        };
        while self.with_journal(purge).await?.was_blocked {
            if Instant::now() > deadline {
                return Err(self.connections.close_all(failed(
                    "the session is deleted, but another program keeps reading, so its text stays in the files until the next delete",
                )));
            }
            tokio::time::sleep(READER_PATIENCE).await;
        }
        Ok(())
    }

    /// Runs a checkpoint outside any transaction, on a connection that waits a little for readers.
    async fn with_journal<T: Default>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if self.connections.is_in_memory() {
            return Ok(T::default());
        }
        let connection = self.connections.lease().await?;
        slow(async move {
            connection.busy_timeout(READER_PATIENCE)?;
            let outcome = work(&connection);
            connection.busy_timeout(Duration::ZERO)?;
            outcome.map_err(|error| connection.note_failure(error))
        })
        .await
    }
}
