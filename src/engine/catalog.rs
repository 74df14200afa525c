//! `session.list` and `session.delete`.

use std::sync::Arc;

use super::{Engine, step_aside};
use crate::api::{DeleteResult, Error, ListParams, ListResult, Result, SessionParams};

impl Engine {
    pub async fn list(self: &Arc<Self>, _params: ListParams) -> Result<ListResult> {
        Ok(ListResult { sessions: self.store.read(|store| store.list_sessions())? })
    }

    pub async fn delete(self: &Arc<Self>, params: SessionParams) -> Result<DeleteResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        step_aside().await;
        self.store.write(|store| {
            let key =
                store.find_session(&params.session_id)?.ok_or_else(|| Error::session_not_found(&params.session_id))?;
            store.delete_session(key)
        })?;
        *access.slot.cached.lock() = None;
        self.slots.weigh(&access.slot, None);
        self.store.purge_journal()?;
        tracing::info!(session = params.session_id, "deleted");
        Ok(DeleteResult { deleted: true })
    }
}
