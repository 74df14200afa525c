//! Checkpoints, which move the write-ahead log's pages into the store's file.

use rusqlite::Connection;

use super::schema::{APPLICATION_ID, wait_briefly};
use super::{Store, failed};
use crate::api::Result;

/// From this many pages on, a checkpoint between turns is worth its flushes to disk.
const DUE_PAGES: i64 = 500;
/// From this many, 16 MB, the write that reaches them pays for the checkpoint.
pub(super) const MOST_PAGES: i64 = 4000;
const RESTART_ATTEMPTS: i32 = 50;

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
        self.connected(|connection| {
            if checkpoint(connection, "NOOP")?.pages < 2 * MOST_PAGES {
                return Ok(());
            }
            let Checkpoint { pages, moved, .. } = checkpoint(connection, "PASSIVE")?;
            // Writers wait while this waits for readers, so a reader that is far behind is left alone.
            if pages - moved >= DUE_PAGES {
                return Ok(());
            }
            connection.busy_handler(Some(|attempts| attempts < RESTART_ATTEMPTS && wait_briefly(attempts)))?;
            let outcome = checkpoint(connection, "RESTART");
            connection.busy_handler(Some(wait_briefly))?;
            outcome.map(drop)
        })
    }

    /// Empties the write-ahead log, which still holds the pages of whatever was just deleted.
    pub fn purge_journal(&self) -> Result<()> {
        self.connected(|connection| {
            for attempts in 0.. {
                match checkpoint(connection, "TRUNCATE")? {
                    Checkpoint { was_blocked: false, .. } => return Ok(()),
                    // SQLite waits for readers and writers, but not for another checkpoint.
                    Checkpoint { pages: -1, .. } if wait_briefly(attempts) => {}
                    _ => break,
                }
            }
            Err(failed(
                "the session is deleted, but its text stays in the write-ahead log until another program stops reading",
            ))
        })
    }
}
