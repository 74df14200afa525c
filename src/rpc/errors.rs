//! Turns errors into JSON-RPC error objects. Our own codes lie outside the ranges that JSON-RPC and LSP reserve.

use jsonrpsee::types::ErrorObjectOwned;
use jsonrpsee::types::error::INVALID_PARAMS_CODE;

use crate::api::{Error, ErrorKind};

/// LSP's code for a request that the client cancelled.
pub const CANCELLED_CODE: i32 = -32800;

pub const CODES: [(ErrorKind, i32); 10] = [
    (ErrorKind::InvalidParams, INVALID_PARAMS_CODE),
    (ErrorKind::SessionNotFound, 1001),
    (ErrorKind::InvalidMessage, 1002),
    (ErrorKind::Conflict, 1003),
    (ErrorKind::UnknownWindow, 1004),
    (ErrorKind::DoesNotFit, 1005),
    (ErrorKind::SummarizerFailed, 1006),
    (ErrorKind::TooLarge, 1007),
    (ErrorKind::StoreFailed, 1008),
    (ErrorKind::ProviderRefused, 1009),
];

/// Converts an error of the engine. Its kind and details go into the `data` field.
pub fn from_domain(error: Error) -> ErrorObjectOwned {
    let kind = error.kind;
    let code = CODES.iter().find(|(known, _)| *known == kind).expect("every kind has a code").1;
    let Error { message, details, .. } = error.with("kind", kind);
    ErrorObjectOwned::owned(code, message, Some(details))
}

/// An error of the protocol itself, which has no `data` field.
pub fn plain(code: i32, message: impl Into<String>) -> ErrorObjectOwned {
    ErrorObjectOwned::owned(code, message, None::<()>)
}

pub fn too_large(message: String) -> ErrorObjectOwned {
    from_domain(Error::new(ErrorKind::TooLarge, message))
}
