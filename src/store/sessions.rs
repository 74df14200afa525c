//! Sessions as a whole: creating, finding and resuming them.

use std::sync::Arc;

use super::{SessionKey, Transaction, number_in, signed, unsigned_at};
use crate::api::Result;
use crate::log::{Head, LiveLog, Message, Seq};

impl Transaction<'_> {
    /// A session without a name stays hidden until it is given one.
    pub fn create_session(&self, name: Option<&str>, now_ms: u64) -> Result<SessionKey> {
        // `now_ms` may be the old time of a replay or an import, which must not make the session expire at once.
        let sql = "INSERT INTO sessions (name, created_ms, used_ms) VALUES (?, ?, unixepoch() * 1000)";
        self.execute(sql, (name, signed(now_ms)))?;
        Ok(SessionKey(self.connection.last_insert_rowid()))
    }

    /// Records that `session` goes on from `earlier`, whose last message was `after` then.
    pub fn set_continues(&self, session: SessionKey, earlier: SessionKey, after: Seq) -> Result<()> {
        let sql = "UPDATE sessions SET continues = ?, continues_after = ? WHERE id = ?";
        self.execute(sql, (earlier.0, signed(after), session.0)).map(drop)
    }

    /// The sessions that were started by a reset of this one, each with this one's last message at the time.
    pub fn continuations(&self, session: SessionKey) -> Result<Vec<(SessionKey, Seq)>> {
        let sql = "SELECT id, coalesce(continues_after, 1 << 32) FROM sessions WHERE continues = ?";
        self.all(sql, [session.0], |row| Ok((SessionKey(row.get(0)?), unsigned_at(row, 1)?)))
    }

    pub fn find_session(&self, name: &str) -> Result<Option<SessionKey>> {
        self.one("SELECT id FROM sessions WHERE name = ?", [name], |row| row.get(0).map(SessionKey))
    }

    /// The names are sorted, so one that equals the prefix comes first.
    pub fn names_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        self.all("SELECT name FROM sessions WHERE instr(name, ?) = 1 ORDER BY name", [prefix], |row| Ok(row.get(0)?))
    }

    pub fn head(&self, session: SessionKey) -> Result<Head> {
        let sql = "SELECT (SELECT max(id) FROM messages WHERE id BETWEEN ?1 AND ?2), (SELECT max(id) FROM decisions WHERE id BETWEEN ?1 AND ?2)";
        let last = |row: &rusqlite::Row, column| row.get::<_, Option<i64>>(column).map(|row| row.map_or(0, number_in));
        let head = self.one(sql, (session.row(0), session.last_row()), |row| {
            Ok(Head { last_seq: last(row, 0)?, last_decision: last(row, 1)? })
        })?;
        Ok(head.unwrap_or_default())
    }

    /// Reads the newest compaction and the entries that it leaves live, and nothing older. The messages that are
    /// `known` already, in order, are not read again.
    pub fn live_log(&self, session: SessionKey, known: &[Arc<Message>]) -> Result<LiveLog> {
        let (head, setup) = (self.head(session)?, self.setup(session)?);
        let summary = self.summary_in_force(session)?;
        let (first_kept, mut earlier) = summary
            .as_ref()
            .map_or((1, Vec::new()), |(_, compaction)| (compaction.first_kept, compaction.kept.clone()));
        let pinned = self.pinned(session)?;
        earlier.extend(pinned.iter().filter(|&&seq| seq < first_kept));
        earlier.sort_unstable();
        earlier.dedup();
        let mut messages = Vec::new();
        for seqs in earlier.into_iter().map(|seq| seq..=seq).chain(std::iter::once(first_kept..=head.last_seq)) {
            messages.extend(self.shown_messages_reusing(session, setup.format, seqs, known)?);
        }
        let summary = summary.map(|(no, _)| no);
        Ok(LiveLog { head, setup, summary, messages, pinned, decisions: self.live_decisions(session, first_kept)? })
    }
}
