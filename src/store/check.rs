//! Looks for damage: in the structure of the file, and in each entry of a session's log.

use super::setups::Outline;
use super::{SessionKey, Transaction};
use crate::api::Result;
use crate::log::{Seq, read_parts};

impl Transaction<'_> {
    /// What SQLite finds wrong with its pages and indexes.
    pub fn check_file(&self) -> Result<Vec<String>> {
        let mut findings: Vec<String> = self.all("PRAGMA integrity_check", [], |row| Ok(row.get(0)?))?;
        findings.retain(|finding| finding != "ok");
        Ok(findings)
    }

    /// The entries of a session that are missing or cannot be read.
    pub fn check_session(&self, session: SessionKey) -> Result<Vec<String>> {
        let Some(Outline { format, .. }) = self.newest_setup(session)? else {
            return Ok(vec!["its setup cannot be read, so it can only be exported or deleted".to_owned()]);
        };
        let (head, mut findings) = (self.head(session)?, Vec::new());
        let missing = |first: Seq, last: Seq| match last.checked_sub(first)? {
            0 => Some(format!("message #{first} is missing")),
            _ => Some(format!("messages #{first} to #{last} are missing")),
        };
        let mut expected = head.last_seq;
        self.each_json(session, 1..=head.last_seq, |seq, json| {
            findings.extend(missing(seq + 1, expected));
            if !serde_json::from_slice(json).is_ok_and(|json| read_parts(format, json).is_ok()) {
                findings.push(format!("message #{seq} cannot be read"));
            }
            expected = seq - 1;
            Ok(true)
        })?;
        findings.extend(missing(1, expected));
        // The messages came newest first.
        findings.reverse();
        for no in 1..=head.last_decision {
            if self.decisions_after(session, no - 1, 1)?.is_empty() {
                findings.push(format!("decision {no} cannot be read"));
            }
        }
        Ok(findings)
    }
}
