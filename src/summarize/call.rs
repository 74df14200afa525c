//! One call to a summariser: its share of the window, its deadlines, and the cause of its failure.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::summarizer::Summarizer;
use super::thinking::without_thinking;
use crate::config::CompactionSettings;
use crate::log::{Failure, FailureCause, SummarizerUsage};
use crate::models::{self, ErrorClass, Limits, ModelName};
use crate::policy::recovery;
use crate::provider::{CallError, Completion, Prompt, Purpose};
use crate::text::{one_line, secrets};
use crate::tokens;

/// In all, a summary gets this many times the time that it may go without progress.
const PATIENCE: u32 = 10;
/// A model that thinks before it writes spends its output allowance on that first.
const THINKING_TOKENS: u64 = 8000;
const SMALLEST_USUAL_WINDOW: u64 = 2048;

pub enum CallFailure {
    /// The request was too large after all.
    Overflow {
        /// The limit that the provider's error stated.
        stated: Option<u64>,
        /// A window to try next. It is smaller than the request, which must never go again.
        smaller: u64,
        failure: Failure,
    },
    /// The provider refused the request for its shape, so nothing was billed, and another request may pass.
    Invalid(Failure),
    Failed(Failure),
}

impl CallFailure {
    pub fn into_failure(self) -> Failure {
        let (CallFailure::Overflow { failure, .. } | CallFailure::Invalid(failure) | CallFailure::Failed(failure)) =
            self;
        failure
    }
}

/// How one call's window is shared out.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// In o200k tokens.
    pub chunk: u64,
    pub answer: u64,
    /// In the summariser's tokens.
    pub max_tokens: u64,
    window: u64,
}

impl Sizes {
    /// Leaves room for an answer of up to `wanted` o200k tokens, and for an error of an eighth in our count. Returns
    /// nothing if the window is too small to summarise in.
    pub fn new(model: &ModelName, limits: Limits, wanted: u64, system: &str) -> Option<Sizes> {
        const WRAPPING_TOKENS: u64 = 80;
        let traits = models::traits(model);
        let theirs = |tokens: u64| (tokens as f64 * traits.token_scale) as u64;
        let ours = |tokens: u64| (tokens as f64 / traits.token_scale) as u64;
        let most_output = limits.output.unwrap_or(u64::MAX);
        let answer = theirs(wanted).min(limits.input / 6).min(most_output);
        let thinking = if traits.reasons { THINKING_TOKENS.min(limits.input / 6) } else { 0 };
        let max_tokens = (answer + thinking).min(most_output);
        let input = limits.input.min(limits.total.saturating_sub(max_tokens));
        let chunk = ours(input * 7 / 8).saturating_sub(tokens::count(system) + WRAPPING_TOKENS);
        (chunk >= 2 * ours(answer).max(32)).then_some(Sizes {
            chunk,
            answer: ours(answer),
            max_tokens,
            window: limits.total,
        })
    }
}

/// Calls one summariser, under the deadlines that all calls for one summary share.
pub struct Caller<'a> {
    pub summarizer: &'a Summarizer,
    silence: Duration,
    deadline: Instant,
    pub usage: Mutex<Option<SummarizerUsage>>,
}

