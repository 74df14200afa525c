//! Prepares a compaction and commits it, once its narrative is at hand or known to be none.

use std::sync::Arc;

use super::session::Session;
use crate::api::{CompactResult, Result};
use crate::compaction::{self, Origin, Plan, economy};
use crate::context::{Budget, Context, Meter};
use crate::log::{Compaction, Decision, RewriteCause, Seq, Trigger};
use crate::message::{Kind, Part};
use crate::policy::shorten;
use crate::report::Breakdown;

/// A summary and one short exchange need at least this.
const LEAST_ROOM: u64 = 512;
pub(super) const NOTHING_TO_REMOVE: &str = "nothing to remove";
pub(super) const NOTHING_TO_GAIN: &str = "a summary would be no smaller than what it replaces";

/// The prompt size above which compaction is due.
pub(super) fn compaction_point(session: &Session, meter: &Meter, budget: &Budget) -> u64 {
    let by_model = || !matches!(session.summarizer(None), Ok(None));
    let threshold = match meter.total(session.context) > budget.threshold {
        true => workable_threshold(session.context, meter, budget),
        false => budget.threshold,
    };
    economy::threshold(session.context, meter, session.now_ms, by_model).map_or(threshold, |early| early.min(threshold))
}

/// The threshold or, where the fixed content leaves too little below it, the ceiling.
pub(super) fn workable_threshold(context: &Context, meter: &Meter, budget: &Budget) -> u64 {
    let is_workable = meter.irreducible(context) + LEAST_ROOM.min(budget.threshold / 2) <= budget.threshold;
    if is_workable { budget.threshold } else { budget.ceiling }
}

/// The measures that one compaction works to.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub meter: Meter,
    pub budget: Budget,
    /// The size to get under.
    pub threshold: u64,
}

/// A compaction that is ready to commit, and the shortening of what it has to keep.
pub(super) struct Prepared {
    compaction: Option<Arc<Compaction>>,
    shortening: Option<Decision>,
    /// The tokens of text and media that the compaction itself takes out of the prompt.
    pub saved: u64,
    pub receipt: CompactResult,
}

impl Prepared {
    pub fn keeps_tail_whole(&self) -> bool {
        self.shortening.is_none()
    }
}

/// Fails if the prompt would still not leave room for the output.
pub(super) fn prepare(
    context: &Context,
    &Target { meter, budget, threshold }: &Target,
    plan: &Plan,
    origin: Origin,
) -> Result<Prepared> {
    let (tokens_before, trigger) = (meter.total(context), origin.trigger);
    // After a change to a smaller window, the summary itself may be what has to shrink.
    let has_work = !plan.removes_nothing(context) || (tokens_before > threshold && context.summary.is_some());
    let built = has_work.then(|| Arc::new(compaction::build(context, &meter, plan, origin)));
    let compacted =
        built.map(|compaction| (context.rewritten_by(Decision::Compaction(compaction.clone())), compaction));
    let content = |context: &Context| context.size().text + context.size().media;
    let is_gain =
        |after: &Context| content(after) < content(context) && meter.unanchored(after) < meter.unanchored(context);
    let (after, mut compaction) = compacted.filter(|(after, _)| is_gain(after)).unzip();
    let after = after.as_ref().unwrap_or(context);

    let saved = content(context) - content(after);
    let shortening = shorten::last_resort(after, &meter, threshold);
    let shortened = shortening.clone().map(|shortening| after.rewritten_by(shortening));
    let after = shortened.as_ref().unwrap_or(after);
    let tokens_after = meter.total(after);
    if tokens_after > budget.ceiling {
        return Err(Breakdown::new(after, &meter).does_not_fit(&budget, budget.ceiling));
    }
    if let Some(compaction) = &mut compaction {
        Arc::make_mut(compaction).tokens_after = tokens_after;
    }
    let idle_reason = || if plan.removes_nothing(context) { NOTHING_TO_REMOVE } else { NOTHING_TO_GAIN }.to_owned();
    let receipt = CompactResult {
        compacted: compaction.is_some(),
        trigger,
        reason: compaction.as_ref().map_or_else(|| Some(idle_reason()), |compaction| compaction.reason.clone()),
        summary: compaction.as_ref().map(|compaction| compaction.summary.clone()),
        summary_source: compaction.as_ref().map(|compaction| compaction.source),
        tokens_before,
        tokens_after,
        first_kept_seq: compaction.as_ref().map(|compaction| compaction.first_kept),
        summarizer_usage: None,
    };
    Ok(Prepared { compaction, shortening, saved, receipt })
}

pub(super) fn commit(session: &mut Session, prepared: Prepared) -> Result<CompactResult> {
    let Prepared { compaction, shortening, receipt, .. } = prepared;
    let assembled = receipt.trigger == Trigger::Threshold;
    if let Some(compaction) = compaction {
        session.log_change(Decision::Compaction(compaction), RewriteCause::Compaction, assembled)?;
        tracing::info!(session = session.name, trigger = ?receipt.trigger, receipt.tokens_before, receipt.tokens_after, reason = receipt.reason, "compacted");
    }
    if let Some(shortening) = shortening {
        session.log_change(shortening, RewriteCause::Cap, assembled)?;
    }
    Ok(receipt)
}

/// Where a message from `first_seq` on is the provider's own compaction, lets it stand for all before it.
pub(super) fn follow_providers_compaction(session: &mut Session, first_seq: Seq) -> Result<()> {
    let context = &*session.context;
    let takes_over = |part: &Part| matches!(part.kind, Kind::ProviderSummary { replaces } if replaces || context.fixed.server_compacts());
    let mut new = context.messages.iter().rev().take_while(|message| message.seq >= first_seq);
    let Some(seq) = new.find(|message| message.parts().iter().any(takes_over)).map(|message| message.seq) else {
        return Ok(());
    };
    let (meter, Ok(budget)) = session.measures()? else { return Ok(()) };
    let plan = Plan::new(context, &meter, budget.threshold, None, false).at(context, seq);
    if plan.removes_nothing(context) {
        return Ok(());
    }
    // The ledger is kept up all the same, for our own next summary.
    let built = compaction::build(context, &meter, &plan, Origin::digest(Trigger::Threshold, Some("provider")));
    let mut compaction = Compaction {
        summary: String::new(),
        summary_tokens: 0,
        first_kept: seq,
        rests_on: built.rests_on.max(seq),
        ..built
    };
    compaction.tokens_after = meter.total(&context.rewritten_by(Decision::Compaction(Arc::new(compaction.clone()))));
    session.log(Decision::Compaction(Arc::new(compaction)))?;
    // The provider's own compaction leaves the reasoning after it valid.
    session.log(session.context.rewrite(RewriteCause::Compaction, false, false))
}
