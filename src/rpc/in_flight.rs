//! Tracks the requests that have started and are not yet answered, in order to limit them and to cancel them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

pub const MOST_REQUESTS: usize = 4096;
pub const MOST_BYTES: usize = 256 << 20;
/// At the limit, the thread that reads stdin waits for a request to finish. If none finishes for this long, they may
/// all be waiting for a reply from the host, which only that thread can read. New requests are then refused instead.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct InFlight {
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    /// Requests get a number of ours, because a notification has no id and a host may use one id twice.
    by_number: HashMap<u64, Entry>,
    next_number: u64,
    bytes: usize,
    /// A wait for room has timed out, and no request has finished since.
    is_stalled: bool,
}

struct Entry {
    id: Option<String>,
    must_finish: bool,
    cancelled: CancellationToken,
}

/// A request counts as in flight until its ticket is dropped.
pub struct Ticket {
    in_flight: Arc<InFlight>,
    number: u64,
    bytes: usize,
    pub cancelled: CancellationToken,
}

impl InFlight {
    /// Waits for room and registers a request. Returns `None` if no room was made in time.
    ///
    /// A request that `must_finish` runs to its end even after the host has gone.
    pub fn admit(self: &Arc<Self>, id: Option<&str>, params: Option<&str>, must_finish: bool) -> Option<Ticket> {
        let bytes = id.map_or(0, str::len) + params.map_or(0, str::len);
        let mut state = self.state.lock();
        while state.by_number.len() >= MOST_REQUESTS || state.bytes + bytes > MOST_BYTES {
            if state.is_stalled || self.finished.wait_for(&mut state, LONGEST_WAIT_FOR_ROOM).timed_out() {
                state.is_stalled = true;
                return None;
            }
        }
        let (number, cancelled) = (state.next_number, CancellationToken::new());
        state.next_number += 1;
        state.bytes += bytes;
        state.by_number.insert(number, Entry { id: id.map(normalize_id), must_finish, cancelled: cancelled.clone() });
        Some(Ticket { in_flight: self.clone(), number, bytes, cancelled })
    }

    pub fn cancel(&self, id: &str) {
        let id = Some(normalize_id(id));
        self.cancel_where(|entry| entry.id == id);
    }

    /// Cancels the requests that are useless once the host has gone, since nobody will read their responses.
    pub fn cancel_unless_must_finish(&self) {
        self.cancel_where(|entry| !entry.must_finish);
    }

    fn cancel_where(&self, should_cancel: impl Fn(&Entry) -> bool) {
        self.state
            .lock()
            .by_number
            .values()
            .filter(|entry| should_cancel(entry))
            .for_each(|entry| entry.cancelled.cancel());
    }
}

/// Removes the escapes from a string id, so that `"\u0061"` and `"a"` compare equal. The quotes stay, so that the
/// string `"1"` still differs from the number `1`.
fn normalize_id(id: &str) -> String {
    let text = id.starts_with('"').then(|| serde_json::from_str::<String>(id).ok()).flatten();
    text.map_or_else(|| id.to_owned(), |text| format!("\"{text}\""))
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.in_flight.state.lock();
        state.by_number.remove(&self.number);
        state.bytes -= self.bytes;
        state.is_stalled = false;
        self.in_flight.finished.notify_all();
    }
}
