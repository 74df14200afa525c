//! How long ago sessions were used, and how much they hold, which decides when they are deleted.

use super::{SessionKey, Transaction, signed, unsigned_at};
use crate::api::Result;

/// A session's last use: the time of its newest entry, or the time that was noted for it, whichever is later. Entries
/// may carry the old times of an imported log, so a session's creation is noted by the real clock.
const LAST_USE: &str = "max(
    created_ms,
    coalesce(used_ms, 0),
    coalesce((SELECT time_ms FROM messages
              WHERE id > sessions.id << 32 AND id < (sessions.id + 1) << 32 ORDER BY id DESC LIMIT 1), 0),
    coalesce((SELECT time_ms FROM decisions
              WHERE id > sessions.id << 32 AND id < (sessions.id + 1) << 32 ORDER BY id DESC LIMIT 1), 0)
)";

#[derive(Clone, Copy)]
pub enum Among<'a> {
    All,
    /// The sessions that `context.fit` made.
    Fitted,
    Scope(&'a str),
}

/// A session that may be deleted.
pub struct Candidate {
    pub key: SessionKey,
    pub name: String,
    /// If this is present, the session is spared if it has been used since.
    pub last_use_ms: Option<u64>,
}

impl Transaction<'_> {
    /// The sessions whose last use was before `before_ms`, the longest unused first.
    pub fn unused_sessions(&self, among: Among, before_ms: u64) -> Result<Vec<Candidate>> {
        // Most sessions fail the test of `used_ms`, which spares looking at their entries.
        let sql = format!(
            "SELECT id, name, {LAST_USE} AS last_use_ms FROM sessions
             WHERE name IS NOT NULL AND (?1 OR scope = coalesce(?2, scope)) AND coalesce(used_ms, 0) < ?3
                 AND last_use_ms < ?3
             ORDER BY last_use_ms, id"
        );
        let scope = if let Among::Scope(scope) = among { Some(scope) } else { None };
        self.all(&sql, (matches!(among, Among::All), scope, signed(before_ms)), |row| {
            Ok(Candidate { key: SessionKey(row.get(0)?), name: row.get(1)?, last_use_ms: Some(unsigned_at(row, 2)?) })
        })
    }

    pub(super) fn last_use_ms(&self, session: SessionKey) -> Result<Option<u64>> {
        self.one(&format!("SELECT {LAST_USE} FROM sessions WHERE id = ?"), [session.0], |row| unsigned_at(row, 0))
    }

    /// The JSON of a session's messages and decisions, and about what each row takes beside that. The text that branches
    /// share counts only for the one that holds it.
    pub fn bytes_of(&self, session: SessionKey) -> Result<u64> {
        let sql = "SELECT (SELECT coalesce(sum(octet_length(body) + 64), 0) FROM messages WHERE id BETWEEN ?1 AND ?2)
                        + (SELECT coalesce(sum(octet_length(coalesce(packed, body)) + 64), 0) FROM decisions WHERE id BETWEEN ?1 AND ?2)";
        Ok(self.one(sql, (session.row(0), session.last_row()), |row| unsigned_at(row, 0))?.unwrap_or(0))
    }

    pub fn bytes_of_file(&self) -> Result<u64> {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(self.one(sql, [], |row| unsigned_at(row, 0))?.unwrap_or(0))
    }
}
