//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, Request, sum_of};

pub fn request(endpoint: &Endpoint, prompt: &Prompt) -> Request {
    let mut body = json!({
        "model": endpoint.model.id,
        "max_tokens": prompt.max_tokens,
        "messages": [{"role": "user", "content": prompt.text}],
        "stream": true,
    });
    if !prompt.system.trim().is_empty() {
        body["system"] = prompt.system.as_str().into();
    }
    Request { url: endpoint.root_url("v1/messages"), header: Some(("anthropic-version", "2023-06-01")), body }
}

pub fn read(event: &Value, reply: &mut Reply) {
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => {
            let usage = &event["message"]["usage"];
            reply.note_usage(prompt_size(usage), usage["output_tokens"].as_u64());
        }
        "content_block_start" => reply.add_text(&event["content_block"]["text"]),
        "content_block_delta" => {
            reply.add_text(&event["delta"]["text"]);
            reply.note_output(&event["delta"]["thinking"]);
            reply.note_output(&event["delta"]["signature"]);
        }
        "message_delta" => {
            reply.note_stop(&event["delta"]["stop_reason"]);
            // This usage may repeat only some of the prompt's parts.
            let usage = &event["usage"];
            reply.note_usage(prompt_size(usage).max(reply.input_tokens), usage["output_tokens"].as_u64());
        }
        "message_stop" => reply.ended = true,
        _ => {}
    }
}

fn prompt_size(usage: &Value) -> Option<u64> {
    sum_of(usage, &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"])
}
