//! The search index: for each term of each session, the messages that have it.
//!
//! FTS5 never sees a word, only its hash under the session's secret. So no query can be FTS syntax, a search reads
//! nothing of other sessions, and what a deleted session leaves in the index until the next merge means nothing.

use std::ops::RangeInclusive;

use siphasher::sip::SipHasher13;

use super::{SessionKey, Transaction, damaged, number_in, signed, unsigned_at};
use crate::api::Result;
use crate::log::{Order, Seq};

/// An entry's rowid is its message's row and then the message's shape, which so comes free with every match.
const SHAPE_BITS: u32 = 4;
const SHAPE_MASK: i64 = (1 << SHAPE_BITS) - 1;
/// Of five bits each: enough that two terms of one session hardly ever share a token.
const TOKEN_LETTERS: u32 = 7;

/// One session's part of the index.
#[derive(Clone, Copy)]
pub struct Index {
    pub session: SessionKey,
    /// The messages up to this one are in it.
    pub last_seq: Seq,
    secret: [u8; 16],
}

/// A message, ready to be written to the index.
pub struct IndexEntry {
    rowid: i64,
    tokens: String,
}

impl Index {
    /// The same index without the messages after `seq`.
    pub fn up_to(self, seq: Seq) -> Index {
        Index { last_seq: self.last_seq.min(seq), ..self }
    }

    /// `shape` is at most 15.
    pub fn entry<'a>(&self, seq: Seq, shape: u8, terms: impl IntoIterator<Item = &'a String>) -> IndexEntry {
        IndexEntry { rowid: self.session.row(seq) << SHAPE_BITS | i64::from(shape), tokens: self.tokens(terms) }
    }

    fn tokens<'a>(&self, terms: impl IntoIterator<Item = &'a String>) -> String {
        let (hasher, mut tokens) = (SipHasher13::new_with_key(&self.secret), String::new());
        for hash in terms.into_iter().map(|term| hasher.hash(term.as_bytes())) {
            tokens
                .extend((0..TOKEN_LETTERS).filter_map(|place| char::from_digit((hash >> (5 * place)) as u32 % 32, 32)));
            tokens.push(' ');
        }
        tokens
    }
}

fn rowids(session: SessionKey) -> (i64, i64) {
    (session.row(0) << SHAPE_BITS, session.last_row() << SHAPE_BITS | SHAPE_MASK)
}

impl Transaction<'_> {
    /// Nothing if the session has been deleted.
    pub fn index(&self, session: SessionKey) -> Result<Option<Index>> {
        self.one("SELECT indexed_seq, index_secret FROM sessions WHERE id = ?", [session.0], |row| {
            Ok(Index { session, last_seq: unsigned_at(row, 0)?, secret: row.get(1)? })
        })
    }

    /// Adds the messages that follow `index`, unless somebody else has done so or has deleted the session.
    pub fn extend_index(&self, index: &Index, entries: &[IndexEntry]) -> Result<()> {
        let Some(last_seq) = entries.last().map(|entry| number_in(entry.rowid >> SHAPE_BITS)) else { return Ok(()) };
        let advance = "UPDATE sessions SET indexed_seq = ? WHERE id = ? AND indexed_seq = ?";
        if self.execute(advance, (signed(last_seq), index.session.0, signed(index.last_seq)))? == 0 {
            return Ok(());
        }
        entries.iter().filter(|entry| !entry.tokens.is_empty()).try_for_each(|entry| {
            self.execute("INSERT INTO search (rowid, tokens) VALUES (?, ?)", (entry.rowid, &entry.tokens)).map(drop)
        })
    }

    /// Passes the seq and shape of each message that has all of `terms` to `visit`, until it returns false.
    pub fn each_holder(
        &self,
        index: &Index,
        terms: &[String],
        order: Order,
        mut visit: impl FnMut(Seq, u8) -> Result<bool>,
    ) -> Result<()> {
        if terms.is_empty() {
            return Ok(());
        }
        let (first, last) = (rowids(index.session).0, index.session.row(index.last_seq) << SHAPE_BITS | SHAPE_MASK);
        let sql = match order {
            Order::NewestFirst => "SELECT rowid FROM search(?) ORDER BY rowid DESC",
            Order::OldestFirst => "SELECT rowid FROM search(?) ORDER BY rowid",
        };
        self.each(sql, [index.tokens(terms)], |row| match row.get(0)? {
            rowid if (first..=last).contains(&rowid) => {
                visit(number_in(rowid >> SHAPE_BITS), (rowid & SHAPE_MASK) as u8)
            }
            // The message is newer than those wanted or, by chance, a term of another session has the same token.
            _ => Ok(true),
        })
    }

    /// Passes the JSON of each message of `seqs` to `visit`, newest first, until it returns false.
    pub fn each_json(
        &self,
        session: SessionKey,
        seqs: RangeInclusive<Seq>,
        mut visit: impl FnMut(Seq, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let sql = "SELECT id, body FROM messages WHERE id BETWEEN ? AND ? ORDER BY id DESC";
        self.each(sql, (session.row(*seqs.start()), session.row(*seqs.end())), |row| {
            visit(number_in(row.get(0)?), row.get_ref(1)?.as_bytes().map_err(damaged)?)
        })
    }

    /// The messages that are excluded or rewound, in order.
    pub fn hidden(&self, session: SessionKey) -> Result<Vec<Seq>> {
        let sql = "SELECT id FROM standings WHERE id BETWEEN ? AND ? AND standing != 'pinned' ORDER BY id";
        self.all(sql, (session.row(0), session.last_row()), |row| Ok(number_in(row.get(0)?)))
    }

    pub(super) fn delete_index(&self, session: SessionKey) -> Result<()> {
        self.execute("DELETE FROM search WHERE rowid BETWEEN ? AND ?", rowids(session)).map(drop)
    }
}
