//! An import writes a new session without a name, which hides it. The import claims that session while it runs, and
//! names it at the end. A hidden session with no claim was left by an import that failed, and is deleted.

use std::sync::Arc;

use crate::api::{Error, ErrorKind, Result};
use crate::engine::Engine;
use crate::store::{SessionKey, Transaction};

const IMPORTER: &str = "import";
/// A claim lasts longer than a running import can be kept waiting for the store between two transactions.
const CLAIM_MS: u64 = 2 * 60 * 1000;

/// Takes or renews the claim that stops other imports from deleting the session.
pub(super) fn hold(store: &Transaction, key: SessionKey, now_ms: u64) -> Result<()> {
    match store.claim(key, IMPORTER, now_ms, now_ms + CLAIM_MS)? {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::Conflict, "The import stood still for too long. Import the file again.")),
    }
}

/// Gives the finished session its name.
pub(super) fn reveal(store: &Transaction, key: SessionKey, name: &str) -> Result<()> {
    if store.find_session(name)?.is_some() {
        let message = format!("Another process created the session {name:?} during the import. Import the file again.");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    store.release_claim(key, IMPORTER)?;
    store.name_session(key, name)
}

impl Engine {
    /// Deletes the session of an import that failed or was cancelled. If even that fails, the next sweep does it.
    pub(super) async fn abandon_import(self: Arc<Self>, key: SessionKey) {
        if self.store.write(|store| store.release_claim(key, IMPORTER)).await.is_ok() {
            let _ = self.erase_abandoned().await;
        }
    }
}
