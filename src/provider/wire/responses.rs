//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, Request, Stop};

/// The API refuses a smaller allowance.
const FEWEST_OUTPUT_TOKENS: u64 = 16;

pub fn request(endpoint: &Endpoint, prompt: &Prompt) -> Request {
    let body = json!({
        "model": endpoint.model.id,
        "instructions": prompt.system,
        "input": [{"role": "user", "content": prompt.text}],
        "max_output_tokens": allowance(prompt),
        // Otherwise OpenAI keeps the conversation.
        "store": false,
        "stream": true,
    });
    Request { url: endpoint.url("/v1", "responses"), header: None, body }
}

fn allowance(prompt: &Prompt) -> u64 {
    prompt.max_tokens.max(FEWEST_OUTPUT_TOKENS)
}

pub fn read(event: &Value, prompt: &Prompt, reply: &mut Reply) {
    let response = &event["response"];
    reply.note_usage(response["usage"]["input_tokens"].as_u64(), response["usage"]["output_tokens"].as_u64());
    match event["type"].as_str().unwrap_or_default() {
        "response.output_text.delta" => reply.add_text(&event["delta"]),
        "response.refusal.delta" => reply.add_refusal(&event["delta"]),
        // A finished item is the only sign of hidden reasoning.
        "response.output_item.done" => reply.progressed = true,
        "response.completed" => {
            // llama.cpp says "completed" of an answer that it cut off, at the allowance or at the window's end.
            let (input, output) = (reply.input_tokens.unwrap_or(0), reply.output_tokens.unwrap_or(0));
            let ran_out = output >= allowance(prompt) || input.saturating_add(output) == prompt.window;
            reply.stop = Some(if ran_out { Stop::CutOff } else { Stop::Finished });
        }
        "response.incomplete" => {
            let filtered = response["incomplete_details"]["reason"] == "content_filter";
            reply.stop = Some(if filtered { Stop::Refused } else { Stop::CutOff });
        }
        "response.failed" => reply.stop = Some(Stop::Failed),
        _ => reply.note_output(&event["delta"]),
    }
    reply.ended = reply.stop.is_some();
}
