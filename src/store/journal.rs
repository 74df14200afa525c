//! Checkpoints, which move the write-ahead log's pages into the store's file.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::schema::APPLICATION_ID;
use super::{Store, failed};
use crate::api::Result;

/// From this many pages on, a checkpoint between turns is worth its flushes to disk.
const DUE_PAGES: i64 = 500;
/// From this many, 16 MB, the write that reaches them pays for the checkpoint.
pub(super) const MOST_PAGES: i64 = 4000;
/// A checkpoint keeps all writers out while it waits for a reader, so it waits only this long at a time.
const READER_PATIENCE_MS: i32 = 50;
const PURGE_PATIENCE: Duration = Duration::from_secs(60);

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
    pub fn checkpoint_if_due(&self) -> Result<()> {
        self.connected(|connection| {
            if checkpoint(connection, "NOOP")?.pages < DUE_PAGES {
                return Ok(());
            }
            let Checkpoint { was_blocked, pages, moved } = checkpoint(connection, "PASSIVE")?;
            if !was_blocked && moved == pages {
                // The next write starts the log afresh, with a flush. Let it be this idle one, and not a turn's.
                connection.pragma_update(None, "application_id", APPLICATION_ID)?;
            }
            Ok(())
        })
    }

    /// The log starts afresh only if a checkpoint ends with no write since it began. Several busy processes leave no
    /// such gap, so this makes one.
    pub fn restart_journal_if_overgrown(&self) -> Result<()> {
        self.connections.with(READER_PATIENCE_MS, |connection| {
            if checkpoint(connection, "NOOP")?.pages < 2 * MOST_PAGES {
                return Ok(());
            }
            let Checkpoint { pages, moved, .. } = checkpoint(connection, "PASSIVE")?;
            // Writers wait while this waits for readers, so a reader that is far behind is left alone.
            if pages - moved >= DUE_PAGES {
                return Ok(());
            }
            checkpoint(connection, "RESTART").map(drop)
        })
    }

    /// Empties the write-ahead log, which still holds the pages of whatever was just deleted.
    pub fn purge_journal(&self) -> Result<()> {
        self.connections.with(READER_PATIENCE_MS, |connection| {
            let deadline = Instant::now() + PURGE_PATIENCE;
            while checkpoint(connection, "TRUNCATE")?.was_blocked {
                if Instant::now() > deadline {
                    return Err(failed(
                        "the session is deleted, but another program keeps reading, so its text stays in the files until the next delete",
                    ));
                }
                std::thread::sleep(Duration::from_millis(READER_PATIENCE_MS as u64));
            }
            Ok(())
        })
    }
}
