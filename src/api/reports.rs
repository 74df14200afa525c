//! Reports. They change nothing, and each carries a `text` for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Budget, Dominant, Pending, Tokens};
use super::{FailureCause, Seq, SummarySource, Trigger};
use crate::message::Format;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StatusParams {
    /// Without one, the status is the server's own.
    pub session_id: Option<String>,
    pub now_ms: Option<u64>,
}

/// A session's status, or only `server` and `text`. `budget` and `percent` are absent while the window is unknown.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusResult {
    pub session_id: Option<String>,
    pub format: Option<Format>,
    pub model: Option<String>,
    pub budget: Option<Budget>,
    pub window_source: Option<WindowSource>,
    pub tokens: Option<Tokens>,
    /// The part of `tokens` that the provider billed and compactd was not shown, if there is any.
    pub unseen_tokens: Option<u64>,
    /// The share of the window in use.
    pub percent: Option<u64>,
    /// How many messages are stored.
    pub messages: Option<u64>,
    /// How many of them are in the prompt.
    pub live_messages: Option<u64>,
    pub pending: Option<Pending>,
    pub compactions: Option<u64>,
    /// A model is writing a summary now, for this process or another.
    pub compacting: Option<bool>,
    /// `digest`, `client`, or a model.
    pub summarizer: Option<String>,
    pub last_compaction: Option<LastCompaction>,
    /// The summariser's last failure since it last succeeded.
    pub last_failure: Option<LastFailure>,
    pub server: Option<ServerStatus>,
    pub text: String,
}

/// Who said how large the window is: the `host`, the `config`, the `catalogue`, the local `server` that loaded the
/// model, or a provider's `error`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WindowSource {
    Host,
    Config,
    Catalogue,
    Server,
    Error,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastCompaction {
    pub time_ms: u64,
    pub trigger: Trigger,
    pub reason: Option<String>,
    pub summary_source: SummarySource,
    /// Who wrote the narrative.
    pub summarizer: Option<String>,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastFailure {
    pub time_ms: u64,
    pub summarizer: String,
    pub cause: FailureCause,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerStatus {
    pub version: &'static str,
    /// The store's path.
    pub store: String,
    /// How many sessions it holds.
    pub sessions: u64,
}

/// A named share of the prompt.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Share {
    pub name: String,
    pub tokens: u64,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileShare {
    pub name: String,
    pub raw_chars: u64,
    pub injected_chars: u64,
    pub truncated: bool,
    pub tokens: u64,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct MessageShare {
    pub seq: Seq,
    pub role: &'static str,
    /// The tool that it calls or answers, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    pub tokens: u64,
    /// The start of its text or, for a result, of its call's arguments.
    pub preview: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ContextListResult {
    pub tokens: Tokens,
    pub budget: Option<Budget>,
    /// `system`, `files`, `tools`, `summary`, `history`, and `unseen`: what the provider billed and we were not shown.
    /// They add up to `tokens.total`.
    pub sections: Vec<Share>,
    pub files: Vec<FileShare>,
    pub text: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContextDetailResult {
    pub tokens: Tokens,
    pub budget: Option<Budget>,
    /// As in `context.list`.
    pub sections: Vec<Share>,
    pub files: Vec<FileShare>,
    /// The section `tools`, by definition.
    pub tool_schemas: Vec<Share>,
    /// The section `history`, by role. Reasoning and tool calls have lines of their own.
    pub roles: Vec<Share>,
    /// Calls and results, by tool.
    pub tools: Vec<Share>,
    pub largest: Vec<MessageShare>,
    /// The history that a compaction would replace now.
    pub compactable_tokens: u64,
    pub dominant: Dominant,
    /// What to do about it.
    pub advice: String,
    pub text: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ContextMapResult {
    /// A treemap of the prompt, as a whole SVG document with no script and no outside reference.
    pub svg: String,
    /// How full the window is, for where the picture cannot be shown.
    pub text: String,
}
