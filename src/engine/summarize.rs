//! Has a model read what leaves the prompt, in chunks that fit its window, and audits what it writes.

use std::num::NonZero;

use futures_util::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_128;

use super::Engine;
use super::cache::Access;
use super::summary_input::SummaryInput;
use crate::api::SessionEventType;
use crate::config::SummaryMode;
use crate::log::{Draft, Failure, FailureCause, Narrative};
use crate::models::Limits;
use crate::provider::Purpose;
use crate::summarize::audit::{self, Answer};
use crate::summarize::call::{CallFailure, Caller};
use crate::summarize::chunks::{self, Block};
use crate::summarize::prompts::{self, Step};
use crate::summarize::summarizer::Summarizer;

const PARALLEL_CALLS: usize = 4;
const SMALLER_RETRIES: usize = 2;
const REMEMBERED_NOTES: NonZero<usize> = NonZero::new(128).unwrap();

/// The notes on recent chunks, by a hash of all that they were written from. When one call of a summary fails, the
/// next attempt does not pay for the others again.
pub(super) struct RecentNotes(Mutex<LruCache<u128, String>>);

impl Default for RecentNotes {
    fn default() -> RecentNotes {
        RecentNotes(Mutex::new(LruCache::new(REMEMBERED_NOTES)))
    }
}

impl Engine {
    pub(super) async fn summarize(
        &self,
        access: &Access,
        summarizer: &Summarizer,
        input: &SummaryInput,
        deadline: Option<Instant>,
    ) -> Result<Draft, Failure> {
        let report = |text| self.notify(&access.slot.name, SessionEventType::CompactionProgress, text);
        let caller = Caller::new(summarizer, &input.settings, deadline, input.usage);
        let mut limits = input.limits;
        for retries_left in (0..=SMALLER_RETRIES).rev() {
            match condense(&caller, input, limits, &self.recent_notes, &report).await {
                Ok(text) => {
                    let &SummaryInput { from, through, last_read, .. } = input;
                    let narrative = Narrative { text, from, through, last_read };
                    return Ok(Draft { narrative, summarizer: summarizer.name.clone(), usage: *caller.usage.lock() });
                }
                Err(CallFailure::Overflow { stated, smaller, .. }) if retries_left > 0 => {
                    if let Some(limit) = stated.filter(|_| !summarizer.is_host) {
                        // Not learning it only costs the next summary this same retry.
                        let _ = self
                            .store
                            .write(|store| store.save_limit(&summarizer.model.to_string(), limit, access.now_ms()));
                    }
                    limits = Limits { input: smaller, total: smaller, ..limits };
                }
                Err(failure) => return Err(failure.into_failure()),
            }
        }
        unreachable!("the last try returns")
    }
}

/// Writes notes on each chunk, and then on those notes, until one call can read them all.
async fn condense(
    caller: &Caller<'_>,
    input: &SummaryInput,
    limits: Limits,
    RecentNotes(recent): &RecentNotes,
    report: &(dyn Fn(String) + Sync),
) -> Result<String, CallFailure> {
    let SummaryInput { settings, focus, .. } = input;
    let system = |step, tokens| prompts::system(settings, step, focus.as_deref(), tokens);
    let sizes = caller.sizes(limits, input.most_tokens, &system(Step::Whole, input.most_tokens))?;
    let write = async |chunk: &str, step: Step| {
        let mut rejected_because = None;
        loop {
            let completion = caller
                .call(
                    Purpose::Summary,
                    system(step, sizes.answer),
                    prompts::request(chunk, rejected_because.as_deref()),
                    sizes,
                )
                .await?;
            let answer = Answer { text: &completion.text, cut_off: completion.cut_off, refused: completion.refused };
            match audit::fault(&answer, &prompts::headings(settings, step), input.most_tokens) {
                None => return Ok(completion.text),
                Some(fault) if rejected_because.is_none() && settings.mode == SummaryMode::Safeguard => {
                    rejected_because = Some(fault)
                }
                Some(fault) => {
                    return Err(caller.fail(FailureCause::Audit, format!("its summary was rejected, because {fault}")));
                }
            }
        }
    };
    let take_notes = async |chunk: &str| {
        let key = xxh3_128(
            [&caller.summarizer.model.to_string(), &system(Step::Part, sizes.answer), chunk].join("\0").as_bytes(),
        );
        if let Some(notes) = recent.lock().get(&key) {
            return Ok(notes.clone());
        }
        write(chunk, Step::Part).await.inspect(|notes| drop(recent.lock().put(key, notes.clone())))
    };
    // A host or a local server may run one call at a time, and those that wait would seem to have stalled.
    let calls_at_once = if caller.summarizer.is_host || caller.summarizer.is_local { 1 } else { PARALLEL_CALLS };
    let mut chunks = chunks::pack(&input.blocks, sizes.chunk);
    while chunks.len() > 1 {
        let count = chunks.len();
        let calls: Vec<_> = chunks.iter().map(|chunk| take_notes(chunk)).collect();
        let mut answers = stream::iter(calls).buffered(calls_at_once);
        let mut notes = Vec::new();
        while let Some(text) = answers.try_next().await? {
            notes.push(Block::earlier_summary(&text));
            report(format!("🧹 Summarised part {} of {count}", notes.len()));
        }
        drop(answers);
        chunks = chunks::pack(&notes, sizes.chunk);
        if chunks.len() >= count {
            recent.lock().clear();
            return Err(
                caller.fail(FailureCause::InputTooLarge, "its notes on the parts are too long for its own window")
            );
        }
    }
    write(chunks.first().map_or("", String::as_str), Step::Whole).await
}
