//! The log's messages, their standing, and the keys of the appends that stored them.

use std::ops::RangeInclusive;

use rusqlite::Row;
use serde_json::value::RawValue;

use super::{SessionKey, Transaction, damaged, json_at, number_in, signed, to_json, unsigned_at};
use crate::api::Result;
use crate::log::{Mark, Message, ReplyFacts, Seq};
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
    pub fn read(self, format: Format) -> Result<Message> {
        let Stored { seq, time_ms, facts, .. } = self;
        Ok(Message { seq, time_ms, facts, ..Message::read(format, self.json, Some(self.tokens)).map_err(damaged)? })
    }

    fn from_row(row: &Row) -> Result<Stored> {
        Ok(Stored {
            seq: number_in(row.get(0)?),
            time_ms: unsigned_at(row, 1)?,
            tokens: json_at(row, 2)?,
            facts: json_at(row, 3)?,
            json: json_at::<Box<RawValue>>(row, 4)?.into(),
            status: match row.get_ref(5)?.as_str_or_null().map_err(damaged)? {
                Some("pinned") => Status::Pinned,
                Some("excluded") => Status::Excluded,
                Some(_) => Status::Rewound,
                None => Status::Normal,
            },
        })
    }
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

    /// Passes each stored message of `seqs` to `visit`, in order, until it returns false.
    pub fn scan(
        &self,
        session: SessionKey,
        seqs: RangeInclusive<Seq>,
        mut visit: impl FnMut(Stored) -> Result<bool>,
    ) -> Result<()> {
        self.each(&format!("{SELECT} ORDER BY id"), (session.row(*seqs.start()), session.row(*seqs.end())), |row| {
            visit(Stored::from_row(row)?)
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
            |row| visit(Stored::from_row(row)?),
        )
    }

    pub fn stored(&self, session: SessionKey, seq: Seq) -> Result<Option<Stored>> {
        Ok(self.all(SELECT, (session.row(seq), session.row(seq)), Stored::from_row)?.pop())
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
            Stored::from_row(row)?.read(format)
        })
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

    pub(super) fn set_rewound(&self, session: SessionKey, seqs: RangeInclusive<Seq>) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO standings SELECT id, 'rewound' FROM messages WHERE id BETWEEN ? AND ?";
        self.execute(sql, (session.row(*seqs.start()), session.row(*seqs.end()))).map(drop)
    }

    /// How many messages after `seq` have not been rewound.
    pub fn count_after(&self, session: SessionKey, seq: Seq) -> Result<u64> {
        let sql = "SELECT count(*) FROM standings WHERE id > ? AND id <= ? AND standing = 'rewound'";
        let rewound = self.one(sql, (session.row(seq), session.last_row()), |row| unsigned_at(row, 0))?.unwrap_or(0);
        Ok(self.head(session)?.last_seq.saturating_sub(seq + rewound))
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
