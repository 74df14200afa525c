//! The right to write a session's summary, held by one task of one process at a time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cache::Access;
use super::{Engine, clock_ms};
use crate::api::{Error, Result};
use crate::store::{SessionKey, Store};

/// A dead process holds up a summary for at most this long.
const CLAIM_LIFE_MS: u64 = 6000;
const RENEWAL_PERIOD: Duration = Duration::from_millis(1500);
const POLL_PERIOD: Duration = Duration::from_millis(10);

pub(super) struct Claim<'a> {
    store: &'a Store,
    session: SessionKey,
    owner: String,
}

impl Engine {
    /// Waits for the claim, and gives nothing if it is still taken at `deadline`.
    pub(super) async fn claim(&self, access: &Access, deadline: Option<Instant>) -> Result<Option<Claim<'_>>> {
        let (name, owner) = (&access.slot.name, uuid::Uuid::new_v4().to_string());
        loop {
            let (session, is_taken) = self.store.read(|store| {
                let session = store.find_session(name)?.ok_or_else(|| Error::session_not_found(name))?;
                Ok((session, store.is_claimed(session, clock_ms())?))
            })?;
            if !is_taken && take(&self.store, session, &owner)? {
                return Ok(Some(Claim { store: &self.store, session, owner }));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(None);
            }
            sleep(POLL_PERIOD).await;
        }
    }
}

/// Claims go by the real clock, which all processes share, and never by a request's `nowMs`.
fn take(store: &Store, session: SessionKey, owner: &str) -> Result<bool> {
    store.write(|store| store.claim(session, owner, clock_ms(), clock_ms() + CLAIM_LIFE_MS))
}

impl Claim<'_> {
    pub async fn renewed_during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(RENEWAL_PERIOD, &mut work).await {
                Ok(outcome) => return outcome,
                // If renewing fails, the worst outcome is a summary that is paid for twice.
                Err(_) => drop(take(self.store, self.session, &self.owner)),
            }
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // If releasing fails, the claim expires.
        let _ = self.store.write(|store| store.release_claim(self.session, &self.owner));
    }
}
