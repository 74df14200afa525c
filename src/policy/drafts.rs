//! Decides when a model is asked for a narrative, and when one that it has written, a draft, can be committed.

use std::sync::Arc;

use super::back_off::pausing_failure;
use super::{Prepared, Situation, StillTooLarge, Target, prepare};
use crate::compaction::{Origin, Plan};
use crate::context::Context;
use crate::log::{Draft, SummarizerUsage, Trigger};

/// The next narrative is written in the background from this share of the compaction point.
const AHEAD_FROM_PERCENT: u64 = 85;

/// Whether it is time to write the next narrative in the background.
pub fn is_due_ahead(situation: &Situation) -> bool {
    let Situation { context, meter, now_ms, .. } = *situation;
    let since = &context.since_compaction;
    situation.has_summarizer
        && context.fixed.settings.compaction.enabled
        && !context.fixed.server_compacts()
        && since.draft.as_ref().is_none_or(|draft| draft.narrative.through < context.first_kept())
        && meter.total(context) * 100 >= situation.compaction_point() * AHEAD_FROM_PERCENT
        && pausing_failure(since.failures.iter(), now_ms).is_none()
}

/// Predicts what the next compaction will remove. Returns nothing if a narrative would be no smaller than that.
pub fn plan_ahead(situation: &Situation, target: &Target) -> Option<Plan> {
    let Situation { context, meter, .. } = *situation;
    let growth = situation.compaction_point().saturating_sub(meter.total(context));
    let plan = Plan::for_model(context, meter, target.threshold, None).ahead(context, meter, growth);
    (plan.allowance.holds_a_narrative() && plan.removed(context).text > plan.allowance.narrative).then_some(plan)
}

/// A compaction that has a summariser.
pub struct Request<'a> {
    pub context: &'a Context,
    pub target: &'a Target,
    pub trigger: Trigger,
    pub keep_recent: Option<u64>,
}

/// A draft, by where it comes from.
pub enum Candidate {
    /// It was written for this very compaction.
    Fresh(Arc<Draft>),
    /// It was written ahead of time, and the conversation may have outgrown it.
    Earlier(Arc<Draft>),
}

pub enum Choice {
    Commit(Prepared, Option<SummarizerUsage>),
    /// A model has to read what `plan` removes, as far as `base` does not cover it already.
    AskModel {
        plan: Plan,
        base: Option<Arc<Draft>>,
    },
    /// The narrative that was just written is no smaller than what it would replace.
    NoGain,
}

impl Request<'_> {
    pub fn choose(&self, candidate: Option<Candidate>) -> Result<Choice, StillTooLarge> {
        let plan = Plan::for_model(self.context, &self.target.meter, self.target.threshold, self.keep_recent);
        match candidate {
            Some(Candidate::Fresh(draft)) => self.with_fresh_draft(plan, &draft),
            Some(Candidate::Earlier(draft)) => self.with_earlier_draft(plan, draft),
            None => self.ask_model_if_worth_it(plan, None),
        }
    }

    fn with_fresh_draft(&self, plan: Plan, draft: &Draft) -> Result<Choice, StillTooLarge> {
        let prepared = self.prepare_with(&self.cut_after(plan, draft), draft)?;
        Ok(if prepared.compaction.is_some() { Choice::Commit(prepared, draft.usage) } else { Choice::NoGain })
    }

    fn with_earlier_draft(&self, plan: Plan, draft: Arc<Draft>) -> Result<Choice, StillTooLarge> {
        let covers_plan = covers(&draft, &plan);
        let cut = if covers_plan { plan } else { self.cut_after(plan, &draft) };
        match self.prepare_with(&cut, &draft) {
            // A draft that falls short still spares the wait for a model, if the longer tail leaves enough room.
            Ok(prepared) if prepared.compaction.is_some() && (covers_plan || self.leaves_half_free(&prepared)) => {
                Ok(Choice::Commit(prepared, draft.usage))
            }
            _ => self.ask_model_if_worth_it(plan, (!covers_plan).then_some(draft)),
        }
    }

    /// A digest shows, before anything is paid for, whether a compaction can fit and gain at all.
    fn ask_model_if_worth_it(&self, plan: Plan, base: Option<Arc<Draft>>) -> Result<Choice, StillTooLarge> {
        let digest = prepare(self.context, self.target, &plan, Origin::digest(self.trigger, None))?;
        // A narrative that takes back all of the gain would be rejected, and paid for again at every turn. So the digest
        // is committed, and the next narrative reads these messages too.
        let gains_too_little = self.trigger != Trigger::Manual && digest.saved <= plan.allowance.narrative;
        let is_worth_it = digest.compaction.is_some()
            && !plan.removes_nothing(self.context)
            && !gains_too_little
            && plan.allowance.holds_a_narrative();
        Ok(if is_worth_it { Choice::AskModel { plan, base } } else { Choice::Commit(digest, None) })
    }

    /// The plan with its cut moved to just after the last message that the draft covers.
    fn cut_after(&self, plan: Plan, draft: &Draft) -> Plan {
        let mut moved = plan.at(self.context, draft.narrative.through + 1);
        if !covers(draft, &plan) {
            // The tail is longer than planned, so it leaves no room over for the identifier index.
            moved.allowance.spare = 0;
        }
        moved
    }

    fn prepare_with(&self, plan: &Plan, draft: &Draft) -> Result<Prepared, StillTooLarge> {
        let written = Some((draft.narrative.clone(), draft.summarizer.clone()));
        prepare(self.context, self.target, plan, Origin { trigger: self.trigger, reason: None, written })
    }

    fn leaves_half_free(&self, prepared: &Prepared) -> bool {
        let half_full = self.target.threshold.midpoint(self.target.meter.irreducible(self.context));
        self.keep_recent.is_none() && prepared.shortening.is_none() && prepared.tokens_after <= half_full
    }
}

fn covers(draft: &Draft, plan: &Plan) -> bool {
    draft.narrative.through + 1 >= plan.first_kept
}
