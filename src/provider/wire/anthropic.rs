//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Prompt, Reply, items, sum_of};

pub fn plain_body(prompt: &Prompt) -> Value {
    let mut body = json!({"messages": [{"role": "user", "content": prompt.text}]});
    if !prompt.system.trim().is_empty() {
        body["system"] = prompt.system.as_str().into();
    }
    body
}

pub fn read(event: &Value, reply: &mut Reply) {
    match event["type"].as_str().unwrap_or("message") {
        // This is the whole answer to a request that did not stream.
        "message" => {
            items(&event["content"]).iter().for_each(|block| reply.add_text(&block["text"]));
            reply.note_stop(&event["stop_reason"]);
            note_usage(&event["usage"], reply);
        }
        "message_start" => note_usage(&event["message"]["usage"], reply),
        "content_block_start" => reply.add_text(&event["content_block"]["text"]),
        "content_block_delta" => {
            reply.add_text(&event["delta"]["text"]);
            reply.note_output(&event["delta"]["thinking"]);
            reply.note_output(&event["delta"]["signature"]);
        }
        "message_delta" => {
            reply.note_stop(&event["delta"]["stop_reason"]);
            note_usage(&event["usage"], reply);
        }
        "message_stop" => reply.ended = true,
        _ => {}
    }
}

fn note_usage(usage: &Value, reply: &mut Reply) {
    let prompt = sum_of(usage, &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
    // The usage at the end of a stream may repeat only some parts of the prompt's size, so the larger sum is right.
    reply.note_usage(prompt.max(reply.input_tokens), usage["output_tokens"].as_u64());
    reply.note_cached(&usage["cache_read_input_tokens"]);
}
