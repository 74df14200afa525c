//! Builds the log entry of a compaction, or of a handoff note.

use std::collections::BTreeSet;

use super::digest::{self, Occasion};
use super::{Allowance, Plan, ledger};
use crate::config::IdentifierPolicy;
use crate::context::{Context, Group, Meter};
use crate::log::{Compaction, Narrative, Reason, Seq, SummarySource, Trigger};
use crate::message::Role;
use crate::text::secrets;
use crate::tokens;

/// A handoff note stays under 4,000 of the model's tokens, its headings included.
const HANDOFF_TOKENS: u64 = 3600;
/// A ledger is never squeezed below this to make a small compaction worth it.
const LEAST_LEDGER_TOKENS: u64 = 150;

/// Why a compaction is made, and what a model contributed.
#[derive(Debug, Clone)]
pub struct Origin {
    pub trigger: Trigger,
    pub reason: Option<Reason>,
    /// A new narrative, and who wrote it.
    pub written: Option<(Narrative, String)>,
}

impl Origin {
    pub fn digest(trigger: Trigger, reason: Option<Reason>) -> Origin {
        Origin { trigger, reason, written: None }
    }
}

/// `tokens_after` is left for the caller, who may still have to shorten the tail.
pub fn build(context: &Context, meter: &Meter, plan: &Plan, origin: Origin) -> Compaction {
    let (previous, groups) = (context.compaction(), context.groups());
    let (covered, tail) = (plan.covered(context), &groups[plan.cut..]);
    let (narrative, summarizer) = origin.written.unzip();
    let source = if narrative.is_some() { SummarySource::Model } else { SummarySource::Deterministic };
    let narrative = narrative.or_else(|| previous?.narrative.clone());

    let mut ledger = ledger::extend(context, covered);
    let answer = tail.iter().find(|group| group.ends_turn()).filter(|_| !ledger.unanswered.is_empty());
    if answer.is_some() {
        ledger::mark_answered(&mut ledger);
    }
    let relied_on =
        covered.iter().chain(answer).map(Group::last_seq).chain(narrative.as_ref().map(Narrative::rests_on));
    let rests_on = relied_on.chain(previous.map(|previous| previous.rests_on)).max().unwrap_or(0);

    let worthwhile = previous.map_or(0, |previous| previous.summary_tokens) + plan.removed(context).text / 2;
    // The ledger of an agent's own compaction is in no prompt, so there is no reason to squeeze it.
    let worthwhile = if origin.reason == Some(Reason::Recorded) { u64::MAX } else { worthwhile };
    let allowance = Allowance {
        spare: plan.allowance.spare.min(worthwhile / 2),
        ..plan.allowance.with_ledger_of(worthwhile.max(LEAST_LEDGER_TOKENS))
    };
    let with_media: Vec<Seq> =
        plan.requests_with_media(context).into_iter().map(|group| groups[group].first_seq()).collect();
    let occasion = Occasion::Compaction { first_kept: plan.first_kept, staying: &with_media };
    let summary =
        digest::write(&mut ledger, narrative.as_ref(), allowance, &occasion, visible(context, plan.cut).as_deref());

    let staying = plan.staying(context).into_iter().zip(groups).filter(|(stays, _)| *stays);
    // A pinned message is kept by its mark, and has to go when that does.
    let kept_groups = staying.filter(|(_, group)| !context.is_pinned(group) || group.role() == Role::System);
    let kept_messages = kept_groups.flat_map(|(_, group)| group.messages()).map(|message| message.seq);
    let kept: BTreeSet<Seq> = kept_messages.filter(|&seq| seq < plan.first_kept).collect();
    let kept_edits = context.edits.values().filter(|edit| kept.contains(&edit.seq)).cloned().collect();
    Compaction {
        number: previous.map_or(0, |previous| previous.number) + 1,
        previous: context.summary.as_ref().map(|summary| summary.no),
        first_kept: plan.first_kept,
        kept: kept.into_iter().collect(),
        kept_edits,
        rests_on,
        summary_tokens: tokens::count(&summary),
        summary,
        narrative,
        ledger,
        trigger: origin.trigger,
        source,
        summarizer,
        reason: origin.reason,
        tokens_before: meter.total(context),
        tokens_after: 0,
    }
}

/// The note that opens the session after this one. Its `first_kept` and `kept` are left for the caller.
pub fn handoff(context: &Context, meter: &Meter, threshold: u64) -> Compaction {
    let previous = context.compaction();
    let live = &context.groups()[context.groups().partition_point(|group| group.first_seq() < context.first_kept())..];
    let mut ledger = ledger::extend(context, live);
    let narrative = previous.and_then(|previous| previous.narrative.clone());
    ledger::step_back(&mut ledger);
    // People paste the note into other agents, so it must hold no credential.
    ledger::redact(&mut ledger, live);
    let redacted =
        |narrative: Narrative| Narrative { text: secrets::redact(&narrative.text), from: 0, through: 0, last_read: 0 };
    let narrative = narrative.map(redacted);

    let usual = Allowance::within(
        threshold.saturating_sub(meter.unseen + meter.of(context.fixed.size)),
        threshold,
        context,
        meter,
    );
    let whole = meter.scale.text_within(HANDOFF_TOKENS).min(HANDOFF_TOKENS);
    let narrative_share = narrative
        .as_ref()
        .map_or(0, |narrative| tokens::count(&narrative.text).min(whole * 2 / 5).min(usual.narrative));
    let allowance = Allowance { narrative: narrative_share, ..usual.with_ledger_of(whole - narrative_share) };
    // The index is halved, since an agent that takes over can look names up in the repository, but not what was said.
    let allowance = Allowance { index: allowance.index / 2, index_comes_first: false, ..allowance };
    let nothing_else = visible(context, context.groups().len());
    let summary =
        digest::write(&mut ledger, narrative.as_ref(), allowance, &Occasion::Handoff, nothing_else.as_deref());
    let summary_tokens = tokens::count(&summary);
    Compaction {
        number: 0,
        previous: None,
        first_kept: 1,
        kept: Vec::new(),
        kept_edits: Vec::new(),
        rests_on: 0,
        summary,
        summary_tokens,
        narrative,
        ledger,
        trigger: Trigger::Manual,
        source: SummarySource::Deterministic,
        summarizer: None,
        reason: Some(Reason::Handoff),
        tokens_before: meter.total(context),
        tokens_after: meter.of(context.fixed.size + tokens::Size::of_text(summary_tokens)),
    }
}

/// The text that stays in sight after the cut, which the identifier index need not repeat. None if there is no index.
fn visible(context: &Context, cut: usize) -> Option<String> {
    if context.fixed.settings.compaction.identifier_policy == IdentifierPolicy::Off {
        return None;
    }
    let items = (cut..context.groups().len()).flat_map(|group| context.view().group_items(group));
    let mut text = String::new();
    for (seq, index) in items.flat_map(|item| &item.portions).filter_map(|portion| portion.source) {
        let part = &context.message(seq)?.parts()[index];
        match context.edits.get(&(seq, index)) {
            Some(edit) => text += &edit.apply(&part.text),
            None if part.is_reasoning() => {}
            None => text += &part.text,
        }
        text.push('\n');
    }
    Some(text)
}
