//! Has a model read what leaves the prompt, in chunks that fit its window, and audits what it writes.

use std::num::NonZero;

use futures_util::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_128;

use super::audit::{self, Answer};
use super::cached_turn::CachedTurn;
use super::call::{CallFailure, Caller, Sizes};
use super::chunks::{self, Block};
use super::prompts::{self, Step};
use super::{Summarizer, SummaryInput};
use crate::config::SummaryMode;
use crate::log::{Draft, Failure, FailureCause, Narrative, SummarizerUsage};
use crate::models::Limits;
use crate::provider::{Completion, Purpose};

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

/// A narrative that could not be written.
pub struct Unwritten {
    pub failure: Failure,
    /// What the attempt cost all the same.
    pub usage: Option<SummarizerUsage>,
}

impl From<Failure> for Unwritten {
    fn from(failure: Failure) -> Unwritten {
        Unwritten { failure, usage: None }
    }
}

/// Whether an answer that fails the audit is asked for once more.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SecondTry {
    Allowed,
    Denied,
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
    pub async fn write(&self, limits: Limits, deadline: Option<Instant>) -> Result<Draft, Unwritten> {
        let caller = Caller::new(self.summarizer, &self.input.settings, deadline);
        let narrative = self.narrative(&caller, limits).await;
        let usage = caller.usage.into_inner();
        let narrative = narrative.map_err(|failure| Unwritten { failure, usage })?;
        let usage = self.input.usage.into_iter().chain(usage).reduce(SummarizerUsage::plus);
        Ok(Draft { narrative, summarizer: self.summarizer.name.clone(), usage })
    }

    /// Tries the cached turn, if there is one, and then the transcript.
    async fn narrative(&self, caller: &Caller<'_>, limits: Limits) -> Result<Narrative, Failure> {
        let coverage = self.input.coverage.clone();
        let is_safeguarded = self.input.settings.mode == SummaryMode::Safeguard;
        let mut second_try = if is_safeguarded { SecondTry::Allowed } else { SecondTry::Denied };
        if let Some(CachedTurn { prompt, last_read }) = &self.input.cached_turn {
            match caller.send(prompt).await {
                Ok(completion) if self.fault_of(&completion, &prompts::turn_headings()).is_none() => {
                    return Ok(Narrative { text: completion.text, last_read: *last_read, ..coverage });
                }
                // That answer was billed, so the transcript is the second try.
                Ok(_) => second_try = SecondTry::Denied,
                Err(CallFailure::Overflow { .. } | CallFailure::Invalid(_)) => {}
                // A wrong key, a rate limit or an outage would stop any other request too.
                Err(CallFailure::Failed(failure)) => return Err(failure),
            }
        }
        Ok(Narrative { text: self.summary_of_transcript(caller, limits, second_try).await?, ..coverage })
    }

    /// If the summariser overflows although the chunks were sized for `limits`, it gets smaller ones.
    async fn summary_of_transcript(
        &self,
        caller: &Caller<'_>,
        mut limits: Limits,
        second_try: SecondTry,
    ) -> Result<String, Failure> {
        let mut retries_left = SMALLER_RETRIES;
        loop {
            match self.condense(caller, limits, second_try).await {
                Err(CallFailure::Overflow { stated, smaller, .. }) if retries_left > 0 => {
                    stated.into_iter().for_each(self.on_limit);
                    limits = Limits { input: smaller, total: smaller, ..limits };
                    retries_left -= 1;
                }
                outcome => return outcome.map_err(CallFailure::into_failure),
            }
        }
    }

    /// Writes notes on each chunk, and then on those notes, until one call can read them all.
    async fn condense(
        &self,
        caller: &Caller<'_>,
        limits: Limits,
        second_try: SecondTry,
    ) -> Result<String, CallFailure> {
        let most_tokens = self.input.most_tokens;
        let sizes = caller.sizes(limits, most_tokens, &self.system_prompt(Step::Whole, most_tokens))?;
        let mut chunks = chunks::pack(&self.input.blocks, sizes.chunk);
        while chunks.len() > 1 {
            let notes = self.notes_on_all(caller, &chunks, sizes, second_try).await?;
            let fewer_chunks = chunks::pack(&notes, sizes.chunk);
            if fewer_chunks.len() >= chunks.len() {
                self.recent_notes.0.lock().clear();
                let problem = "its notes on the parts are too long for its own window";
                return Err(caller.fail(FailureCause::InputTooLarge, problem));
            }
            chunks = fewer_chunks;
        }
        self.audited_answer(caller, chunks.first().map_or("", String::as_str), Step::Whole, sizes, second_try).await
    }

    async fn notes_on_all(
        &self,
        caller: &Caller<'_>,
        chunks: &[String],
        sizes: Sizes,
        second_try: SecondTry,
    ) -> Result<Vec<Block>, CallFailure> {
        // A host or a local server may run one call at a time, and the calls that wait would seem to have stalled.
        let calls_at_once = if self.summarizer.is_host || self.summarizer.is_local { 1 } else { PARALLEL_CALLS };
        let calls: Vec<_> = chunks.iter().map(|chunk| self.notes_on(caller, chunk, sizes, second_try)).collect();
        let mut answers = stream::iter(calls).buffered(calls_at_once);
        let mut notes = Vec::new();
        while let Some(text) = answers.try_next().await? {
            notes.push(Block::earlier_summary(&text));
            (self.on_progress)(format!("🧹 Summarised part {} of {}", notes.len(), chunks.len()));
        }
        Ok(notes)
    }

    async fn notes_on(
        &self,
        caller: &Caller<'_>,
        chunk: &str,
        sizes: Sizes,
        second_try: SecondTry,
    ) -> Result<String, CallFailure> {
        let model = self.summarizer.model.to_string();
        let key = xxh3_128([&model, &self.system_prompt(Step::Part, sizes.answer), chunk].join("\0").as_bytes());
        if let Some(notes) = self.recent_notes.0.lock().get(&key) {
            return Ok(notes.clone());
        }
        let notes = self.audited_answer(caller, chunk, Step::Part, sizes, second_try).await?;
        self.recent_notes.0.lock().put(key, notes.clone());
        Ok(notes)
    }

    /// A second try tells the model why its first answer was rejected.
    async fn audited_answer(
        &self,
        caller: &Caller<'_>,
        chunk: &str,
        step: Step,
        sizes: Sizes,
        second_try: SecondTry,
    ) -> Result<String, CallFailure> {
        let settings = &self.input.settings;
        let mut rejected_because = None;
        loop {
            let request = prompts::request(chunk, rejected_because.as_deref());
            let completion =
                caller.call(Purpose::Summary, self.system_prompt(step, sizes.answer), request, sizes).await?;
            let Some(fault) = self.fault_of(&completion, &prompts::headings(settings, step)) else {
                return Ok(completion.text);
            };
            if rejected_because.is_some() || second_try == SecondTry::Denied {
                return Err(caller.fail(FailureCause::Audit, format!("its summary was rejected, because {fault}")));
            }
            rejected_because = Some(fault);
        }
    }

    fn fault_of(&self, completion: &Completion, headings: &[&str]) -> Option<String> {
        let answer = Answer { text: &completion.text, cut_off: completion.cut_off, refused: completion.refused };
        audit::fault(&answer, headings, self.input.most_tokens)
    }

    fn system_prompt(&self, step: Step, answer_tokens: u64) -> String {
        prompts::system(&self.input.settings, step, self.input.focus.as_deref(), self.input.has_tail, answer_tokens)
    }
}
