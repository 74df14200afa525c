//! The JSON-RPC envelope. jsonrpsee's own takes neither batches, notifications, replies nor every legal id.

use std::sync::LazyLock;

use jsonrpsee::types::error::{INVALID_REQUEST_CODE, PARSE_ERROR_CODE};
use jsonrpsee::types::{ErrorObjectOwned, Id};
use regex::bytes::Regex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::errors;

pub const LONGEST_BATCH: usize = 1000;

pub enum Incoming<'a> {
    /// A request, or with no id a notification.
    Call { id: Option<&'a str>, method: String, params: Option<&'a RawValue> },
    /// The host's answer to a request of ours.
    Reply { id: &'a RawValue, outcome: Result<&'a RawValue, &'a RawValue> },
    /// With no id, it gets no response.
    Invalid { id: Option<&'a str>, error: ErrorObjectOwned },
}

impl<'a> Incoming<'a> {
    /// The JSON of the id under which it is answered.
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
        // Lua and Go put any bytes in a string. With its id, the caller does not wait for ever.
        Err(error) => {
            let id = id_in_start(frame).or_else(|| id_in_end(frame)).or(Some("null"));
            let error = errors::plain(PARSE_ERROR_CODE, format!("The message is not valid UTF-8: {error}"));
            return Parsed::Single(Incoming::Invalid { id, error });
        }
    };
    if !text.starts_with('[') {
        return parse_one(text).map_or_else(|error| unparsable(&error), Parsed::Single);
    }
    // Counting first takes no memory, however long the batch is.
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

fn parse_one(text: &str) -> serde_json::Result<Incoming<'_>> {
    let invalid = |id, problem: &str| Incoming::Invalid {
        id: Some(RawValue::get(id)),
        error: errors::plain(INVALID_REQUEST_CODE, problem),
    };
    let Some(envelope) = text.starts_with('{').then(|| serde_json::from_str::<Envelope>(text).ok()).flatten() else {
        return serde_json::from_str::<IgnoredAny>(text)
            .map(|_| invalid(RawValue::NULL, "A request must be an object, with each field once"));
    };
    if envelope.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
        return Ok(invalid(RawValue::NULL, "`id` must be a string, a number or null"));
    }
    let id = envelope.id.unwrap_or(RawValue::NULL);
    Ok(
        match (
            envelope.method.map(|method| serde_json::from_str(method.get())),
            envelope.error.map(Err).or(envelope.result.map(Ok)),
        ) {
            (None, Some(outcome)) => Incoming::Reply { id, outcome },
            _ if envelope.jsonrpc.is_none_or(|version| version.get() != "\"2.0\"") => {
                invalid(id, "`jsonrpc` must be \"2.0\"")
            }
            (Some(Ok(method)), _) => {
                Incoming::Call { id: envelope.id.map(RawValue::get), method, params: envelope.params }
            }
            _ => invalid(id, "`method` must be a string"),
        },
    )
}

/// The ids that can be picked out of a message without parsing it: whole numbers, and strings with no escape.
const PLAIN_ID: &str = r#""id"\s*:\s*(-?[1-9][0-9]*|0|"[^"\\\x00-\x1f]*")\s*"#;

/// The id of a request that cannot be read, if it comes before the params.
pub fn id_in_start(start: &[u8]) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(format!(r"^\s*\{{[^{{\[]*?{PLAIN_ID},")));
    str::from_utf8(ID.captures(start)?.get(1)?.as_bytes()).ok()
}

/// The same, if it comes after them.
pub fn id_in_end(end: &[u8]) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(format!(r",\s*{PLAIN_ID}(?:,[^{{}}\[\]]*)?\}}\s*$")));
    str::from_utf8(ID.captures(end)?.get(1)?.as_bytes()).ok()
}

fn pattern(source: String) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern compiles")
}

/// The id as jsonrpsee takes it, if jsonrpsee would write it back exactly as the host did. It has no place for a
/// negative or fractional number, which JSON-RPC allows, and it spells escapes in its own way.
pub fn typed_id(id: &str) -> Option<Id<'static>> {
    serde_json::from_str::<Id>(id).ok().filter(|_| !id.contains('\\')).map(Id::into_owned)
}

/// The same outcome as in `response`, under an id that jsonrpsee could not take.
pub fn with_other_id(response: &RawValue, id: &str) -> String {
    let response: Envelope = serde_json::from_str(response.get()).expect("jsonrpsee writes valid responses");
    let (field, outcome) = response.error.map_or(("result", response.result), |error| ("error", Some(error)));
    format!(r#"{{"jsonrpc":"2.0","id":{id},"{field}":{}}}"#, outcome.unwrap_or(RawValue::NULL))
}

pub fn failure(id: &str, error: &ErrorObjectOwned) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, to_json(error))
}

/// A request to the host, or with no id a notification.
pub fn call(id: Option<&str>, method: &str, params: &impl Serialize) -> String {
    let id = id.map(|id| format!(r#""id":"{id}","#)).unwrap_or_default();
    format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":{}}}"#, to_json(params))
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types serialise")
}
