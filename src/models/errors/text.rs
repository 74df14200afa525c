//! Turns an error body, however often it was wrapped, into plain text for the wordings to match.

use serde_json::Value;

/// Gateways put an upstream error into a string of their own error, sometimes more than once.
const MOST_WRAPPERS: usize = 6;

/// The cause of an error is at its start or, after a stack trace, at its end. This much of each end is read.
const BYTES_AT_EACH_END: usize = 16 * 1024;

/// These fields quote the request or the model's output, and are skipped. Otherwise a conversation that mentions an
/// overflow would be taken for one.
const ECHOES: &[&str] = &[
    "input",
    "inputs",
    "messages",
    "contents",
    "prompt",
    "instructions",
    "tools",
    "output",
    "request",
    "requestBodyValues",
    "failed_generation",
    "flagged_input",
];

/// The body's `field: value` pairs, one a line, in lower case, without quotes, and with `_` as a space.
pub fn readable(body: &str) -> String {
    let mut text = String::new();
    unwrap(body, MOST_WRAPPERS, &mut text);
    if text.len() > 2 * BYTES_AT_EACH_END {
        let middle =
            text.floor_char_boundary(BYTES_AT_EACH_END)..text.ceil_char_boundary(text.len() - BYTES_AT_EACH_END);
        text.replace_range(middle, "\n");
    }
    // Escapes are still here only if the body was not valid JSON, because it was cut short or printed by Python.
    let text = text.to_lowercase().replace(r"\u003e", ">").replace(r"\u003c", "<").replace(r"\n", " ");
    text.replace(['\\', '"', '\'', '`', '’', '*'], "").replace('_', " ")
}

/// Copies `text`, and replaces each JSON object in it by its fields.
fn unwrap(mut text: &str, wrappers_left: usize, out: &mut String) {
    while let Some(start) = text.find('{').filter(|_| wrappers_left > 0) {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
        let Some(Ok(value)) = values.next() else { break };
        out.push_str(&text[..start]);
        flatten(&value, wrappers_left - 1, out);
        text = &text[start + values.byte_offset()..];
    }
    out.push_str(text);
}

fn flatten(value: &Value, wrappers_left: usize, out: &mut String) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields.iter().filter(|(name, _)| !ECHOES.contains(&name.as_str())) {
                if !matches!(value, Value::Null | Value::Bool(false)) {
                    out.extend(["\n", name, ": "]);
                    flatten(value, wrappers_left, out);
                }
            }
        }
        Value::Array(items) => items.iter().for_each(|item| flatten(item, wrappers_left, out)),
        Value::String(text) => unwrap(text, wrappers_left, out),
        other => out.push_str(&other.to_string()),
    }
    out.push('\n');
}
