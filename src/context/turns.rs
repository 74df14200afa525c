//! Puts a short turn of our own wherever a provider demands another order of roles than the messages have.

use super::{Fixed, Item, Topic};
use crate::message::json::to_raw;
use crate::message::{Alternation, Placement, Role, Rules};
use crate::tokens::Size;

/// Stands where a provider demands the user's turn and the log has none.
const CONTINUE: &str = "(continue)";
/// Stands where a provider demands the model's turn and the log has none.
const NOTED: &str = "(noted)";
const FILLER_TOKENS: u64 = 4;

/// The turn that has to stand between two messages, if any. `previous` is none at the start of the conversation.
pub(super) fn filler_between(fixed: &Fixed, rules: &Rules, previous: Option<&Item>, next: &Item) -> Option<Item> {
    let Some(previous) = previous else {
        let has_to_open_with_user = rules.opens_with_user || rules.alternation == Alternation::Strict;
        return (has_to_open_with_user && next.role == Role::Assistant).then(|| user_filler(fixed));
    };
    let is_as_sent = previous.seq().zip(next.seq()).is_some_and(|(previous, next)| previous + 1 >= next);
    let must_alternate = match rules.alternation {
        Alternation::Free => false,
        Alternation::KeptByUs => !is_as_sent,
        Alternation::Strict => true,
    };
    match (previous.role, next.role) {
        _ if next.placement == Placement::Anywhere => None,
        (Role::Assistant, Role::Assistant) if must_alternate || previous.is_cut_short => Some(user_filler(fixed)),
        // The system message has been sent already, so it is too late to turn it into a user's message.
        (Role::System, Role::User) if previous.placement == Placement::BeforeReply => Some(assistant_filler(fixed)),
        (Role::Assistant, Role::System) if next.placement == Placement::BeforeReply => Some(user_filler(fixed)),
        (Role::User | Role::Tool, Role::User) if must_alternate => Some(assistant_filler(fixed)),
        _ => None,
    }
}

pub(super) fn user_filler(fixed: &Fixed) -> Item {
    Item::written(fixed, CONTINUE, None, Topic::Words(Role::Note), Size::of_text(FILLER_TOKENS))
}

fn assistant_filler(fixed: &Fixed) -> Item {
    Item {
        json: to_raw(&fixed.dialect().assistant_message(NOTED)),
        role: Role::Assistant,
        opens_turn: false,
        ..user_filler(fixed)
    }
}
