//! OpenAI Chat Completions, which OpenRouter, LM Studio, llama.cpp, vLLM and most others speak too.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, Request, chat_messages};
use crate::models::{Vendor, traits};

pub fn request(endpoint: &Endpoint, prompt: &Prompt) -> Request {
    let url = endpoint.url("/v1", "chat/completions");
    let is = |provider: &str, host| endpoint.model.canonical_provider() == provider || url.host_str() == Some(host);
    let openrouter = is("openrouter", "openrouter.ai");
    let mut body = json!({"model": endpoint.model.id, "messages": chat_messages(prompt), "stream": true});

    // OpenAI's reasoning models refuse the older name, and many other servers know no other.
    let openai = traits(&endpoint.model).vendor == Vendor::OpenAi && !openrouter && !endpoint.model.is_local_server();
    body[if openai { "max_completion_tokens" } else { "max_tokens" }] = prompt.max_tokens.into();
    // Mistral reports usage unasked, and refuses fields that it does not know.
    if !is("mistral", "api.mistral.ai") {
        body["stream_options"] = json!({"include_usage": true});
    }
    // OpenRouter would drop the middle of a prompt that a small model cannot take.
    if openrouter {
        body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
    }
    Request { url, header: None, body }
}

pub fn read(event: &Value, reply: &mut Reply) {
    let choice = &event["choices"][0];
    // A server that ignores `stream` sends the whole message.
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    match &delta["content"] {
        Value::Array(parts) => parts.iter().for_each(|part| {
            reply.add_text(&part["text"]);
            reply.note_output(&part["thinking"]);
        }),
        text => reply.add_text(text),
    }
    reply.add_refusal(&delta["refusal"]);
    for field in ["reasoning", "reasoning_content", "reasoning_details"] {
        reply.note_output(&delta[field]);
    }
    reply.note_stop(&choice["finish_reason"]);
    reply.note_usage(event["usage"]["prompt_tokens"].as_u64(), event["usage"]["completion_tokens"].as_u64());
}
