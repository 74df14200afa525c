//! The log's decisions. One that is damaged is passed over with a warning.

use std::sync::Arc;

use rusqlite::Row;

use super::{SessionKey, Transaction, damaged, failed, json_at, number_in, signed, to_json, unsigned_at};
use crate::api::Result;
use crate::log::{Compaction, Decision, DecisionKind, DecisionNo, Logged, Seq};

const SELECT: &str = "SELECT id, after_seq, time_ms, body, kind, packed FROM decisions";
/// A summary says much of what its ledger does, and each branch has a copy of both. Compressed, they take a quarter.
const LONGEST_PLAIN_BYTES: usize = 1024;

impl Transaction<'_> {
    pub fn insert_decision(&self, session: SessionKey, logged: &Logged) -> Result<()> {
        let Logged { no, after_seq, time_ms, decision } = logged;
        match decision {
            Decision::Mark { seqs, mark } => seqs.iter().try_for_each(|&seq| self.set_mark(session, seq, *mark))?,
            Decision::Rewind { to } => self.set_rewound(session, *to, *after_seq)?,
            _ => {}
        }
        let (body, packed) = match decision {
            Decision::Setup(setup) => (self.setup_body(session, *no, setup)?, None),
            _ => packed_if_long(decision)?,
        };
        let row = (session.row(*no), signed(*after_seq), signed(*time_ms), decision.kind().stored_name(), body, packed);
        self.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// Reads a row of [`SELECT`], unless it is damaged.
    fn read_decision(&self, row: &Row) -> Result<Option<Logged>> {
        let id = row.get(0)?;
        let decision = if row.get_ref(4)?.as_str().ok() == Some(DecisionKind::Setup.stored_name()) {
            self.setup_in_row(id)?.map(|setup| Decision::Setup(Box::new(setup)))
        } else {
            match row.get_ref(5)?.as_blob() {
                Ok(packed) => unpacked(packed),
                Err(_) => json_at(row, 3).ok(),
            }
        };
        let no = number_in(id);
        let (Some(decision), Ok(after_seq), Ok(time_ms)) = (decision, unsigned_at(row, 1), unsigned_at(row, 2)) else {
            tracing::warn!(no, "a stored decision is damaged, and is passed over. Run `compactd check`");
            return Ok(None);
        };
        Ok(Some(Logged { no, after_seq, time_ms, decision }))
    }

    /// The decisions among the `most` that follow number `no`, in order.
    pub fn decisions_after(&self, session: SessionKey, no: DecisionNo, most: u64) -> Result<Vec<Logged>> {
        let sql = format!("{SELECT} WHERE id > ? AND id <= ? ORDER BY id");
        let rows = (session.row(no), session.row(no.saturating_add(most)));
        Ok(self.all(&sql, rows, |row| self.read_decision(row))?.into_iter().flatten().collect())
    }

    /// Up to `most` decisions after number `no`, for a listing. Long ones are only outlines, and the kinds that almost every
    /// turn has are left out.
    pub fn outlines_after(&self, session: SessionKey, no: DecisionNo, most: u64) -> Result<Vec<Logged>> {
        let sql = "SELECT id, after_seq, time_ms, body, kind, NULL FROM decisions
                   WHERE id > ? AND id <= ? AND kind NOT IN (?, ?) ORDER BY id";
        let [usage, rewrite] = [DecisionKind::Usage, DecisionKind::Rewrite].map(DecisionKind::stored_name);
        let mut outlines = Vec::new();
        self.each(sql, (session.row(no), session.last_row(), usage, rewrite), |row| {
            outlines.extend(self.read_decision(row)?);
            Ok((outlines.len() as u64) < most)
        })?;
        Ok(outlines)
    }

    fn decision(&self, session: SessionKey, no: DecisionNo) -> Result<Option<Logged>> {
        Ok(self
            .all(&format!("{SELECT} WHERE id = ?"), [session.row(no)], |row| self.read_decision(row))?
            .pop()
            .flatten())
    }

    /// The number of the newest decision of a kind, among those before number `before`.
    pub(super) fn newest_number(
        &self,
        session: SessionKey,
        kind: DecisionKind,
        before: DecisionNo,
    ) -> Result<Option<DecisionNo>> {
        let sql = "SELECT id FROM decisions INDEXED BY decisions_by_kind
                   WHERE kind = ? AND id > ? AND id < ? ORDER BY id DESC LIMIT 1";
        self.one(sql, (kind.stored_name(), session.row(0), session.row(before)), |row| row.get(0).map(number_in))
    }

    pub(super) fn newest_decision(&self, session: SessionKey, kind: DecisionKind) -> Result<Option<Logged>> {
        self.newest_number(session, kind, DecisionNo::MAX)?.map_or(Ok(None), |no| self.decision(session, no))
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
            let params = (kind.stored_name(), session.row(0), session.last_row());
            decisions.extend(self.all(&sql, params, |row| self.read_decision(row))?.into_iter().flatten());
        }
        for &no in summaries {
            decisions.extend(self.decisions_after(session, no - 1, 1)?);
        }
        decisions.sort_by_key(|logged| logged.no);
        decisions.dedup_by_key(|logged| logged.no);
        Ok(decisions)
    }

    pub fn compaction(&self, session: SessionKey, no: DecisionNo) -> Result<Arc<Compaction>> {
        let found = self.readable_compaction(session, no)?;
        found.map(|(_, compaction)| compaction).ok_or_else(|| damaged("a compaction is missing"))
    }

    /// A compaction with its number, unless it is damaged.
    pub fn readable_compaction(
        &self,
        session: SessionKey,
        no: DecisionNo,
    ) -> Result<Option<(DecisionNo, Arc<Compaction>)>> {
        match self.decision(session, no)? {
            Some(Logged { decision: Decision::Compaction(compaction), .. }) => Ok(Some((no, compaction))),
            _ => Ok(None),
        }
    }

    /// If the entry that decides this is damaged, no summary is in force, and the history is compacted anew. An
    /// earlier summary would not be safe, since it may hold the words of a message that has been excluded.
    pub(super) fn summary_in_force(&self, session: SessionKey) -> Result<Option<(DecisionNo, Arc<Compaction>)>> {
        let newest_of = |kind| self.newest_number(session, kind, DecisionNo::MAX);
        let Some(no) = newest_of(DecisionKind::Compaction)?.max(newest_of(DecisionKind::Void)?) else {
            return Ok(None);
        };
        match self.decision(session, no)?.map(|logged| logged.decision) {
            Some(Decision::Compaction(compaction)) => Ok(Some((no, compaction))),
            Some(Decision::Void { restored: Some(no) }) => self.readable_compaction(session, no),
            _ => Ok(None),
        }
    }

    /// The decisions made since message `first_kept` was next, and the newest of each kind whose effect outlasts them.
    pub(super) fn live_decisions(&self, session: SessionKey, first_kept: Seq) -> Result<Vec<Logged>> {
        let mut decisions = Vec::new();
        let sql = format!("{SELECT} WHERE id BETWEEN ? AND ? ORDER BY id DESC");
        let mut has_met_setup = false;
        self.each(&sql, (session.row(0), session.last_row()), |row| {
            let is_live = unsigned_at(row, 1).map_or(true, |after_seq| after_seq + 1 >= first_kept);
            // A host may change its setup at every turn, and each one replaces those before it.
            let is_setup = row.get_ref(4)?.as_str().ok() == Some(DecisionKind::Setup.stored_name());
            if is_live && !(is_setup && has_met_setup) {
                decisions.extend(self.read_decision(row)?);
            }
            has_met_setup |= is_setup;
            Ok(is_live)
        })?;
        for kind in [DecisionKind::Rewrite, DecisionKind::Usage, DecisionKind::DoubtedUsage, DecisionKind::Limits] {
            decisions.extend(self.newest_decision(session, kind)?);
        }
        decisions.sort_by_key(|logged| logged.no);
        decisions.dedup_by_key(|logged| logged.no);
        Ok(decisions)
    }
}

/// The values of the columns `body` and `packed`.
fn packed_if_long(decision: &Decision) -> Result<(String, Option<Vec<u8>>)> {
    let json = to_json(decision)?;
    if json.len() <= LONGEST_PLAIN_BYTES {
        return Ok((json, None));
    }
    Ok((to_json(&decision.outline())?, Some(zstd::bulk::compress(json.as_bytes(), 1).map_err(failed)?)))
}

fn unpacked(packed: &[u8]) -> Option<Decision> {
    serde_json::from_slice(&zstd::decode_all(packed).ok()?).ok()
}
