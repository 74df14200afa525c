//! Claims on writing a session's summary, so that no two processes pay for the same one.

use super::{SessionKey, Transaction, signed};
use crate::api::Result;

/// No claim is made for longer than this. One that seems to last longer was made before the clock was set back, and is
/// ignored.
const LONGEST_CLAIM_MS: i64 = 60_000;

impl Transaction<'_> {
    /// Takes or renews the claim until `expires_ms`, unless another owner's still holds.
    pub fn claim(&self, session: SessionKey, owner: &str, now_ms: u64, expires_ms: u64) -> Result<bool> {
        let sql = "INSERT INTO claims SELECT id, ?2, ?4 FROM sessions WHERE id = ?1
                   ON CONFLICT DO UPDATE SET owner = ?2, expires_ms = ?4 WHERE owner = ?2 OR expires_ms - ?3 NOT BETWEEN 1 AND ?5";
        Ok(self.execute(sql, (session.0, owner, signed(now_ms), signed(expires_ms), LONGEST_CLAIM_MS))? == 1)
    }

    pub fn release_claim(&self, session: SessionKey, owner: &str) -> Result<()> {
        self.execute("DELETE FROM claims WHERE session = ? AND owner = ?", (session.0, owner)).map(drop)
    }

    pub fn is_claimed(&self, session: SessionKey, now_ms: u64) -> Result<bool> {
        let sql = "SELECT 1 FROM claims WHERE session = ? AND expires_ms - ? BETWEEN 1 AND ?";
        Ok(self.one(sql, (session.0, signed(now_ms), LONGEST_CLAIM_MS), |_| Ok(()))?.is_some())
    }
}
