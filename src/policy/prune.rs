//! Prunes old tool results and images. It costs the provider's cache, so it waits until that has expired anyway.

use super::outdated::Outdated;
use super::shorten::{Candidate, candidates, shortening};
use crate::context::{Budget, Context, Group, Meter, Topic};
use crate::log::{Decision, Edit, ShorteningCause};
use crate::message::{Kind, Role};
use crate::text;

const TRIM_FROM_PERCENT: u64 = 30;
const CLEAR_FROM_PERCENT: u64 = 50;
const PROTECTED_REPLIES: usize = 3;
const TRIMMED_ABOVE_CHARACTERS: usize = 4000;
const KEPT_AT_EACH_END: usize = 1500;
const IDENTIFIER_TOKENS: u64 = 60;
/// A smaller gain is not worth a note in the prompt.
const LEAST_SAVING: u64 = 30;

pub fn is_due(context: &Context, meter: &Meter, budget: &Budget, now_ms: u64) -> bool {
    context.fixed.prunes_automatically()
        && context.cache_is_cold(now_ms)
        && meter.total(context) >= budget.window * TRIM_FROM_PERCENT / 100
}

/// One round: takes what is outdated, trims every large old result, and from half the window on clears them, oldest
/// first. A round that nobody `asked` for ends after the first step if that was enough.
pub fn round(context: &Context, meter: &Meter, budget: &Budget, asked: bool) -> Option<Decision> {
    let settings = &context.fixed.settings.context_pruning;
    let mut replies = context.groups().iter().enumerate().rev().filter(|(_, group)| group.role() == Role::Assistant);
    let (first_protected, _) = replies.nth(PROTECTED_REPLIES - 1)?;
    let last_answer = context.groups().iter().rposition(Group::ends_turn).unwrap_or(0);
    let mut old = candidates(context, meter, 0);
    let tokens_of = |edit: &Edit| meter.of(edit.size());
    let mut total = meter.total(context);
    let mut safe_edits = Vec::new();
    let outdated = Outdated::new(context);
    old.retain(|candidate| {
        let edit = (candidate.group < first_protected).then(|| outdated.edit(candidate)).flatten();
        let Some(edit) = edit.filter(|edit| tokens_of(edit) + LEAST_SAVING < candidate.tokens) else { return true };
        total = total.saturating_sub(candidate.tokens - tokens_of(&edit));
        safe_edits.push(edit);
        false
    });
    if !asked && total < budget.window * TRIM_FROM_PERCENT / 100 {
        return shortening(ShorteningCause::Prune, safe_edits);
    }
    old.retain(|candidate| {
        let part = &candidate.message.parts()[candidate.part];
        // An image in a request that is still open is part of that request.
        let is_old_image = part.kind == Kind::Media
            && part.media.iter().any(|media| media.is_image())
            && candidate.group < last_answer;
        candidate.group < first_protected
            && if let Topic::Result(tool) = candidate.topic { settings.tools.admits(tool) } else { is_old_image }
    });

    let mut edits: Vec<Option<Edit>> = Vec::new();
    for candidate in &old {
        let is_as_short = |edit: &Edit| {
            context
                .edits
                .get(&(edit.seq, edit.part))
                .is_some_and(|earlier| earlier.tokens <= edit.tokens + IDENTIFIER_TOKENS)
        };
        let edit = trimmed(candidate).filter(|edit| tokens_of(edit) < candidate.tokens && !is_as_short(edit));
        total = total.saturating_sub(edit.as_ref().map_or(0, |edit| candidate.tokens - tokens_of(edit)));
        edits.push(edit);
    }
    for (candidate, edit) in old.iter().zip(&mut edits) {
        if !settings.hard_clear.enabled || total < budget.window * CLEAR_FROM_PERCENT / 100 {
            break;
        }
        let (stub, now) =
            (candidate.edit("", "", IDENTIFIER_TOKENS), edit.as_ref().map_or(candidate.tokens, tokens_of));
        // A stub that saves less than it costs is not worth the loss.
        if tokens_of(&stub) * 2 < now {
            total = total.saturating_sub(now - tokens_of(&stub));
            *edit = Some(stub);
        }
    }
    shortening(ShorteningCause::Prune, safe_edits.into_iter().chain(edits.into_iter().flatten()).collect())
}

fn trimmed(candidate: &Candidate) -> Option<Edit> {
    let words = candidate.text();
    if text::head(words, TRIMMED_ABOVE_CHARACTERS).len() < words.len() {
        return Some(candidate.edit(
            text::head(words, KEPT_AT_EACH_END),
            text::tail(words, KEPT_AT_EACH_END),
            IDENTIFIER_TOKENS,
        ));
    }
    let has_media = !candidate.message.parts()[candidate.part].media.is_empty();
    has_media.then(|| candidate.edit(words, "", 0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::*;

    #[test]
    fn old_results_are_trimmed_and_then_cleared() {
        // The results are the messages 3, 5, 7 and so on. The last three replies are spared.
        for (window, steps, tokens, trimmed, cleared) in [
            (100_000, 3, 5000, vec![], vec![]),
            (100_000, 6, 500, vec![], vec![]),
            (100_000, 6, 5000, vec![3, 5, 7], vec![]),
            (20_000, 6, 5000, vec![], vec![3, 5, 7]),
            (33_500, 6, 5000, vec![5, 7], vec![3]),
        ] {
            let context = context(setup(GPT, window), tool_loop(steps, tokens));
            let (meter, budget) = measures(&context);
            let edits = match round(&context, &meter, &budget, true) {
                Some(Decision::Shortening { edits, .. }) => edits,
                _ => Vec::new(),
            };
            let seqs =
                |clears| edits.iter().filter(|edit| edit.clears() == clears).map(|edit| edit.seq).collect::<Vec<_>>();
            assert_eq!((seqs(false), seqs(true)), (trimmed, cleared), "{steps}×{tokens} in {window}");
        }
    }
}
