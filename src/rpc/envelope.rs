//! The JSON-RPC envelope. jsonrpsee's own takes neither batches, notifications, replies nor every legal id.

use std::sync::LazyLock;

use jsonrpsee::types::ErrorObjectOwned;
use jsonrpsee::types::error::{INVALID_REQUEST_CODE, PARSE_ERROR_CODE};
use regex::bytes::Regex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::errors;

pub const LONGEST_BATCH: usize = 1000;

pub enum Incoming<'a> {
    /// A request, or with no id a notification.
    Call {
        id: Option<&'a RawValue>,
        method: String,
        params: Option<&'a RawValue>,
    },
    /// The host's answer to a request of ours.
    Reply {
        id: &'a RawValue,
        outcome: Result<&'a RawValue, &'a RawValue>,
    },
    Invalid {
        id: &'a RawValue,
        error: ErrorObjectOwned,
    },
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
    let refuse = |error| Parsed::Single(Incoming::Invalid { id: RawValue::NULL, error });
    let unparsable = |problem: &dyn std::fmt::Display| {
        refuse(errors::plain(PARSE_ERROR_CODE, format!("The message is not valid JSON: {problem}")))
    };
    let text = match str::from_utf8(frame) {
        Ok(text) => text.trim_ascii(),
        Err(error) => return unparsable(&error),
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
    let invalid = |id, problem: &str| Incoming::Invalid { id, error: errors::plain(INVALID_REQUEST_CODE, problem) };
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
            (Some(Ok(method)), _) => Incoming::Call { id: envelope.id, method, params: envelope.params },
            _ => invalid(id, "`method` must be a string"),
        },
    )
}

/// The id of a request of which only the start is known, if it comes before the params.
pub fn id_in_start(start: &[u8]) -> String {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*\{[^{\[]*?"id"\s*:\s*(-?[1-9][0-9]*|0|"[\w .:-]*")\s*,"#).expect("the pattern compiles")
    });
    ID.captures(start).map_or("null".to_owned(), |found| String::from_utf8_lossy(&found[1]).into_owned())
}

/// Puts a request's own id on a response from jsonrpsee, which was given none.
pub fn with_id(response: &RawValue, id: &str) -> String {
    response.get().replacen("\"id\":null", &format!("\"id\":{id}"), 1)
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
