//! What imports need. A session has no name while one writes it, and a live import holds its claim.

use super::{SessionKey, Transaction, signed};
use crate::api::Result;
use crate::log::DecisionKind;

/// Deleting this many entries holds up no other writer for long.
const ENTRIES_PER_PIECE: u64 = 500;

impl Transaction<'_> {
    pub fn name_session(&self, session: SessionKey, name: &str) -> Result<()> {
        self.execute("UPDATE sessions SET name = ? WHERE id = ?", (name, session.0)).map(drop)
    }

    pub fn abandoned_session(&self, now_ms: u64) -> Result<Option<SessionKey>> {
        let sql = "SELECT id FROM sessions WHERE name IS NULL
                   AND id NOT IN (SELECT session FROM claims WHERE expires_ms > ?)";
        self.one(sql, [signed(now_ms)], |row| row.get(0).map(SessionKey))
    }

    pub fn newest_compaction_time(&self, session: SessionKey) -> Result<Option<u64>> {
        Ok(self.newest_decision(session, DecisionKind::Compaction)?.map(|logged| logged.time_ms))
    }

    /// Deletes a hidden session's last entries, and the session with the last of them.
    pub fn delete_piece(&self, session: SessionKey) -> Result<()> {
        let head = self.head(session)?;
        if head.last_seq.max(head.last_decision) <= ENTRIES_PER_PIECE {
            return self.delete_session(session);
        }
        for (table, last) in [("messages", head.last_seq), ("decisions", head.last_decision)] {
            let rows = (session.row(last.saturating_sub(ENTRIES_PER_PIECE)), session.last_row());
            self.execute(&format!("DELETE FROM {table} WHERE id > ? AND id <= ?"), rows)?;
        }
        Ok(())
    }
}
