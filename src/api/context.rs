//! Getting a prompt, and making room in it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;

use super::{
    Addition, AppendResult, HostsList, RewriteCause, Seq, SummarizerUsage, SummarySource, SyncResult, Trigger,
};
use crate::message::json::Raw;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AssembleParams {
    pub session_id: String,
    /// Messages to store first, as `session.append` would.
    pub append: Option<Addition>,
    /// The host's whole history, to store first as `session.sync` would. The prompt is then for this very list.
    pub sync: Option<HostsList>,
    /// Another model than the session's, as `provider/id`, for this call only.
    pub model: Option<String>,
    /// Another window than the model's usual one, for this call only.
    pub context_window: Option<u64>,
    /// The cursor of the prompt that the host holds, to get only what is new.
    pub since: Option<String>,
    /// Messages that are counted and placed last, for this call only.
    pub ephemeral: Option<Vec<Box<RawValue>>>,
    /// Replaces the threshold, for this call only.
    pub token_budget: Option<u64>,
    /// A summary that takes longer than this many milliseconds has timed out.
    pub deadline_ms: Option<u64>,
    pub now_ms: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AssembleResult {
    /// Names this prompt, for the next call's `since`.
    pub cursor: String,
    /// Keep this many messages of the prompt named by `since`, and add `messages`.
    pub keep: u64,
    pub messages: Vec<Raw>,
    /// The field of the request body that takes the messages.
    pub field: &'static str,
    /// The body's other context fields. Present when they changed, and whenever `since` was not recognised.
    pub request: Option<Raw>,
    /// HTTP headers that the request needs. Present whenever `request` is.
    pub headers: Option<BTreeMap<String, String>>,
    pub tokens: Tokens,
    pub budget: Budget,
    pub events: Vec<Event>,
    pub warnings: Vec<String>,
    /// Present if `append` was given.
    pub appended: Option<AppendResult>,
    /// Present if `sync` was given.
    pub synced: Option<SyncResult>,
}

/// The size of a whole request.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Tokens {
    pub total: u64,
    pub basis: Basis,
}

/// What a count rests on: the provider's report on this prompt's start, its earlier reports, or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    Measured,
    Calibrated,
    Estimated,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// The largest prompt that the model takes.
    pub window: u64,
    /// Kept free for the output, and for errors in the count.
    pub reserve: u64,
    /// A larger prompt is compacted.
    pub threshold: u64,
    /// A prompt of this size starts the memory flush.
    pub flush_threshold: u64,
}

/// A change to the prompt: a compaction's or a prune's receipt, or another rewrite with its cause.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: EventType,
    pub cause: Option<RewriteCause>,
    pub compacted: Option<bool>,
    pub trigger: Option<Trigger>,
    pub reason: Option<String>,
    pub summary: Option<String>,
    pub summary_source: Option<SummarySource>,
    pub first_kept_seq: Option<Seq>,
    pub summarizer_usage: Option<SummarizerUsage>,
    pub trimmed: Option<u64>,
    pub cleared: Option<u64>,
    pub tokens_before: Option<u64>,
    pub tokens_after: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum EventType {
    Compaction,
    Prune,
    #[default]
    Rewrite,
}

impl Event {
    pub fn of_rewrite(cause: RewriteCause) -> Event {
        Event { cause: Some(cause), ..Event::default() }
    }
}

impl From<CompactResult> for Event {
    fn from(receipt: CompactResult) -> Event {
        Event {
            kind: EventType::Compaction,
            compacted: Some(receipt.compacted),
            trigger: Some(receipt.trigger),
            reason: receipt.reason,
            summary: receipt.summary,
            summary_source: receipt.summary_source,
            first_kept_seq: receipt.first_kept_seq,
            summarizer_usage: receipt.summarizer_usage,
            tokens_before: Some(receipt.tokens_before),
            tokens_after: Some(receipt.tokens_after),
            ..Event::default()
        }
    }
}

impl From<PruneResult> for Event {
    fn from(receipt: PruneResult) -> Event {
        Event {
            kind: EventType::Prune,
            trimmed: Some(receipt.trimmed),
            cleared: Some(receipt.cleared),
            tokens_before: Some(receipt.tokens_before),
            tokens_after: Some(receipt.tokens_after),
            ..Event::default()
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CompactParams {
    pub session_id: String,
    /// What the summary should focus on.
    pub instructions: Option<String>,
    /// `digest`, `client`, or a model as `provider/id`.
    pub summarizer: Option<String>,
    /// The recent history to keep. 0 keeps only what the promises need.
    pub keep_recent_tokens: Option<u64>,
    /// Show the cut and the digest, but call no model and change nothing.
    pub dry_run: Option<bool>,
    pub now_ms: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactResult {
    pub compacted: bool,
    pub trigger: Trigger,
    /// Why nothing was compacted, or why no model wrote the summary, such as `timeout`.
    pub reason: Option<String>,
    /// The text that stands for the removed messages.
    pub summary: Option<String>,
    pub summary_source: Option<SummarySource>,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub first_kept_seq: Option<Seq>,
    /// Present if the provider reported it.
    pub summarizer_usage: Option<SummarizerUsage>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PruneParams {
    pub session_id: String,
    /// Give the figures, but change nothing.
    pub dry_run: Option<bool>,
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PruneResult {
    /// How many results were cut to their two ends.
    pub trimmed: u64,
    /// How many results and images gave way to a stub.
    pub cleared: u64,
    pub tokens_before: u64,
    pub tokens_after: u64,
}
