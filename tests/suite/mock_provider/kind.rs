//! The providers that can be mocked, and where each listens.

use super::KEY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Gemini,
    OpenRouter,
    Ollama,
    LmStudio,
    LlamaCpp,
    Vllm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Api::Chat => "openai-completions",
            Api::Responses => "openai-responses",
            Api::Anthropic => "anthropic-messages",
            Api::Gemini => "google-generative-ai",
            Api::Ollama => "ollama",
        }
    }
}

use Kind::*;

impl Kind {
    pub const ALL: [Kind; 9] =
        [OpenAiChat, OpenAiResponses, Anthropic, Gemini, OpenRouter, Ollama, LmStudio, LlamaCpp, Vllm];
    pub const LOCAL: [Kind; 4] = [Ollama, LmStudio, LlamaCpp, Vllm];

    pub fn is_hosted(self) -> bool {
        !Kind::LOCAL.contains(&self)
    }

    pub fn api(self) -> Api {
        match self {
            OpenAiResponses => Api::Responses,
            Anthropic => Api::Anthropic,
            Gemini => Api::Gemini,
            Ollama => Api::Ollama,
            OpenAiChat | OpenRouter | LmStudio | LlamaCpp | Vllm => Api::Chat,
        }
    }

    pub fn provider(self) -> &'static str {
        match self {
            OpenAiChat | OpenAiResponses => "openai",
            Anthropic => "anthropic",
            Gemini => "google",
            OpenRouter => "openrouter",
            Ollama => "ollama",
            LmStudio => "lmstudio",
            LlamaCpp => "llamacpp",
            Vllm => "vllm",
        }
    }

    pub fn model_id(self) -> &'static str {
        match self {
            OpenAiChat | OpenAiResponses => "gpt-5-mini",
            Anthropic => "claude-sonnet-4-5",
            Gemini => "gemini-2.5-flash",
            OpenRouter => "anthropic/claude-sonnet-4-5",
            Ollama => "llama3.1:8b",
            LmStudio | LlamaCpp | Vllm => "meta/llama-3.1-8b",
        }
    }

    pub fn base_path(self) -> &'static str {
        match self {
            Anthropic | Ollama => "",
            Gemini => "/v1beta",
            OpenRouter => "/api/v1",
            _ => "/v1",
        }
    }

    pub fn completion_path(self, streaming: bool) -> String {
        let path = match self.api() {
            Api::Chat => "/chat/completions".into(),
            Api::Responses => "/responses".into(),
            Api::Anthropic => "/v1/messages".into(),
            Api::Gemini if streaming => format!("/models/{}:streamGenerateContent?alt=sse", self.model_id()),
            Api::Gemini => format!("/models/{}:generateContent", self.model_id()),
            Api::Ollama => "/api/chat".into(),
        };
        format!("{}{path}", self.base_path())
    }

    /// The headers without which it refuses. The key's comes first.
    pub fn required_headers(self) -> Vec<(&'static str, String)> {
        match self {
            Anthropic => vec![("x-api-key", KEY.into()), ("anthropic-version", "2023-06-01".into())],
            Gemini => vec![("x-goog-api-key", KEY.into())],
            _ if self.is_hosted() => vec![("authorization", format!("Bearer {KEY}"))],
            _ => vec![],
        }
    }
}
