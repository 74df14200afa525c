//! A server's task that deletes the sessions that `store.retention` no longer keeps.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::api::Result;
use crate::config::{Retention, days_before};
use crate::engine::{Engine, clock_ms};
use crate::store::{Among, Candidate, Store};
use crate::threads::slow;

/// The first round waits until the host's first requests have been served.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_mins(10);
/// Measuring all sessions in one long read would keep the journal from being emptied.
const SESSIONS_MEASURED_AT_ONCE: usize = 64;

impl Engine {
    /// Starts the task, which ends when the engine stops. It never creates the store.
    pub fn start_expiry(self: &Arc<Self>) {
        let engine = self.clone();
        self.spawn(async move {
            tokio::time::sleep(FIRST_PAUSE).await;
            loop {
                if engine.store.exists()
                    && let Err(error) = engine.expire().await
                {
                    tracing::warn!(error.message, "expired sessions could not be deleted");
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
    }

    async fn expire(&self) -> Result<()> {
        if self.erase_abandoned().await? {
            self.store.purge_journal().await?;
        }
        let expired = expired_sessions(&self.store, self.config.store.retention, clock_ms()).await?;
        self.delete_sessions(expired).await.map(drop)
    }
}

/// The sessions that break one of the rules, the longest unused first.
pub async fn expired_sessions(store: &Store, retention: Retention, now_ms: u64) -> Result<Vec<Candidate>> {
    let mut expired = Vec::new();
    for (among, days) in [(Among::All, retention.days), (Among::Fitted, retention.fit_days)] {
        if let Some(days) = days {
            expired.extend(slow(store.read(|store| store.unused_sessions(among, days_before(now_ms, days)))).await?);
        }
    }
    if let Some(megabytes) = retention.fit_megabytes {
        expired.extend(fitted_beyond(store, megabytes.saturating_mul(1 << 20)).await?);
    }
    let mut seen = FxHashSet::default();
    expired.retain(|session| seen.insert(session.key));
    expired.sort_by_key(|session| (session.last_use_ms, session.key));
    Ok(expired)
}

/// The sessions of `context.fit` that are left over when the most recently used ones have filled `most_bytes`.
async fn fitted_beyond(store: &Store, most_bytes: u64) -> Result<Vec<Candidate>> {
    if store.read(|store| store.bytes_of_file()).await? <= most_bytes {
        return Ok(Vec::new());
    }
    let mut sessions = slow(store.read(|store| store.unused_sessions(Among::Fitted, u64::MAX))).await?;
    // The newest session stays whatever its size. It is likely to be in use, and would only be stored again.
    let mut kept_bytes = match sessions.pop() {
        Some(newest) => slow(store.read(|store| store.bytes_of(newest.key))).await?,
        None => 0,
    };
    while !sessions.is_empty() && kept_bytes <= most_bytes {
        slow(store.read(|store| {
            for _ in 0..SESSIONS_MEASURED_AT_ONCE {
                let Some(next) = sessions.last() else { break };
                kept_bytes += store.bytes_of(next.key)?;
                if kept_bytes > most_bytes {
                    break;
                }
                sessions.pop();
            }
            Ok(())
        }))
        .await?;
        // The engine can only stop a task that waits.
        tokio::task::yield_now().await;
    }
    Ok(sessions)
}
