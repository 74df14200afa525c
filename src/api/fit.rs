//! `context.fit`: a whole request in, and a whole request out.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{Budget, Event, ProviderError, Tokens};
use crate::message::json::Raw;
use crate::message::{Format, Split};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FitParams {
    /// The body as the provider's SDK would send it, or a string that holds its text.
    #[schemars(with = "Value")]
    pub request: Split,
    /// Needed unless `url` is given.
    pub format: Option<Format>,
    /// `provider/id`. Needed unless `url` is given.
    pub model: Option<String>,
    /// Where the request goes, without a query or credentials. With the body, it tells the format and the model.
    pub url: Option<String>,
    /// The provider behind `url`, if its host name does not show it.
    pub provider: Option<String>,
    /// A tenant or a user. A conversation is found only among those of its own scope.
    pub scope: Option<String>,
    /// The model's window in tokens. Needed for a model that neither the catalogue nor the config knows.
    pub context_window: Option<u64>,
    /// Overrides of the config's `agents.defaults`.
    pub settings: Option<Value>,
    /// The request's `anthropic-beta` header, if it has one. Pass no other.
    pub headers: Option<BTreeMap<String, String>>,
    /// The provider has refused what the last call returned for this same body.
    pub error: Option<ProviderError>,
    /// Return `request` as a string, and leave it out if the body is unchanged.
    pub as_text: Option<bool>,
    /// Lends the request's own model as the summariser for this call. It comes back in `summarizer.send`.
    pub summarizer_id: Option<String>,
    pub now_ms: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FitResult {
    /// The body to send.
    pub request: Option<Raw>,
    /// HTTP headers to set on the request.
    pub headers: BTreeMap<String, String>,
    /// Absent, like `budget`, if the request could not be counted.
    pub tokens: Option<Tokens>,
    pub budget: Option<Budget>,
    pub events: Vec<Event>,
    pub warnings: Vec<String>,
    /// Present, like `cursor`, if the conversation is stored.
    pub session_id: Option<String>,
    /// Names this prompt, for `session.usage`.
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteParams {
    /// Without a query or credentials.
    pub url: String,
}

/// Both fields are absent for a URL that asks no model for a reply.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RouteResult {
    pub format: Option<Format>,
    pub provider: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UsageParams {
    pub session_id: String,
    /// The prompt that the reply answers.
    pub cursor: String,
    /// The provider's own usage object.
    pub usage: Option<Value>,
    /// In place of `usage`, the text of the response or of its stream. Of a long one, the first and last 32 KB are enough.
    pub response: Option<String>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct UsageResult {
    /// False if no usage was found, or if the prompt is no longer the session's newest.
    pub recorded: bool,
}
