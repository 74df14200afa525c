//! Ollama's native chat: the only one of its APIs that takes a window, and that can be told not to cut a prompt.

use serde_json::Value;

use super::{Prompt, Reply, has_content, object_at};

pub fn add_settings(body: &mut Value, prompt: &Prompt) {
    let options = object_at(body, "options");
    (options["num_ctx"], options["num_predict"]) = (prompt.window.into(), prompt.max_tokens.into());
    // By default Ollama drops input without an error: before it answers, and again when the answer fills the window.
    (body["truncate"], body["shift"]) = (false.into(), false.into());
}

pub fn read(event: &Value, reply: &mut Reply) {
    reply.add_text(&event["message"]["content"]);
    reply.note_output(&event["message"]["thinking"]);
    reply.called_tool |= has_content(&event["message"]["tool_calls"]);
    reply.note_stop(&event["done_reason"]);
    reply.note_usage(event["prompt_eval_count"].as_u64(), event["eval_count"].as_u64());
    reply.ended = event["done"] == true;
}
