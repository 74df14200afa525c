//! Has a model write down what is worth remembering in later sessions.

use super::call::{CallFailure, Caller};
use super::chunks::{self, Block};
use super::{Summarizer, audit, prompts};
use crate::context::Context;
use crate::log::{Failure, FailureCause, SummarizerUsage};
use crate::models::Limits;
use crate::provider::Purpose;
use crate::text::secrets;

const NOTES_TOKENS: u64 = 2000;

/// The notes are empty if the model found nothing to keep. `window` is that of the conversation's own model.
/// What the calls cost is returned whether or not they succeed.
pub async fn take_memory_notes(
    summarizer: &Summarizer,
    limits: Limits,
    context: &Context,
    window: u64,
) -> (Result<String, Failure>, Option<SummarizerUsage>) {
    let blocks = chunks::newest_within(context, context.groups(), window / 4, 2 * window);
    let caller = Caller::new(summarizer, &context.fixed.settings.compaction, None);
    let notes = take_notes(&caller, limits, &blocks).await.map_err(CallFailure::into_failure);
    (notes, caller.usage.into_inner())
}

async fn take_notes(caller: &Caller<'_>, limits: Limits, blocks: &[Block]) -> Result<String, CallFailure> {
    let sizes = caller.sizes(limits, NOTES_TOKENS, prompts::MEMORY_FLUSH)?;
    let mut notes = String::new();
    for chunk in chunks::pack(blocks, sizes.chunk) {
        let answer = caller
            .call(Purpose::MemoryFlush, prompts::MEMORY_FLUSH.to_owned(), prompts::request(&chunk, None), sizes)
            .await?;
        if answer.refused || answer.cut_off || audit::is_refusal(&answer.text) {
            return Err(caller.fail(FailureCause::Audit, "its notes were a refusal, or cut off"));
        }
        let bare = answer.text.trim_matches(|c: char| !c.is_alphanumeric());
        if !bare.is_empty() && !bare.eq_ignore_ascii_case(prompts::NO_REPLY) {
            notes += &format!("{}\n\n", secrets::redact(answer.text.trim()));
        }
    }
    Ok(notes)
}
