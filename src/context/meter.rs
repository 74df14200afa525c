//! Counts a context in its model's tokens, and judges the provider's reports on that count.

use super::{Context, Cursor};
use crate::api::{Basis, Tokens};
use crate::log::{Seq, UsageReport, Verdict};
use crate::message::Kind;
use crate::tokens::{Calibration, Scale, Size, Usage};

/// If a host reports the sum of two requests, that is nearly twice the size of the later one.
const SUMMED_RATIO: f64 = 1.7;
/// No known tokenizer needs so small a share of the tokens that o200k counts.
const TRUNCATED_RATIO: f64 = 0.7;
/// Smaller gaps are noise, whatever their ratio.
const NOISE_TOKENS: u64 = 256;

#[derive(Debug, Clone, Copy)]
pub struct Meter {
    /// The scale for whole messages. It also corrects for how far the calibration was off at the last report.
    pub scale: Scale,
    /// The scale for what was added since the last report.
    growth: Scale,
    calibrated: bool,
    /// Fixed content that the provider bills and we are not shown.
    pub unseen: u64,
    /// The ephemeral messages of this request.
    pub ephemeral: u64,
}

/// A reply that a usage report came with.
pub struct BilledReply {
    pub last_seq: Seq,
    /// The reply's size without its results, and with only the reasoning that goes back to the model.
    pub size: Size,
}

impl Meter {
    pub fn new(context: &Context) -> Meter {
        let report = trusted(context);
        let growth =
            report.map(|report| report.calibration).unwrap_or_default().scale(context.fixed.traits.token_scale);
        let drift = report.map_or(1.0, |report| match growth.tokens(report.size) {
            ..2000 => 1.0,
            estimate => (report.billed.saturating_sub(report.unseen) as f64 / estimate as f64).clamp(0.7, 1.5),
        });
        Meter {
            scale: Scale { text: growth.text * drift, framing: growth.framing * drift },
            growth,
            calibrated: report.is_some(),
            unseen: report.map_or(0, |report| report.unseen),
            ephemeral: 0,
        }
    }

    pub fn tokens(&self, context: &Context) -> Tokens {
        match trusted(context).filter(|report| still_applies(context, report)) {
            Some(report) => {
                Tokens { total: self.grown(report, context, context.size()) + self.ephemeral, basis: Basis::Measured }
            }
            None => Tokens {
                total: self.estimate(context),
                basis: if self.calibrated { Basis::Calibrated } else { Basis::Estimated },
            },
        }
    }

    /// Our own count, which ignores the provider's last one. After a rewrite it is the only count there is.
    pub fn estimate(&self, context: &Context) -> u64 {
        self.unseen + self.ephemeral + self.of(context.size())
    }

    pub fn total(&self, context: &Context) -> u64 {
        self.tokens(context).total
    }

    pub fn of(&self, size: Size) -> u64 {
        self.scale.tokens(size)
    }

    /// The tokens that no compaction can remove.
    pub fn irreducible(&self, context: &Context) -> u64 {
        let permanent = context.permanent_groups().into_iter().enumerate().filter(|&(_, is_permanent)| is_permanent);
        let size = context.fixed.size + permanent.map(|(group, _)| context.group_size(group)).sum();
        self.unseen + self.ephemeral + self.of(size)
    }

    /// The tokens of a prompt of `size` that starts with the one in `report`.
    fn grown(&self, report: &UsageReport, context: &Context, size: Size) -> u64 {
        let reply_excess =
            if context.message(report.reply_seq).is_some() && size != report.size { report.reply_excess } else { 0 };
        (report.billed + self.growth.tokens(size))
            .saturating_add_signed(reply_excess)
            .saturating_sub(self.growth.tokens(report.size))
    }

