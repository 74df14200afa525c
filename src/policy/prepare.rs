//! Works out a compaction in full, so that it can be judged before it is logged.

use std::sync::Arc;

use super::shorten;
use crate::api::CompactResult;
use crate::compaction::{self, Origin, Plan};
use crate::context::{Budget, Context, Meter};
use crate::log::{Compaction, Decision, Reason, Seq, Trigger};
use crate::message::{Kind, Part};

/// A summary and one short exchange need at least this many tokens.
const LEAST_ROOM: u64 = 512;
const NOTHING_TO_REMOVE: &str = "nothing to remove";
const NOTHING_TO_GAIN: &str = "a summary would be no smaller than what it replaces";

/// The size that one compaction has to reach, and how it is counted.
#[derive(Clone, Copy)]
pub struct Target {
    pub meter: Meter,
    pub budget: Budget,
    /// The size to get under.
    pub threshold: u64,
}

impl Target {
    pub fn new(context: &Context, meter: Meter, budget: Budget) -> Target {
        Target { meter, budget, threshold: workable_threshold(context, &meter, &budget) }
    }
}

/// The budget's threshold. Where the fixed content leaves too little room below that, it is the ceiling instead.
pub(super) fn workable_threshold(context: &Context, meter: &Meter, budget: &Budget) -> u64 {
    let is_workable = meter.irreducible(context) + LEAST_ROOM.min(budget.threshold / 2) <= budget.threshold;
    if is_workable { budget.threshold } else { budget.ceiling }
}

/// The decisions of a compaction, ready to be logged in this order.
pub struct Prepared {
    /// None if a summary would gain nothing.
    pub compaction: Option<Arc<Compaction>>,
    /// Shortens the messages that have to stay, if they are still too large.
    pub shortening: Option<Decision>,
    pub trigger: Trigger,
    /// The tokens of text and media that the compaction itself takes out of the prompt.
    pub saved: u64,
    pub tokens_before: u64,
    pub tokens_after: u64,
    had_something_to_remove: bool,
}

/// The smallest context that could be reached, which leaves no room for the output.
pub struct StillTooLarge(pub Box<Context>);

impl Prepared {
    /// No change at all, for a prompt of `tokens`.
    pub fn nothing(trigger: Trigger, tokens: u64) -> Prepared {
        Prepared {
            compaction: None,
            shortening: None,
            trigger,
            saved: 0,
            tokens_before: tokens,
            tokens_after: tokens,
            had_something_to_remove: false,
        }
    }

    pub fn receipt(&self) -> CompactResult {
        let compaction = self.compaction.as_deref();
        let why_not = if self.had_something_to_remove { NOTHING_TO_GAIN } else { NOTHING_TO_REMOVE };
        CompactResult {
            compacted: compaction.is_some(),
            trigger: self.trigger.into(),
            reason: compaction.map_or(Some(why_not.to_owned()), |compaction| compaction.reason.map(Into::into)),
            summary: compaction.map(|compaction| compaction.summary.clone()),
            summary_source: compaction.map(|compaction| compaction.source.into()),
            tokens_before: self.tokens_before,
            tokens_after: self.tokens_after,
            first_kept_seq: compaction.map(|compaction| compaction.first_kept),
            summarizer_usage: None,
        }
    }
}

pub fn prepare(context: &Context, target: &Target, plan: &Plan, origin: Origin) -> Result<Prepared, StillTooLarge> {
    let Target { meter, budget, threshold } = target;
    let mut prepared = Prepared::nothing(origin.trigger, meter.total(context));
    prepared.had_something_to_remove = !plan.removes_nothing(context);
    // After a change to a smaller window, the summary itself may be what has to shrink.
    let summary_must_shrink = prepared.tokens_before > *threshold && context.summary.is_some();

    let mut compacted = None;
    if prepared.had_something_to_remove || summary_must_shrink {
        let compaction = Arc::new(compaction::build(context, meter, plan, origin));
        let after = context.rewritten_by(Decision::Compaction(compaction.clone()));
        if content_tokens(&after) < content_tokens(context) && meter.estimate(&after) < meter.estimate(context) {
            prepared.saved = content_tokens(context) - content_tokens(&after);
            prepared.compaction = Some(compaction);
            compacted = Some(after);
        }
    }
    let compacted = compacted.as_ref().unwrap_or(context);

    prepared.shortening = shorten::last_resort(compacted, meter, *threshold);
    let shortened = prepared.shortening.clone().map(|shortening| compacted.rewritten_by(shortening));
    let after = shortened.as_ref().unwrap_or(compacted);
    prepared.tokens_after = meter.total(after);
    if prepared.tokens_after > budget.ceiling {
        return Err(StillTooLarge(Box::new(after.clone())));
    }
    if let Some(compaction) = &mut prepared.compaction {
        Arc::make_mut(compaction).tokens_after = prepared.tokens_after;
    }
    Ok(prepared)
}

fn content_tokens(context: &Context) -> u64 {
    context.size().text + context.size().media
}

/// Adds the size of the prompt that a compaction leaves to its `tokens_after`. This is for one that somebody else has
/// made already, so that we can neither refuse it nor shorten what it keeps.
pub fn measure(context: &Context, meter: &Meter, compaction: Compaction) -> Arc<Compaction> {
    let mut compaction = Arc::new(compaction);
    let tokens = meter.total(&context.rewritten_by(Decision::Compaction(compaction.clone())));
    Arc::make_mut(&mut compaction).tokens_after += tokens;
    compaction
}

/// If a message from `first_seq` on is the provider's own summary, the compaction that lets it replace all before it.
pub fn providers_compaction(
    context: &Context,
    meter: &Meter,
    budget: &Budget,
    first_seq: Seq,
) -> Option<Arc<Compaction>> {
    let takes_over = |part: &Part| match part.kind {
        Kind::ProviderSummary { replaces } => replaces || context.fixed.server_compacts(),
        _ => false,
    };
    let mut new_messages = context.messages.iter().rev().take_while(|message| message.seq >= first_seq);
    let seq = new_messages.find(|message| message.parts().iter().any(takes_over))?.seq;
    let plan = Plan::for_digest(context, meter, budget.threshold, None).at(context, seq);
    if plan.removes_nothing(context) {
        return None;
    }
    // The model does not read this summary, but our own next one builds on its ledger.
    let ours = compaction::build(context, meter, &plan, Origin::digest(Trigger::Threshold, Some(Reason::Provider)));
    let rests_on = ours.rests_on.max(seq);
    Some(measure(context, meter, Compaction { first_kept: seq, rests_on, ..ours.with_summary(String::new()) }))
}
