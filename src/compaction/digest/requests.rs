//! Fits the messages that the model has yet to answer, which stay word for word.

use crate::compaction::ledger::entries_of;
use crate::compaction::quoting::clip;
use crate::log::{Author, Ledger, Quote};
use crate::tokens::{count, head_within};

/// What the tags around a message take.
const WRAPPER_TOKENS: u64 = 13;
/// A program's text up to this long is of no more use once the user has spoken. A longer one may be a skill that the
/// model is still following.
const LONGEST_PASSING_TOKENS: u64 = 200;

/// Keeps the user's open requests whole, newest first, and then the program's text that the model is working from.
/// All else joins the dialogue. Returns how many requests did.
pub fn fit(ledger: &mut Ledger, allowance: u64) -> usize {
    let mut quotes = std::mem::take(&mut ledger.unanswered);
    let is_at_work = |(index, quote): (usize, &Quote)| {
        quote.author == Author::Program && (index + 1 == quotes.len() || count(&quote.text) > LONGEST_PASSING_TOKENS)
    };
    let programs = quotes.iter().enumerate().rposition(is_at_work).map(|index| quotes.remove(index));
    let (mut room, mut displaced) = (allowance, 0);
    for mut quote in quotes.into_iter().rev() {
        let is_request = quote.author == Author::User;
        if is_request && ledger.unanswered.is_empty() {
            // The newest may take twice the allowance, since a request that is cut may mislead.
            if head_within(&quote.text, 2 * allowance).len() < quote.text.len() {
                quote.text = clip(&quote.text, allowance).into_owned();
            }
            room = room.saturating_sub(count(&quote.text) + WRAPPER_TOKENS);
            ledger.unanswered.push(quote);
        } else if is_request && spend(&mut room, &quote.text) {
            ledger.unanswered.push(quote);
        } else {
            displaced += usize::from(is_request);
            ledger.dialogue.extend(entries_of(&quote));
        }
    }
    ledger.unanswered.reverse();
    match programs {
        Some(quote) if spend(&mut room, &quote.text) => ledger.unanswered.push(quote),
        quote => ledger.dialogue.extend(quote.iter().flat_map(entries_of)),
    }
    displaced
}

fn spend(room: &mut u64, text: &str) -> bool {
    let fits = *room >= WRAPPER_TOKENS && head_within(text, *room - WRAPPER_TOKENS).len() == text.len();
    if fits {
        *room -= count(text) + WRAPPER_TOKENS;
    }
    fits
}
