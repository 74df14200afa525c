//! Deletes sessions, and gives their space back to the file system.
//!
//! A session first loses its name, which hides it from every request at once. Its rows are then erased in short
//! transactions, so that other sessions can write in between. If the process dies before the end, the session is still
//! hidden, and a later sweep erases the rest.

use std::time::{Duration, Instant};

use super::{Candidate, SessionKey, Store, Transaction, signed, unsigned_at};
use crate::api::Result;
use crate::threads::slow;

/// A transaction takes no further step after this long. Its commit takes about as long again.
const TURN: Duration = Duration::from_millis(2);
/// Other processes poll for the store's lock, and would never find it free without a pause.
const PAUSE: Duration = Duration::from_millis(2);

impl Store {
    /// Erases hidden sessions, and shrinks the file. The journal still holds their text afterwards.
    pub async fn erase(&self, mut hidden: &[SessionKey]) -> Result<()> {
        self.in_short_turns(|store| {
            let Some((&first, others)) = hidden.split_first() else { return Ok(false) };
            if !store.erase_some(first)? {
                hidden = others;
            }
            Ok(true)
        })
        .await?;
        self.in_short_turns(|store| store.merge_some_of_index()).await?;
        self.in_short_turns(|store| store.release_some_pages()).await
    }

    /// Repeats `step` until it returns false, and lets other writers in every few milliseconds.
    pub async fn in_short_turns(&self, mut step: impl FnMut(&Transaction) -> Result<bool>) -> Result<()> {
        let mut take_turn = |store: &Transaction| {
            let started = Instant::now();
            while step(store)? {
                if started.elapsed() > TURN {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        while slow(self.write(&mut take_turn)).await? {
            // Otherwise the journal would fill up, and the commit that then has to empty it would hold up all writers.
            self.checkpoint_if_due().await?;
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Takes a session's name away, unless it is to be spared. Returns whether it is hidden now.
    pub fn hide_session(&self, Candidate { key, last_use_ms, .. }: &Candidate) -> Result<bool> {
        if last_use_ms.is_some() && self.last_use_ms(*key)? != *last_use_ms {
            return Ok(false);
        }
        self.execute("DELETE FROM claims WHERE session = ?", [key.0])?;
        self.execute("UPDATE sessions SET name = NULL, scope = NULL WHERE id = ?", [key.0]).map(|_| true)
    }

    /// The hidden sessions that no import is writing: what is left of failed imports, and of unfinished deletions.
    pub fn abandoned_sessions(&self, now_ms: u64) -> Result<Vec<SessionKey>> {
        let sql = "SELECT id FROM sessions WHERE name IS NULL
                   AND id NOT IN (SELECT session FROM claims WHERE expires_ms > ?)";
        self.all(sql, [signed(now_ms)], |row| Ok(SessionKey(row.get(0)?)))
    }

    /// Erases a few rows of a hidden session. Returns false once the session is gone.
    ///
    /// Entries go one by one, since each may be large. Messages go before decisions, because a task that is still
    /// indexing them needs the setup.
    fn erase_some(&self, session: SessionKey) -> Result<bool> {
        const MESSAGE: &str = "DELETE FROM messages WHERE id = (SELECT max(id) FROM messages WHERE id BETWEEN ? AND ?)";
        const STANDINGS: &str =
            "DELETE FROM standings WHERE id IN (SELECT id FROM standings WHERE id BETWEEN ? AND ? LIMIT 256)";
        const KEYS: &str = "DELETE FROM append_keys
                            WHERE session = ?1 AND key IN (SELECT key FROM append_keys WHERE session = ?1 LIMIT 32)";
        const DECISION: &str =
            "DELETE FROM decisions WHERE id = (SELECT max(id) FROM decisions WHERE id BETWEEN ? AND ?)";
        const PREFIXES: &str = "DELETE FROM prefixes
                                WHERE session = ?1 AND hash IN (SELECT hash FROM prefixes WHERE session = ?1 LIMIT 16)";
        // An import that seemed abandoned may have finished after all.
        if self.one("SELECT 1 FROM sessions WHERE id = ? AND name IS NULL", [session.0], |_| Ok(()))?.is_none() {
            return Ok(false);
        }
        let rows = (session.row(0), session.last_row());
        let has_erased = self.execute(MESSAGE, rows)? > 0
            || self.execute(DECISION, rows)? > 0
            || self.execute(STANDINGS, rows)? > 0
            || self.execute(KEYS, [session.0])? > 0
            || self.execute(PREFIXES, [session.0])? > 0
            || self.erase_some_of_index(session)?;
        if !has_erased {
            self.execute("DELETE FROM claims WHERE session = ?", [session.0])?;
            self.execute("DELETE FROM sessions WHERE id = ?", [session.0])?;
        }
        Ok(has_erased)
    }

    /// Moves some pages from the end of the file into free ones, and shortens it. Returns false if none was freed.
    fn release_some_pages(&self) -> Result<bool> {
        let free_pages = || self.one("PRAGMA freelist_count", [], |row| unsigned_at(row, 0));
        let before = free_pages()?;
        // SQLite releases one page for each row that is asked for.
        self.each("PRAGMA incremental_vacuum(16)", [], |_| Ok(true))?;
        Ok(free_pages()? < before)
    }
}
