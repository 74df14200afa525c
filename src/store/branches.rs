//! Sessions that start with another's messages, and sessions that are found by their messages.

use super::{SessionKey, Transaction, number_in, signed, unsigned_at};
use crate::api::Result;
use crate::log::{Mark, Seq};

/// The time of a session's last use only decides when it expires, so it need not be written more often than this.
const USE_PRECISION_MS: i64 = 60 * 60 * 1000;

/// A session whose log, up to and with message `seq`, is what some list of messages stands for.
#[derive(Debug, Clone, PartialEq)]
pub struct Holder {
    pub key: SessionKey,
    pub name: String,
    pub seq: Seq,
}

impl Transaction<'_> {
    /// Gives a new `branch` the messages of `session` up to and with `seq`. Their text and their index are not copied.
    pub fn inherit_messages(&self, session: SessionKey, branch: SessionKey, seq: Seq) -> Result<()> {
        let sql = "INSERT INTO messages SELECT id - ?1 + ?3, time_ms, tokens, facts, '', coalesce(body_id, id)
                   FROM messages WHERE id BETWEEN ?1 AND ?2";
        self.execute(sql, (session.row(0), session.row(seq), branch.row(0)))?;
        let sql = "UPDATE sessions SET (continues, continues_after) = (SELECT continues, continues_after FROM sessions WHERE id = ?)
                   WHERE id = ?";
        self.execute(sql, (session.0, branch.0))?;
        self.lend_index(session, branch, seq)
    }

    /// The pinned and excluded messages after `seq`, in order.
    pub fn marks_after(&self, session: SessionKey, seq: Seq) -> Result<Vec<(Seq, Mark)>> {
        let sql = "SELECT id, standing = 'pinned' FROM standings WHERE id > ? AND id <= ? AND standing != 'rewound'";
        self.all(sql, (session.row(seq), session.last_row()), |row| {
            Ok((number_in(row.get(0)?), if row.get(1)? { Mark::Pinned } else { Mark::Excluded }))
        })
    }

    /// Makes a session one of those that `context.fit` keeps for a scope, and that expire.
    pub fn set_scope(&self, session: SessionKey, scope: &str) -> Result<()> {
        self.execute("UPDATE sessions SET scope = ? WHERE id = ?", (scope, session.0)).map(drop)
    }

    /// `now_ms` must be the real time, since that is what expiry goes by.
    pub fn note_use(&self, session: SessionKey, now_ms: u64) -> Result<()> {
        let sql = "UPDATE sessions SET used_ms = ?1 WHERE id = ?2 AND used_ms < ?1 - ?3";
        self.execute(sql, (signed(now_ms), session.0, USE_PRECISION_MS)).map(drop)
    }

    /// Records that the list with this hash stands for the log up to and with `seq`. Returns false if that was known.
    pub fn insert_prefix(&self, session: SessionKey, hash: u128, seq: Seq) -> Result<bool> {
        let sql = "INSERT INTO prefixes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET seq = ?3 WHERE seq != ?3";
        Ok(self.execute(sql, (hash.to_be_bytes(), session.0, signed(seq)))? == 1)
    }

    /// The hashes under which a session that `context.fit` made may have shared something with other replicas.
    pub fn shared_hashes(&self, session: SessionKey) -> Result<Vec<u128>> {
        let sql = "SELECT hash FROM prefixes JOIN sessions ON id = session WHERE session = ? AND scope IS NOT NULL";
        self.all(sql, [session.0], |row| Ok(u128::from_be_bytes(row.get(0)?)))
    }

    /// The session that holds the list with this hash. One that ends there comes first, and then the newest.
    pub fn holder_of(&self, hash: u128, scope: Option<&str>) -> Result<Option<Holder>> {
        // Very many conversations may share an opening, so only the newest few are compared.
        let sql = "SELECT session, name, seq FROM (
                       SELECT session, name, seq, (session << 32) + seq AS row FROM prefixes JOIN sessions ON id = session
                       WHERE hash = ? AND scope IS ? AND name IS NOT NULL ORDER BY session DESC LIMIT 64
                   )
                   WHERE NOT EXISTS (SELECT 1 FROM standings WHERE id = row AND standing = 'rewound')
                   ORDER BY EXISTS (SELECT 1 FROM messages WHERE id = row + 1), session DESC LIMIT 1";
        self.one(sql, (hash.to_be_bytes(), scope), |row| {
            Ok(Holder { key: SessionKey(row.get(0)?), name: row.get(1)?, seq: unsigned_at(row, 2)? })
        })
    }
}
