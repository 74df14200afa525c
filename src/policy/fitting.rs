//! When `context.fit` stores a request, and when it leaves one alone.

use std::borrow::Borrow;

use super::{Situation, Step, StepsTaken, next_step};
use crate::context::{Budget, Context, Meter};
use crate::log::Message;
use crate::message::{Kind, Part, Role};
use crate::tokens::Size;

/// What a summary needs at the least, beside the newest message.
const LEAST_SUMMARY_TOKENS: u64 = 512;

/// Whether a conversation that continues nothing is stored. Titles, one-off questions and short chats leave no copy.
pub fn is_worth_storing(situation: &Situation) -> bool {
    let Situation { context, meter, budget, .. } = *situation;
    let is_long = context.last_reply().is_some() && meter.total(context) >= budget.threshold / 4;
    is_long || !matches!(next_step(situation, StepsTaken::default()), Step::Send)
}

/// Whether a common start of this many bytes is long enough for a branch. Many unrelated chats share a short one.
pub fn is_worth_branching(common_bytes: usize, budget: &Budget) -> bool {
    // A token has about four bytes, so this is the quarter of the threshold from which a conversation is stored.
    common_bytes as u64 >= budget.threshold
}

/// The threshold under which the user's newest message stays whole. None if it alone is too large for the window.
pub fn threshold_for_newest(context: &Context, meter: &Meter, budget: &Budget) -> Option<u64> {
    let is_only_words = |message: &Message| message.parsed.is_request() && !message.parts().iter().any(Part::is_result);
    let Some(newest) = context.messages.last().filter(|message| is_only_words(message)) else {
        return Some(budget.threshold);
    };
    let needed = meter.irreducible(context) + meter.of(Size::of_text(newest.tokens.iter().sum()));
    match needed {
        _ if needed + LEAST_SUMMARY_TOKENS <= budget.threshold => Some(budget.threshold),
        _ => (needed <= budget.ceiling).then_some(budget.ceiling),
    }
}

/// How many of the messages that follow a prompt are the reply to it.
pub fn reply_length(new: &[Message]) -> usize {
    new.iter().take_while(|message| message.role() == Role::Assistant).count()
}

/// The index of the last message that has signed reasoning.
pub fn last_signed(messages: &[impl Borrow<Message>]) -> Option<usize> {
    messages.iter().rposition(|message| message.borrow().parts().iter().any(Part::is_signed))
}

/// Whether the model would see only a part of the words that the user has just written.
pub fn cuts_newest(context: &Context) -> bool {
    let is_cut = |message: &Message| {
        let is_words = |(index, part): (usize, &Part)| {
            part.kind == Kind::Text && context.edits.contains_key(&(message.seq, index))
        };
        message.parsed.is_request() && message.parts().iter().enumerate().any(is_words)
    };
    context.messages.last().is_some_and(|message| is_cut(message))
}
