//! The log's decisions.

use std::sync::Arc;

use rusqlite::Row;

use super::{SessionKey, Transaction, damaged, json_at, number_in, signed, to_json, unsigned_at};
use crate::api::{Error, ErrorKind, Result};
use crate::log::DecisionKind;
use crate::log::{Compaction, Decision, DecisionNo, Logged, Seq};

const SELECT: &str = "SELECT id, after_seq, time_ms, body FROM decisions";

fn from_row(row: &Row) -> Result<Logged> {
    Ok(Logged {
        no: number_in(row.get(0)?),
        after_seq: unsigned_at(row, 1)?,
        time_ms: unsigned_at(row, 2)?,
        decision: json_at(row, 3)?,
    })
}

impl Transaction<'_> {
    pub fn insert_decision(&self, session: SessionKey, logged: &Logged) -> Result<()> {
        let Logged { no, after_seq, time_ms, decision } = logged;
        let body = to_json(decision)?;
        // A setup wraps the host's JSON in two more levels. If that passes the parser's limit, the stored setup could
        // never be read again, and the session would be lost.
        if matches!(decision, Decision::Setup(_)) && serde_json::from_str::<Decision>(&body).is_err() {
            return Err(Error::new(
                ErrorKind::TooLarge,
                "`system`, `tools` and `settings` may be nested 125 levels deep.",
            ));
        }
        let row = (session.row(*no), signed(*after_seq), signed(*time_ms), decision.kind().stored_name(), body);
        self.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", row)?;
        match decision {
            Decision::Mark { seqs, mark } => seqs.iter().try_for_each(|&seq| self.set_mark(session, seq, *mark)),
            Decision::Rewind { to } => self.set_rewound(session, to.saturating_add(1)..=*after_seq),
            _ => Ok(()),
        }
    }

    /// Up to `most` decisions that follow number `no`, in order.
    pub fn decisions_after(&self, session: SessionKey, no: DecisionNo, most: u64) -> Result<Vec<Logged>> {
        self.all(
            &format!("{SELECT} WHERE id > ? AND id <= ? ORDER BY id"),
            (session.row(no), session.row(no.saturating_add(most))),
            from_row,
        )
    }

    pub(super) fn newest_decision(&self, session: SessionKey, kind: DecisionKind) -> Result<Option<Logged>> {
        let sql = format!(
            "{SELECT} INDEXED BY decisions_by_kind WHERE kind = ? AND id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
        );
        Ok(self.all(&sql, (kind.stored_name(), session.row(0), session.last_row()), from_row)?.pop())
    }

    /// All that a branch may inherit: the decisions made since message `first_kept` was next, the marks and rewinds of any
    /// age, and the compactions in `summaries`.
    pub fn inheritable_decisions(
        &self,
        session: SessionKey,
        first_kept: Seq,
        summaries: &[DecisionNo],
    ) -> Result<Vec<Logged>> {
        let mut decisions = self.live_decisions(session, first_kept)?;
        let sql = format!("{SELECT} INDEXED BY decisions_by_kind WHERE kind = ? AND id BETWEEN ? AND ?");
        for kind in [DecisionKind::Mark, DecisionKind::Rewind] {
            decisions.extend(self.all(&sql, (kind.stored_name(), session.row(0), session.last_row()), from_row)?);
        }
        for &no in summaries {
            decisions.extend(self.decisions_after(session, no - 1, 1)?);
        }
        decisions.sort_by_key(|logged| logged.no);
        decisions.dedup_by_key(|logged| logged.no);
        Ok(decisions)
    }

    pub fn compaction(&self, session: SessionKey, no: DecisionNo) -> Result<Arc<Compaction>> {
        match self
            .all(&format!("{SELECT} WHERE id = ?"), [session.row(no)], from_row)?
            .pop()
            .map(|logged| logged.decision)
        {
            Some(Decision::Compaction(compaction)) => Ok(compaction),
            _ => Err(damaged("a compaction is missing")),
        }
    }

    pub(super) fn summary_in_force(&self, session: SessionKey) -> Result<Option<(DecisionNo, Arc<Compaction>)>> {
        let candidates = [
            self.newest_decision(session, DecisionKind::Compaction)?,
            self.newest_decision(session, DecisionKind::Void)?,
        ];
        match candidates.into_iter().flatten().max_by_key(|logged| logged.no) {
            Some(Logged { no, decision: Decision::Compaction(compaction), .. }) => Ok(Some((no, compaction))),
            Some(Logged { decision: Decision::Void { restored: Some(no) }, .. }) => {
                Ok(Some((no, self.compaction(session, no)?)))
            }
            _ => Ok(None),
        }
    }

    /// The decisions made since message `first_kept` was next, and the newest of each kind whose effect outlasts them.
    pub(super) fn live_decisions(&self, session: SessionKey, first_kept: Seq) -> Result<Vec<Logged>> {
        let mut decisions = Vec::new();
        self.each(
            &format!("{SELECT} WHERE id BETWEEN ? AND ? ORDER BY id DESC"),
            (session.row(0), session.last_row()),
            |row| {
                let is_live = unsigned_at(row, 1)? + 1 >= first_kept;
                if is_live {
                    decisions.push(from_row(row)?);
                }
                Ok(is_live)
            },
        )?;
        for kind in [DecisionKind::Rewrite, DecisionKind::Usage, DecisionKind::DoubtedUsage, DecisionKind::Limits] {
            decisions.extend(self.newest_decision(session, kind)?);
        }
        decisions.sort_by_key(|logged| logged.no);
        decisions.dedup_by_key(|logged| logged.no);
        Ok(decisions)
    }
}
