//! `history.mark` and `session.rewind`: changing which messages the model sees.

use std::collections::BTreeSet;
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

/// What a mark is going to log.
struct MarkPlan {
    seqs: Vec<Seq>,
    /// It excludes a message that is shown, or shows one that is excluded.
    changes_sight: bool,
    void: Option<Decision>,
}

impl Engine {
    pub async fn mark(self: &Arc<Self>, params: MarkParams) -> Result<MarkResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let mark = Mark::from(params.mark);
        let prepare = |session: &Session| plan_mark(session, params.seq, mark);
        self.write_prepared(&access, prepare, |session, plan| log_mark(session, plan, mark)).await
    }

    pub async fn rewind(self: &Arc<Self>, params: RewindParams) -> Result<RewindResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let prepare = |session: &Session| {
            if params.to > 0 {
                check_seq(session, "to", params.to)?;
            }
            plan_rewind(session, params.to)
        };
        let plan_and_log = self.write_prepared(&access, prepare, |session, plan| log_rewind(session, params.to, plan));
        let rewound = plan_and_log.await?;
        let describe = |session: &mut Session| {
            Ok(RewindResult { rewound, last_seq: session.context.head.last_seq, pending: session.context.pending() })
        };
        self.read(&access, describe).await
    }
}

fn plan_mark(session: &Session, seq: Seq, mark: Mark) -> Result<MarkPlan> {
    check_seq(session, "seq", seq)?;
    let members = call_group(session, seq)?;
    let Some(&(first, _)) = members.first() else {
        return Err(Error::invalid_param("seq", format!("message {seq} was rewound, and cannot be marked")));
    };
    let excludes = mark == Mark::Excluded;
    let changes_sight = members.iter().any(|&(_, is_shown)| is_shown == excludes);
    let void = if changes_sight { void_of_summaries_from(session, first, !excludes)? } else { None };
    Ok(MarkPlan { seqs: members.into_iter().map(|(seq, _)| seq).collect(), changes_sight, void })
}

fn log_mark(session: &mut Session, MarkPlan { seqs, changes_sight, void }: MarkPlan, mark: Mark) -> Result<MarkResult> {
    let (before, rewriting) = (session.context.cursor(), Rewriting::of(RewriteCause::Mark));
    session.log(Decision::Mark { seqs: seqs.clone(), mark })?;
    if let Some(void) = void {
        // Losing a summary always rewrites the prompt. All the history behind it may be live again, so loading that is
        // left to the next request, which does it without holding the store's lock.
        session.log(void)?;
        session.log_rewrite(rewriting)?;
    } else {
        session.reload_if_outdated()?;
        session.log_rewrite_since(&before, rewriting)?;
    }
    if changes_sight {
        rewrite_notes_after(session, seqs[0])?;
    }
    if mark == Mark::Pinned {
        session.reload_if_outdated()?;
        check_pins_fit(session)?;
    }
    Ok(MarkResult { seqs })
}

fn check_pins_fit(session: &Session) -> Result<()> {
    let (meter, Ok(budget)) = session.measures() else { return Ok(()) };
    // The first test takes no time, and most pins end there.
    if meter.estimate(session.context) > budget.threshold && meter.irreducible(session.context) > budget.threshold {
        return Err(Breakdown::new(session.context, &meter).does_not_fit(&budget, budget.threshold));
    }
    Ok(())
}

/// What a rewind is going to log.
struct RewindPlan {
    rewound: u64,
    void: Option<Decision>,
}

/// Takes the messages after `to` out of the view, and returns how many there were.
pub fn rewind(session: &mut Session, to: Seq) -> Result<u64> {
    let rewound = log_rewind(session, to, plan_rewind(session, to)?)?;
    session.reload_if_outdated()?;
    Ok(rewound)
}

