//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Prompt, Reply, Stop, items};

/// The API refuses a smaller allowance.
const FEWEST_OUTPUT_TOKENS: u64 = 16;

pub fn plain_body(prompt: &Prompt) -> Value {
    json!({"instructions": prompt.system, "input": [{"role": "user", "content": prompt.text}]})
}

pub fn add_settings(body: &mut Value, prompt: &Prompt) {
    body["max_output_tokens"] = allowance(prompt).into();
    // Without this, OpenAI would keep a copy of the conversation.
    body["store"] = false.into();
}

fn allowance(prompt: &Prompt) -> u64 {
    prompt.max_tokens.max(FEWEST_OUTPUT_TOKENS)
}

pub fn read(event: &Value, prompt: &Prompt, reply: &mut Reply) {
    match event["type"].as_str() {
        Some("response.output_text.delta") => reply.add_text(&event["delta"]),
        Some("response.refusal.delta") => reply.add_refusal(&event["delta"]),
        // A finished item is the only sign that the model is reasoning where we cannot see it.
        Some("response.output_item.done") => reply.progressed = true,
        Some("response.completed") => read_end(&event["response"], "completed", prompt, reply),
        Some("response.incomplete") => read_end(&event["response"], "incomplete", prompt, reply),
        Some("response.failed") => read_end(&event["response"], "failed", prompt, reply),
        Some(_) => reply.note_output(&event["delta"]),
        // The answer to a request that did not stream is the response itself, which has no type.
        None if event["output"].is_array() => {
            read_end(event, event["status"].as_str().unwrap_or("completed"), prompt, reply)
        }
        None => {}
    }
}

/// Reads the response as it is at its end, with all of its output.
fn read_end(response: &Value, status: &str, prompt: &Prompt, reply: &mut Reply) {
    let (output, usage) = (items(&response["output"]), &response["usage"]);
    if reply.text.is_empty() {
        for part in output.iter().filter(|item| item["type"] == "message").flat_map(|item| items(&item["content"])) {
            reply.add_text(&part["text"]);
            reply.add_refusal(&part["refusal"]);
        }
    }
    reply.called_tool = output.iter().any(|item| item["call_id"].is_string());
    reply.note_usage(usage["input_tokens"].as_u64(), usage["output_tokens"].as_u64());
    reply.note_cached(&usage["input_tokens_details"]["cached_tokens"]);
    // llama.cpp says "completed" of an answer that it cut off, at the allowance or at the window's end.
    let (read, written) = (reply.input_tokens.unwrap_or(0), reply.output_tokens.unwrap_or(0));
    let ran_out = written >= allowance(prompt) || read.saturating_add(written) == prompt.window;
    reply.stop = Some(match status {
        "completed" if !ran_out => Stop::Finished,
        "incomplete" if response["incomplete_details"]["reason"] == "content_filter" => Stop::Refused,
        "completed" | "incomplete" => Stop::CutOff,
        _ => Stop::Failed,
    });
    reply.ended = true;
}
