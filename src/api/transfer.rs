//! Bringing a transcript into the store, and taking a session out of it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Seq;
use crate::message::Format;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImportParams {
    /// The transcript's file. Give this or `content`.
    pub path: Option<PathBuf>,
    /// The transcript's text.
    pub content: Option<String>,
    /// By default the file's own id, or one made from how the conversation begins.
    pub session_id: Option<String>,
    /// The format of a list of messages, where its content does not show it.
    pub format: Option<Format>,
    /// `provider/id`, in place of the file's model. Needed if the file names none.
    pub model: Option<String>,
    pub context_window: Option<u64>,
    /// Where the session has messages that the file no longer has, as after the user went back in the agent, rewind
    /// them and follow the file. By default that is a `conflict`.
    pub rewind: Option<bool>,
    /// The time, in milliseconds since 1970, for replays and tests.
    pub now_ms: Option<u64>,
}

/// Who wrote a transcript. `pi` is also OpenClaw's, `messages` a provider's own, and `request` a request body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TranscriptKind {
    Pi,
    ClaudeCode,
    Codex,
    Messages,
    Request,
    Export,
}

impl TranscriptKind {
    pub fn describe(self) -> &'static str {
        match self {
            TranscriptKind::Pi => "a pi or OpenClaw session",
            TranscriptKind::ClaudeCode => "a Claude Code session",
            TranscriptKind::Codex => "a Codex rollout",
            TranscriptKind::Messages => "a list of messages",
            TranscriptKind::Request => "a request body",
            TranscriptKind::Export => "a compactd export",
        }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImportResult {
    pub session_id: String,
    pub kind: TranscriptKind,
    pub format: Format,
    pub model: String,
    /// False if the session was there already, from an earlier import.
    pub created: bool,
    /// The messages that this call stored.
    pub added: u64,
    pub last_seq: Seq,
    /// The recorded compactions and resets that this call stored.
    pub compactions: u64,
    /// The lines that were left out, by cause.
    pub skipped: Vec<SkippedLines>,
    pub warnings: Vec<String>,
    /// Ready to show to a person.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkippedLines {
    pub cause: String,
    pub count: u64,
    /// The numbers of the first 100, from 1.
    pub lines: Vec<u64>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExportParams {
    pub session_id: String,
    /// A file that does not exist yet. Without it, the export comes back as `content`.
    pub path: Option<PathBuf>,
    /// The time, in milliseconds since 1970, for replays and tests.
    pub now_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportResult {
    pub messages: u64,
    /// The log's other entries.
    pub decisions: u64,
    /// One for each entry that is damaged in the store.
    pub warnings: Vec<String>,
    /// The export, if no `path` was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
}
