//! Reads and writes the envelope of a JSON-RPC message: the fields around its params or its result.
//!
//! jsonrpsee's own parser takes only single requests. It cannot read batches, notifications, the host's replies, or
//! every id that JSON-RPC allows. Ids are kept as the JSON text that the host sent, so that they go back unchanged.

use std::sync::LazyLock;

use jsonrpsee::types::error::{INVALID_REQUEST_CODE, PARSE_ERROR_CODE};
use jsonrpsee::types::{ErrorObjectOwned, Id};
use regex::bytes::Regex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::errors;

pub const LONGEST_BATCH: usize = 1000;
/// The id and the method of a wrapper's request lie within this many bytes of its start.
const FIT_HEADING_BYTES: usize = 128;

pub enum Incoming<'a> {
    /// A request, or a notification if it has no id.
    Call { id: Option<&'a str>, method: String, params: Option<&'a str> },
    /// The host's answer to a request of ours.
    Reply { id: &'a RawValue, outcome: Result<&'a RawValue, &'a RawValue> },
    /// A message that cannot be run. The error is sent as its response, unless `id` is `None`.
    Invalid { id: Option<&'a str>, error: ErrorObjectOwned },
}

impl<'a> Incoming<'a> {
    /// The id that the response must carry, or `None` if this message gets no response.
    pub fn id(&self) -> Option<&'a str> {
        match self {
            Incoming::Call { id, .. } | Incoming::Invalid { id, .. } => *id,
            Incoming::Reply { .. } => None,
        }
    }
}

pub enum Parsed<'a> {
    Single(Incoming<'a>),
    Batch(Vec<Incoming<'a>>),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// Reads a `null` as `Some`. By default serde would not tell it from a missing field, and JSON-RPC does.
fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

pub fn parse(frame: &[u8]) -> Parsed<'_> {
    let refuse = |error| Parsed::Single(Incoming::Invalid { id: Some("null"), error });
    let unparsable = |problem: &dyn std::fmt::Display| {
        refuse(errors::plain(PARSE_ERROR_CODE, format!("The message is not valid JSON: {problem}")))
    };
    let text = match str::from_utf8(frame) {
        Ok(text) => text.trim_ascii(),
        // Strings in Lua and Go can hold any bytes, so real hosts do send these. We look for the id, because a host
        // that cannot match the error to its request would wait for ever.
        Err(error) => {
            let id = id_in_start(frame).or_else(|| id_in_end(frame)).or(Some("null"));
            let error = errors::plain(PARSE_ERROR_CODE, format!("The message is not valid UTF-8: {error}"));
            return Parsed::Single(Incoming::Invalid { id, error });
        }
    };
    if !text.starts_with('[') {
        let call = unscanned_fit(text).map_or_else(|| parse_one(text), Ok);
        return call.map_or_else(|error| unparsable(&error), Parsed::Single);
    }
    // The requests are counted before they are parsed. A vector of `IgnoredAny` takes no memory, however long it is.
    match serde_json::from_str::<Vec<IgnoredAny>>(text).map(|calls| calls.len()) {
        Err(error) => unparsable(&error),
        Ok(0) => refuse(errors::plain(INVALID_REQUEST_CODE, "A batch must hold at least one request")),
        Ok(length) if length > LONGEST_BATCH => refuse(errors::too_large(format!(
            "A batch may hold {LONGEST_BATCH} requests, not {length}. Nothing was run."
        ))),
        Ok(_) => {
            let calls = serde_json::from_str::<Vec<&RawValue>>(text)
                .and_then(|calls| calls.into_iter().map(|call| parse_one(call.get())).collect());
            calls.map_or_else(|error| unparsable(&error), Parsed::Batch)
        }
    }
}

/// Reads a `context.fit` whose params come last, without a pass over them. They hold a whole history, and its handler
/// checks them anyway. So a body that a wrapper has written in unchecked also gets its error under the right id.
fn unscanned_fit(text: &str) -> Option<Incoming<'_>> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        let version = r#""jsonrpc"\s*:\s*"2\.0"\s*"#;
        pattern(format!(r#"^\{{\s*{version},\s*{PLAIN_ID},\s*"method"\s*:\s*"context\.fit"\s*,\s*"params"\s*:\s*"#))
    });
    // Other requests should not have to compile the pattern.
    let start = &text.as_bytes()[..text.len().min(FIT_HEADING_BYTES)];
    memchr::memmem::find(start, b"context.fit")?;
    let heading = HEADING.captures(start)?;
    let (id, params) = (text.get(heading.get(1)?.range())?, text.get(heading.get(0)?.end()..)?.strip_suffix('}')?);
    Some(Incoming::Call { id: Some(id), method: "context.fit".to_owned(), params: Some(params) })
}

