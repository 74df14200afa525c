//! Sessions as a whole: finding, listing, resuming and deleting them.

use super::{SessionKey, Transaction, damaged, number_in, signed, unsigned_at};
use crate::api::{Result, SessionInfo};
use crate::log::DecisionKind;
use crate::log::{Decision, Head, LiveLog, Seq, Setup};

impl Transaction<'_> {
    /// A session without a name stays hidden until it is given one.
    pub fn create_session(&self, name: Option<&str>, now_ms: u64) -> Result<SessionKey> {
        self.execute("INSERT INTO sessions (name, created_ms) VALUES (?, ?)", (name, signed(now_ms)))?;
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

    /// In order, so a name that is the prefix itself comes first.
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

    pub fn setup(&self, session: SessionKey) -> Result<Setup> {
        match self.newest_decision(session, DecisionKind::Setup)?.map(|logged| logged.decision) {
            Some(Decision::Setup(setup)) => Ok(*setup),
            _ => Err(damaged("a session has no setup")),
        }
    }

    /// Reads the newest compaction and the entries that it leaves live, and nothing older.
    pub fn live_log(&self, session: SessionKey) -> Result<LiveLog> {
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
        for seqs in earlier.into_iter().map(|seq| seq..=seq).chain([first_kept..=head.last_seq]) {
            messages.extend(self.shown_messages(session, setup.format, seqs)?);
        }
        let summary = summary.map(|(no, _)| no);
        Ok(LiveLog { head, setup, summary, messages, pinned, decisions: self.live_decisions(session, first_kept)? })
    }

    pub fn count_sessions(&self) -> Result<u64> {
        Ok(self.one("SELECT count(name) FROM sessions", [], |row| unsigned_at(row, 0))?.unwrap_or(0))
    }

    /// The most recently used first.
    pub fn list_sessions(&self) -> Result<Vec<SessionInfo>> {
        let mut sessions =
            self.all("SELECT id, name, created_ms FROM sessions WHERE name IS NOT NULL ORDER BY id DESC", [], |row| {
                let (session, created_ms) = (SessionKey(row.get(0)?), unsigned_at(row, 2)?);
                let (Setup { format, model, .. }, messages) = (self.setup(session)?, self.head(session)?.last_seq);
                let updated_ms =
                    self.one("SELECT time_ms FROM messages WHERE id = ?", [session.row(messages)], |row| {
                        unsigned_at(row, 0)
                    })?;
                Ok(SessionInfo {
                    session_id: row.get(1)?,
                    format,
                    model,
                    messages,
                    created_ms,
                    updated_ms: updated_ms.unwrap_or(created_ms),
                })
            })?;
        sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_ms));
        Ok(sessions)
    }

    pub fn delete_session(&self, session: SessionKey) -> Result<()> {
        self.execute("UPDATE sessions SET name = NULL WHERE id = ?", [session.0])?;
        for table in ["messages", "decisions", "standings"] {
            self.execute(
                &format!("DELETE FROM {table} WHERE id BETWEEN ? AND ?"),
                (session.row(0), session.last_row()),
            )?;
        }
        for table in ["append_keys", "claims", "prefixes"] {
            self.execute(&format!("DELETE FROM {table} WHERE session = ?"), [session.0])?;
        }
        self.delete_index(session)?;
        self.execute("DELETE FROM sessions WHERE id = ?", [session.0]).map(drop)
    }
}
