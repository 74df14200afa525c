//! The search index: for each term of each session, the messages that have it.
//!
//! FTS5 never sees a word, only its hash under a secret of the session. So a query cannot be taken for FTS syntax, and
//! a search reads nothing of other sessions. Once a session and its secret are deleted, the hashes that stay in the
//! index until the next merge cannot be traced to words.

use std::ops::RangeInclusive;

use siphasher::sip::SipHasher13;

use super::{SessionKey, Transaction, damaged, number_in, signed, unsigned_at};
use crate::api::Result;
use crate::log::{Order, Seq};

/// An entry's rowid is the id of its message's row, followed by these bits for the message's shape. So a match gives
/// the shape without a further read.
const SHAPE_BITS: u32 = 4;
const SHAPE_MASK: i64 = (1 << SHAPE_BITS) - 1;
/// A hash is written as this many letters of five bits each. Two terms of one session then hardly ever share a token.
const TOKEN_LETTERS: u32 = 7;

/// A search looks each term up once for each loan.
const MOST_LOANS: usize = 12;

/// One session's part of the index.
#[derive(Clone, Copy)]
pub struct Index {
    pub session: SessionKey,
    /// The messages up to this one are in it.
    pub last_seq: Seq,
    /// The messages up to this one are in the parts of the sessions that it has inherited them from.
    last_borrowed: Seq,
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
        let sql =
            "SELECT indexed_seq, index_secret, (SELECT coalesce(max(last_seq), 0) FROM index_loans WHERE borrower = id)
                   FROM sessions WHERE id = ?";
        self.one(sql, [session.0], |row| {
            Ok(Index {
                session,
                last_seq: unsigned_at(row, 0)?,
                secret: row.get(1)?,
                last_borrowed: unsigned_at(row, 2)?,
            })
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
            // A branch whose loans have ended starts again, and so meets the entries that it already has.
            self.execute("INSERT OR REPLACE INTO search (rowid, tokens) VALUES (?, ?)", (entry.rowid, &entry.tokens))
                .map(drop)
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
        let mut parts = self.parts_of(index)?;
        let sql = match order {
            Order::NewestFirst => "SELECT rowid FROM search(?) ORDER BY rowid DESC",
            Order::OldestFirst => "SELECT rowid FROM search(?) ORDER BY rowid",
        };
        if matches!(order, Order::NewestFirst) {
            parts.reverse();
        }
        let mut wants_more = true;
        for (holder, seqs) in parts {
            let rows = holder.session.row(*seqs.start())..=holder.session.row(*seqs.end());
            self.each(sql, [holder.tokens(terms)], |row| {
                let rowid: i64 = row.get(0)?;
                // Other matches are newer than those wanted or, by chance, terms of another session with the same token.
                if rows.contains(&(rowid >> SHAPE_BITS)) {
                    wants_more = visit(number_in(rowid >> SHAPE_BITS), (rowid & SHAPE_MASK) as u8)?;
                }
                Ok(wants_more)
            })?;
            if !wants_more {
                break;
            }
        }
        Ok(())
    }

    /// The sessions' parts that hold an index's messages, in order, each with the messages that it holds.
    fn parts_of(&self, index: &Index) -> Result<Vec<(Index, RangeInclusive<Seq>)>> {
        let mut parts = Vec::new();
        if index.last_borrowed > 0 {
            let sql = "SELECT lender, index_secret, first_seq, last_seq FROM index_loans JOIN sessions ON id = lender
                       WHERE borrower = ? ORDER BY first_seq";
            parts = self.all(sql, [index.session.0], |row| {
                let lender = Index { session: SessionKey(row.get(0)?), secret: row.get(1)?, ..*index };
                Ok((lender, unsigned_at(row, 2)?..=unsigned_at(row, 3)?.min(index.last_seq)))
            })?;
        }
        parts.push((*index, index.last_borrowed + 1..=index.last_seq));
        parts.retain(|(_, seqs)| !seqs.is_empty());
        Ok(parts)
    }

    /// Lets a new branch use what is indexed of the messages up to `seq`, which it has inherited from `session`.
    pub(super) fn lend_index(&self, session: SessionKey, branch: SessionKey, seq: Seq) -> Result<()> {
        let Some(index) = self.index(session)?.map(|index| index.up_to(seq)) else { return Ok(()) };
        let mut parts = self.parts_of(&index)?;
        if parts.len() > MOST_LOANS {
            // The branch indexes the short, recent parts again as one. A part is kept if it is longer than all that follow.
            let is_long = |seqs: &RangeInclusive<Seq>| seqs.end() + 1 - seqs.start() > index.last_seq - seqs.end();
            parts.truncate(parts.iter().take_while(|(_, seqs)| is_long(seqs)).count());
        }
        for (lender, seqs) in &parts {
            let loan = (branch.0, lender.session.0, signed(*seqs.start()), signed(*seqs.end()));
            self.execute("INSERT INTO index_loans VALUES (?, ?, ?, ?)", loan)?;
        }
        let last_seq = parts.last().map_or(0, |(_, seqs)| *seqs.end());
        self.execute("UPDATE sessions SET indexed_seq = ? WHERE id = ?", (signed(last_seq), branch.0)).map(drop)
    }

    /// Passes the JSON of each message of `seqs` to `visit`, newest first, until it returns false.
    pub fn each_json(
        &self,
        session: SessionKey,
        seqs: RangeInclusive<Seq>,
        mut visit: impl FnMut(Seq, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let sql = "SELECT id, body FROM whole_messages WHERE id BETWEEN ? AND ? ORDER BY id DESC";
        self.each(sql, (session.row(*seqs.start()), session.row(*seqs.end())), |row| {
            visit(number_in(row.get(0)?), row.get_ref(1)?.as_bytes().map_err(damaged)?)
        })
    }

    /// The messages that are excluded or rewound, in order.
    pub fn hidden(&self, session: SessionKey) -> Result<Vec<Seq>> {
        let sql = "SELECT id FROM standings WHERE id BETWEEN ? AND ? AND standing != 'pinned' ORDER BY id";
        self.all(sql, (session.row(0), session.last_row()), |row| Ok(number_in(row.get(0)?)))
    }

    /// Returns false if the session had no entries left.
    pub(super) fn erase_some_of_index(&self, session: SessionKey) -> Result<bool> {
        let sql = "DELETE FROM search WHERE rowid IN (SELECT rowid FROM search WHERE rowid BETWEEN ? AND ? LIMIT 32)";
        Ok(self.execute(sql, rowids(session))? > 0)
    }

    /// FTS5 only notes that an entry is deleted, and frees its space when it merges the part of the index that holds
    /// it. Returns false if nothing is worth merging.
    pub(super) fn merge_some_of_index(&self) -> Result<bool> {
        let changes_before = self.connection.total_changes();
        self.execute("INSERT INTO search (search, rank) VALUES ('merge', 8)", [])?;
        // The command itself counts as one change.
        Ok(self.connection.total_changes() - changes_before > 1)
    }
}
