//! Decides what to do about a provider's error.

use std::ops::RangeInclusive;

use super::media;
use crate::api::RecoverAction;
use crate::context::{Budget, Context, Item, Meter};
use crate::log::{Decision, Seq};
use crate::models::{Diagnosis, ErrorClass, Flaw, MediaLimits};
use crate::text::thousands;

/// Room is made this often for one request. After that, making more is not the cure.
pub const MOST_ATTEMPTS: u32 = 3;
/// A stated limit outside this is a misreading, or no model worth learning.
const PLAUSIBLE_LIMITS: RangeInclusive<u64> = 128..=u32::MAX as u64;

#[derive(Debug)]
pub enum Remedy {
    /// No change to the prompt can cure the error.
    Advise,
    /// The error is another model's.
    OnlyLearn,
    /// Shrink the prompt to this many tokens.
    MakeRoom(u64),
    LowerOutput(u64),
    /// Log this removal of media.
    TrimMedia(Decision),
    DropSignatures,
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

/// What to do about a request that was refused for something other than its tokens.
pub fn remedy_for_flaw(context: &Context, meter: &Meter, flaw: Flaw) -> Remedy {
    if context.recoveries_since(context.head.last_seq) >= MOST_ATTEMPTS {
        return Remedy::Advise;
    }
    let load = context.view().load();
    // A stated limit that the request is within must be another one, or a misreading.
    let below = |stated: Option<u64>, present: usize, otherwise: usize| {
        stated.map(|limit| limit as usize).filter(|&limit| limit < present).unwrap_or(otherwise)
    };
    let limits = match flaw {
        Flaw::Signature => return Remedy::DropSignatures,
        Flaw::TooManyImages { most } if load.images > 0 => {
            MediaLimits { images: below(most, load.images, load.images * 2 / 3), ..MediaLimits::NONE }
        }
        Flaw::TooManyImages { .. } => MediaLimits { request_bytes: load.bytes * 2 / 3, ..MediaLimits::NONE },
        Flaw::ImageTooWide { most_pixels } => {
            let widest = load.longest_side as usize;
            MediaLimits {
                longest_side: below(most_pixels, widest, widest.saturating_sub(1)) as u32,
                ..MediaLimits::NONE
            }
        }
        Flaw::ImageTooHeavy { most_bytes } => {
            let heaviest = media::heaviest_image(context, meter);
            MediaLimits { image_bytes: below(most_bytes, heaviest, heaviest.saturating_sub(1)), ..MediaLimits::NONE }
        }
        Flaw::RequestTooHeavy { most_bytes } => {
            MediaLimits { request_bytes: below(most_bytes, load.bytes, load.bytes * 2 / 3), ..MediaLimits::NONE }
        }
    };
    match (media::trim(context, meter, &limits), flaw) {
        (Some(trim), _) => Remedy::TrimMedia(trim),
        // The bytes are those of text, so it takes fewer tokens.
        (None, Flaw::RequestTooHeavy { .. }) => {
            let share = limits.request_bytes as f64 / load.bytes.max(1) as f64;
            Remedy::MakeRoom((meter.total(context) as f64 * share.min(1.0) * 0.8) as u64)
        }
        (None, _) => Remedy::Advise,
    }
}

/// The action and the words for an error that we cannot cure, and the message to exclude if that might.
pub fn advice(context: &Context, diagnosis: &Diagnosis) -> (RecoverAction, Option<Seq>, String) {
    if let Some(flaw) = diagnosis.flaw.filter(|flaw| *flaw != Flaw::Signature) {
        let may_be_at_fault = |item: &&Item| {
            matches!(flaw, Flaw::RequestTooHeavy { .. }) || item.portions.iter().any(|portion| portion.images > 0)
        };
        let heaviest = context.view().items().iter().filter(may_be_at_fault).max_by_key(|item| item.json.get().len());
        if let Some((seq, bytes)) = heaviest.and_then(|item| Some((item.seq()?, item.json.get().len()))) {
            let size = thousands(bytes as u64);
            let text = format!(
                "The request or an image in it is too large in bytes or pixels, not in tokens. The largest message is #{seq}, at {size} bytes: exclude it with history.mark."
            );
            return (RecoverAction::Fix, Some(seq), text);
        }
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
            let found = remedy(&context, &diagnosis, &measures(&context).1, total);
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{diagnosis:?}");
        }
    }
}
