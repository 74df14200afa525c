//! JSON as hosts send it: kept as text, and read leniently.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Kind, Part, Place};

/// JSON text that is passed on without being parsed again.
pub type Raw = Arc<RawValue>;

pub fn to_raw(value: &Value) -> Raw {
    serde_json::value::to_raw_value(value).expect("a JSON value always serialises").into()
}

/// Parses JSON that was already parsed once, when it was accepted.
pub fn reparse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).expect("accepted JSON parses again")
}

/// Removes the white space between tokens, whose newlines would break line framing, and nothing else.
pub fn minify(raw: Box<RawValue>) -> Raw {
    let text = raw.get();
    let mut kept = String::new();
    let (mut start, mut index) = (0, 0);
    while let Some(byte) = text.as_bytes().get(index) {
        match byte {
            b'"' => index = closing_quote(text.as_bytes(), index),
            b' ' | b'\n' | b'\r' | b'\t' => {
                kept.push_str(&text[start..index]);
                start = index + 1;
            }
            _ => {}
        }
        index += 1;
    }
    if start == 0 {
        return raw.into();
    }
    kept.push_str(&text[start..]);
    RawValue::from_string(kept).expect("white space between tokens means nothing").into()
}

fn closing_quote(json: &[u8], opening: usize) -> usize {
    let mut quotes = memchr::memchr_iter(b'"', &json[opening + 1..]).map(|offset| opening + 1 + offset);
    quotes.find(|&at| !is_escaped(json, at)).unwrap_or(json.len())
}

/// Turns each lone surrogate escape, which JavaScript writes when it cuts an emoji in two, into U+FFFD.
pub fn mend_surrogates(json: &mut [u8]) {
    let surrogate_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|unit| (0xD800..0xE000).contains(unit))
    };
    let (finder, mut at) = (memchr::memmem::Finder::new(b"\\u"), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| finder.find(rest)) {
        at += offset;
        at += match (surrogate_at(json, at), surrogate_at(json, at + 6)) {
            (None, _) => 2,
            _ if is_escaped(json, at) => 2,
            // A high surrogate and a low one make a valid pair.
            (Some(..0xDC00), Some(0xDC00..)) => 12,
            _ => {
                json[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
        };
    }
}

fn is_escaped(json: &[u8], at: usize) -> bool {
    json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// A string field, or an empty string if there is none.
pub(super) fn text(node: &Value, key: &str) -> String {
    node[key].as_str().unwrap_or_default().to_owned()
}

pub(super) fn required(node: &Value, key: &str) -> Result<String, String> {
    node[key].as_str().map(str::to_owned).ok_or_else(|| format!("`{key}` must be a string"))
}

/// Removes a field, and keeps the order of the others.
pub(super) fn remove(node: &mut Value, key: &str) {
    if let Some(fields) = node.as_object_mut() {
        fields.shift_remove(key);
    }
}

/// Returns a string as it is, null as an empty string, and anything else as JSON.
pub(super) fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn unknown_role(message: &Value, known: &str) -> String {
    match message["role"].as_str() {
        Some(role) => format!("`role` must be {known}, not {:?}", crate::text::head(role, 40)),
        None => format!("`role` must be {known}"),
    }
}

/// Refuses a field or block that only another format has. If we kept it as unknown, its calls would go unpaired.
pub(super) fn foreign<T>(name: &str) -> Result<T, String> {
    Err(format!("`{name}` belongs to another format"))
}

/// Reads a field that holds a string, a list of blocks, or nothing.
pub(super) fn content(
    node: &Value,
    key: &'static str,
    read_block: impl Fn(Place, &Value) -> Result<Part, String>,
) -> Result<Vec<Part>, String> {
    let read = |(index, block): (usize, &Value)| {
        let part = if block.is_object() {
            read_block(Place::Item(key, index), block)
        } else {
            Err("must be an object".into())
        };
        part.map_err(|problem| format!("{key}[{index}]: {problem}"))
    };
    match &node[key] {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![Part::new(Place::Field(key), Kind::Text, text)]),
        Value::Array(blocks) => blocks.iter().enumerate().map(read).collect(),
        _ => Err(format!("`{key}` must be a string or an array")),
    }
}

/// Reads a plain text block, or keeps a block that the format's own reader did not know.
pub(super) fn other_block(place: Place, block: &Value) -> Result<Part, String> {
    match block["type"].as_str() {
        Some("text") => Ok(Part::new(place, Kind::Text, required(block, "text")?)),
        Some(kind @ ("tool_use" | "tool_result" | "toolCall" | "tool-call" | "tool-result")) => foreign(kind),
        _ => Ok(Part::opaque(place, block)),
    }
}

/// For the formats that keep everything in `content`: refuses a message that lacks it, or that has `tool_calls`.
pub(super) fn only_content(message: &Value) -> Result<(), String> {
    if !message["tool_calls"].is_null() {
        return foreign("tool_calls");
    }
    message.get("content").map(drop).ok_or_else(|| "`content` is missing".to_owned())
}

/// Says why a message's `content` is plainly another format's, if it is. `foreign_types` are other formats' block types.
pub(super) fn foreign_content(message: &Value, foreign_types: &[&str]) -> Option<String> {
    const CONVERSE_KEYS: [&str; 7] =
        ["text", "toolUse", "toolResult", "image", "document", "reasoningContent", "cachePoint"];
    message["content"].as_array()?.iter().find_map(|block| match block["type"].as_str() {
        Some(kind) => {
            foreign_types.contains(&kind).then(|| format!("a block of the type `{kind}` belongs to another format"))
        }
        None if CONVERSE_KEYS.iter().any(|key| block.get(key).is_some()) => {
            Some("its blocks have no `type`, like those of Bedrock's Converse API, which is another format".to_owned())
        }
        None => Some("each block needs a `type`".to_owned()),
    })
}

/// Whether a call's arguments, given as JSON text, are the object that providers demand.
pub(super) fn is_object_text(arguments: &Value) -> bool {
    let is_object =
        |text: &str| text.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    arguments.as_str().is_some_and(is_object)
}

/// Returns an object in place of arguments that are not one, such as JSON that was cut off. The object holds their
/// text, so that the model still sees it.
pub(super) fn mended_arguments(arguments: &Value) -> Value {
    let parsed = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
    match parsed.as_ref().unwrap_or(arguments) {
        object @ Value::Object(_) => object.clone(),
        other if as_text(other).trim().is_empty() => serde_json::json!({}),
        other => serde_json::json!({"invalid_arguments": as_text(other)}),
    }
}