impl<'a> Caller<'a> {
    pub fn new(summarizer: &'a Summarizer, settings: &CompactionSettings, deadline: Option<Instant>) -> Caller<'a> {
        let silence = Duration::from_secs_f64(settings.timeout_seconds);
        let latest = Instant::now() + silence * PATIENCE;
        Caller {
            summarizer,
            silence,
            deadline: deadline.map_or(latest, |deadline| deadline.min(latest)),
            usage: Mutex::new(None),
        }
    }

    pub fn fail(&self, cause: FailureCause, message: impl Into<String>) -> CallFailure {
        CallFailure::Failed(self.summarizer.failure(cause, message))
    }

    pub fn sizes(&self, limits: Limits, wanted: u64, system: &str) -> Result<Sizes, CallFailure> {
        Sizes::new(&self.summarizer.model, limits, wanted, system).ok_or_else(|| {
            let problem = format!("its window of {} tokens is too small to summarise in", limits.input);
            self.fail(FailureCause::InputTooLarge, problem)
        })
    }

    pub async fn call(
        &self,
        purpose: Purpose,
        system: String,
        text: String,
        sizes: Sizes,
    ) -> Result<Completion, CallFailure> {
        let text = if self.summarizer.is_elsewhere { secrets::redact(&text) } else { text };
        let prompt =
            Prompt { purpose, system, text, max_tokens: sizes.max_tokens, window: sizes.window, conversation: None };
        self.send(&prompt).await
    }

    pub async fn send(&self, prompt: &Prompt) -> Result<Completion, CallFailure> {
        let progress = Notify::new();
        let renew = || progress.notify_one();
        let mut answer = self.summarizer.client.complete(prompt, &renew);
        let completion = loop {
            tokio::select! {
                biased;
                () = sleep_until(self.deadline) => return Err(self.fail(FailureCause::NoProgress, "it timed out at the deadline")),
                outcome = &mut answer => break outcome.map_err(|error| self.explain(error, prompt))?,
                () = progress.notified() => {}
                () = sleep(self.silence) => return Err(self.fail(FailureCause::NoProgress, format!("it timed out after {:?} without output", self.silence))),
            }
        };
        if completion.input_tokens.or(completion.output_tokens).is_some() {
            let billed = SummarizerUsage {
                input_tokens: completion.input_tokens.unwrap_or(0),
                cached_input_tokens: completion.cached_tokens.unwrap_or(0),
                output_tokens: completion.output_tokens.unwrap_or(0),
            };
            let mut usage = self.usage.lock();
            *usage = Some(usage.unwrap_or_default().plus(billed));
        }
        // Some servers cut a long prompt without a word, and only their count shows it. That is no limit to learn,
        // since a server may also leave cached tokens out of its count.
        match completion.input_tokens.filter(|&read| read > 0 && read + 256 < tokens::count(&prompt.text) * 3 / 5) {
            Some(read) => {
                Err(self.overflow(None, Some(read), prompt, format!("it read only {read} tokens of its input")))
            }
            None => Ok(Completion { text: without_thinking(&completion.text).to_owned(), ..completion }),
        }
    }

    fn overflow(&self, stated: Option<u64>, read: Option<u64>, prompt: &Prompt, message: String) -> CallFailure {
        let input = tokens::count(&prompt.text) + tokens::count(&prompt.system);
        let input = (input as f64 * models::traits(&self.summarizer.model).token_scale) as u64;
        let sent = input + prompt.max_tokens;
        // With no figure to go by, either the input or the output allowance may be at fault, so both have to shrink.
        let guess = (sent * 3 / 5).min(input.max(SMALLEST_USUAL_WINDOW));
        CallFailure::Overflow {
            stated,
            smaller: stated.or(read).filter(|&limit| limit < sent).unwrap_or(guess),
            failure: self.summarizer.failure(FailureCause::InputTooLarge, message),
        }
    }

    fn explain(&self, error: CallError, prompt: &Prompt) -> CallFailure {
        let message = one_line(&error.message, 400);
        let cause = match error.diagnosis.class {
            _ if matches!(error.status, Some(408 | 504)) => FailureCause::NoProgress,
            ErrorClass::Overflow | ErrorClass::RequestCap => {
                return self.overflow(recovery::stated_limit(&error.diagnosis), None, prompt, message);
            }
            ErrorClass::Timeout => FailureCause::NoProgress,
            ErrorClass::Auth => FailureCause::Authentication,
            ErrorClass::RateLimit | ErrorClass::Quota => FailureCause::RateLimit,
            ErrorClass::InvalidRequest | ErrorClass::Unknown if matches!(error.status, Some(400..500)) => {
                return CallFailure::Invalid(self.summarizer.failure(FailureCause::Provider, message));
            }
            ErrorClass::Unavailable | ErrorClass::InvalidRequest | ErrorClass::Unknown => FailureCause::Provider,
        };
        self.fail(cause, message)
    }
}
