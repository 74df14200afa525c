//! The store's failures, each with what the user can do about it.

use rusqlite::ErrorCode;

use crate::api::{Error, ErrorKind};

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        let advice = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "Free some space, and try again",
            Some(ErrorCode::SystemIoFailure) => "The disk may be full or failing, or a quota or size limit is reached",
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                "The file and its folder must be writable by this user"
            }
            Some(ErrorCode::NotADatabase) => "Choose another path. The file was not changed",
            Some(ErrorCode::DatabaseCorrupt) => "Restore a backup, or move it aside to start a new store",
            Some(ErrorCode::DatabaseBusy) => "Another program has held its lock for a minute",
            _ => return failed(error),
        };
        failed(format!("{error}. {advice}"))
    }
}

pub(super) fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

pub(super) fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::StoreFailed, cause.to_string())
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    failed(format!("an entry is damaged ({cause})"))
}
