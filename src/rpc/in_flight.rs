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
    by_number: HashMap<u64, (Option<String>, CancellationToken)>,
    admitted: u64,
    bytes: usize,
    stands_still: bool,
}

/// A request's place among those in flight, until it is dropped.
pub struct Ticket {
    in_flight: Arc<InFlight>,
    number: u64,
    bytes: usize,
    pub cancelled: CancellationToken,
}

impl InFlight {
    /// None if there is no room.
    pub fn admit(self: &Arc<Self>, id: Option<&str>, bytes: usize) -> Option<Ticket> {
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
        state.by_number.insert(number, (id.map(str::to_owned), cancelled.clone()));
        Some(Ticket { in_flight: self.clone(), number, bytes, cancelled })
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().by_number.is_empty()
    }

    pub fn cancel(&self, id: &str) {
        self.state
            .lock()
            .by_number
            .values()
            .filter(|(own, _)| own.as_deref() == Some(id))
            .for_each(|(_, cancelled)| cancelled.cancel());
    }

    pub fn cancel_all(&self) {
        self.state.lock().by_number.values().for_each(|(_, cancelled)| cancelled.cancel());
    }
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
