//! `history.*`: the messages as they were stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{Mark, Seq};
use crate::message::json::Raw;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetParams {
    pub session_id: String,
    pub from: Seq,
    /// The last message wanted. By default the session's last.
    pub to: Option<Seq>,
    pub include_rewound: Option<bool>,
    /// Asks for a range of the text of message `from`, which starts at this character.
    pub offset: Option<u64>,
    /// The most characters of that range.
    pub length: Option<u64>,
    pub now_ms: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct GetResult {
    /// Empty when a range was asked for.
    pub messages: Vec<StoredMessage>,
    /// The `from` of the next page, if there is one.
    pub next: Option<Seq>,
    pub range: Option<TextRange>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct StoredMessage {
    pub seq: Seq,
    pub message: Raw,
    pub state: MessageState,
}

/// Where a message stands in the view. A `shortened` one was capped or pruned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MessageState {
    Live,
    Shortened,
    Compacted,
    Pinned,
    Excluded,
    Rewound,
}

/// A part of one message's text. Offsets count Unicode characters.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TextRange {
    pub seq: Seq,
    pub offset: u64,
    pub text: String,
    pub total_length: u64,
    /// The `offset` of what follows, if anything does.
    pub next_offset: Option<u64>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SearchParams {
    pub session_id: String,
    /// Plain words or an exact identifier. No character has a special meaning.
    pub query: String,
    /// The most hits: by default 10, and at most 100.
    pub limit: Option<u64>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct SearchResult {
    /// Best first.
    pub hits: Vec<Hit>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Hit {
    pub seq: Seq,
    pub role: &'static str,
    pub snippet: String,
    /// Where the snippet starts in the message's text, for `history.get`.
    pub offset: u64,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ToolsResult {
    /// The recall tools, in the shape of the session's format.
    pub tools: Value,
    /// Their names. Pass a call of one of these to `history.call`.
    pub names: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallParams {
    pub session_id: String,
    pub name: String,
    /// The model's arguments: an object, or its JSON text.
    pub arguments: Value,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    /// The tool's result. Its size is bounded by the session's window.
    pub text: String,
    /// The model's arguments were wrong, and `text` tells it how.
    pub is_error: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MarkParams {
    pub session_id: String,
    pub seq: Seq,
    #[serde(rename = "as")]
    pub mark: Mark,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct MarkResult {
    /// The marked messages: the one named, with the rest of its call group.
    pub seqs: Vec<Seq>,
}
