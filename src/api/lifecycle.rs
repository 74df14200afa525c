//! Starting the server, and what it sends to the host.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::models::Purpose;

/// Editors add fields of their own here, as they do for a language server. Those are ignored.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitializeParams {
    pub client_info: Option<Program>,
    pub capabilities: Option<Capabilities>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Capabilities {
    /// The host answers `summarizer.complete` with its own model.
    pub summarizer: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub name: String,
    pub version: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitializeResult {
    pub protocol_version: u32,
    pub server_info: Program,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SummarizerParams {
    pub session_id: String,
    pub purpose: Purpose,
    /// The model that the settings ask for, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub system: String,
    pub prompt: String,
    pub max_tokens: u64,
    /// Send `$/progress` with this token as output arrives, to renew the deadline.
    pub progress_token: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SummarizerResult {
    pub text: String,
    pub stop_reason: Option<StopReason>,
}

/// `length` means that the text was cut off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Stop,
    Length,
}

/// The params of the notification `session.event`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionEvent {
    pub session_id: String,
    #[serde(rename = "type")]
    pub kind: SessionEventType,
    /// Ready to show to a person.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SessionEventType {
    CompactionStarted,
    CompactionProgress,
    CompactionFinished,
    CompactionFailed,
    DraftReady,
    MemoryFlush,
}
