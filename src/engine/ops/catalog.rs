//! `session.list` and `session.delete`, and what the command line looks up without loading a session.

use std::sync::Arc;

use crate::api::{DeleteResult, Error, ListParams, ListResult, Result, SessionParams};
use crate::engine::Engine;
use crate::log::{DecisionNo, Logged};
use crate::threads::slow;

const PAGE_DECISIONS: u64 = 256;

impl Engine {
    pub async fn list(self: &Arc<Self>, _params: ListParams) -> Result<ListResult> {
        Ok(ListResult { sessions: slow(self.store.read(|store| store.list_sessions())).await? })
    }

    pub async fn ids_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        self.store.read(|store| store.names_starting_with(prefix)).await
    }

    /// A page of the decisions that follow number `no`, which is empty at the log's end.
    pub async fn decisions_after(&self, session_id: &str, no: DecisionNo) -> Result<Vec<Logged>> {
        self.store
            .read(|store| {
                let key = store.find_session(session_id)?.ok_or_else(|| Error::session_not_found(session_id))?;
                store.decisions_after(key, no, PAGE_DECISIONS)
            })
            .await
    }

    pub async fn delete(self: &Arc<Self>, params: SessionParams) -> Result<DeleteResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        slow(self.store.write(|store| {
            let key =
                store.find_session(&params.session_id)?.ok_or_else(|| Error::session_not_found(&params.session_id))?;
            store.delete_session(key)
        }))
        .await?;
        *access.slot.cached.lock().await = None;
        self.slots.weigh(&access.slot, None);
        self.store.purge_journal().await?;
        tracing::info!(session = params.session_id, "deleted");
        Ok(DeleteResult { deleted: true })
    }
}
