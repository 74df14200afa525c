//! Decides what to do about a provider's error.

use std::ops::RangeInclusive;

use crate::api::RecoverAction;
use crate::context::{Budget, Context};
use crate::log::Seq;
use crate::models::{Diagnosis, ErrorClass};
use crate::text::thousands;

/// Room is made this often for one request. After that, making more is not the cure.
pub const MOST_ATTEMPTS: u32 = 3;
/// A stated limit outside this is a misreading, or no model worth learning.
const PLAUSIBLE_LIMITS: RangeInclusive<u64> = 128..=u32::MAX as u64;

#[derive(Debug, PartialEq)]
pub enum Remedy {
    /// The error is not about size.
    Advise,
    /// The error is another model's.
    OnlyLearn,
    /// Shrink the prompt to this many tokens.
    MakeRoom(u64),
    LowerOutput(u64),
    GiveUp,
}

pub fn is_about_size(class: ErrorClass) -> bool {
    matches!(class, ErrorClass::Overflow | ErrorClass::RequestCap)
}

pub fn stated_limit(diagnosis: &Diagnosis) -> Option<u64> {
    diagnosis.limit.filter(|&limit| is_about_size(diagnosis.class) && PLAUSIBLE_LIMITS.contains(&limit))
}

/// The remedy for a request of `total` tokens, by our count, that was too large. `budget` already has its stated limit.
pub fn remedy(context: &Context, diagnosis: &Diagnosis, budget: &Budget, total: u64) -> Remedy {
    let limit = stated_limit(diagnosis).unwrap_or(budget.window);
    let [stated_input, stated_output, requested] = [diagnosis.input, diagnosis.output, diagnosis.requested]
        .map(|tokens| tokens.filter(|tokens| tokens <= PLAUSIBLE_LIMITS.end()));
    let output = stated_output.or(context.fixed.setup.max_output_tokens).unwrap_or(0);
    let input = stated_input.or(requested.filter(|_| stated_output.is_none()).map(|all| all.saturating_sub(output)));
    // Where the provider did not count the input for us, leave a margin for our own error.
    let safe_input = stated_input.unwrap_or(input.unwrap_or(total).max(total) * 21 / 20);
    let usual_reserve = Budget::usual_reserve(limit);
    if output > usual_reserve && safe_input + output > limit && safe_input + usual_reserve <= limit {
        return Remedy::LowerOutput(limit - safe_input);
    }
    if context.recoveries_since(context.head.last_seq) >= MOST_ATTEMPTS {
        return Remedy::GiveUp;
    }
    // If the provider counted more than we did, our tokens are worth less than its own.
    let ours_per_theirs = input.map_or(1.0, |input| (total as f64 / input.max(1) as f64).clamp(0.25, 1.0));
    let room = budget.threshold.min(limit.saturating_sub(output.min(limit / 2).max(usual_reserve)));
    Remedy::MakeRoom(((room as f64 * ours_per_theirs) as u64).min(total * 4 / 5))
}

/// The action and the words for an error that no change to the prompt's tokens can cure.
pub fn advice(context: &Context, diagnosis: &Diagnosis) -> (RecoverAction, Option<Seq>, String) {
    let heaviest = (0..context.groups().len())
        .flat_map(|group| context.view().group_items(group))
        .max_by_key(|item| item.json.get().len());
    let heaviest = heaviest
        .and_then(|item| Some((item.portions.iter().find_map(|portion| portion.source)?.0, item.json.get().len())));
    if let Some((seq, bytes)) = heaviest.filter(|_| diagnosis.too_many_bytes) {
        let size = thousands(bytes as u64);
        let text = format!(
            "The request or an image in it is too large in bytes or pixels, not in tokens. The largest message is #{seq}, at {size} bytes: exclude it with history.mark."
        );
        return (RecoverAction::Fix, Some(seq), text);
    }
    let (action, text) = match diagnosis.class {
        ErrorClass::RateLimit => (
            RecoverAction::Wait,
            "The provider is limiting the rate of requests. Wait, and send the same request again.",
        ),
        ErrorClass::Timeout => (RecoverAction::Wait, "The request timed out. Send it again."),
        ErrorClass::Unavailable => {
            (RecoverAction::Wait, "The provider is unavailable. Wait, and send the same request again.")
        }
        ErrorClass::Quota => {
            (RecoverAction::Fix, "The account's quota or credit is used up. Add to it, or use another model.")
        }
        ErrorClass::Auth => {
            (RecoverAction::Fix, "The provider refused the credentials. Check the key and its permissions.")
        }
        ErrorClass::InvalidRequest => {
            (RecoverAction::Fix, "The provider refused the request, and not for its length. Its own message says why.")
        }
        _ => (RecoverAction::Fix, "This error is not one that compactd knows, so nothing was changed."),
    };
    (action, None, text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::Setup;
    use crate::test_support::*;

    #[test]
    fn an_overflow_is_cured_by_less_input_or_less_output() {
        // What the error states of input and output, the session's own output allowance, and our count.
        for (input, output, allowance, total, expected) in [
            (Some(110_000), None, None, 110_000, Remedy::MakeRoom(80_000)),
            (Some(120_000), None, None, 90_000, Remedy::MakeRoom(60_000)),
            (None, None, None, 50_000, Remedy::MakeRoom(40_000)),
            (Some(60_000), Some(64_000), None, 60_000, Remedy::LowerOutput(40_000)),
            (None, None, Some(64_000), 60_000, Remedy::LowerOutput(37_000)),
        ] {
            let context = context(Setup { max_output_tokens: allowance, ..setup(GPT, 100_000) }, [user("Go")]);
            let diagnosis = Diagnosis { limit: Some(100_000), input, output, ..ErrorClass::Overflow.into() };
            assert_eq!(remedy(&context, &diagnosis, &measures(&context).1, total), expected, "{diagnosis:?}");
        }
    }
}
