//! Gemini's generateContent.

use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, Request, Stop, sum_of};

pub fn request(endpoint: &Endpoint, prompt: &Prompt) -> Request {
    let mut url = endpoint.url("/v1beta", "models");
    let id = endpoint.model.id.trim_start_matches("models/");
    // As one escaped segment, so that no id can lead the key to another path.
    url.path_segments_mut().expect("an HTTP URL has a path").push(&format!("{id}:streamGenerateContent"));
    url.query_pairs_mut().append_pair("alt", "sse");

    let mut body = json!({
        "contents": [{"role": "user", "parts": [{"text": prompt.text}]}],
        "generationConfig": {"maxOutputTokens": prompt.max_tokens},
    });
    if !prompt.system.trim().is_empty() {
        body["systemInstruction"] = json!({"parts": [{"text": prompt.system}]});
    }
    Request { url, header: None, body }
}

pub fn read(event: &Value, reply: &mut Reply) {
    let candidate = &event["candidates"][0];
    for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
        if part["thought"] == true { reply.note_output(&part["text"]) } else { reply.add_text(&part["text"]) }
    }
    reply.note_stop(&candidate["finishReason"]);
    if event["promptFeedback"]["blockReason"].is_string() {
        reply.stop = Some(Stop::Refused);
    }
    let usage = &event["usageMetadata"];
    reply
        .note_usage(usage["promptTokenCount"].as_u64(), sum_of(usage, &["candidatesTokenCount", "thoughtsTokenCount"]));
}
