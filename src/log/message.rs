//! A stored message: the host's JSON, and what was learned from it once.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Seq;
use crate::message::json::{Raw, to_raw};
use crate::message::{Format, Kind, Parsed, Part, Role};
use crate::tokens;

#[derive(Debug, Clone)]
pub struct Message {
    pub seq: Seq,
    pub time_ms: u64,
    pub json: Raw,
    pub parsed: Parsed,
    /// The o200k tokens of each part.
    pub tokens: Vec<u64>,
    pub facts: ReplyFacts,
}

/// What the host told us about a message, beside the message itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplyFacts {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aborted: bool,
    /// It answers a prompt that ended with another reply, so it is not that reply's next item.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starts_reply: bool,
    /// It is in the user's role, but the host wrote it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_host: bool,
    /// It only repeats earlier messages: it is an agent's summary of them, our notes on them, or a copy of one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repetition: bool,
    /// It is our own note, in the place of a message that is damaged in the store.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
    /// What its reasoning was billed as, which the visible text does not show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
}

impl Message {
    /// Reads a message, and counts it unless `counted` has its parts' tokens. Its seq and time are still to be set.
    pub fn read(format: Format, json: Raw, counted: Option<Vec<u64>>) -> Result<Message, String> {
        let parsed = read_parts(format, &json)?;
        Ok(Message::from_parts(json, parsed, counted))
    }

    /// As [`Self::read`], for a message that [`read_parts`] has already read.
    pub fn from_parts(json: Raw, parsed: Parsed, counted: Option<Vec<u64>>) -> Message {
        // An earlier version may have split the message into other parts, or have taken its media for text.
        let is_plausible =
            |(part, &tokens): (&Part, &u64)| tokens <= (part.text.len() + part.id_and_name().1.len()) as u64;
        let counted = counted
            .filter(|tokens| tokens.len() == parsed.parts.len() && parsed.parts.iter().zip(tokens).all(is_plausible));
        let tokens = counted.unwrap_or_else(|| parsed.parts.iter().map(count_part).collect());
        Message { seq: 0, time_ms: 0, json, parsed, tokens, facts: ReplyFacts::default() }
    }

    /// The note that takes the place of a message that cannot be read.
    pub fn stand_in(format: Format, seq: Seq) -> Message {
        let note = format!("[Message #{seq} is missing here: it is damaged in the store.]");
        let json = to_raw(&format.dialect().user_message(&note));
        let facts = ReplyFacts { from_host: true, damaged: true, ..ReplyFacts::default() };
        Message { seq, facts, ..Message::read(format, json, None).expect("a format reads the messages that it writes") }
    }

    pub fn role(&self) -> Role {
        self.parsed.role
    }

    pub fn parts(&self) -> &[Part] {
        &self.parsed.parts
    }

    pub fn is_aborted(&self) -> bool {
        self.facts.aborted || self.parsed.aborted
    }
}

/// Splits a message into parts, or says why it is not of the format.
pub fn read_parts(format: Format, json: &RawValue) -> Result<Parsed, String> {
    let value: Value = serde_json::from_str(json.get()).map_err(|error| error.to_string())?;
    if !value.is_object() {
        return Err("must be an object".into());
    }
    let parsed = format.dialect().read(&value)?;
    let misplaced = |part: &Part| match part.kind {
        Kind::Call { .. } => parsed.role != Role::Assistant,
        Kind::Result { .. } => !matches!(parsed.role, Role::User | Role::Tool),
        _ => false,
    };
    if parsed.parts.iter().any(misplaced) {
        return Err("tool calls belong in the model's messages, and their results in the user's".into());
    }
    Ok(parsed)
}

pub fn count_part(part: &Part) -> u64 {
    let name = if part.is_call() { part.id_and_name().1 } else { "" };
    tokens::count(name) + tokens::count(&part.text)
}
