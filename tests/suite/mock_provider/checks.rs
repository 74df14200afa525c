//! What each provider refuses, and in which words.

use serde_json::{Value, json};

use super::kind::Api;
use super::{Kind, Request};

/// The status and body with which this provider would refuse the request.
pub fn refusal(kind: Kind, window: u64, request: &Request) -> Option<(u16, Value)> {
    let refuse = |status, message: &str| Some((status, error(kind, status, message)));
    if ![true, false].iter().any(|&streaming| request.path == kind.completion_path(streaming)) {
        return refuse(404, "No such path");
    }
    if let Some((name, wanted)) = kind.required_headers().first() {
        let given = request.headers.get(*name).map_or("", String::as_str);
        if given != wanted {
            let status = if kind == Kind::Gemini { 400 } else { 401 };
            return refuse(status, &format!("API key not valid: {given}"));
        }
    }
    match check_settings(kind, request).and_then(|()| check_tool_pairs(kind.api(), &request.body)) {
        Ok(()) => overflow(kind, window, request).map(|body| (400, body)),
        Err(message) => refuse(400, &message),
    }
}

/// An error body in the provider's shape.
pub fn error(kind: Kind, status: u16, message: &str) -> Value {
    let (anthropic, google, openai) = match status {
        401 => ("authentication_error", "UNAUTHENTICATED", "invalid_api_key"),
        408 | 504 => ("timeout_error", "DEADLINE_EXCEEDED", "timeout"),
        429 => ("rate_limit_error", "RESOURCE_EXHAUSTED", "rate_limit_exceeded"),
        500.. => ("overloaded_error", "UNAVAILABLE", "server_error"),
        _ => ("invalid_request_error", "INVALID_ARGUMENT", "invalid_request_error"),
    };
    match kind {
        Kind::Anthropic => json!({"type": "error", "error": {"type": anthropic, "message": message}}),
        Kind::Gemini => json!({"error": {"code": status, "message": message, "status": google}}),
        Kind::OpenAiChat | Kind::OpenAiResponses => json!({"error": {"message": message, "code": openai}}),
        Kind::Ollama | Kind::LmStudio => json!({"error": message}),
        Kind::OpenRouter | Kind::LlamaCpp | Kind::Vllm => json!({"error": {"code": status, "message": message}}),
    }
}

fn ensure(holds: bool, message: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message.into()) }
}

