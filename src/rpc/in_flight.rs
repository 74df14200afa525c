//! The requests that could not be answered at once: how many there may be, and how to cancel one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

pub const MOST_REQUESTS: usize = 4096;
pub const MOST_BYTES: usize = 256 << 20;
/// A queue that moves makes the reader wait. One that stands still this long may be waiting for the host's own
/// answer, which the reader must get to.
const STANDSTILL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct InFlight {
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    by_number: HashMap<u64, Entry>,
    admitted: u64,
    bytes: usize,
    stands_still: bool,
}

struct Entry {
    id: Option<String>,
    must_finish: bool,
    cancelled: CancellationToken,
}

/// A request's place among those in flight, until it is dropped.
pub struct Ticket {
    in_flight: Arc<InFlight>,
    number: u64,
    bytes: usize,
    pub cancelled: CancellationToken,
}

impl InFlight {
    /// None if there is no room. A request that `must_finish` is not abandoned.
    pub fn admit(self: &Arc<Self>, id: Option<&str>, params: Option<&str>, must_finish: bool) -> Option<Ticket> {
        let bytes = id.map_or(0, str::len) + params.map_or(0, str::len);
        let mut state = self.state.lock();
        while state.by_number.len() >= MOST_REQUESTS || state.bytes + bytes > MOST_BYTES {
            if state.stands_still || self.finished.wait_for(&mut state, STANDSTILL).timed_out() {
                state.stands_still = true;
                return None;
            }
        }
        let (number, cancelled) = (state.admitted, CancellationToken::new());
        state.admitted += 1;
        state.bytes += bytes;
        state.by_number.insert(number, Entry { id: id.map(one_spelling), must_finish, cancelled: cancelled.clone() });
        Some(Ticket { in_flight: self.clone(), number, bytes, cancelled })
    }

    pub fn cancel(&self, id: &str) {
        let id = Some(one_spelling(id));
        self.cancel_where(|entry| entry.id == id);
    }

    /// Cancels what is of no use once nobody reads the answer.
    pub fn abandon(&self) {
        self.cancel_where(|entry| !entry.must_finish);
    }

    fn cancel_where(&self, is_meant: impl Fn(&Entry) -> bool) {
        self.state.lock().by_number.values().filter(|entry| is_meant(entry)).for_each(|entry| entry.cancelled.cancel());
    }
}

/// An id's JSON, whichever characters of a string the host chose to escape.
fn one_spelling(id: &str) -> String {
    let text = id.starts_with('"').then(|| serde_json::from_str::<String>(id).ok()).flatten();
    text.map_or_else(|| id.to_owned(), |text| format!("\"{text}\""))
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.in_flight.state.lock();
        state.by_number.remove(&self.number);
        state.bytes -= self.bytes;
        state.stands_still = false;
        self.in_flight.finished.notify_all();
    }
}
