//! Copies the store while other processes use it.

use std::path::Path;

use super::errors::failed;
use super::read_only::{Needs, Source};
use super::{schema, unsigned_at};
use crate::api::Result;

/// Writes the store, as it is at one moment, into the empty file `target`. Returns how many sessions that holds.
///
/// The store is not migrated first, so a backup that is made before an upgrade still opens with the older compactd.
pub fn back_up(store: &Path, target: &Path) -> Result<u64> {
    let source = Source::of(store, Needs::Log)?;
    let connection = match &source {
        None => schema::connect(store)?.0,
        Some(Source::InPlace) => schema::open_immutable(store)?,
        Some(Source::Copy(copy)) => schema::connect(&copy.path())?.0,
    };
    schema::ask_for_shrinking(&connection)?;
    connection.execute("VACUUM INTO ?", [target.to_str().ok_or_else(|| failed("the backup's path is not UTF-8"))?])?;
    let sessions = match schema::connect(target)? {
        (_, 0) => 0,
        (backup, _) => backup.query_row("SELECT count(name) FROM sessions", [], |row| unsigned_at(row, 0))?,
    };
    Ok(sessions)
}
