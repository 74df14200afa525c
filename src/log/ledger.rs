//! The ledger: what code, not a model, records about the messages that left the prompt.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Seq;

/// Every list is bounded and, but for `identifiers`, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// Every user message since the last reply that ended a turn.
    pub unanswered: Vec<Quote>,
    /// The first answered user message, then the most recent ones.
    pub answered: Vec<Quote>,
    /// What the assistant said, and no narrative covers.
    pub conclusions: Vec<Quote>,
    pub actions: Vec<Action>,
    /// How many calls there were in all, listed or not.
    pub calls: u64,
    pub files: Vec<TouchedFile>,
    /// Best first.
    pub identifiers: Vec<Identifier>,
}

/// Names a message: `#12` in this session, `prev#12` in the one before a reset, `prev2#12` in the one before that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(Seq, u32)", into = "(Seq, u32)")]
pub struct Handle {
    pub seq: Seq,
    pub resets_ago: u32,
}

impl Handle {
    pub fn of(seq: Seq) -> Handle {
        Handle { seq, resets_ago: 0 }
    }

    pub fn parse(text: &str) -> Option<Handle> {
        let (session, seq) = text.trim().split_once('#').unwrap_or(("", text.trim()));
        let resets_ago = match session {
            "" => 0,
            "prev" => 1,
            other => other.strip_prefix("prev")?.parse().ok()?,
        };
        Some(Handle { seq: seq.parse().ok()?, resets_ago })
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.resets_ago {
            0 => write!(formatter, "#{}", self.seq),
            1 => write!(formatter, "prev#{}", self.seq),
            resets => write!(formatter, "prev{resets}#{}", self.seq),
        }
    }
}

impl From<(Seq, u32)> for Handle {
    fn from((seq, resets_ago): (Seq, u32)) -> Handle {
        Handle { seq, resets_ago }
    }
}

impl From<Handle> for (Seq, u32) {
    fn from(handle: Handle) -> (Seq, u32) {
        (handle.seq, handle.resets_ago)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quote {
    pub handle: Handle,
    pub text: String,
    /// The assistant ended a turn with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_turn: bool,
}

/// A tool call.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    /// The result, or the call itself if it has none.
    pub handle: Handle,
    pub tool: String,
    pub arguments: String,
    pub outcome: Outcome,
    /// The start of the result.
    pub result: String,
    /// It may have changed something, so repeating it could do harm.
    pub has_effect: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Done,
    Failed,
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TouchedFile {
    pub path: String,
    pub changed: bool,
}

/// A path, symbol, id, hash or URL in its exact spelling, and its rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identifier(pub String, pub f32);
