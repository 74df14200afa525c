//! The markers with which a request tells a provider where to cache its prompt.

use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CacheMarker {
    Claude {
        for_an_hour: bool,
        through_bedrock: bool,
    },
    /// OpenAI's, which OpenRouter also translates for Claude.
    OpenAi,
}

impl CacheMarker {
    /// The field that the marker adds to a block, or to a request.
    pub fn field(self) -> (&'static str, Value) {
        match self {
            CacheMarker::Claude { for_an_hour: false, .. } => ("cache_control", json!({"type": "ephemeral"})),
            CacheMarker::Claude { .. } => ("cache_control", json!({"type": "ephemeral", "ttl": "1h"})),
            CacheMarker::OpenAi => ("prompt_cache_breakpoint", json!({"mode": "explicit"})),
        }
    }

    /// Marks the last block of `content` that `may_carry` a marker, and returns whether there was one. A plain string
    /// becomes a block of the type `text_type` first.
    pub(super) fn put_on_last_block(self, content: &mut Value, text_type: &str, may_carry: fn(&Value) -> bool) -> bool {
        if content.as_str().is_some_and(|text| !text.trim().is_empty()) {
            *content = json!([{"type": text_type, "text": content.take()}]);
        }
        let is_blank = |block: &Value| block["text"].as_str().is_some_and(|text| text.trim().is_empty());
        let mut blocks = content.as_array_mut().into_iter().flatten();
        let Some(block) = blocks.rfind(|block| block.is_object() && !is_blank(block) && may_carry(block)) else {
            return false;
        };
        let (key, value) = self.field();
        block[key] = value;
        true
    }
}

/// Tests a message's JSON without parsing it. It is true for every message with a marker, and for a few without.
pub fn may_have_cache_marker(json: &str) -> bool {
    ["\"cache_control\"", "\"prompt_cache_breakpoint\"", "\"cacheControl\"", "\"cachePoint\""]
        .iter()
        .any(|key| json.contains(key))
}

/// Removes cache markers from a message, a block or a list of them. It leaves a call's arguments alone.
pub fn strip_cache_markers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip_cache_markers),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.shift_remove("prompt_cache_breakpoint");
            if fields.get_mut("providerOptions").is_some_and(strip_from_provider_options) {
                fields.shift_remove("providerOptions");
            }
            for key in ["content", "tool_calls"] {
                fields.get_mut(key).into_iter().for_each(strip_cache_markers);
            }
            fields.get_mut("output").filter(|output| output.is_array()).into_iter().for_each(strip_cache_markers);
        }
        _ => {}
    }
}

/// Puts the markers of a host's message on the changed message that is sent in its place.
pub fn copy_cache_markers(from: &Value, to: &mut Value) {
    for key in ["cache_control", "prompt_cache_breakpoint"] {
        if let (Some(marker), Some(fields)) = (from.get(key), to.as_object_mut()) {
            fields.insert(key.to_owned(), marker.clone());
        }
    }
    for key in ["content", "output", "tool_calls"] {
        let (Some(blocks), Some(own)) = (from[key].as_array(), to.get_mut(key)) else { continue };
        if own.is_string() && may_have_cache_marker(&from[key].to_string()) {
            let text_type = if key == "output" { "input_text" } else { "text" };
            *own = json!([{"type": text_type, "text": own.take()}]);
        }
        // Blocks are paired from the end, because the reasoning that a message loses is at its start.
        for (block, own) in blocks.iter().rev().zip(own.as_array_mut().into_iter().flatten().rev()) {
            copy_cache_markers(block, own);
        }
    }
}

/// The AI SDK keeps markers among the options for each provider. Returns whether they were all that it held.
fn strip_from_provider_options(options: &mut Value) -> bool {
    let Some(by_provider) = options.as_object_mut().filter(|providers| !providers.is_empty()) else { return false };
    by_provider.retain(|_, options| {
        let Some(options) = options.as_object_mut().filter(|options| !options.is_empty()) else { return true };
        options.retain(|key, _| {
            !["cacheControl", "cache_control", "cachePoint", "promptCacheBreakpoint"].contains(&key.as_str())
        });
        !options.is_empty()
    });
    by_provider.is_empty()
}
