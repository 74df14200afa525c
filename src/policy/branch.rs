//! Which of a conversation's decisions a branch inherits: only those that were made wholly from their common start.

use std::sync::Arc;

use crate::log::{Compaction, Decision, DecisionNo, Logged, Rewrite, Seq, ShorteningCause};

/// The log's first decision is its setup, which a branch writes itself.
const FIRST_INHERITED: DecisionNo = 2;

/// Whether a compaction holds for a branch that shares the messages up to `seq`.
pub fn inherits(compaction: &Compaction, seq: Seq) -> bool {
    compaction.rests_on <= seq && compaction.first_kept <= seq + 1
}

/// The decisions of a branch that shares the messages up to `seq`, numbered for its own log. Of the compactions among
/// `decisions` it takes only those in `summaries`.
pub fn inherited(decisions: Vec<Logged>, summaries: &[DecisionNo], seq: Seq) -> Vec<Logged> {
    let mut branch: Vec<Logged> = Vec::new();
    // The newest compaction that was taken, by its number in the conversation and in the branch.
    let mut summary: Option<(DecisionNo, DecisionNo)> = None;
    let mut took_previous = true;
    for Logged { no, after_seq, time_ms, decision } in decisions {
        let own_no = FIRST_INHERITED + branch.len() as DecisionNo;
        let in_force = summary.map(|(_, own_no)| own_no);
        let is_setup = matches!(decision, Decision::Setup(_));
        let decision = match decision {
            Decision::Compaction(compaction) if summaries.contains(&no) => {
                summary = Some((no, own_no));
                Some(Decision::Compaction(Arc::new(Compaction {
                    previous: in_force,
                    ..Compaction::clone(&compaction)
                })))
            }
            Decision::Void { .. } => Some(Decision::Void { restored: in_force }),
            Decision::Flush { model, cycle, is_unfinished } if cycle == summary.map(|(no, _)| no) => {
                (after_seq <= seq).then_some(Decision::Flush { model, cycle: in_force, is_unfinished })
            }
            // A rewrite comes right after the decision that caused it, and goes with that.
            Decision::Rewrite(rewrite) if after_seq <= seq || took_previous => Some(Decision::Rewrite(Rewrite {
                reasoning_floor: rewrite.reasoning_floor.min(seq),
                refused_floor: rewrite.refused_floor.min(seq),
                ..rewrite
            })),
            other => common_part(other, after_seq, seq),
        };
        took_previous = decision.is_some() || is_setup;
        branch.extend(decision.map(|decision| Logged { no: own_no, after_seq: after_seq.min(seq), time_ms, decision }));
    }
    branch
}

/// What a decision that was made after message `after_seq` says about the messages up to `seq` alone.
fn common_part(decision: Decision, after_seq: Seq, seq: Seq) -> Option<Decision> {
    match decision {
        Decision::Setup(_) | Decision::Compaction(_) | Decision::Flush { .. } => None,
        _ if after_seq <= seq => Some(decision),
        // A cap depends only on the result that it shortens. Pruning looks at what followed.
        Decision::Shortening { cause: ShorteningCause::Cap, mut edits } => {
            edits.retain(|edit| edit.seq <= seq);
            (!edits.is_empty()).then_some(Decision::Shortening { cause: ShorteningCause::Cap, edits })
        }
        Decision::Mark { mut seqs, mark } => {
            seqs.retain(|&marked| marked <= seq);
            (!seqs.is_empty()).then_some(Decision::Mark { seqs, mark })
        }
        Decision::Rewind { to } if to < seq => Some(decision),
        Decision::Draft(ref draft) if draft.narrative.rests_on() <= seq => Some(decision),
        _ => None,
    }
}
