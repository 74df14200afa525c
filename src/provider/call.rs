//! One summariser call: send, read the stream, and try again where that is free and may help.

use std::io;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, DATE};
use reqwest::{Client, Response};
use serde_json::Value;

use super::wire::{Api, Reply, Stop};
use super::{CallError, Completion, Endpoint, ModelClient, Prompt, body};
use crate::models::{Diagnosis, ErrorClass, classify};

/// The wait before each retry, unless the provider names its own.
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(1)];

/// A longer wait is the caller's to decide on.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl ModelClient for Endpoint {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<Completion, CallError>> {
        Box::pin(async move {
            let client = self.client().await.map_err(|error| self.unreachable(error))?;
            let mut call = Call { endpoint: self, client, prompt, progress, may_repeat: true };
            let mut waits = RETRY_WAITS.into_iter();
            loop {
                let error = match call.attempt().await {
                    Ok(completion) => return Ok(completion),
                    Err(error) => error,
                };
                match waits.next().filter(|_| call.may_repeat).and_then(|usual| wait_before_retry(&error, usual)) {
                    Some(wait) => tokio::time::sleep(wait).await,
                    None => return Err(error),
                }
            }
        })
    }
}

fn wait_before_retry(error: &CallError, usual: Duration) -> Option<Duration> {
    let passes = matches!(error.diagnosis.class, ErrorClass::RateLimit | ErrorClass::Unavailable);
    let timed_out = matches!(error.status, Some(408 | 504));
    let wait = error.diagnosis.retry_after_ms.map_or(usual, Duration::from_millis);
    (passes && !timed_out && wait <= LONGEST_WAIT).then_some(wait)
}

struct Call<'a> {
    endpoint: &'a Endpoint,
    client: Client,
    prompt: &'a Prompt,
    progress: &'a (dyn Fn() + Send + Sync),
    /// False once the model has begun to answer, since that is billed, or the provider has said not to.
    may_repeat: bool,
}

impl Call<'_> {
    async fn attempt(&mut self) -> Result<Completion, CallError> {
        let endpoint = self.endpoint;
        let request = endpoint.api.request(endpoint, self.prompt);
        let mut builder = self.client.post(request.url).header(CONTENT_TYPE, "application/json");
        if let Some((name, value)) = request.header {
            builder = builder.header(name, value);
        }
        let sent = builder.headers(endpoint.headers()).body(request.body.to_string()).send().await;
        let response = sent.map_err(|error| endpoint.unreachable(error))?;
        if response.status().is_success() {
            return self.read(response).await;
        }
        self.may_repeat = response.headers().get("x-should-retry").is_none_or(|value| value != "false");
        Err(endpoint.refused(response).await)
    }

    async fn read(&mut self, response: Response) -> Result<Completion, CallError> {
        let endpoint = self.endpoint;
        let mut events = body::events(response, endpoint.api == Api::Ollama);
        let mut reply = Reply::default();
        while !reply.ended {
            let data = match events.next().await {
                Some(Ok(data)) if data.trim().is_empty() => continue,
                Some(Ok(data)) if data.trim() != "[DONE]" => data,
                // After the stop reason, only the usage can be missing.
                Some(Err(error)) if reply.stop.is_none() => return Err(endpoint.broke_off(&error)),
                _ => break,
            };
            let Ok(event) = serde_json::from_str::<Value>(&data) else {
                return Err(endpoint.error(None, classify(None, &[], &data), "sent something that is not JSON", &data));
            };
            if let Some(error) = error_in(&event) {
                return Err(endpoint.error(
                    None,
                    classify(None, &[], &error.to_string()),
                    "failed",
                    &message_of(error),
                ));
            }
            endpoint.api.read(&event, self.prompt, &mut reply);
            if std::mem::take(&mut reply.progressed) {
                self.may_repeat = false;
                (self.progress)();
            }
        }
        let Some(stop) = reply.stop.filter(|stop| *stop != Stop::Failed) else {
            let class = ErrorClass::Unavailable;
            return Err(endpoint.error(None, class.into(), "ended its answer without finishing it", ""));
        };
        Ok(Completion {
            text: endpoint.secrets.clean_answer(&reply.text),
            cut_off: stop == Stop::CutOff,
            refused: stop == Stop::Refused || reply.refused,
            input_tokens: reply.input_tokens,
            output_tokens: reply.output_tokens,
        })
    }
}

/// The error that an event reports, although the response began with 200.
fn error_in(event: &Value) -> Option<&Value> {
    let places = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
    let is_error_itself = event["type"] == "error" || event["object"] == "error";
    places.into_iter().find(|error| error.is_object() || error.is_string()).or(is_error_itself.then_some(event))
}

fn message_of(error: &Value) -> String {
    let places = [&error["error"]["message"], &error["message"], &error["error"], &error["detail"], error];
    places.into_iter().find_map(Value::as_str).map_or_else(|| error.to_string(), String::from)
}

impl Endpoint {
    async fn refused(&self, response: Response) -> CallError {
        let status = response.status().as_u16();
        if response.status().is_redirection() {
            let what =
                format!("answered with a redirect ({status}) that is not followed; set its baseUrl to the new address");
            return self.error(Some(status), ErrorClass::InvalidRequest.into(), &what, "");
        }
        let mut headers: Vec<_> = (response.headers().iter())
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
            .collect();
        // A Retry-After date is measured from the server's Date, or else from this one.
        headers.push((DATE.to_string(), httpdate::fmt_http_date(SystemTime::now())));
        let bytes = body::start_of(response, body::MOST_ERROR_BYTES).await;
        let text = String::from_utf8_lossy(&bytes);
        let detail = serde_json::from_str(&text).map_or_else(|_| text.to_string(), |error| message_of(&error));
        self.error(Some(status), classify(Some(status), &headers, &text), &format!("answered {status}"), &detail)
    }

    fn unreachable(&self, error: reqwest::Error) -> CallError {
        let what = format!("could not be reached at {}", self.origin());
        self.error(None, ErrorClass::Unavailable.into(), &what, &body::root_cause(&error.without_url()))
    }

    fn broke_off(&self, error: &io::Error) -> CallError {
        let (class, what) = match error.kind() {
            io::ErrorKind::FileTooLarge => (ErrorClass::Unknown, "sent too much"),
            _ => (ErrorClass::Unavailable, "broke off its answer"),
        };
        self.error(None, class.into(), what, &body::root_cause(error))
    }

    /// Every error is made here, so that nothing a server says gets past the redaction.
    fn error(&self, status: Option<u16>, diagnosis: Diagnosis, what: &str, detail: &str) -> CallError {
        let detail = self.secrets.clean_line(detail);
        let separator = if detail.is_empty() { "" } else { ": " };
        CallError { status, diagnosis, message: format!("{} {what}{separator}{detail}", self.model.provider) }
    }
}
