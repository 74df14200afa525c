//! OpenAI Chat Completions, which OpenRouter, LM Studio, llama.cpp, vLLM and most others speak too.

use serde_json::{Value, json};

use super::{Prompt, Reply, Route, has_content};
use crate::models::{Vendor, traits};

/// The older and the newer name of the limit on the output.
const ALLOWANCE_NAMES: [&str; 2] = ["max_tokens", "max_completion_tokens"];

pub fn add_settings(body: &mut Value, route: &Route, prompt: &Prompt) {
    let is = |provider: &str, host| route.model.canonical_provider() == provider || route.host_name == Some(host);
    let openrouter = is("openrouter", "openrouter.ai");

    // OpenAI's reasoning models refuse the older name, and many other servers know no other.
    let openai = traits(route.model).vendor == Vendor::OpenAi && !openrouter && !route.model.is_local_server();
    let is_used_by_host = |name: &&str| route.lent.and_then(|lent| lent.get(*name)).is_some_and(Value::is_number);
    let name = ALLOWANCE_NAMES.into_iter().find(is_used_by_host).unwrap_or(ALLOWANCE_NAMES[usize::from(openai)]);
    body[name] = prompt.max_tokens.into();
    // Mistral reports usage unasked, and refuses fields that it does not know.
    if body["stream"] == true && !is("mistral", "api.mistral.ai") {
        body["stream_options"] = json!({"include_usage": true});
    }
    // OpenRouter would drop the middle of a prompt that a small model cannot take.
    if openrouter {
        body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
    }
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
    reply.called_tool |= has_content(&delta["tool_calls"]);
    reply.note_cached(&event["usage"]["prompt_tokens_details"]["cached_tokens"]);
    reply.note_stop(&choice["finish_reason"]);
    reply.note_usage(event["usage"]["prompt_tokens"].as_u64(), event["usage"]["completion_tokens"].as_u64());
}
