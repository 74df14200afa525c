//! How each format goes over HTTP: the path that takes it, and the body's fields beside its messages.

use super::Format;

/// Where a request's body has the things that decide how much room there is.
#[derive(Debug, Clone, Copy)]
pub struct BodyShape {
    /// The spellings of the field that holds the system prompt. A format that makes it a message has none.
    pub system: &'static [&'static str],
    /// The places of the output allowance, each a field and a JSON pointer into it.
    pub output_allowance: &'static [(&'static str, &'static str)],
    /// The place of the window that the request tells the server to load.
    pub window: &'static [(&'static str, &'static str)],
    /// The places that name history which the provider holds, and which we therefore cannot see.
    pub held_history: &'static [(&'static str, &'static str)],
}

impl Format {
    /// None for the formats that only libraries use.
    pub fn body_shape(self) -> Option<BodyShape> {
        let plain = BodyShape { system: &[], output_allowance: &[], window: &[], held_history: &[] };
        Some(match self {
            Format::OpenaiChat => {
                BodyShape { output_allowance: &[("max_completion_tokens", ""), ("max_tokens", "")], ..plain }
            }
            Format::OpenaiResponses => BodyShape {
                system: &["instructions"],
                output_allowance: &[("max_output_tokens", "")],
                held_history: &[("previous_response_id", ""), ("conversation", "")],
                ..plain
            },
            Format::Anthropic => BodyShape {
                system: &["system"],
                output_allowance: &[("max_tokens", "")],
                held_history: &[("thread", "/previous_message_id")],
                ..plain
            },
            Format::Gemini => BodyShape {
                system: &["systemInstruction", "system_instruction"],
                output_allowance: &[
                    ("generationConfig", "/maxOutputTokens"),
                    ("generation_config", "/max_output_tokens"),
                ],
                held_history: &[("cachedContent", ""), ("cached_content", "")],
                ..plain
            },
            Format::Ollama => BodyShape {
                output_allowance: &[("options", "/num_predict")],
                window: &[("options", "/num_ctx")],
                ..plain
            },
            Format::Pi | Format::AiSdk => return None,
        })
    }

    /// The format that a URL's path takes, and the model if the path names one. None if it asks no model for a reply.
    pub fn of_path(path: &str) -> Option<(Format, Option<&str>)> {
        let path = path.trim_end_matches('/');
        let segment_after = |folder| path.rsplit_once(folder).and_then(|(_, rest)| rest.split(['/', ':']).next());
        let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        Some(match () {
            _ if path.ends_with("/chat/completions") => (Format::OpenaiChat, segment_after("/deployments/")),
            _ if path.ends_with("/responses") => (Format::OpenaiResponses, None),
            // OpenAI's threads and conversations have paths that end in `messages` too.
            _ if path.ends_with("/messages") && !path.contains("/threads/") && !path.contains("/completions/") => {
                (Format::Anthropic, None)
            }
            _ if ends_with_any(&[":rawPredict", ":streamRawPredict"]) => {
                (Format::Anthropic, Some(segment_after("/anthropic/models/").filter(|id| *id != "count-tokens")?))
            }
            _ if ends_with_any(&[":generateContent", ":streamGenerateContent"]) => {
                (Format::Gemini, segment_after("/models/"))
            }
            _ if path.ends_with("/api/chat") => (Format::Ollama, None),
            _ => return None,
        })
    }
}
