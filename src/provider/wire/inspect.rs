//! Reads the fields of a host's request, to see whether a summary can be asked for with the same ones.

use serde_json::Value;

use super::{Fields, items};

/// The places, in any of the APIs, that force a reply into a shape such as JSON.
const OUTPUT_FORMATS: [&str; 9] = [
    "/response_format/type",
    "/text/format/type",
    "/output_format/type",
    "/output_config/format/type",
    "/generationConfig/responseMimeType",
    "/generation_config/response_mime_type",
    "/generationConfig/response_mime_type",
    "/format/type",
    "/format",
];
/// The places that can force a reply to call a tool.
const TOOL_CHOICES: [&str; 5] = [
    "/tool_choice",
    "/tool_choice/type",
    "/function_call/name",
    "/toolConfig/functionCallingConfig/mode",
    "/tool_config/function_calling_config/mode",
];
const OUTPUT_ALLOWANCES: [&str; 6] = [
    "/max_tokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/generationConfig/maxOutputTokens",
    "/generation_config/max_output_tokens",
    "/options/num_predict",
];
/// With any of these fields the provider does more than write one reply in text, or ends it early.
const SPECIAL_FIELDS: [&str; 10] = [
    "mcp_servers",
    "container",
    "web_search_options",
    "audio",
    "prediction",
    "stop",
    "stop_sequences",
    "compaction",
    "conversation",
    "previous_response_id",
];

/// Whether a request with these fields gets one reply in free text, and makes the provider do nothing else.
///
/// Changing any of the fields that decide this would make the provider read the prompt again without its cache.
pub fn can_answer_in_prose(fields: &Fields) -> bool {
    let is_one_of = |place: &&str, harmless: &[&str]| {
        let setting = at(fields, place).and_then(Value::as_str);
        setting.is_none_or(|setting| harmless.iter().any(|word| setting.eq_ignore_ascii_case(word)))
    };
    let is_set = |name: &str| {
        fields.get(name).is_some_and(|value| !value.is_null() && *value != false && *value != Value::Array(vec![]))
    };
    let asks_for_several_replies = at(fields, "/n").and_then(Value::as_u64) > Some(1);
    OUTPUT_FORMATS.iter().all(|place| is_one_of(place, &["text", "text/plain", ""]))
        && TOOL_CHOICES.iter().all(|place| is_one_of(place, &["auto", "none", "validated"]))
        && !SPECIAL_FIELDS.into_iter().chain(["background"]).any(is_set)
        && !asks_for_several_replies
        && fields.get("tools").map_or(&[][..], items).iter().all(is_run_by_the_host)
}

/// A tool that the provider runs, such as a remote MCP server, could have an effect while the model summarises.
fn is_run_by_the_host(tool: &Value) -> bool {
    const HOSTS_TYPES: [&str; 9] = [
        "function",
        "custom",
        "namespace",
        "apply_patch",
        "local_shell",
        "bash_",
        "text_editor_",
        "memory_",
        "computer",
    ];
    match tool["type"].as_str() {
        Some(kind) => HOSTS_TYPES.iter().any(|start| kind.starts_with(start)),
        None => {
            ["input_schema", "functionDeclarations", "function_declarations"].iter().any(|key| tool.get(key).is_some())
        }
    }
}

/// The most tokens that a request lets the model write, if it says.
pub fn output_allowance(fields: &Fields) -> Option<u64> {
    OUTPUT_ALLOWANCES.iter().find_map(|place| at(fields, place)?.as_u64())
}

/// The value at a JSON pointer.
fn at<'a>(fields: &'a Fields, pointer: &str) -> Option<&'a Value> {
    let name = pointer.split('/').nth(1)?;
    fields.get(name)?.pointer(&pointer[1 + name.len()..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_request_for_free_text_can_ask_for_a_summary() {
        for (fields, expected) in [
            (json!({"temperature": 0, "n": 1, "stop": null, "background": false}), true),
            (json!({"tool_choice": "auto", "tools": [{"type": "function", "function": {"name": "read"}}]}), true),
            (json!({"tool_choice": {"type": "auto"}, "tools": [{"name": "read", "input_schema": {}}]}), true),
            (json!({"tools": [{"functionDeclarations": []}], "text": {"format": {"type": "text"}}}), true),
            (json!({"tool_choice": "required"}), false),
            (json!({"tool_choice": {"type": "tool", "name": "read"}}), false),
            (json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}), false),
            (json!({"response_format": {"type": "json_schema"}}), false),
            (json!({"generationConfig": {"responseMimeType": "application/json"}}), false),
            (json!({"format": "json"}), false),
            (json!({"tools": [{"type": "mcp", "server_label": "mail"}]}), false),
            (json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}), false),
            (json!({"tools": [{"googleSearch": {}}]}), false),
            (json!({"stop": ["\n\n"]}), false),
            (json!({"n": 3}), false),
        ] {
            assert_eq!(can_answer_in_prose(fields.as_object().unwrap()), expected, "{fields}");
        }
    }
}
