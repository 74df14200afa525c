//! `session.delete` and `session.purge`, and the one function through which every session is deleted.

use std::sync::Arc;

use crate::api::{DeleteResult, Error, ErrorKind, PurgeParams, PurgeResult, Result, SessionParams};
use crate::config::days_before;
use crate::engine::background::expiry;
use crate::engine::{Engine, clock_ms};
use crate::store::{Among, Candidate, Transaction};
use crate::threads::slow;

const MOST_IDS_RETURNED: usize = 1000;

impl Engine {
    pub async fn delete(self: &Arc<Self>, params: SessionParams) -> Result<DeleteResult> {
        let name = params.session_id;
        let _access = self.for_change(&name, params.now_ms).await;
        let key = self.store.read(|store| store.find_session(&name)).await?;
        let key = key.ok_or_else(|| Error::session_not_found(&name))?;
        let sessions = vec![Candidate { key, name, last_use_ms: None }];
        self.delete_shared(&sessions).await?;
        self.delete_sessions(sessions).await?;
        Ok(DeleteResult { deleted: true })
    }

    pub async fn purge(self: &Arc<Self>, params: PurgeParams) -> Result<PurgeResult> {
        let (is_expiry, dry_run) = (params.expired == Some(true), params.dry_run == Some(true));
        if is_expiry == (params.scope.is_some() || params.older_than_days.is_some()) {
            return Err(Error::invalid_param("params", "give `scope`, `olderThanDays` or both, or else `expired`"));
        }
        if params.older_than_days == Some(0) {
            return Err(Error::invalid_param("olderThanDays", "must be 1 or more"));
        }
        let now_ms = params.now_ms.unwrap_or_else(clock_ms);
        let mut sessions = match is_expiry {
            true => expiry::expired_sessions(&self.store, self.config.store.retention, now_ms).await?,
            false => slow(self.store.read(|store| chosen_sessions(store, &params, now_ms))).await?,
        };
        if !dry_run {
            // What replicas have shared expires by itself.
            if !is_expiry {
                self.delete_shared(&sessions).await?;
            }
            sessions = self.delete_sessions(sessions).await?;
        }
        let count = sessions.len() as u64;
        let session_ids = sessions.into_iter().take(MOST_IDS_RETURNED).map(|session| session.name).collect();
        Ok(PurgeResult { sessions: count, session_ids, dry_run })
    }

    /// Deletes what these sessions have shared with other replicas. It comes first, since only their rows say what that is.
    async fn delete_shared(&self, sessions: &[Candidate]) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        for session in sessions {
            let hashes = slow(self.store.read(|store| store.shared_hashes(session.key))).await?;
            shared.delete(&hashes).await.map_err(|problem| {
                let advice = "It may hold a summary of the session, so the session is not deleted. Try again later";
                Error::new(ErrorKind::StoreFailed, format!("{problem} {advice}."))
            })?;
        }
        Ok(())
    }

    /// Deletes sessions, so that none of their text stays in the store's files, and the files shrink. Returns those that
    /// were deleted, which leaves out any that was chosen for its age and has been used since.
    pub(in crate::engine) async fn delete_sessions(&self, sessions: Vec<Candidate>) -> Result<Vec<Candidate>> {
        if sessions.is_empty() {
            return Ok(sessions);
        }
        let (mut waiting, mut hidden) = (sessions.into_iter(), Vec::new());
        let hide_next = |store: &Transaction| {
            let Some(session) = waiting.next() else { return Ok(false) };
            if store.hide_session(&session)? {
                hidden.push(session);
            }
            Ok(true)
        };
        self.store.in_short_turns(hide_next).await?;
        // No request can find these sessions any more, but all their rows are still there.
        for session in &hidden {
            self.slots.forget(&session.name);
            tracing::info!(session = session.name, "deleted");
        }
        self.store.erase(&Vec::from_iter(hidden.iter().map(|session| session.key))).await?;
        self.store.purge_journal().await?;
        Ok(hidden)
    }

    /// Erases what is left of failed imports, and of deletions that were cut short. Returns whether there was any.
    pub(in crate::engine) async fn erase_abandoned(&self) -> Result<bool> {
        let abandoned = self.store.read(|store| store.abandoned_sessions(clock_ms())).await?;
        if !abandoned.is_empty() {
            self.store.erase(&abandoned).await?;
        }
        Ok(!abandoned.is_empty())
    }
}

fn chosen_sessions(store: &Transaction, params: &PurgeParams, now_ms: u64) -> Result<Vec<Candidate>> {
    let among = params.scope.as_deref().map_or(Among::All, Among::Scope);
    if let Some(days) = params.older_than_days {
        return store.unused_sessions(among, days_before(now_ms, days));
    }
    // A whole scope goes, even the sessions that are in use.
    let sessions = store.unused_sessions(among, u64::MAX)?;
    Ok(sessions.into_iter().map(|session| Candidate { last_use_ms: None, ..session }).collect())
}
