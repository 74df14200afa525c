//! Whether a failed model call is tried again, and when. Every client follows this, and has no rule of its own.

use serde_json::Value;

use crate::api::{Next, NextStep, ProviderError, RecoverAction, RecoverResult, Retries};
use crate::models::{self, Diagnosis, ErrorClass};

/// Room is made three times at most, so this leaves some attempts for waiting.
const MOST_ATTEMPTS: u32 = 6;
const FIRST_WAIT_MS: u64 = 1000;
const LONGEST_WAIT_MS: u64 = 60_000;

/// Exceptions that mean a mistake in the host's code, or a reply that it could not read. Their message may quote that
/// reply, and so sound like any error at all.
const HOSTS_OWN: [&str; 19] = [
    "TypeError",
    "ReferenceError",
    "SyntaxError",
    "RangeError",
    "AssertionError",
    "AttributeError",
    "KeyError",
    "IndexError",
    "NameError",
    "ValueError",
    "UnboundLocalError",
    "JSONDecodeError",
    "ValidationError",
    "OutputParserException",
    "ZodError",
    "AI_JSONParseError",
    "AI_TypeValidationError",
    "AI_NoObjectGeneratedError",
    "AI_InvalidToolInputError",
];
/// `fetch` reports a network failure as a `TypeError` with one of these messages.
const FAILED_FETCH: [&str; 2] = ["fetch failed", "terminated"];

/// Where an error comes from, as far as it shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// It has an error status, or an error object as providers write them.
    Response,
    /// Only a message, such as an SDK's for a broken connection.
    Message,
    /// A bug of the host's, or a reply that arrived whole and was paid for.
    Host,
}

pub fn diagnose(error: &ProviderError) -> (Diagnosis, Source) {
    let body = match &error.body {
        Some(Value::String(text)) => text.clone(),
        other => other.as_ref().map(Value::to_string).unwrap_or_default(),
    };
    let is_hosts_own = error.exception.as_deref().is_some_and(|name| HOSTS_OWN.contains(&name));
    let source = match error.status {
        Some(400..) => Source::Response,
        // A stream that began well may end with an error event.
        _ if is_error_object(&body) => Source::Response,
        Some(200..300) => Source::Host,
        _ if FAILED_FETCH.contains(&body.as_str()) => return (ErrorClass::Unavailable.into(), Source::Message),
        _ if is_hosts_own => Source::Host,
        _ if models::opens_with_status(&body) => Source::Response,
        _ => Source::Message,
    };
    if source == Source::Host {
        return (ErrorClass::Unknown.into(), source);
    }
    let headers: Vec<(String, String)> = error.headers.clone().unwrap_or_default().into_iter().collect();
    (models::classify(error.status, &headers, &body), source)
}

fn is_error_object(body: &str) -> bool {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let has_code = body["message"].is_string() && (!body["code"].is_null() || body["type"].is_string());
    has_code || [&body["error"], &body["response"]["error"], &body[0]["error"]].iter().any(|error| !error.is_null())
}

/// What one model call has used up.
#[derive(Default)]
struct Spent {
    attempts: u32,
    waits: u32,
    resets: u32,
}

impl Spent {
    fn parse(state: &str) -> Spent {
        let mut numbers = state.split('.').map(|number| number.parse::<u16>().unwrap_or(0).into());
        let mut next = || numbers.next().unwrap_or(0);
        Spent { attempts: next(), waits: next(), resets: next() }
    }
}

pub fn next(advice: &RecoverResult, error: &ProviderError, source: Source, retries: &Retries) -> Next {
    let mut spent = Spent::parse(retries.state.as_deref().unwrap_or_default());
    spent.attempts += 1;
    let longest_wait_ms = retries.max_wait_ms.unwrap_or(LONGEST_WAIT_MS);
    let usual_wait_ms = (FIRST_WAIT_MS << spent.waits.min(16)).min(longest_wait_ms);
    let was_paid_for = matches!(error.status, Some(200..300));
    let is_not_the_providers =
        source == Source::Host || (source == Source::Message && advice.class == ErrorClass::Unknown);
    let give_up = |reason: String| (NextStep::GiveUp, 0, Some(reason));

    let (step, wait_ms, reason) = match advice.action {
        _ if was_paid_for || is_not_the_providers => (NextStep::Rethrow, 0, None),
        RecoverAction::Fix => give_up(advice.text.clone()),
        _ if spent.attempts >= retries.max_attempts.unwrap_or(MOST_ATTEMPTS) => {
            give_up(format!("Gave up after {} calls. {}", spent.attempts, advice.text))
        }
        RecoverAction::Retry | RecoverAction::LowerMaxOutput => (NextStep::Resend, 0, None),
        RecoverAction::Wait if longest_wait_ms == 0 => give_up(advice.text.clone()),
        RecoverAction::Wait => match advice.retry_after_ms.unwrap_or(usual_wait_ms) {
            asked if asked > longest_wait_ms => give_up(format!(
                "The provider asks for a wait of {asked} ms, and the longest allowed is {longest_wait_ms}."
            )),
            wait_ms => {
                spent.waits += 1;
                (NextStep::Resend, wait_ms, None)
            }
        },
        RecoverAction::Reset if retries.may_reset == Some(true) && spent.resets == 0 => {
            spent.resets += 1;
            (NextStep::Reset, 0, None)
        }
        RecoverAction::Reset => give_up(advice.text.clone()),
    };
    Next { step, wait_ms, reason, state: format!("{}.{}.{}", spent.attempts, spent.waits, spent.resets) }
}
