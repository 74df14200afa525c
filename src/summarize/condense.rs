//! Has a model read what leaves the prompt, in chunks that fit its window, and audits what it writes.

use std::num::NonZero;

use futures_util::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_128;

use super::audit::{self, Answer};
use super::call::{CallFailure, Caller, Sizes};
use super::chunks::{self, Block};
use super::prompts::{self, Step};
use super::{Summarizer, SummaryInput};
use crate::config::SummaryMode;
use crate::log::{Draft, Failure, FailureCause, Narrative};
use crate::models::Limits;
use crate::provider::Purpose;

const PARALLEL_CALLS: usize = 4;
const SMALLER_RETRIES: usize = 2;
const REMEMBERED_NOTES: NonZero<usize> = NonZero::new(128).unwrap();

/// The notes on recent chunks, by a hash of all that they were written from. When one call of a summary fails, the
/// next attempt does not pay for the others again.
pub struct RecentNotes(Mutex<LruCache<u128, String>>);

impl Default for RecentNotes {
    fn default() -> RecentNotes {
        RecentNotes(Mutex::new(LruCache::new(REMEMBERED_NOTES)))
    }
}

/// One narrative that is being written.
pub struct Summarizing<'a> {
    pub summarizer: &'a Summarizer,
    pub input: &'a SummaryInput,
    pub recent_notes: &'a RecentNotes,
    /// Takes a line for the user after each of several chunks.
    pub on_progress: &'a (dyn Fn(String) + Sync),
    /// Takes the limit that the summariser's provider stated in an overflow.
    pub on_limit: &'a (dyn Fn(u64) + Sync),
}

impl Summarizing<'_> {
    /// If the summariser overflows although the chunks were sized for `limits`, it gets smaller ones.
    pub async fn write(&self, mut limits: Limits, deadline: Option<Instant>) -> Result<Draft, Failure> {
        let caller = Caller::new(self.summarizer, &self.input.settings, deadline, self.input.usage);
        let mut retries_left = SMALLER_RETRIES;
        loop {
            match self.condense(&caller, limits).await {
                Ok(text) => {
                    let narrative = Narrative { text, ..self.input.coverage.clone() };
                    let usage = *caller.usage.lock();
                    return Ok(Draft { narrative, summarizer: self.summarizer.name.clone(), usage });
                }
                Err(CallFailure::Overflow { stated, smaller, .. }) if retries_left > 0 => {
                    stated.into_iter().for_each(self.on_limit);
                    limits = Limits { input: smaller, total: smaller, ..limits };
                    retries_left -= 1;
                }
                Err(failure) => return Err(failure.into_failure()),
            }
        }
    }

    /// Writes notes on each chunk, and then on those notes, until one call can read them all.
    async fn condense(&self, caller: &Caller<'_>, limits: Limits) -> Result<String, CallFailure> {
        let most_tokens = self.input.most_tokens;
        let sizes = caller.sizes(limits, most_tokens, &self.system_prompt(Step::Whole, most_tokens))?;
        let mut chunks = chunks::pack(&self.input.blocks, sizes.chunk);
        while chunks.len() > 1 {
            let notes = self.notes_on_all(caller, &chunks, sizes).await?;
            let fewer_chunks = chunks::pack(&notes, sizes.chunk);
            if fewer_chunks.len() >= chunks.len() {
                self.recent_notes.0.lock().clear();
                let problem = "its notes on the parts are too long for its own window";
                return Err(caller.fail(FailureCause::InputTooLarge, problem));
            }
            chunks = fewer_chunks;
        }
        self.audited_answer(caller, chunks.first().map_or("", String::as_str), Step::Whole, sizes).await
    }

    async fn notes_on_all(
        &self,
        caller: &Caller<'_>,
        chunks: &[String],
        sizes: Sizes,
    ) -> Result<Vec<Block>, CallFailure> {
        // A host or a local server may run one call at a time, and the calls that wait would seem to have stalled.
        let calls_at_once = if self.summarizer.is_host || self.summarizer.is_local { 1 } else { PARALLEL_CALLS };
        let calls: Vec<_> = chunks.iter().map(|chunk| self.notes_on(caller, chunk, sizes)).collect();
        let mut answers = stream::iter(calls).buffered(calls_at_once);
        let mut notes = Vec::new();
        while let Some(text) = answers.try_next().await? {
            notes.push(Block::earlier_summary(&text));
            (self.on_progress)(format!("🧹 Summarised part {} of {}", notes.len(), chunks.len()));
        }
        Ok(notes)
    }

    async fn notes_on(&self, caller: &Caller<'_>, chunk: &str, sizes: Sizes) -> Result<String, CallFailure> {
        let model = self.summarizer.model.to_string();
        let key = xxh3_128([&model, &self.system_prompt(Step::Part, sizes.answer), chunk].join("\0").as_bytes());
        if let Some(notes) = self.recent_notes.0.lock().get(&key) {
            return Ok(notes.clone());
        }
        let notes = self.audited_answer(caller, chunk, Step::Part, sizes).await?;
        self.recent_notes.0.lock().put(key, notes.clone());
        Ok(notes)
    }

    /// In the safeguard mode, an answer that fails the audit is asked for once more, with the reason.
    async fn audited_answer(
        &self,
        caller: &Caller<'_>,
        chunk: &str,
        step: Step,
        sizes: Sizes,
    ) -> Result<String, CallFailure> {
        let settings = &self.input.settings;
        let mut rejected_because = None;
        loop {
            let request = prompts::request(chunk, rejected_because.as_deref());
            let completion =
                caller.call(Purpose::Summary, self.system_prompt(step, sizes.answer), request, sizes).await?;
            let answer = Answer { text: &completion.text, cut_off: completion.cut_off, refused: completion.refused };
            let Some(fault) = audit::fault(&answer, &prompts::headings(settings, step), self.input.most_tokens) else {
                return Ok(completion.text);
            };
            if rejected_because.is_some() || settings.mode != SummaryMode::Safeguard {
                return Err(caller.fail(FailureCause::Audit, format!("its summary was rejected, because {fault}")));
            }
            rejected_because = Some(fault);
        }
    }

    fn system_prompt(&self, step: Step, answer_tokens: u64) -> String {
        prompts::system(&self.input.settings, step, self.input.focus.as_deref(), answer_tokens)
    }
}
