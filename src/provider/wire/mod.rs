//! The wire APIs, a file each: how a prompt is written, and how the answer's events are read.
//!
//! We add no sampling or thinking setting to a request, since there is none that every model accepts.

mod anthropic;
mod chat;
mod gemini;
mod inspect;
mod ollama;
mod responses;

use reqwest::Url;
use serde_json::{Value, json};

use super::{Endpoint, Fields, Prompt};
use crate::message::Format;
use crate::models::{ModelName, Vendor, traits};
pub use inspect::{can_answer_in_prose, output_allowance};

/// The fields of a host's request that have to agree with the URL that it posts to. If it has none of these, neither
/// has ours.
const TIED_TO_THE_URL: [&str; 3] = ["model", "stream", "anthropic_version"];
/// The fields of a host's request that say where and how its data may be processed.
const TERMS_OF_USE: [&str; 5] = ["provider", "inference_geo", "safetySettings", "safety_settings", "keep_alive"];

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

    /// The API that takes messages of this format, if any does.
    pub fn of(format: Format) -> Option<Api> {
        Api::named(format.api_name()?).ok()
    }

    /// The header that carries the key, and what comes before the key in it.
    pub fn key_header(self) -> (&'static str, &'static str) {
        match self {
            Api::Anthropic => ("x-api-key", ""),
            Api::Gemini => ("x-goog-api-key", ""),
            Api::Chat | Api::Responses | Api::Ollama => ("authorization", "Bearer "),
        }
    }

    /// A header that the API requires, beside the key.
    pub fn version_header(self) -> Option<(&'static str, &'static str)> {
        (self == Api::Anthropic).then_some(("anthropic-version", "2023-06-01"))
    }

    pub fn url(self, endpoint: &Endpoint) -> Url {
        match self {
            Api::Chat => endpoint.url("/v1", "chat/completions"),
            Api::Responses => endpoint.url("/v1", "responses"),
            Api::Anthropic => endpoint.root_url("v1/messages"),
            Api::Gemini => gemini::url(endpoint),
            Api::Ollama => endpoint.root_url("api/chat"),
        }
    }

    pub fn body(self, route: &Route, prompt: &Prompt) -> Value {
        let mut body = match (&prompt.conversation, self) {
            (Some(conversation), _) => Value::Object(conversation.body.clone()),
            (None, Api::Chat | Api::Ollama) => json!({"messages": chat_messages(prompt)}),
            (None, Api::Responses) => responses::plain_body(prompt),
            (None, Api::Anthropic) => anthropic::plain_body(prompt),
            (None, Api::Gemini) => gemini::plain_body(prompt),
        };
        match route.lent {
            Some(lent) => {
                for (name, value) in
                    TIED_TO_THE_URL.iter().chain(&TERMS_OF_USE).filter_map(|name| lent.get_key_value(*name))
                {
                    body[name] = value.clone();
                }
            }
            // Gemini takes the model and the choice to stream from the URL.
            None if self == Api::Gemini => {}
            None => (body["model"], body["stream"]) = (route.model.id.as_str().into(), true.into()),
        }
        // OpenAI keeps its cache when tools are forbidden. Claude would not, so it is only told so in words.
        let is_openais = matches!(self, Api::Chat | Api::Responses) && traits(route.model).vendor == Vendor::OpenAi;
        if is_openais && has_content(&body["tools"]) {
            body["tool_choice"] = "none".into();
        }
        match self {
            Api::Chat => chat::add_settings(&mut body, route, prompt),
            Api::Responses => responses::add_settings(&mut body, prompt),
            Api::Anthropic => body["max_tokens"] = prompt.max_tokens.into(),
            Api::Gemini => gemini::add_settings(&mut body, prompt),
            Api::Ollama => ollama::add_settings(&mut body, prompt),
        }
        body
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

/// Where a request goes.
pub struct Route<'a> {
    pub model: &'a ModelName,
    /// The server's name, if we send the request ourselves.
    pub host_name: Option<&'a str>,
    /// The fields of the host's own request, if ours goes to the same URL.
    pub lent: Option<&'a Fields>,
}

/// An answer, as far as it has come.
#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub stop: Option<Stop>,
    /// The model declined in words, which may still end with an ordinary stop.
    pub refused: bool,
    /// The model called a tool, which some APIs also end with an ordinary stop.
    pub called_tool: bool,
    pub input_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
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

    fn note_cached(&mut self, tokens: &Value) {
        self.cached_tokens = self.cached_tokens.max(tokens.as_u64());
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Makes `body[name]` an object, unless it is one already, and returns it.
fn object_at<'a>(body: &'a mut Value, name: &str) -> &'a mut Value {
    if !body[name].is_object() {
        body[name] = json!({});
    }
    &mut body[name]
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