fn parse_one(text: &str) -> serde_json::Result<Incoming<'_>> {
    let invalid = |id, problem: &str| Incoming::Invalid {
        id: Some(RawValue::get(id)),
        error: errors::plain(INVALID_REQUEST_CODE, problem),
    };
    let Some(envelope) = text.starts_with('{').then(|| serde_json::from_str::<Envelope>(text).ok()).flatten() else {
        return serde_json::from_str::<IgnoredAny>(text)
            .map(|_| invalid(RawValue::NULL, "A request must be an object, with each field once"));
    };
    // The first character of a JSON value shows whether it is an object, an array, `true` or `false`.
    if envelope.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
        return Ok(invalid(RawValue::NULL, "`id` must be a string, a number or null"));
    }
    let id = envelope.id.unwrap_or(RawValue::NULL);
    let method = envelope.method.map(|method| serde_json::from_str(method.get()));
    let outcome = envelope.error.map(Err).or(envelope.result.map(Ok));
    Ok(match (method, outcome) {
        (None, Some(outcome)) => Incoming::Reply { id, outcome },
        _ if envelope.jsonrpc.is_none_or(|version| version.get() != "\"2.0\"") => {
            invalid(id, "`jsonrpc` must be \"2.0\"")
        }
        (Some(Ok(method)), _) => {
            Incoming::Call { id: envelope.id.map(RawValue::get), method, params: envelope.params.map(RawValue::get) }
        }
        _ => invalid(id, "`method` must be a string"),
    })
}

/// The ids that can be picked out of a message without parsing it: whole numbers, and strings with no escape.
const PLAIN_ID: &str = r#""id"\s*:\s*(-?[1-9][0-9]*|0|"[^"\\\x00-\x1f]*")\s*"#;

/// Finds the id in the first bytes of a request that cannot be parsed. This works if the id comes before the params.
pub fn id_in_start(start: &[u8]) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(format!(r"^\s*\{{[^{{\[]*?{PLAIN_ID},")));
    str::from_utf8(ID.captures(start)?.get(1)?.as_bytes()).ok()
}

/// Finds the id in the last bytes of a request that cannot be parsed. This works if the id comes after the params.
pub fn id_in_end(end: &[u8]) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(format!(r",\s*{PLAIN_ID}(?:,[^{{}}\[\]]*)?\}}\s*$")));
    str::from_utf8(ID.captures(end)?.get(1)?.as_bytes()).ok()
}

/// Compiles a pattern that matches bytes, so that it also works on invalid UTF-8.
fn pattern(source: String) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern compiles")
}

/// Converts an id to jsonrpsee's type. Returns `None` if jsonrpsee would not write it back exactly as the host sent it:
/// its type cannot hold a negative or fractional number, and it escapes strings in its own way.
pub fn typed_id(id: &str) -> Option<Id<'static>> {
    serde_json::from_str::<Id>(id).ok().filter(|_| !id.contains('\\')).map(Id::into_owned)
}

/// Replaces the id in a response from jsonrpsee. This is for the ids that [`typed_id`] cannot convert.
pub fn with_other_id(response: &RawValue, id: &str) -> String {
    let response: Envelope = serde_json::from_str(response.get()).expect("jsonrpsee writes valid responses");
    let (field, outcome) = response.error.map_or(("result", response.result), |error| ("error", Some(error)));
    format!(r#"{{"jsonrpc":"2.0","id":{id},"{field}":{}}}"#, outcome.unwrap_or(RawValue::NULL))
}

/// Writes an error response.
pub fn failure(id: &str, error: &ErrorObjectOwned) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, to_json(error))
}

/// Writes a request to the host, or a notification if there is no id.
pub fn call(id: Option<&str>, method: &str, params: &impl Serialize) -> String {
    let id = id.map(|id| format!(r#""id":"{id}","#)).unwrap_or_default();
    format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":{}}}"#, to_json(params))
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types serialise")
}
