//! The right to write a session's summary, held by one task of one process at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cache::Access;
use super::{Engine, clock_ms};
use crate::api::{Error, Result};
use crate::store::SessionKey;

/// A dead process holds up a summary for at most this long.
const CLAIM_LIFE_MS: u64 = 6000;
const RENEWAL_PERIOD: Duration = Duration::from_millis(1500);
const POLL_PERIOD: Duration = Duration::from_millis(10);

pub(super) struct Claim {
    engine: Arc<Engine>,
    session: SessionKey,
    /// None once the claim has been released.
    owner: Option<String>,
}

impl Engine {
    /// Waits for the claim. Returns nothing if somebody else still holds it at `deadline`.
    pub(super) async fn claim(self: &Arc<Self>, access: &Access, deadline: Option<Instant>) -> Result<Option<Claim>> {
        let name = &access.slot.name;
        let owner = uuid::Uuid::new_v4().to_string();
        loop {
            let find = |store: &crate::store::Transaction| {
                let session = store.find_session(name)?.ok_or_else(|| Error::session_not_found(name))?;
                Ok((session, store.is_claimed(session, clock_ms())?))
            };
            let (session, is_taken) = self.store.read(find).await?;
            if !is_taken && self.take_claim(session, &owner).await? {
                return Ok(Some(Claim { engine: self.clone(), session, owner: Some(owner) }));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(None);
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// Claims go by the real clock, which all processes share, and never by a request's `nowMs`.
    async fn take_claim(&self, session: SessionKey, owner: &str) -> Result<bool> {
        self.store.write(|store| store.claim(session, owner, clock_ms(), clock_ms() + CLAIM_LIFE_MS)).await
    }

    async fn release_claim(self: Arc<Self>, session: SessionKey, owner: String) {
        // If this fails, the claim expires by itself.
        let _ = self.store.write(|store| store.release_claim(session, &owner)).await;
    }
}

impl Claim {
    pub async fn renewed_during<T>(&self, work: impl Future<Output = T>) -> T {
        let renew_for_ever = async {
            loop {
                sleep(RENEWAL_PERIOD).await;
                // If renewing fails, the worst outcome is a summary that is paid for twice.
                let _ = self.engine.take_claim(self.session, self.owner.as_deref().unwrap_or_default()).await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = renew_for_ever => never,
        }
    }

    /// Returns once the session is free. A claim that is only dropped may take a moment longer.
    pub async fn release(mut self) {
        if let Some(owner) = self.owner.take() {
            self.engine.clone().release_claim(self.session, owner).await;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(owner) = self.owner.take() {
            self.engine.clean_up(self.engine.clone().release_claim(self.session, owner));
        }
    }
}
