//! When earlier passages are recalled for a user's message, and how much room they get.

use crate::compaction::{authors, economy};
use crate::context::{Budget, Context, Meter};
use crate::log::{Author, Message};
use crate::message::{Part, Role};

const MOST_TOKENS: u64 = 2000;
/// What the messages around the passages take, with any turn that has to stand between.
pub const WRAPPING_TOKENS: u64 = 32;

/// The user's message that ends the conversation, if something has left the prompt and nothing is recalled for it yet.
pub fn waiting_message(context: &Context) -> Option<&Message> {
    let is_on = context.fixed.settings.auto_recall;
    // A provider's own summary leaves ours empty, and may have to be followed by just what the provider saw.
    context.compaction().filter(|compaction| is_on && !compaction.is_handoff() && !compaction.summary.is_empty())?;
    let message = &context.groups().last().filter(|group| group.role() == Role::User)?.lead[0];
    let is_new = message.seq >= context.first_kept() && !context.recalls.contains_key(&message.seq);
    (is_new && !message.parts().iter().any(Part::is_result) && authors::author(message) == Author::User)
        .then_some(message)
}

/// In the model's tokens. It is a sixth of what the fixed content leaves below the threshold.
pub fn usual_room(context: &Context, meter: &Meter, budget: &Budget) -> u64 {
    let most = if economy::is_on(context) { economy::RECALL_TOKENS } else { MOST_TOKENS };
    (budget.threshold.saturating_sub(meter.irreducible(context)) / 6).min(most)
}