fn plan_rewind(session: &Session, to: Seq) -> Result<RewindPlan> {
    let rewound = session.store.count_after(session.key, to)?;
    let void = if rewound > 0 { void_of_summaries_from(session, to + 1, false)? } else { None };
    Ok(RewindPlan { rewound, void })
}

/// The context is outdated afterwards if a summary was voided.
fn log_rewind(session: &mut Session, to: Seq, RewindPlan { rewound, void }: RewindPlan) -> Result<u64> {
    if rewound == 0 {
        return Ok(0);
    }
    let hashes_before = session.context.view().prefix_hashes();
    session.log(Decision::Rewind { to })?;
    void.map_or(Ok(()), |void| session.log(void))?;
    // Reasoning stays valid if the prompt has only lost its end. The last group may get stand-in results, but no
    // reasoning follows those, so it is left out of the comparison.
    let context = &session.context;
    let settled = context.groups().len().checked_sub(1).map_or(0, |last| context.view().group_range(last).start);
    let has_same_start = settled == 0 || hashes_before.get(settled - 1) == Some(&context.cursor_at(settled).chain);
    let is_only_shorter = has_same_start && !context.is_outdated();
    let reasoning = if is_only_shorter { SignedReasoning::Keep } else { SignedReasoning::DropIfBound };
    session.log_rewrite(Rewriting::of(RewriteCause::Rewind).with(reasoning))?;
    // What the host sends next was not written for the prompt that it had.
    *session.last_prompt = None;
    Ok(rewound)
}

/// The decision that goes back to the newest compaction that has not read message `seq`, unless that one is in force.
/// If the message `returns` to the view, the compaction must not have cut it off either.
fn void_of_summaries_from(session: &Session, seq: Seq, returns: bool) -> Result<Option<Decision>> {
    let mut restored = session.context.summary.as_ref().map(|summary| (summary.no, summary.compaction.clone()));
    let mut voids_any = false;
    while let Some((_, compaction)) = &restored {
        if compaction.is_handoff() || (seq > compaction.rests_on && !(returns && seq < compaction.first_kept)) {
            break;
        }
        voids_any = true;
        restored = compaction.previous.map_or(Ok(None), |no| session.store.readable_compaction(session.key, no))?;
    }
    Ok(voids_any.then(|| Decision::Void { restored: restored.map(|(no, _)| no) }))
}

/// The messages that stay or go with `seq`, in order, each with whether it is shown now.
fn call_group(session: &Session, seq: Seq) -> Result<Vec<(Seq, bool)>> {
    let reach = seq.saturating_sub(GROUP_REACH)..=seq + GROUP_REACH;
    let live_groups: Vec<&Group> = session.context.groups_with(seq).collect();
    // The context knows the whole group, unless a part of it may be compacted or excluded.
    let is_whole = seq >= session.context.first_kept()
        && !live_groups.is_empty()
        && live_groups.iter().all(|group| group.orphans.is_empty() && group.late_results.is_empty())
        && !session.store.has_excluded(session.key, reach.clone())?;
    if is_whole {
        return Ok(members_of(live_groups).into_iter().map(|seq| (seq, true)).collect());
    }
    let mut groups = Groups::new(session.context.rules(), []);
    let mut found = Vec::new();
    session.store.scan(session.key, reach, |stored| {
        if stored.status != Status::Rewound {
            found.push((stored.seq, stored.status.is_shown()));
            groups.push(match session.context.message(stored.seq) {
                Some(live) => live.clone(),
                None => Arc::new(stored.read(session.context.fixed.setup.format)?),
            });
        }
        Ok(true)
    })?;
    let members = members_of(groups.list.iter().filter(|group| group.messages().any(|message| message.seq == seq)));
    found.retain(|(seq, _)| members.contains(seq));
    Ok(found)
}

fn members_of<'a>(groups: impl IntoIterator<Item = &'a Group>) -> BTreeSet<Seq> {
    groups.into_iter().flat_map(Group::messages).map(|message| message.seq).collect()
}
