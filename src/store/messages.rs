//! The log's messages, whether each is pinned, excluded or rewound, and the keys of the appends that stored them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rusqlite::Row;
use serde_json::value::RawValue;

use super::{SessionKey, Transaction, damaged, json_at, number_in, session_of, signed, to_json, unsigned_at};
use crate::api::Result;
use crate::log::{Decision, DecisionKind, Logged, Mark, Message, ReplyFacts, Seq};
use crate::message::Format;
use crate::message::json::Raw;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Normal,
    Pinned,
    Excluded,
    Rewound,
}

impl Status {
    /// Whether a model may see the message.
    pub fn is_shown(self) -> bool {
        matches!(self, Status::Normal | Status::Pinned)
    }
}

/// A message as it is stored, not yet read into parts.
pub struct Stored {
    pub seq: Seq,
    pub time_ms: u64,
    pub tokens: Vec<u64>,
    pub facts: ReplyFacts,
    pub json: Raw,
    pub status: Status,
}

impl Stored {
    /// Reads it into parts. If it is no longer a message of its format, a note takes its place.
    pub fn read(self, format: Format) -> Result<Message> {
        let Stored { seq, time_ms, facts, .. } = self;
        Ok(match Message::read(format, self.json, Some(self.tokens)) {
            Ok(message) => Message { seq, time_ms, facts, ..message },
            Err(_) => Message { time_ms, ..stand_in(format, seq) },
        })
    }
}

fn stand_in(format: Format, seq: Seq) -> Message {
    tracing::warn!(seq, "a stored message is damaged, and a note takes its place. Run `compactd check`");
    Message::stand_in(format, seq)
}

/// The messages that one append stored.
pub type SeqRange = RangeInclusive<Seq>;

const SELECT: &str = "SELECT id, time_ms, tokens, facts, body, standing FROM whole_messages LEFT JOIN standings USING (id) WHERE id BETWEEN ? AND ?";

