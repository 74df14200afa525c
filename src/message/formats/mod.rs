//! All that depends on a format. A format is one file that implements [`Dialect`], and one line in [`Format::dialect`].

mod ai_sdk;
mod ai_sdk_tools;
mod anthropic;
mod gemini;
mod http;
mod ollama;
mod openai_chat;
mod openai_responses;
mod pi;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Dialect;
pub use http::BodyShape;

/// The shape of a session's messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    OpenaiChat,
    Anthropic,
    OpenaiResponses,
    Gemini,
    Pi,
    AiSdk,
    Ollama,
}

impl Format {
    pub fn dialect(self) -> &'static dyn Dialect {
        match self {
            Format::OpenaiChat => &openai_chat::OpenaiChat,
            Format::Anthropic => &anthropic::Anthropic,
            Format::OpenaiResponses => &openai_responses::OpenaiResponses,
            Format::Gemini => &gemini::Gemini,
            Format::Pi => &pi::Pi,
            Format::AiSdk => &ai_sdk::AiSdk,
            Format::Ollama => &ollama::Ollama,
        }
    }

    /// The config's name for the HTTP API that takes these messages. A library's own format has none.
    pub fn api_name(self) -> Option<&'static str> {
        match self {
            Format::OpenaiChat => Some("openai-completions"),
            Format::Anthropic => Some("anthropic-messages"),
            Format::OpenaiResponses => Some("openai-responses"),
            Format::Gemini => Some("google-generative-ai"),
            Format::Ollama => Some("ollama"),
            Format::Pi | Format::AiSdk => None,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
