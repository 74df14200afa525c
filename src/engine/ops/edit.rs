//! `history.mark` and `session.rewind`: changing which messages the model sees.

use std::sync::Arc;

use super::history::check_seq;
use super::reset::rewrite_notes_after;
use crate::api::{Error, MarkParams, MarkResult, Result, RewindParams, RewindResult};
use crate::context::{Group, Groups, Rewriting, SignedReasoning};
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::{Decision, Mark, RewriteCause, Seq};
use crate::report::Breakdown;
use crate::store::Status;

/// A call group is looked for this many messages to each side of the one named.
const GROUP_REACH: Seq = 512;

impl Engine {
    pub async fn mark(self: &Arc<Self>, params: MarkParams) -> Result<MarkResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let mark = Mark::from(params.mark);
        self.write(&access, |session| {
            check_seq(session, "seq", params.seq)?;
            let members = call_group(session, params.seq)?;
            if members.is_empty() {
                return Err(Error::invalid_param(
                    "seq",
                    format!("message {} was rewound, and cannot be marked", params.seq),
                ));
            }
            let excludes = mark == Mark::Excluded;
            let changes_sight = members.iter().any(|&(_, status)| status.is_shown() == excludes);
            let seqs: Vec<Seq> = members.into_iter().map(|(seq, _)| seq).collect();
            let before = session.context.cursor();
            session.log(Decision::Mark { seqs: seqs.clone(), mark })?;
            if changes_sight {
                void_summaries_from(session, seqs[0], !excludes)?;
            }
            session.reload()?;
            session.log_rewrite_since(&before, Rewriting::of(RewriteCause::Mark))?;
            if changes_sight {
                rewrite_notes_after(session, seqs[0])?;
            }
            if let (Mark::Pinned, (meter, Ok(budget))) = (mark, session.measures())
                && meter.irreducible(session.context) > budget.threshold
            {
                return Err(Breakdown::new(session.context, &meter).does_not_fit(&budget, budget.threshold));
            }
            Ok(MarkResult { seqs })
        })
        .await
    }

    pub async fn rewind(self: &Arc<Self>, params: RewindParams) -> Result<RewindResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.write(&access, |session| {
            if params.to > 0 {
                check_seq(session, "to", params.to)?;
            }
            let rewound = rewind(session, params.to)?;
            Ok(RewindResult { rewound, last_seq: session.context.head.last_seq, pending: session.context.pending() })
        })
        .await
    }
}

/// Takes the messages after `to` out of the view, and returns how many there were.
pub fn rewind(session: &mut Session, to: Seq) -> Result<u64> {
    let rewound = session.store.count_after(session.key, to)?;
    if rewound == 0 {
        return Ok(0);
    }
    let before = session.context.clone();
    session.log(Decision::Rewind { to })?;
    void_summaries_from(session, to + 1, false)?;
    session.reload()?;
    // Reasoning stays valid if the prompt has only lost its end. The last group may get stand-in results, but no
    // reasoning follows those, so it is left out of the comparison.
    let context = &session.context;
    let settled = context.groups().len().checked_sub(1).map_or(0, |last| context.view().group_range(last).start);
    let is_only_shorter = before.starts_with(&context.cursor_at(settled));
    let reasoning = if is_only_shorter { SignedReasoning::Keep } else { SignedReasoning::DropIfBound };
    session.log_rewrite(Rewriting::of(RewriteCause::Rewind).with(reasoning))?;
    // What the host sends next was not written for the prompt that it had.
    *session.last_prompt = None;
    Ok(rewound)
}

/// Goes back to the newest compaction that has not read message `seq`. If that message `returns` to the view, the
/// compaction must not have cut it off either.
fn void_summaries_from(session: &mut Session, seq: Seq, returns: bool) -> Result<()> {
    let in_force = session.context.summary.as_ref().map(|summary| summary.no);
    let mut restored = in_force;
    while let Some(no) = restored {
        let compaction = session.store.compaction(session.key, no)?;
        if compaction.is_handoff() || (seq > compaction.rests_on && !(returns && seq < compaction.first_kept)) {
            break;
        }
        restored = compaction.previous;
    }
    if restored == in_force { Ok(()) } else { session.log(Decision::Void { restored }) }
}

/// The messages that stay or go with `seq`, in order. It may be compacted or excluded, so they come from the store.
fn call_group(session: &Session, seq: Seq) -> Result<Vec<(Seq, Status)>> {
    let mut groups = Groups::new(session.context.rules(), []);
    let mut statuses = Vec::new();
    session.store.scan(session.key, seq.saturating_sub(GROUP_REACH)..=seq + GROUP_REACH, |stored| {
        if stored.status != Status::Rewound {
            statuses.push((stored.seq, stored.status));
            groups.push(Arc::new(stored.read(session.context.fixed.setup.format)?));
        }
        Ok(true)
    })?;
    let holds_it = |group: &&Group| group.messages().any(|message| message.seq == seq);
    let members: Vec<Seq> =
        groups.list.iter().filter(holds_it).flat_map(Group::messages).map(|message| message.seq).collect();
    statuses.retain(|(seq, _)| members.contains(seq));
    Ok(statuses)
}
