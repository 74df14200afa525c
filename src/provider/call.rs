//! One summariser call: send, read the stream, and try again where that is free and may help.

use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, DATE};
use reqwest::{Client, Response};

use super::answer::Reader;
use super::wire::{Api, Route};
use super::{CallError, Completion, Endpoint, ModelClient, Prompt, body};
use crate::message::Format;
use crate::models::ErrorClass;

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

    fn speaks(&self, format: Format) -> bool {
        Api::of(format) == Some(self.api)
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
        let url = endpoint.api.url(endpoint);
        let route = Route { model: &endpoint.model, host_name: url.host_str(), lent: None };
        let body = endpoint.api.body(&route, self.prompt).to_string();
        let mut builder = self.client.post(url).header(CONTENT_TYPE, "application/json");
        if let Some((name, value)) = endpoint.api.version_header() {
            builder = builder.header(name, value);
        }
        builder = builder.headers(endpoint.headers());
        // These are added to the configured headers of the same name, since both may list beta features.
        for (name, value) in self.prompt.conversation.iter().flat_map(|conversation| &conversation.headers) {
            builder = builder.header(name, value);
        }
        let sent = builder.body(body).send().await;
        let response = sent.map_err(|error| endpoint.unreachable(error))?;
        if response.status().is_success() {
            return self.read(response).await;
        }
        self.may_repeat = response.headers().get("x-should-retry").is_none_or(|value| value != "false");
        Err(endpoint.refused(response).await)
    }

    async fn read(&mut self, response: Response) -> Result<Completion, CallError> {
        let events = body::events(response, self.endpoint.api == Api::Ollama);
        let on_output = || {
            self.may_repeat = false;
            (self.progress)();
        };
        self.endpoint.reader().completion(events, self.prompt, on_output).await
    }
}

impl Endpoint {
    fn reader(&self) -> Reader<'_> {
        Reader { api: self.api, provider: &self.model.provider, secrets: &self.secrets }
    }

    async fn refused(&self, response: Response) -> CallError {
        let status = response.status().as_u16();
        if response.status().is_redirection() {
            let what =
                format!("answered with a redirect ({status}) that is not followed; set its baseUrl to the new address");
            return self.reader().error(Some(status), ErrorClass::InvalidRequest.into(), &what, "");
        }
        let mut headers: Vec<_> = (response.headers().iter())
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
            .collect();
        // A Retry-After date is measured from the server's Date, or else from this one.
        headers.push((DATE.to_string(), httpdate::fmt_http_date(SystemTime::now())));
        let bytes = body::start_of(response, body::MOST_ERROR_BYTES).await;
        self.reader().refusal(status, &headers, &String::from_utf8_lossy(&bytes))
    }

    fn unreachable(&self, error: reqwest::Error) -> CallError {
        let what = format!("could not be reached at {}", self.origin());
        self.reader().error(None, ErrorClass::Unavailable.into(), &what, &body::root_cause(&error.without_url()))
    }
}
