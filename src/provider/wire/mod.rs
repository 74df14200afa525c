//! The wire APIs, a file each: how a prompt is written, and how the answer's events are read.
//!
//! No request carries a sampling or thinking setting, since there is none that every model accepts.

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;

use reqwest::Url;
use serde_json::{Value, json};

use super::{Endpoint, Prompt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

/// The values of `api` in the config.
const NAMES: [(&str, Api); 5] = [
    ("openai-completions", Api::Chat),
    ("openai-responses", Api::Responses),
    ("anthropic-messages", Api::Anthropic),
    ("google-generative-ai", Api::Gemini),
    ("ollama", Api::Ollama),
];

impl Api {
    pub fn named(name: &str) -> Result<Api, String> {
        let found = NAMES.iter().find(|(known, _)| *known == name).map(|&(_, api)| api);
        found.ok_or_else(|| {
            format!("compactd cannot call {name:?}; use one of {}", NAMES.map(|(name, _)| name).join(", "))
        })
    }

    /// The header that carries the key, and what comes before the key in it.
    pub fn key_header(self) -> (&'static str, &'static str) {
        match self {
            Api::Anthropic => ("x-api-key", ""),
            Api::Gemini => ("x-goog-api-key", ""),
            Api::Chat | Api::Responses | Api::Ollama => ("authorization", "Bearer "),
        }
    }

    pub fn request(self, endpoint: &Endpoint, prompt: &Prompt) -> Request {
        match self {
            Api::Chat => chat::request(endpoint, prompt),
            Api::Responses => responses::request(endpoint, prompt),
            Api::Anthropic => anthropic::request(endpoint, prompt),
            Api::Gemini => gemini::request(endpoint, prompt),
            Api::Ollama => ollama::request(endpoint, prompt),
        }
    }

    /// Adds one event to the reply.
    pub fn read(self, event: &Value, prompt: &Prompt, reply: &mut Reply) {
        match self {
            Api::Chat => chat::read(event, reply),
            Api::Responses => responses::read(event, prompt, reply),
            Api::Anthropic => anthropic::read(event, reply),
            Api::Gemini => gemini::read(event, reply),
            Api::Ollama => ollama::read(event, reply),
        }
    }
}

pub struct Request {
    pub url: Url,
    /// A header that the API requires, beside the key.
    pub header: Option<(&'static str, &'static str)>,
    pub body: Value,
}

/// An answer, as far as it has come.
#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub stop: Option<Stop>,
    /// The model declined in words, which may still end with an ordinary stop.
    pub refused: bool,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// The last event brought output.
    pub progressed: bool,
    /// No further event matters.
    pub ended: bool,
}

impl Reply {
    fn add_text(&mut self, text: &Value) {
        self.note_output(text);
        self.text.push_str(text.as_str().unwrap_or_default());
    }

    fn add_refusal(&mut self, text: &Value) {
        self.add_text(text);
        self.refused |= has_content(text);
    }

    /// Output that is no part of the answer, such as thinking.
    fn note_output(&mut self, output: &Value) {
        self.progressed |= has_content(output);
    }

    fn note_stop(&mut self, reason: &Value) {
        self.stop = reason.as_str().filter(|reason| !reason.is_empty()).map(Stop::named).or(self.stop);
    }

    /// Usage is cumulative, so a later count replaces an earlier one.
    fn note_usage(&mut self, input: Option<u64>, output: Option<u64>) {
        self.input_tokens = input.or(self.input_tokens);
        self.output_tokens = output.or(self.output_tokens);
    }
}

fn has_content(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty()) || value.as_array().is_some_and(|items| !items.is_empty())
}

/// The sum of those fields that `usage` has, if it has any.
fn sum_of(usage: &Value, fields: &[&str]) -> Option<u64> {
    fields.iter().filter_map(|field| usage[field].as_u64()).reduce(u64::saturating_add)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Finished,
    CutOff,
    Refused,
    Failed,
}

impl Stop {
    /// Compatible servers borrow each other's words, so one table serves all APIs.
    fn named(reason: &str) -> Stop {
        match reason.to_ascii_lowercase().as_str() {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "complete" => Stop::Finished,
            "refusal" | "content_filter" | "sensitive" => Stop::Refused,
            "safety" | "recitation" | "blocklist" | "prohibited_content" | "spii" | "language" => Stop::Refused,
            "error" | "abort" | "insufficient_system_resource" => Stop::Failed,
            // Nothing else, be it a limit on tokens or a reason that is new, says that the answer is whole.
            _ => Stop::CutOff,
        }
    }
}

/// The prompt in the shape that OpenAI Chat and Ollama share.
fn chat_messages(prompt: &Prompt) -> Value {
    let messages = [("system", &prompt.system), ("user", &prompt.text)].into_iter();
    messages.filter(|(_, text)| !text.is_empty()).map(|(role, text)| json!({"role": role, "content": text})).collect()
}
