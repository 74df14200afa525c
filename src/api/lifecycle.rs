//! Starting the server, and what it sends to the host.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{CompactResult, FailureCause, Seq, SummarizerUsage, SummarySource, Trigger};
use crate::message::Format;
use crate::models::Purpose;

/// Editors add fields of their own here, as they do for a language server. Those are ignored.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitializeParams {
    pub client_info: Option<Program>,
    pub capabilities: Option<Capabilities>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    /// The host answers `summarizer.complete` with its own model.
    pub summarizer: Option<bool>,
    /// The host answers `summarizer.send`, by posting a ready body to the provider of the session's model.
    pub summarizer_send: Option<bool>,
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

/// The params of `summarizer.send`.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SummarizerSendParams {
    pub session_id: String,
    /// The `summarizerId` of the `context.fit` call that is waiting for this request.
    pub summarizer_id: Option<String>,
    pub purpose: Purpose,
    pub format: Format,
    /// The body to post to the URL of the session's model, with the host's own credentials.
    pub request: Value,
    /// HTTP headers that the request needs, beside the host's own.
    pub headers: Option<BTreeMap<String, String>>,
    /// Send `$/progress` with this token as bytes arrive, to renew the deadline.
    pub progress_token: String,
}

/// The provider's response, whatever its status.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct SummarizerSendResult {
    pub status: u16,
    /// The whole body as text: JSON, server-sent events or lines of JSON.
    pub body: String,
}

/// The params of the notification `session.event`.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionEvent {
    pub session_id: String,
    #[serde(rename = "type")]
    pub kind: SessionEventType,
    /// Ready to show to a person.
    pub text: String,
    /// The model that was asked, or `client` for the host's.
    pub summarizer: Option<String>,
    /// What its calls cost, if the provider reported that. A compaction that commits a draft repeats the draft's usage.
    pub summarizer_usage: Option<SummarizerUsage>,
    /// Why the summariser failed.
    pub cause: Option<FailureCause>,
    /// This and the fields after it come with `compactionFinished`, and are those of the compaction's receipt.
    pub trigger: Option<Trigger>,
    pub reason: Option<String>,
    pub summary_source: Option<SummarySource>,
    pub tokens_before: Option<u64>,
    pub tokens_after: Option<u64>,
    pub first_kept_seq: Option<Seq>,
}

impl SessionEvent {
    pub fn new(session_id: &str, kind: SessionEventType, text: impl Into<String>) -> SessionEvent {
        SessionEvent {
            session_id: session_id.to_owned(),
            kind,
            text: text.into(),
            summarizer: None,
            summarizer_usage: None,
            cause: None,
            trigger: None,
            reason: None,
            summary_source: None,
            tokens_before: None,
            tokens_after: None,
            first_kept_seq: None,
        }
    }

    pub fn by(self, summarizer: &str) -> SessionEvent {
        SessionEvent { summarizer: Some(summarizer.to_owned()), ..self }
    }

    pub fn costing(self, usage: Option<impl Into<SummarizerUsage>>) -> SessionEvent {
        SessionEvent { summarizer_usage: usage.map(Into::into), ..self }
    }

    pub fn because_of(self, cause: impl Into<FailureCause>) -> SessionEvent {
        SessionEvent { cause: Some(cause.into()), ..self }
    }

    pub fn with_figures_of(self, receipt: &CompactResult) -> SessionEvent {
        SessionEvent {
            summarizer_usage: receipt.summarizer_usage,
            trigger: Some(receipt.trigger),
            reason: receipt.reason.clone(),
            summary_source: receipt.summary_source,
            tokens_before: Some(receipt.tokens_before),
            tokens_after: Some(receipt.tokens_after),
            first_kept_seq: receipt.first_kept_seq,
            ..self
        }
    }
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