    /// Turns the usage of a request for `prompt` into a report. Gives nothing if it cannot be about that prompt.
    pub fn judge(
        &self,
        context: &Context,
        prompt: &Cursor,
        reply: &BilledReply,
        usage: Usage,
        window: u64,
    ) -> Option<UsageReport> {
        let billed = usage.prompt.checked_sub(prompt.ephemeral).filter(|&billed| billed > 0)?;
        if usage.prompt > window || usage.edited || !context.continues(prompt) {
            return None;
        }
        let size = context.fixed.size + context.view().prefix(prompt.length)?.0;
        let estimate = self.growth.tokens(size);
        let previous = trusted(context);
        let anchor = previous.filter(|report| still_applies(context, report));
        let expected = anchor.map_or(self.unseen + self.of(size), |report| self.grown(report, context, size));
        // Some providers keep the reasoning of earlier replies in the prompt, although we take them not to.
        let unexplained = billed.saturating_sub(anchor.map_or(0, |report| report.output));
        let too_high = match previous {
            Some(_) => unexplained as f64 > SUMMED_RATIO * expected as f64 && unexplained > expected + NOISE_TOKENS,
            None => billed > expected + window / 2,
        };
        let too_low = (billed as f64) < TRUNCATED_RATIO * size.text as f64 && billed + NOISE_TOKENS < size.text;
        let is_providers_summary = |part: &crate::message::Part| matches!(part.kind, Kind::ProviderSummary { .. });
        let provider_edits = || {
            context.fixed.server_clears()
                || context.messages.iter().any(|message| message.parts().iter().any(is_providers_summary))
        };
        if (too_low || billed + NOISE_TOKENS < expected * 9 / 10) && provider_edits() {
            return None;
        }
        let verdict = match () {
            _ if too_low => Verdict::Truncated,
            _ if too_high && !self.repeats_excess(context, billed, estimate) => Verdict::Suspect,
            _ => Verdict::Trusted,
        };
        let mut calibration = previous.map(|report| report.calibration).unwrap_or_default();
        if let Some(anchor) = anchor.filter(|_| verdict == Verdict::Trusted && !too_high) {
            self.learn(context, anchor, size, billed, &mut calibration);
        }
        // An excess within the error of the scale is not fixed content, and fixed content does not grow with the prompt.
        let excess = Some(billed.saturating_sub(estimate)).filter(|&excess| excess > estimate / 10).unwrap_or(0);
        let unseen = anchor
            .filter(|_| !too_high)
            .map_or(excess, |anchor| anchor.unseen.min(billed.saturating_sub(estimate * 7 / 10)));
        Some(UsageReport {
            model: context.fixed.setup.model.clone(),
            billed,
            prompt: prompt.to_string(),
            size,
            reply_seq: reply.last_seq,
            reply_excess: self.reply_excess(reply, usage),
            output: usage.output,
            unseen,
            verdict,
            calibration,
        })
    }

    /// Whether this bill follows from the last doubted one, so that the two bear each other out. An honest bill grows by
    /// about what was added, perhaps with the last reply's hidden output. A sum of requests grows by a whole prompt.
    fn repeats_excess(&self, context: &Context, billed: u64, estimate: u64) -> bool {
        let suspect = context.doubted.as_ref().filter(|report| report.verdict == Verdict::Suspect);
        suspect.is_some_and(|earlier| {
            let added = estimate as i64 - self.growth.tokens(earlier.size) as i64;
            let surplus = billed as i64 - earlier.billed as i64 - added;
            let tolerance = 16 + added.abs() / 3;
            // A host that adds up the prompts adds up the outputs too, so reported output cannot explain a whole extra
            // prompt.
            let hidden_output = earlier.output.min(earlier.billed / 2) as i64;
            (-tolerance..=tolerance + hidden_output).contains(&surplus)
        })
    }

    fn learn(&self, context: &Context, anchor: &UsageReport, size: Size, billed: u64, calibration: &mut Calibration) {
        let growth = |now: u64, before: u64| now as f64 - before as f64;
        // Media are priced by a separate estimate, whose error must not be taken for the tokenizer's.
        if size.text > anchor.size.text && size.framing >= anchor.size.framing && size.media == anchor.size.media {
            let billed = growth(billed, anchor.billed) - growth(size.reasoning, anchor.size.reasoning);
            let (text, framing) = (growth(size.text, anchor.size.text), growth(size.framing, anchor.size.framing));
            calibration.observe(context.fixed.traits.token_scale, text, framing, billed);
        }
    }

    /// A reply takes as many tokens in the next prompt as it was billed as output. That count is exact, unlike our
    /// scale.
    fn reply_excess(&self, reply: &BilledReply, usage: Usage) -> i64 {
        let not_replayed = if reply.size.reasoning == 0 { usage.reasoning.unwrap_or(0) } else { 0 };
        let (billed, estimate) = (usage.output.saturating_sub(not_replayed), self.growth.tokens(reply.size));
        // A stream that was cut, or logged early, reports only its first few tokens.
        let plausible = billed * 2 >= estimate && billed <= estimate * 3 / 2 + 32;
        if plausible { billed as i64 - estimate as i64 } else { 0 }
    }
}

/// The last believed report, unless it is another model's.
fn trusted(context: &Context) -> Option<&UsageReport> {
    context.trusted.as_ref().filter(|report| report.model == context.fixed.setup.model)
}

fn still_applies(context: &Context, report: &UsageReport) -> bool {
    Cursor::parse(&report.prompt).is_some_and(|prompt| context.continues(&prompt))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::*;

    #[test]
    fn a_first_report_is_believed_only_if_it_is_plausible() {
        // The prompt has about 10,000 tokens, in a window of 100,000.
        for (billed, expected) in [
            (10_050, Some((Verdict::Trusted, false))),
            (25_000, Some((Verdict::Trusted, true))),
            (70_000, Some((Verdict::Suspect, true))),
            (4096, Some((Verdict::Truncated, false))),
            (100_001, None),
            (0, None),
        ] {
            let context = context(setup(GPT, 100_000), [user(&words(10_000)), assistant("Read.")]);
            let (meter, budget) = measures(&context);
            let reply = BilledReply { last_seq: 2, size: context.group_size(1) };
            let usage = Usage { prompt: billed, output: 2, reasoning: None, edited: false };
            let report = meter.judge(&context, &context.cursor_at(1), &reply, usage, budget.window);
            assert_eq!(report.map(|report| (report.verdict, report.unseen > 0)), expected, "{billed}");
        }
    }
}
