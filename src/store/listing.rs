//! Lists of sessions.

use std::fmt;
use std::str::FromStr;

use super::setups::Outline;
use super::{SessionKey, Transaction, signed, unsigned_at};
use crate::api::{Result, SessionInfo};

/// Which sessions are listed.
#[derive(Default)]
pub struct Filter<'a> {
    /// Their names start with this.
    pub prefix: &'a str,
    /// `context.fit` made them for this scope.
    pub scope: Option<&'a str>,
}

/// A session's place in the list, which is sorted by the time of the last message.
#[derive(Clone, Copy)]
pub struct Position {
    updated_ms: i64,
    id: i64,
}

pub struct Listed {
    pub position: Position,
    /// Absent if the session's setup is damaged.
    pub info: Option<SessionInfo>,
}

impl Transaction<'_> {
    pub fn count_sessions(&self) -> Result<u64> {
        Ok(self.one("SELECT count(name) FROM sessions", [], |row| unsigned_at(row, 0))?.unwrap_or(0))
    }

    /// Up to `most` sessions that come `after` a position, the most recently used first.
    ///
    /// No index holds this order, because every append would have to write to it. So the query looks at each session's
    /// last message, and only the sessions on the page have their setups read.
    pub fn list_sessions(&self, filter: &Filter, after: Option<Position>, most: u64) -> Result<Vec<Listed>> {
        let sql = "WITH listed AS MATERIALIZED (
                       SELECT id, name, created_ms, coalesce(
                           (SELECT time_ms FROM messages
                            WHERE id > sessions.id << 32 AND id < (sessions.id + 1) << 32 ORDER BY id DESC LIMIT 1),
                           created_ms
                       ) AS updated_ms, scope
                       FROM sessions WHERE instr(name, ?1) = 1 AND (?5 IS NULL OR scope = ?5)
                   )
                   SELECT * FROM listed WHERE (updated_ms, id) < (?2, ?3) ORDER BY updated_ms DESC, id DESC LIMIT ?4";
        let after = after.unwrap_or(Position { updated_ms: i64::MAX, id: i64::MAX });
        self.all(sql, (filter.prefix, after.updated_ms, after.id, signed(most), filter.scope), |row| {
            let position = Position { updated_ms: row.get(3)?, id: row.get(0)? };
            let session = SessionKey(position.id);
            let Some(Outline { format, model }) = self.newest_setup(session)? else {
                return Ok(Listed { position, info: None });
            };
            let info = SessionInfo {
                session_id: row.get(1)?,
                format,
                model,
                messages: self.head(session)?.last_seq,
                created_ms: unsigned_at(row, 2)?,
                updated_ms: unsigned_at(row, 3)?,
                scope: row.get(4)?,
            };
            Ok(Listed { position, info: Some(info) })
        })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.updated_ms, self.id)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Position, ()> {
        let (updated_ms, id) = text.split_once('.').ok_or(())?;
        Ok(Position { updated_ms: updated_ms.parse().map_err(drop)?, id: id.parse().map_err(drop)? })
    }
}
