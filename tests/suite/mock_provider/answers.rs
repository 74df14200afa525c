//! How each API writes an answer, and how each local server describes its model.

use serde_json::{Value, json};

use super::kind::Api;
use super::{Kind, Request};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Finished,
    CutOff,
    Declined,
}

/// Writes the parts of one answer.
pub struct Answer {
    pub api: Api,
    pub input_tokens: u64,
    /// Chat reports usage in a stream only on request.
    pub streams_usage: bool,
}

impl Answer {
    pub fn content_type(&self) -> &'static str {
        if self.api == Api::Ollama { "application/x-ndjson" } else { "text/event-stream" }
    }

    pub fn frame(&self, event: Value) -> String {
        match (self.api, event["type"].as_str()) {
            (Api::Ollama, _) => format!("{event}\n"),
            (Api::Gemini, _) => format!("data: {event}\r\n\r\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
            (_, None) => format!("data: {event}\n\n"),
        }
    }

    pub fn opening(&self) -> String {
        match self.api {
            Api::Chat => self.frame(json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]})),
            Api::Responses => {
                self.frame(json!({"type": "response.created", "response": {"error": null, "usage": null}}))
            }
            Api::Anthropic => {
                let block = json!({"type": "text", "text": ""});
                self.frame(json!({"type": "message_start", "message": {"usage": self.usage(1)}}))
                    + &self.frame(json!({"type": "content_block_start", "index": 0, "content_block": block}))
            }
            Api::Gemini | Api::Ollama => String::new(),
        }
    }

    pub fn keep_alive(&self) -> String {
        match self.api {
            Api::Anthropic => self.frame(json!({"type": "ping"})),
            Api::Responses => self.frame(json!({"type": "response.in_progress", "response": {}})),
            Api::Chat => format!(": processing\n\n{}", self.opening()),
            Api::Gemini => ": processing\n\n".into(),
            Api::Ollama => "\n".into(),
        }
    }

    pub fn text(&self, text: &str) -> String {
        self.frame(match self.api {
            Api::Chat => json!({"choices": [{"delta": {"content": text}, "finish_reason": null}], "usage": null}),
            Api::Responses => json!({"type": "response.output_text.delta", "delta": text}),
            Api::Anthropic => json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
            Api::Gemini => json!({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}),
            Api::Ollama => json!({"message": {"role": "assistant", "content": text}, "done": false}),
        })
    }

    pub fn thinking(&self) -> String {
        let thought = "Hmm. ";
        self.frame(match self.api {
            Api::Chat => json!({"choices": [{"delta": {"content": null, "reasoning_content": thought}}]}),
            Api::Responses => json!({"type": "response.reasoning_summary_text.delta", "delta": thought}),
            Api::Anthropic => {
                json!({"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": thought}})
            }
            Api::Gemini => json!({"candidates": [{"content": {"parts": [{"text": thought, "thought": true}]}}]}),
            Api::Ollama => json!({"message": {"content": "", "thinking": thought}, "done": false}),
        })
    }

    pub fn failure(&self, error: Value) -> String {
        self.frame(if self.api == Api::Responses {
            json!({"type": "response.failed", "response": error})
        } else {
            error
        })
    }

    pub fn closing(&self, ending: Ending, output_tokens: u64) -> String {
        let (reason, usage) = (self.reason(ending), self.usage(output_tokens));
        match self.api {
            Api::Chat => {
                let usage = self.streams_usage.then(|| self.frame(json!({"choices": [], "usage": usage})));
                self.frame(json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
                    + &usage.unwrap_or_default()
                    + "data: [DONE]\n\n"
            }
            Api::Responses => {
                let response = self.whole("", ending, output_tokens);
                self.frame(
                    json!({"type": format!("response.{}", response["status"].as_str().unwrap()), "response": response}),
                )
            }
            Api::Anthropic => {
                let usage = json!({"output_tokens": output_tokens});
                self.frame(json!({"type": "content_block_stop", "index": 0}))
                    + &self.frame(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}))
                    + &self.frame(json!({"type": "message_stop"}))
            }
            Api::Gemini | Api::Ollama => self.frame(self.whole("", ending, output_tokens)),
        }
    }

    /// The answer to a request that does not stream.
    pub fn whole(&self, text: &str, ending: Ending, output_tokens: u64) -> Value {
        let (reason, usage) = (self.reason(ending), self.usage(output_tokens));
        let message = json!({"role": "assistant", "content": text});
        match self.api {
            Api::Chat => json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}),
            Api::Responses => json!({
                "status": if ending == Ending::Finished { "completed" } else { "incomplete" },
                "incomplete_details": (ending != Ending::Finished).then(|| json!({"reason": reason})),
                "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}],
                "usage": usage,
            }),
            Api::Anthropic => {
                json!({"role": "assistant", "content": [{"type": "text", "text": text}], "stop_reason": reason, "usage": usage})
            }
            Api::Gemini => json!({
                "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": reason}],
                "usageMetadata": usage,
            }),
            Api::Ollama => json!({
                "message": message,
                "done": true,
                "done_reason": reason,
                "prompt_eval_count": self.input_tokens,
                "eval_count": output_tokens,
            }),
        }
    }

    fn reason(&self, ending: Ending) -> &'static str {
        let reasons = match self.api {
            Api::Chat => ["stop", "length", "content_filter"],
            Api::Responses => ["", "max_output_tokens", "content_filter"],
            Api::Anthropic => ["end_turn", "max_tokens", "refusal"],
            Api::Gemini => ["STOP", "MAX_TOKENS", "SAFETY"],
            // Ollama has no way to decline.
            Api::Ollama => ["stop", "length", "stop"],
        };
        reasons[ending as usize]
    }

    fn usage(&self, output: u64) -> Value {
        let (input, cached) = (self.input_tokens, self.input_tokens / 2);
        match self.api {
            Api::Chat | Api::Ollama => json!({"prompt_tokens": input, "completion_tokens": output}),
            Api::Responses => json!({"input_tokens": input, "output_tokens": output}),
            Api::Anthropic => json!({
                "input_tokens": input - cached,
                "cache_creation_input_tokens": null,
                "cache_read_input_tokens": cached,
                "output_tokens": output,
            }),
            Api::Gemini => json!({"promptTokenCount": input, "candidatesTokenCount": output}),
        }
    }
}

