//! Reaches a model through the host: we write the request and read the response, and the host has the URL and the key.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::answer::Reader;
use super::redact::Secrets;
use super::wire::{Api, Route};
use super::{CallError, Completion, Fields, ModelClient, Prompt, Purpose, body};
use crate::message::Format;
use crate::models::ModelName;
use crate::text::secrets;

/// Posts a request to the provider of a session's model.
pub trait Sender: Send + Sync {
    /// Calls `progress` as bytes arrive. Dropping the future cancels the request.
    fn send<'a>(
        &'a self,
        request: ReadyRequest,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<RawResponse, CallError>>;
}

pub struct ReadyRequest {
    pub purpose: Purpose,
    pub format: Format,
    pub body: Value,
    pub headers: BTreeMap<String, String>,
}

pub struct RawResponse {
    pub status: u16,
    pub body: String,
}

/// A session's own model, behind the host.
pub struct Relay {
    sender: Box<dyn Sender>,
    format: Format,
    api: Api,
    model: ModelName,
    /// The fields of the host's own request, if it has lent the model for one call.
    lent: Option<Fields>,
}

impl Relay {
    /// Returns nothing for a format that no HTTP API takes.
    pub fn new(sender: Box<dyn Sender>, format: Format, model: ModelName, lent: Option<Fields>) -> Option<Relay> {
        Some(Relay { sender, format, api: Api::of(format)?, model, lent })
    }

    async fn read(&self, response: RawResponse, prompt: &Prompt) -> Result<Completion, CallError> {
        let reader = Reader { api: self.api, provider: &self.model.provider, secrets: &Secrets::default() };
        let outcome = match response.status {
            200..300 => reader.completion(body::events_of_text(response.body), prompt, || {}).await,
            status => Err(reader.refusal(status, &[], &response.body)),
        };
        // The message is stored, and a provider's error may repeat the host's key, which we can only know by its looks.
        outcome.map_err(|error| CallError { message: secrets::redact(&error.message), ..error })
    }
}

impl ModelClient for Relay {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<Completion, CallError>> {
        let route = Route { model: &self.model, host_name: None, lent: self.lent.as_ref() };
        let request = ReadyRequest {
            purpose: prompt.purpose,
            format: self.format,
            body: self.api.body(&route, prompt),
            headers: prompt.conversation.as_ref().map(|conversation| conversation.headers.clone()).unwrap_or_default(),
        };
        Box::pin(async move { self.read(self.sender.send(request, progress).await?, prompt).await })
    }

    fn speaks(&self, format: Format) -> bool {
        format == self.format
    }
}
