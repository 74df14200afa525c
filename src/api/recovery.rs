//! `context.recover`: what to do after a model call has failed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::Seq;
use crate::models::ErrorClass;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RecoverParams {
    pub session_id: String,
    pub error: ProviderError,
    /// The model that refused, if not the session's. Its limit is learned, and no room is made.
    pub model: Option<String>,
    /// Asks for `next`, which tells a loop around the model call whether to go on.
    pub retries: Option<Retries>,
    pub now_ms: Option<u64>,
}

/// A provider's error, as the host received it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderError {
    pub status: Option<u16>,
    pub headers: Option<BTreeMap<String, String>>,
    /// The response's text, its JSON, or an SDK's message.
    pub body: Option<Value>,
    /// The name of the exception's type, if the host caught one. It tells a bug of the host's from a provider's error.
    pub exception: Option<String>,
}

/// The limits of one model call, and how far it has come.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retries {
    /// The `next.state` of this call's previous failure. Absent at its first.
    pub state: Option<String>,
    /// The most calls of the model. By default 6.
    pub max_attempts: Option<u32>,
    /// The longest wait between two calls. By default a minute. With 0, only an overflow is tried again.
    pub max_wait_ms: Option<u64>,
    /// The host can go on in a new session.
    pub may_reset: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Next {
    pub step: NextStep,
    /// How long to wait before that step.
    pub wait_ms: u64,
    /// Pass this as `retries.state` if the next attempt fails too.
    pub state: String,
    /// With `giveUp`: why.
    pub reason: Option<String>,
}

/// Assemble again and `resend`; `reset` the session and then do so; `giveUp` with an error that carries the advice; or
/// `rethrow` the host's own exception as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NextStep {
    Resend,
    Reset,
    GiveUp,
    Rethrow,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecoverResult {
    pub class: ErrorClass,
    /// The limit that the error states, in tokens.
    pub limit: Option<u64>,
    /// The size of the request that the error states, in tokens.
    pub requested: Option<u64>,
    pub action: RecoverAction,
    /// With `wait`: for how long, if the provider said.
    pub retry_after_ms: Option<u64>,
    /// With `lowerMaxOutput`: the allowance that fits.
    pub max_output_tokens: Option<u64>,
    /// For a request too large in bytes: the message to exclude.
    pub exclude_seq: Option<Seq>,
    /// With `reset`: what takes the most room.
    pub dominant: Option<Dominant>,
    pub text: String,
    /// Present if `retries` was given.
    pub next: Option<Next>,
}

/// What the host should do: assemble again and `retry`, `wait`, lower its output allowance, `reset` the session, or
/// `fix` its credentials or request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RecoverAction {
    Retry,
    Wait,
    LowerMaxOutput,
    Reset,
    Fix,
}

/// The part of a prompt that takes the most room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Dominant {
    History,
    ToolResult,
    Message,
    Pinned,
    FixedInstructions,
    Window,
}