/// A dull sentence under each Markdown heading of the request.
pub fn bland_summary(request: &Request) -> String {
    let mut summary = String::new();
    let is_heading = |line: &&str| line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    for heading in request.text.lines().filter(is_heading) {
        if !summary.lines().any(|line| line == heading) {
            summary += &format!("{heading}\nThe work went on as the user had asked.\n\n");
        }
    }
    if summary.is_empty() { "The user and the assistant worked through the task together.".into() } else { summary }
}

/// What a local server says at this path. Like the real ones, it also tells the larger window that the model was
/// trained with, and lists another model first.
pub fn probe_page(kind: Kind, path: &str, window: Option<u64>) -> Option<Value> {
    let (id, trained) = (kind.model_id(), 1_000_000);
    let instance = |id, window| json!({"id": id, "config": {"context_length": window}});
    Some(match (kind, path) {
        (Kind::LlamaCpp, "/props") => json!({"default_generation_settings": {"n_ctx": window.unwrap_or(0)}}),
        (Kind::LlamaCpp, "/v1/models") => {
            json!({"data": [{"id": id, "meta": {"n_ctx": window, "n_ctx_train": trained}}]})
        }
        (Kind::Vllm, "/v1/models") => {
            json!({"data": [{"id": "other", "max_model_len": 512}, {"id": id, "max_model_len": window}]})
        }
        (Kind::LmStudio, "/api/v1/models") => json!({"models": [
            {"key": "other", "max_context_length": trained, "loaded_instances": [instance("other", 512)]},
            {"key": id, "max_context_length": trained, "loaded_instances": Vec::from_iter(window.map(|size| instance(id, size)))},
        ]}),
        (Kind::Ollama, "/api/ps") => {
            let loaded = [Some(("llama3.1:70b", 512)), window.map(|size| (id, size))].into_iter().flatten();
            json!({"models": Vec::from_iter(loaded.map(|(name, size)| json!({"name": name, "context_length": size})))})
        }
        _ => return None,
    })
}
