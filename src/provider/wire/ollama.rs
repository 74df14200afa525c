//! Ollama's native chat: the only one of its APIs that takes a window, and that can be told not to cut a prompt.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, Request, chat_messages};

pub fn request(endpoint: &Endpoint, prompt: &Prompt) -> Request {
    let body = json!({
        "model": endpoint.model.id,
        "messages": chat_messages(prompt),
        "options": {"num_ctx": prompt.window, "num_predict": prompt.max_tokens},
        // By default it drops input without a word: before it answers, and again when the answer fills the window.
        "truncate": false,
        "shift": false,
        "stream": true,
    });
    Request { url: endpoint.root_url("api/chat"), header: None, body }
}

pub fn read(event: &Value, reply: &mut Reply) {
    reply.add_text(&event["message"]["content"]);
    reply.note_output(&event["message"]["thinking"]);
    reply.note_stop(&event["done_reason"]);
    reply.note_usage(event["prompt_eval_count"].as_u64(), event["eval_count"].as_u64());
    reply.ended = event["done"] == true;
}
