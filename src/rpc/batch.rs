//! A batch's responses leave together, so they wait in memory. This bounds how much all batches hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use jsonrpsee::types::ErrorObjectOwned;

use super::envelope::{self, Incoming};
use super::errors;

const MOST_BYTES: usize = 64 << 20;
/// A response this small is always kept, so that no receipt for a change is lost.
const SMALL_BYTES: usize = 1024;

#[derive(Default)]
pub struct Batches {
    held: Arc<AtomicUsize>,
}

pub struct Batch {
    held_by_all: Arc<AtomicUsize>,
    held: AtomicUsize,
    /// Once one request is refused all later ones are, so that no change runs without the one before it.
    is_cut_short: AtomicBool,
}

impl Batches {
    pub fn start(&self) -> Arc<Batch> {
        Arc::new(Batch { held_by_all: self.held.clone(), held: 0.into(), is_cut_short: false.into() })
    }
}

impl Batch {
    /// The call itself, or its refusal. What may end a wait, a reply or a `$/` message, always passes.
    pub fn admit<'a>(&self, incoming: Incoming<'a>) -> Incoming<'a> {
        self.is_cut_short.fetch_or(self.is_full(), Relaxed);
        match incoming {
            Incoming::Call { id, method, .. } if self.is_cut_short.load(Relaxed) && !method.starts_with("$/") => {
                Incoming::Invalid { id, error: too_large("This request was not run") }
            }
            incoming => incoming,
        }
    }

    /// The response, or an error in its place if there is no room for it.
    pub fn keep(&self, id: &str, mut response: String) -> String {
        if response.len() > id.len() + SMALL_BYTES && self.is_full() {
            response = envelope::failure(id, &too_large("This request ran, but its response was dropped"));
        }
        self.held.fetch_add(response.len(), Relaxed);
        self.held_by_all.fetch_add(response.len(), Relaxed);
        response
    }

    /// Nothing for a batch of notifications.
    pub fn join(&self, mut responses: impl Iterator<Item = String>) -> Option<String> {
        let mut joined = String::with_capacity(self.held.load(Relaxed) + 2 * envelope::LONGEST_BATCH);
        joined.extend(["[", &responses.next()?]);
        responses.for_each(|response| joined.extend([",", &response]));
        Some(joined + "]")
    }

    fn is_full(&self) -> bool {
        self.held_by_all.load(Relaxed) > MOST_BYTES
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.held_by_all.fetch_sub(*self.held.get_mut(), Relaxed);
    }
}

fn too_large(outcome: &str) -> ErrorObjectOwned {
    errors::too_large(format!("{outcome}: batches may hold {} MB of responses. Send it alone.", MOST_BYTES >> 20))
}
