//! What one replica tells the others about a conversation, and what it takes over from them.

use std::sync::Arc;

use crate::context::{Budget, Context};
use crate::log::{Compaction, Decision, Rewrite, RewriteCause, Seq, SharedView, ShorteningCause};

/// The last message that a compaction depends on. It is shared under the hash of the messages up to that one.
pub fn summary_at(compaction: &Compaction) -> Seq {
    compaction.rests_on.max(compaction.first_kept - 1)
}

pub fn view_of(context: &Context) -> SharedView {
    let rewrite = context.rewrites.last().map(|(.., rewrite)| rewrite);
    SharedView {
        summary_at: context.compaction().map_or(0, summary_at),
        edits: context.edits.values().cloned().collect(),
        recalls: context.recalls.values().cloned().collect(),
        reasoning_floor: rewrite.map_or(0, |rewrite| rewrite.reasoning_floor),
        refused_floor: rewrite.map_or(0, |rewrite| rewrite.refused_floor),
        limits: context.limits.clone(),
    }
}

/// Another replica's compaction as an entry of this log, unless the one in force is as new.
pub fn adopted_summary(context: &Context, theirs: Compaction) -> Option<Arc<Compaction>> {
    let is_newer = context.compaction().is_none_or(|ours| summary_at(ours) < summary_at(&theirs));
    let previous = context.summary.as_ref().map(|summary| summary.no);
    (is_newer && summary_at(&theirs) <= context.head.last_seq).then(|| Arc::new(Compaction { previous, ..theirs }))
}

/// The decisions that make this replica's prompt the same as another's, once both have the same summary.
pub fn adopted_view(context: &Context, theirs: &SharedView) -> Vec<Decision> {
    let ours = view_of(context);
    let mut decisions = Vec::new();
    if ours.summary_at != theirs.summary_at {
        return decisions;
    }
    let edits = theirs.edits.iter().filter(|edit| context.edits.get(&(edit.seq, edit.part)) != Some(edit));
    let edits: Vec<_> = edits.filter(|edit| context.message(edit.seq).is_some()).cloned().collect();
    if !edits.is_empty() {
        decisions.push(Decision::Shortening { cause: ShorteningCause::Prune, edits });
    }
    let recalls = theirs.recalls.iter().filter(|recall| context.recalls.get(&recall.seq) != Some(recall));
    decisions.extend(recalls.cloned().map(Decision::Recall));
    if theirs.reasoning_floor > ours.reasoning_floor || theirs.refused_floor > ours.refused_floor {
        decisions.push(Decision::Rewrite(Rewrite {
            cause: RewriteCause::Other,
            reasoning_floor: ours.reasoning_floor.max(theirs.reasoning_floor),
            refused_floor: ours.refused_floor.max(theirs.refused_floor),
            assembled: true,
            is_second_prompt: false,
        }));
    }
    if !theirs.limits.is_empty() && theirs.limits != ours.limits {
        decisions.push(Decision::Limits(theirs.limits.clone()));
    }
    decisions
}

/// The message that names the claim on the next summary. It lies well inside what that summary covers, so that subagents
/// agree on it, and conversations that merely open alike do not.
pub fn claim_at(context: &Context, budget: &Budget) -> Seq {
    let mut tokens = 0;
    let mut live = context.messages.iter().filter(|message| message.seq >= context.first_kept());
    let far_enough = live.find(|message| {
        tokens += message.tokens.iter().sum::<u64>();
        tokens >= budget.threshold / 4
    });
    far_enough.map_or(context.head.last_seq, |message| message.seq)
}
