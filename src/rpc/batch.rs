//! Limits the memory that batches use. The responses to a batch are sent as one array, so each of them stays in memory
//! until the last is ready.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use jsonrpsee::types::ErrorObjectOwned;

use super::envelope::{self, Incoming};
use super::errors;

/// The limit for the responses of all unfinished batches together.
const MOST_BYTES: usize = 64 << 20;
/// A response this small is kept even over the limit, so that the host always learns that its change was stored.
const ALWAYS_KEPT_BYTES: usize = 1024;

#[derive(Default)]
pub struct Batches {
    bytes_of_all_batches: Arc<AtomicUsize>,
}

pub struct Batch {
    bytes_of_all_batches: Arc<AtomicUsize>,
    own_bytes: AtomicUsize,
    /// After one request of the batch is refused, all later ones are too, because they may depend on it.
    is_cut_short: AtomicBool,
}

impl Batches {
    pub fn start(&self) -> Arc<Batch> {
        Arc::new(Batch {
            bytes_of_all_batches: self.bytes_of_all_batches.clone(),
            own_bytes: 0.into(),
            is_cut_short: false.into(),
        })
    }
}

impl Batch {
    /// Returns the message unchanged, or an error in place of a call if the limit has been reached.
    ///
    /// The host's replies and `$/` messages, such as a cancellation, always pass. Running requests may need them in
    /// order to finish and free their memory.
    pub fn admit<'a>(&self, incoming: Incoming<'a>) -> Incoming<'a> {
        self.is_cut_short.fetch_or(self.is_full(), Relaxed);
        match incoming {
            Incoming::Call { id, method, .. } if self.is_cut_short.load(Relaxed) && !method.starts_with("$/") => {
                Incoming::Invalid { id, error: too_large("This request was not run") }
            }
            incoming => incoming,
        }
    }

    /// Counts a response towards the limit and returns it. Over the limit, a large response is replaced by an error.
    pub fn keep(&self, id: &str, mut response: String) -> String {
        if response.len() > id.len() + ALWAYS_KEPT_BYTES && self.is_full() {
            response = envelope::failure(id, &too_large("This request ran, but its response was dropped"));
        }
        self.own_bytes.fetch_add(response.len(), Relaxed);
        self.bytes_of_all_batches.fetch_add(response.len(), Relaxed);
        response
    }

    /// Joins the responses into a JSON array. Returns `None` if there are none, as for a batch of notifications.
    pub fn join(&self, mut responses: impl Iterator<Item = String>) -> Option<String> {
        let mut joined = String::with_capacity(self.own_bytes.load(Relaxed) + 2 * envelope::LONGEST_BATCH);
        joined.extend(["[", &responses.next()?]);
        responses.for_each(|response| joined.extend([",", &response]));
        Some(joined + "]")
    }

    fn is_full(&self) -> bool {
        self.bytes_of_all_batches.load(Relaxed) > MOST_BYTES
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.bytes_of_all_batches.fetch_sub(*self.own_bytes.get_mut(), Relaxed);
    }
}

fn too_large(outcome: &str) -> ErrorObjectOwned {
    errors::too_large(format!("{outcome}: batches may hold {} MB of responses. Send it alone.", MOST_BYTES >> 20))
}
