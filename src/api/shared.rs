//! Types that several methods share. The log has its own of the same names, so that either can change without the other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A message's number in its session, from 1.
pub type Seq = u64;

/// A file whose content is added to the system prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InjectedFile {
    pub name: String,
    pub content: String,
}

/// What a summary cost, over all its calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SummarizerUsage {
    pub input_tokens: u64,
    /// The part of the input that the provider read from its cache.
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

/// What started a compaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    Manual,
    Threshold,
    Overflow,
}

/// Whether a `model` wrote the summary's narrative, or code built all of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SummarySource {
    Model,
    Deterministic,
}

/// Why a prompt changed before its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RewriteCause {
    Compaction,
    Prune,
    Cap,
    LateResult,
    StaleReply,
    Mark,
    Rewind,
    Setup,
    Other,
}

/// A `pinned` message stays in the prompt as it is, an `excluded` one stays out, and `normal` undoes either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mark {
    Pinned,
    Excluded,
    Normal,
}

/// Why a summariser failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FailureCause {
    InputTooLarge,
    Authentication,
    RateLimit,
    NoProgress,
    Audit,
    NotConfigured,
    Provider,
}

impl FailureCause {
    pub fn describe(self) -> &'static str {
        match self {
            FailureCause::InputTooLarge => "input too large",
            FailureCause::Authentication => "authentication",
            FailureCause::RateLimit => "rate limit or quota",
            FailureCause::NoProgress => "no progress",
            FailureCause::Audit => "audit",
            FailureCause::NotConfigured => "not configured",
            FailureCause::Provider => "provider error",
        }
    }
}
