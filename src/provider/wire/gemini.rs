//! Gemini's generateContent.

use reqwest::Url;
use serde_json::{Value, json};

use super::{Endpoint, Prompt, Reply, Stop, items, object_at, sum_of};

pub fn url(endpoint: &Endpoint) -> Url {
    let mut url = endpoint.url("/v1beta", "models");
    let id = endpoint.model.id.trim_start_matches("models/");
    // The id is added as one escaped segment, so that no id can send the key to another path.
    url.path_segments_mut().expect("an HTTP URL has a path").push(&format!("{id}:streamGenerateContent"));
    url.query_pairs_mut().append_pair("alt", "sse");
    url
}

pub fn plain_body(prompt: &Prompt) -> Value {
    let mut body = json!({"contents": [{"role": "user", "parts": [{"text": prompt.text}]}]});
    if !prompt.system.trim().is_empty() {
        body["systemInstruction"] = json!({"parts": [{"text": prompt.system}]});
    }
    body
}

pub fn add_settings(body: &mut Value, prompt: &Prompt) {
    // The API takes either spelling of a name, but not both in one request.
    let name = if body["generation_config"].is_object() { "generation_config" } else { "generationConfig" };
    let config = object_at(body, name);
    let name = if config.get("max_output_tokens").is_some() { "max_output_tokens" } else { "maxOutputTokens" };
    config[name] = prompt.max_tokens.into();
}

pub fn read(event: &Value, reply: &mut Reply) {
    let candidate = &event["candidates"][0];
    for part in items(&candidate["content"]["parts"]) {
        reply.called_tool |= part["functionCall"].is_object();
        if part["thought"] == true { reply.note_output(&part["text"]) } else { reply.add_text(&part["text"]) }
    }
    reply.note_stop(&candidate["finishReason"]);
    if event["promptFeedback"]["blockReason"].is_string() {
        reply.stop = Some(Stop::Refused);
    }
    let usage = &event["usageMetadata"];
    reply.note_cached(&usage["cachedContentTokenCount"]);
    reply
        .note_usage(usage["promptTokenCount"].as_u64(), sum_of(usage, &["candidatesTokenCount", "thoughtsTokenCount"]));
}
