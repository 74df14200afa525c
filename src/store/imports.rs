//! What imports need: the hidden sessions that they write, and their bookmarks.
//!
//! A session has no name while an import writes it, and an import that is still running holds a claim on it.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{SessionKey, Transaction, json_at, number_in, signed, to_json, unsigned_at};
use crate::api::Result;
use crate::log::{DecisionKind, DecisionNo, Logged, Seq};

/// Many files may start with the same line, such as a system prompt, and trying a bookmark means hashing the file.
const MOST_BOOKMARKS_TRIED: i64 = 4;

impl Transaction<'_> {
    pub fn name_session(&self, session: SessionKey, name: &str) -> Result<()> {
        self.execute("UPDATE sessions SET name = ? WHERE id = ?", (name, session.0)).map(drop)
    }

    /// The compactions after decision `after` that were logged while the session's last message was in `last_seqs`.
    pub fn compactions_at(
        &self,
        session: SessionKey,
        last_seqs: RangeInclusive<Seq>,
        after: DecisionNo,
    ) -> Result<Vec<Logged>> {
        let sql = "SELECT id FROM decisions INDEXED BY decisions_by_kind
                   WHERE kind = ? AND id > ? AND id <= ? AND after_seq BETWEEN ? AND ? ORDER BY id";
        let (first, last) = (signed(*last_seqs.start()), signed(*last_seqs.end()));
        let params = (DecisionKind::Compaction.stored_name(), session.row(after), session.last_row(), first, last);
        let found = self.all(sql, params, |row| self.decisions_after(session, number_in(row.get(0)?) - 1, 1))?;
        Ok(found.concat())
    }

    pub fn was_rewound_after(&self, session: SessionKey, decision: DecisionNo) -> Result<bool> {
        Ok(self.newest_decision(session, DecisionKind::Rewind)?.is_some_and(|rewind| rewind.no > decision))
    }

    /// Replaces the session's bookmark.
    pub fn save_bookmark(&self, session: SessionKey, first_line_hash: u64, bookmark: &impl Serialize) -> Result<()> {
        let last_decision = signed(self.head(session)?.last_decision);
        let row = (session.0, first_line_hash.cast_signed(), last_decision, to_json(bookmark)?);
        self.execute("INSERT OR REPLACE INTO import_bookmarks VALUES (?, ?, ?, ?)", row).map(drop)
    }

    /// The sessions, newest first, that have a bookmark in a file with this first line. `name` picks one of them.
    pub fn bookmarked_sessions(&self, first_line_hash: u64, name: Option<&str>) -> Result<Vec<(SessionKey, String)>> {
        let sql = "SELECT id, name FROM import_bookmarks JOIN sessions ON id = session
                   WHERE first_line_hash = ? AND name = coalesce(?, name) ORDER BY id DESC LIMIT ?";
        let params = (first_line_hash.cast_signed(), name, MOST_BOOKMARKS_TRIED);
        self.all(sql, params, |row| Ok((SessionKey(row.get(0)?), row.get(1)?)))
    }

    /// The session's bookmark, and its last decision when that was saved. A bookmark only saves time, so one that
    /// cannot be read is ignored. So is one from before a rewind, because the messages that it counts on may be gone.
    pub fn bookmark<T: DeserializeOwned>(&self, session: SessionKey) -> Result<Option<(T, DecisionNo)>> {
        let sql = "SELECT body, last_decision FROM import_bookmarks WHERE session = ?";
        match self.one(sql, [session.0], |row| Ok((json_at(row, 0).ok(), unsigned_at(row, 1)?)))? {
            Some((Some(bookmark), saved_at)) if !self.was_rewound_after(session, saved_at)? => {
                Ok(Some((bookmark, saved_at)))
            }
            _ => Ok(None),
        }
    }
}