impl Transaction<'_> {
    pub fn insert_message(&self, session: SessionKey, message: &Message) -> Result<()> {
        let row = (
            session.row(message.seq),
            signed(message.time_ms),
            to_json(&message.tokens)?,
            to_json(&message.facts)?,
            message.json.get(),
        );
        self.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, NULL)", row).map(drop)
    }

    /// Reads a row of [`SELECT`]. If the message itself is damaged, a note takes its place.
    fn read_stored(&self, row: &Row) -> Result<Stored> {
        let (id, time_ms) = (row.get(0)?, unsigned_at(row, 1).unwrap_or(0));
        let status = match row.get_ref(5)?.as_str_or_null() {
            Ok(None) => Status::Normal,
            Ok(Some("pinned")) => Status::Pinned,
            Ok(Some("excluded")) => Status::Excluded,
            _ => Status::Rewound,
        };
        let seq = number_in(id);
        // The message can be counted again, and can do without its facts.
        let (tokens, facts, json) = match json_at::<Box<RawValue>>(row, 4) {
            Ok(json) => (json_at(row, 2).unwrap_or_default(), json_at(row, 3).unwrap_or_default(), json.into()),
            Err(_) => {
                let note = stand_in(self.outline(session_of(id))?.format, seq);
                (note.tokens, note.facts, note.json)
            }
        };
        Ok(Stored { seq, time_ms, tokens, facts, json, status })
    }

    /// Passes each stored message of `seqs` to `visit`, in order, until it returns false.
    pub fn scan(
        &self,
        session: SessionKey,
        seqs: RangeInclusive<Seq>,
        mut visit: impl FnMut(Stored) -> Result<bool>,
    ) -> Result<()> {
        self.each(&format!("{SELECT} ORDER BY id"), (session.row(*seqs.start()), session.row(*seqs.end())), |row| {
            visit(self.read_stored(row)?)
        })
    }

    /// As [`Self::scan`], newest first.
    pub fn scan_back(
        &self,
        session: SessionKey,
        seqs: RangeInclusive<Seq>,
        mut visit: impl FnMut(Stored) -> Result<bool>,
    ) -> Result<()> {
        self.each(
            &format!("{SELECT} ORDER BY id DESC"),
            (session.row(*seqs.start()), session.row(*seqs.end())),
            |row| visit(self.read_stored(row)?),
        )
    }

    pub fn stored(&self, session: SessionKey, seq: Seq) -> Result<Option<Stored>> {
        Ok(self.all(SELECT, (session.row(seq), session.row(seq)), |row| self.read_stored(row))?.pop())
    }

    /// The messages of `seqs` that are neither excluded nor rewound.
    pub fn shown_messages(
        &self,
        session: SessionKey,
        format: Format,
        seqs: RangeInclusive<Seq>,
    ) -> Result<Vec<Message>> {
        let sql = format!("{SELECT} AND (standing IS NULL OR standing = 'pinned') ORDER BY id");
        self.all(&sql, (session.row(*seqs.start()), session.row(*seqs.end())), |row| {
            self.read_stored(row)?.read(format)
        })
    }

    /// As [`Self::shown_messages`], but takes a message from `known`, which is in order, if it is there.
    pub(super) fn shown_messages_reusing(
        &self,
        session: SessionKey,
        format: Format,
        seqs: RangeInclusive<Seq>,
        known: &[Arc<Message>],
    ) -> Result<Vec<Arc<Message>>> {
        if known.is_empty() {
            return Ok(self.shown_messages(session, format, seqs)?.into_iter().map(Arc::new).collect());
        }
        let sql = "SELECT id FROM messages LEFT JOIN standings USING (id)
                   WHERE id BETWEEN ? AND ? AND (standing IS NULL OR standing = 'pinned') ORDER BY id";
        self.all(sql, (session.row(*seqs.start()), session.row(*seqs.end())), |row| {
            let seq = number_in(row.get(0)?);
            if let Ok(index) = known.binary_search_by_key(&seq, |message| message.seq) {
                return Ok(known[index].clone());
            }
            let stored = self.stored(session, seq)?.ok_or_else(|| damaged("a message is missing"))?;
            stored.read(format).map(Arc::new)
        })
    }

    pub fn has_excluded(&self, session: SessionKey, seqs: RangeInclusive<Seq>) -> Result<bool> {
        let sql = "SELECT 1 FROM standings INDEXED BY exclusions WHERE standing = 'excluded' AND id BETWEEN ? AND ?";
        Ok(self.one(sql, (session.row(*seqs.start()), session.row(*seqs.end())), |_| Ok(()))?.is_some())
    }

    pub(super) fn pinned(&self, session: SessionKey) -> Result<Vec<Seq>> {
        let sql = "SELECT id FROM standings INDEXED BY pins WHERE standing = 'pinned' AND id BETWEEN ? AND ?";
        self.all(sql, (session.row(0), session.last_row()), |row| Ok(number_in(row.get(0)?)))
    }

    pub(super) fn set_mark(&self, session: SessionKey, seq: Seq, mark: Mark) -> Result<()> {
        let sql = match mark {
            Mark::Pinned => "INSERT OR REPLACE INTO standings VALUES (?, 'pinned')",
            Mark::Excluded => "INSERT OR REPLACE INTO standings VALUES (?, 'excluded')",
            Mark::Normal => "DELETE FROM standings WHERE id = ?",
        };
        self.execute(sql, [session.row(seq)]).map(drop)
    }

    /// Marks the messages after `to`, up to `last`, as rewound. It has to be called before that rewind is logged.
    pub(super) fn set_rewound(&self, session: SessionKey, to: Seq, last: Seq) -> Result<()> {
        // Seqs have no gaps, and counting them up is much faster than reading the messages' pages.
        let sql =
            "WITH RECURSIVE ids (id) AS (SELECT ?1 + 1 WHERE ?1 < ?2 UNION ALL SELECT id + 1 FROM ids WHERE id < ?2)
                   INSERT OR REPLACE INTO standings SELECT id, 'rewound' FROM ids";
        for (after, last) in self.around_last_rewind(session, to, last)? {
            self.execute(sql, (session.row(after), session.row(last)))?;
        }
        Ok(())
    }

    /// How many messages after `seq` have not been rewound.
    pub fn count_after(&self, session: SessionKey, seq: Seq) -> Result<u64> {
        let sql = "SELECT count(*) FROM standings WHERE id > ? AND id <= ? AND standing = 'rewound'";
        let mut count = 0;
        for (after, last) in self.around_last_rewind(session, seq, self.head(session)?.last_seq)? {
            let rewound = self.one(sql, (session.row(after), session.row(last)), |row| unsigned_at(row, 0))?;
            count += last.saturating_sub(after).saturating_sub(rewound.unwrap_or(0));
        }
        Ok(count)
    }

    /// Splits the messages after `after`, up to `last`, into those before and those behind what the last rewind took.
    /// A user who regenerates one reply again and again then does not pay for all the earlier attempts each time.
    fn around_last_rewind(&self, session: SessionKey, after: Seq, last: Seq) -> Result<[(Seq, Seq); 2]> {
        Ok(match self.newest_decision(session, DecisionKind::Rewind)? {
            Some(Logged { after_seq, decision: Decision::Rewind { to }, .. }) => {
                [(after, to.min(last)), (after.max(after_seq), last)]
            }
            _ => [(after, last), (last, last)],
        })
    }

    pub fn keyed_append(&self, session: SessionKey, key: &str) -> Result<Option<SeqRange>> {
        let sql = "SELECT first_seq, last_seq FROM append_keys WHERE session = ? AND key = ?";
        self.one(sql, (session.0, key), |row| Ok(unsigned_at(row, 0)?..=unsigned_at(row, 1)?))
    }

    pub fn insert_keyed_append(&self, session: SessionKey, key: &str, seqs: &SeqRange) -> Result<()> {
        self.execute(
            "INSERT INTO append_keys VALUES (?, ?, ?, ?)",
            (session.0, key, signed(*seqs.start()), signed(*seqs.end())),
        )
        .map(drop)
    }
}
