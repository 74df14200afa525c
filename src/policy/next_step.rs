//! Chooses the next step towards a prompt that fits. The cheapest step comes first.

use super::prepare::workable_threshold;
use super::{media, prune, shorten};
use crate::compaction::economy;
use crate::context::{Budget, Context, Meter};
use crate::log::Decision;

/// All that the choice depends on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub context: &'a Context,
    pub meter: &'a Meter,
    pub budget: &'a Budget,
    pub now_ms: u64,
    /// Whether a model would be paid for a compaction.
    pub has_summarizer: bool,
}

#[derive(Debug)]
pub enum Step {
    /// Log this shortening of oversized tool results.
    Cap(Decision),
    /// Log this removal of media that the provider would refuse.
    TrimMedia(Decision),
    Prune,
    /// Compact, unless the prompt has at most `due_above` tokens by then.
    Compact {
        due_above: u64,
    },
    /// The prompt needs nothing more.
    Send,
}

/// The steps that one request has had already. Each is taken at most once, so the choice always reaches an end.
#[derive(Debug, Clone, Copy, Default)]
pub struct StepsTaken {
    pub capped: bool,
    pub trimmed_media: bool,
    pub pruned: bool,
}

pub fn next_step(situation: &Situation, taken: StepsTaken) -> Step {
    let Situation { context, meter, budget, now_ms, .. } = *situation;
    if !taken.capped
        && let Some(cap) = shorten::cap(context, meter, budget.threshold, 0)
    {
        return Step::Cap(cap);
    }
    if !taken.trimmed_media
        && let Some(trim) = media::trim(context, meter, &context.fixed.media_limits)
    {
        return Step::TrimMedia(trim);
    }
    let total = meter.total(context);
    let due_above = situation.compaction_point();
    let compaction_is_due = context.fixed.settings.compaction.enabled && total > due_above;
    // The economy preset compacts below the threshold. Pruning first would only spoil what the summary is built from.
    let compacts_by_choice = compaction_is_due && total <= budget.threshold;
    if !taken.pruned && !compacts_by_choice && prune::is_due(context, meter, budget, now_ms) {
        Step::Prune
    } else if compaction_is_due {
        Step::Compact { due_above }
    } else {
        Step::Send
    }
}

impl Situation<'_> {
    /// The prompt size above which a compaction is due.
    pub fn compaction_point(&self) -> u64 {
        let Situation { context, meter, budget, now_ms, has_summarizer } = *self;
        let is_over = meter.total(context) > budget.threshold;
        let usual = if is_over { workable_threshold(context, meter, budget) } else { budget.threshold };
        economy::threshold(context, meter, now_ms, has_summarizer).map_or(usual, |early| early.min(usual))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::log::Setup;
    use crate::test_support::*;

    #[test]
    fn the_cheapest_step_that_is_due_comes_first() {
        const WARM: u64 = 0;
        const COLD: u64 = 600_000;
        let none = StepsTaken::default();
        let pruned = StepsTaken { pruned: true, ..none };
        let off = json!({"compaction": {"enabled": false}});
        let economy = json!({"preset": "economy"});
        // In a window of 100,000, the threshold is 80,000 and one result may take 24,000.
        for (model, settings, (steps, tokens), now_ms, taken, expected) in [
            (GPT, json!({}), (10, 1000), WARM, none, "Send"),
            (GPT, json!({}), (1, 30_000), WARM, none, "Cap"),
            (GPT, json!({}), (1, 30_000), WARM, StepsTaken { capped: true, ..none }, "Send"),
            (GPT, json!({}), (9, 10_000), WARM, none, "Compact"),
            (GPT, off, (9, 10_000), WARM, none, "Send"),
            (GPT, json!({}), (5, 10_000), COLD, none, "Send"),
            (CLAUDE, json!({}), (5, 10_000), WARM, none, "Send"),
            (CLAUDE, json!({}), (5, 10_000), COLD, none, "Prune"),
            (CLAUDE, json!({}), (1, 10_000), COLD, none, "Send"),
            (CLAUDE, json!({}), (9, 10_000), COLD, none, "Prune"),
            (CLAUDE, json!({}), (9, 10_000), COLD, pruned, "Compact"),
            (CLAUDE, economy, (50, 1000), COLD, none, "Compact"),
        ] {
            let context =
                context(Setup { settings: Some(settings.clone()), ..setup(model, 100_000) }, tool_loop(steps, tokens));
            let (meter, budget) = measures(&context);
            let situation =
                Situation { context: &context, meter: &meter, budget: &budget, now_ms, has_summarizer: false };
            let step = format!("{:?}", next_step(&situation, taken));
            assert!(step.starts_with(expected), "{model} {settings} {steps}×{tokens} at {now_ms}: {step:.20}");
        }
    }
}
