//! `session.*`: opening, adding to and ending a session.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{InjectedFile, Seq};
use crate::message::Format;

/// A field of `session.open`: absent keeps what is stored, and `null` unsets it.
pub type Update<T> = Option<Option<T>>;

fn update<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Update<T>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// Given fields replace the stored ones, and `null` unsets one.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OpenParams {
    /// Without one, an id is made.
    pub session_id: Option<String>,
    /// Needed the first time, and fixed from then on.
    pub format: Option<Format>,
    /// `provider/id`. Needed the first time. A new model clears `contextWindow` and `maxOutputTokens`.
    pub model: Option<String>,
    /// The model's window in tokens. Needed for a model that neither the catalogue nor the config knows.
    #[serde(default, deserialize_with = "update")]
    pub context_window: Update<u64>,
    /// The output allowance that the host's requests ask for.
    #[serde(default, deserialize_with = "update")]
    pub max_output_tokens: Update<u64>,
    /// The system prompt: a string, or the format's own shape.
    #[serde(default, deserialize_with = "update")]
    pub system: Update<Value>,
    /// The tool definitions, in the format's shape.
    #[serde(default, deserialize_with = "update")]
    pub tools: Update<Value>,
    /// Files to add to the system prompt.
    #[serde(default, deserialize_with = "update")]
    pub files: Update<Vec<InjectedFile>>,
    /// Add the tools of `history.tools` to every request.
    #[serde(default, deserialize_with = "update")]
    pub recall_tools: Update<bool>,
    /// The folder for the notes of a memory flush.
    #[serde(default, deserialize_with = "update")]
    pub memory_dir: Update<PathBuf>,
    /// Overrides of the config's `agents.defaults`.
    #[serde(default, deserialize_with = "update")]
    pub settings: Update<Value>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenResult {
    pub session_id: String,
    pub created: bool,
    pub format: Format,
    pub model: String,
    pub last_seq: Seq,
    pub pending: Pending,
}

/// Where the conversation stands, for a host that resumes it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub awaiting: Awaiting,
    /// The last reply's calls that have no result. A call with no id goes by its tool's name.
    pub call_ids: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Awaiting {
    User,
    Model,
    Tools,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AppendParams {
    pub session_id: String,
    /// Stored all together, or not at all.
    pub messages: Vec<Box<RawValue>>,
    /// The provider's own usage object for the last reply in `messages`.
    pub usage: Option<Value>,
    /// The prompt behind that reply. By default the last one assembled.
    pub cursor: Option<String>,
    /// The model behind that reply. By default the session's.
    pub model: Option<String>,
    /// That reply was cut short.
    pub aborted: Option<bool>,
    /// The messages in the user's role are the host's own, so they are never taken for requests.
    pub from_host: Option<bool>,
    /// Makes a retry safe: the same key again stores nothing.
    pub key: Option<String>,
    /// Refuse with `conflict` unless this is the session's `lastSeq`.
    pub expect_last_seq: Option<Seq>,
    pub now_ms: Option<u64>,
}

/// The params of `session.append`, inside those of another method.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Addition {
    pub messages: Vec<Box<RawValue>>,
    pub usage: Option<Value>,
    pub cursor: Option<String>,
    pub model: Option<String>,
    pub aborted: Option<bool>,
    pub from_host: Option<bool>,
    pub key: Option<String>,
    pub expect_last_seq: Option<Seq>,
}

impl From<AppendParams> for Addition {
    fn from(params: AppendParams) -> Addition {
        let AppendParams { messages, usage, cursor, model, aborted, from_host, key, expect_last_seq, .. } = params;
        Addition { messages, usage, cursor, model, aborted, from_host, key, expect_last_seq }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppendResult {
    pub first_seq: Seq,
    pub last_seq: Seq,
    /// The key was used before, and this is the first result.
    pub duplicate: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SyncParams {
    pub session_id: String,
    /// The host's whole history.
    pub messages: Vec<Box<RawValue>>,
    /// The provider's own usage object for the last reply in `messages`, if that is new.
    pub usage: Option<Value>,
    pub now_ms: Option<u64>,
}

/// The params of `session.sync`, inside those of another method.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostsList {
    pub messages: Vec<Box<RawValue>>,
    pub usage: Option<Value>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncResult {
    /// How many messages were already stored.
    pub matched: u64,
    /// How many stored messages the host no longer has.
    pub rewound: u64,
    pub appended: u64,
    pub last_seq: Seq,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RewindParams {
    pub session_id: String,
    /// The last message to keep, or 0 for none.
    pub to: Seq,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RewindResult {
    /// How many messages left the view.
    pub rewound: u64,
    /// Rewound messages keep their numbers, so the next one gets the seq after this.
    pub last_seq: Seq,
    pub pending: Pending,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ForkParams {
    pub session_id: String,
    /// The last message that the branch shares, or 0 for none. By default the newest.
    pub seq: Option<Seq>,
    /// Without one, an id is made.
    pub new_session_id: Option<String>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForkResult {
    /// The branch.
    pub session_id: String,
    pub last_seq: Seq,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResetParams {
    pub session_id: String,
    /// Start the new session with a note on the work so far. By default true.
    pub handoff: Option<bool>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResetResult {
    /// The new session. The old one stays whole.
    pub session_id: String,
    /// The note that opens its prompt.
    pub handoff: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListParams {
    /// The most sessions to return. By default all.
    pub limit: Option<u64>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Only the sessions whose id starts with this.
    pub prefix: Option<String>,
    /// Only the sessions that `context.fit` made for this scope. Its default scope is the empty string.
    pub scope: Option<String>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct ListResult {
    /// The most recently used first.
    pub sessions: Vec<SessionInfo>,
    /// The `cursor` of the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_id: String,
    pub format: Format,
    pub model: String,
    /// How many messages are stored.
    pub messages: u64,
    pub created_ms: u64,
    pub updated_ms: u64,
    /// Present only if `context.fit` made the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct DeleteResult {
    pub deleted: bool,
}

/// Give `scope`, `olderThanDays` or both, or else `expired`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PurgeParams {
    /// Only the sessions that `context.fit` made for this scope. Its default scope is the empty string.
    pub scope: Option<String>,
    /// Only the sessions whose last use is longer ago than this.
    pub older_than_days: Option<u64>,
    /// The sessions that the config's `store.retention` no longer keeps.
    pub expired: Option<bool>,
    /// Say what would be deleted, and delete nothing.
    pub dry_run: Option<bool>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PurgeResult {
    /// How many sessions were deleted, or in a dry run would be.
    pub sessions: u64,
    /// The ids of the first 1,000, the longest unused first.
    pub session_ids: Vec<String>,
    pub dry_run: bool,
}

/// What `compactd check` has found.
#[derive(Debug, Clone, Serialize)]
pub struct CheckResult {
    /// How many sessions were read.
    pub sessions: u64,
    pub damage: Vec<Damage>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Damage {
    /// Absent for damage to the file's structure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    pub text: String,
}
