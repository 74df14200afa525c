//! Why a request failed.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

pub type Result<T> = std::result::Result<T, Error>;

/// The `data.kind` of an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ErrorKind {
    InvalidParams,
    SessionNotFound,
    InvalidMessage,
    Conflict,
    UnknownWindow,
    DoesNotFit,
    SummarizerFailed,
    TooLarge,
    StoreFailed,
    ProviderRefused,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Says what happened, and what to do.
    pub message: String,
    /// Numbers and names for a program, sent beside `kind`.
    pub details: Box<Map<String, Value>>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), details: Box::default() }
    }

    pub fn invalid_param(param: &str, problem: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidParams, format!("{param}: {problem}"))
    }

    pub fn session_not_found(id: &str) -> Error {
        let advice = "Create it with session.open, which needs a format and a model the first time";
        Error::new(ErrorKind::SessionNotFound, format!("There is no session {id:?}. {advice}."))
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Error {
        self.details.insert(key.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}