fn check_settings(kind: Kind, request: &Request) -> Result<(), String> {
    let body = &request.body;
    // The hosted APIs refuse what they do not know, and their reasoning models refuse sampling settings.
    let accepted = match kind {
        Kind::OpenAiChat => "model messages tools tool_choice max_completion_tokens stream stream_options store",
        Kind::OpenAiResponses => {
            "model instructions input tools tool_choice max_output_tokens stream store context_management"
        }
        Kind::Anthropic => "model max_tokens system messages tools stream cache_control context_management",
        Kind::Gemini => "systemInstruction contents tools generationConfig",
        _ => "",
    };
    for name in body.as_object().ok_or("The body is not a JSON object")?.keys().filter(|_| !accepted.is_empty()) {
        ensure(accepted.split(' ').any(|known| known == name), &format!("Unsupported parameter: '{name}'"))?;
    }
    ensure(kind == Kind::Gemini || body["model"].is_string(), "model: Field required")?;
    ensure(!messages(body).is_empty(), "At least one message is required")?;
    match kind {
        Kind::Anthropic => {
            ensure(request.headers.contains_key("anthropic-version"), "anthropic-version: header is required")?;
            ensure(body["max_tokens"].as_u64() > Some(0), "max_tokens: Field required")?;
            let contents = messages(body).iter().map(|message| &message["content"]).chain([&body["system"]]);
            let mut texts =
                contents.flat_map(|content| items(content).iter().map(|block| &block["text"]).chain([content]));
            let has_blank = texts.any(|text| text.as_str().is_some_and(|text| text.trim().is_empty()));
            ensure(!has_blank, "text content blocks must be non-empty")
        }
        Kind::OpenAiResponses => {
            ensure(allowance(body).is_none_or(|tokens| tokens >= 16), "Invalid 'max_output_tokens'")
        }
        _ => Ok(()),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn messages(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|field| body.get(field)).map_or(&[], items)
}

fn allowance(body: &Value) -> Option<u64> {
    let fields = ["/max_tokens", "/max_completion_tokens", "/max_output_tokens", "/generationConfig/maxOutputTokens"];
    fields.iter().find_map(|field| body.pointer(field)?.as_u64())
}

/// What matters in a conversation for the pairing of calls and results.
enum Step<'a> {
    Call(&'a Value),
    Result(&'a Value),
    /// Anything that may not come between a call and its result.
    Other,
}

fn steps(api: Api, message: &Value) -> Vec<Step<'_>> {
    let from_model = message["role"] == "assistant" || message["role"] == "model";
    match api {
        Api::Chat if message["role"] == "tool" => vec![Step::Result(&message["tool_call_id"])],
        Api::Chat => {
            let calls = items(&message["tool_calls"]).iter().map(|call| Step::Call(&call["id"]));
            [Step::Other].into_iter().chain(calls).collect()
        }
        Api::Responses if message["type"] == "function_call" => vec![Step::Call(&message["call_id"])],
        Api::Responses if message["type"] == "function_call_output" => vec![Step::Result(&message["call_id"])],
        Api::Responses | Api::Ollama => vec![],
        Api::Anthropic | Api::Gemini => {
            let parts = items(message.get("parts").unwrap_or(&message["content"]));
            let steps = parts.iter().filter_map(|part| match part["type"].as_str() {
                Some("tool_use") => Some(Step::Call(&part["id"])),
                Some("tool_result") => Some(Step::Result(&part["tool_use_id"])),
                _ if part["functionCall"].is_object() => Some(Step::Call(&part["functionCall"]["name"])),
                _ if part["functionResponse"].is_object() => Some(Step::Result(&part["functionResponse"]["name"])),
                _ => (!from_model).then_some(Step::Other),
            });
            (from_model || parts.is_empty()).then_some(Step::Other).into_iter().chain(steps).collect()
        }
    }
}

fn check_tool_pairs(api: Api, body: &Value) -> Result<(), String> {
    let (unanswered, orphan) = match api {
        Api::Responses => ("No tool output found for function call", "No tool call found for function call output"),
        Api::Anthropic => ("`tool_use` ids were found without `tool_result` blocks", "unexpected `tool_use_id` found"),
        Api::Gemini => ("The number of function response parts is wrong", "A function response must follow its call"),
        _ => ("'tool_calls' must be followed by tool messages", "A 'tool' message must answer 'tool_calls'"),
    };
    let mut open = vec![];
    for step in messages(body).iter().flat_map(|message| steps(api, message)).chain([Step::Other]) {
        match step {
            Step::Call(id) => open.push(id),
            Step::Result(id) => _ = open.remove(open.iter().position(|call| *call == id).ok_or(orphan)?),
            Step::Other => ensure(open.is_empty(), unanswered)?,
        }
    }
    Ok(())
}

/// The window with which this request runs. Ollama reloads the model with the one that is asked for.
pub fn window_of(body: &Value, window: u64) -> u64 {
    body["options"]["num_ctx"].as_u64().map_or(window, |asked| asked.min(window))
}

fn overflow(kind: Kind, window: u64, request: &Request) -> Option<Value> {
    let (body, input) = (&request.body, request.tokens);
    let window = window_of(body, window);
    let counts_output = matches!(kind, Kind::OpenAiChat | Kind::OpenRouter | Kind::Vllm);
    let output = allowance(body).filter(|_| counts_output).unwrap_or(0);
    let total = input + output;
    // These two cut the prompt short unless they are told not to.
    let cuts_silently = (kind == Kind::Ollama && body["truncate"] != false)
        || (kind == Kind::OpenRouter && window <= 8192 && body["plugins"][0]["enabled"] != false);
    if total <= window || cuts_silently {
        return None;
    }
    let message = match kind {
        Kind::OpenAiChat => format!(
            "This model's maximum context length is {window} tokens. However, you requested {total} tokens \
             ({input} in the messages, {output} in the completion)."
        ),
        Kind::OpenAiResponses => "Your input exceeds the context window of this model.".into(),
        Kind::Anthropic => format!("prompt is too long: {input} tokens > {window} maximum"),
        Kind::Gemini => {
            format!("The input token count ({input}) exceeds the maximum number of tokens allowed ({window}).")
        }
        Kind::OpenRouter => format!(
            "This endpoint's maximum context length is {window} tokens. However, you requested about {total} tokens \
             ({input} of text input, {output} in the output)."
        ),
        Kind::Ollama => "the input length exceeds the context length".into(),
        Kind::LmStudio => {
            format!("The model is loaded with context length of only {window} tokens, which is not enough.")
        }
        Kind::LlamaCpp => format!("request ({input} tokens) exceeds the available context size ({window} tokens)"),
        Kind::Vllm => format!(
            "This model's maximum context length is {window} tokens. However, you requested {output} output tokens \
             and your prompt contains at least {} input tokens.",
            (window + 1).saturating_sub(output)
        ),
    };
    let mut body = error(kind, 400, &message);
    if kind.provider() == "openai" {
        body["error"]["code"] = "context_length_exceeded".into();
    }
    Some(body)
}

/// The prompt's text, and its size in tokens.
pub fn measure(body: &Value) -> (String, u64) {
    let mut text = String::new();
    for field in ["system", "instructions", "systemInstruction", "tools", "messages", "input", "contents"] {
        gather_text(&body[field], &mut text);
    }
    let tokens = count(&text) + 3 * (messages(body).len() as u64 + 1);
    (text, tokens)
}

fn gather_text(value: &Value, text: &mut String) {
    const NOT_TEXT: [&str; 8] =
        ["role", "type", "source", "image_url", "inlineData", "signature", "encrypted_content", "cache_control"];
    match value {
        Value::String(string) => text.extend([string, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| gather_text(item, text)),
        Value::Object(fields) => (fields.iter().filter(|(name, _)| !NOT_TEXT.contains(&name.as_str())))
            .for_each(|(_, value)| gather_text(value, text)),
        _ => {}
    }
}

/// Counts in pieces, since the tokenizer cannot take a very long run of one character.
pub fn count(text: &str) -> u64 {
    let pieces = text.as_bytes().chunks(4096).map(String::from_utf8_lossy);
    pieces.map(|piece| tiktoken_rs::o200k_base_singleton().encode_ordinary(&piece).len() as u64).sum()
}
