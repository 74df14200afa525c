//! A thread that does the store's housework between turns: it indexes new messages, and checkpoints the journal.
//!
//! Nothing depends on it. A search indexes what is missing, and a write checkpoints a journal that has grown too long.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::indexing::index_batch;
use crate::api::Result;
use crate::log::Seq;
use crate::store::{SessionKey, Store};

/// The engine is idle when it has written nothing for this long.
const PAUSE: Duration = Duration::from_millis(50);
/// An engine that is never idle gets a batch after this many writes, so that fewer than one turn in 100 waits for one.
const WRITES_PER_BATCH: u64 = 512;
/// So many messages are left for a search to index, since batches of one would make the index large and slow.
const LAG_MESSAGES: Seq = 16;
/// Enough to end a batch. A thread that waits for another process's lock is left behind, which loses nothing.
const STOP_PATIENCE: Duration = Duration::from_millis(200);

pub struct Upkeep(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The thread's own connection, until the first write starts the thread.
    unstarted: Option<Store>,
    /// The sessions that may be behind, each with its last seq.
    written: IndexMap<SessionKey, Seq>,
    writes: u64,
    is_running: bool,
    is_stopping: bool,
}

impl Upkeep {
    pub fn new(store: Store) -> Upkeep {
        let state = Mutex::new(State { unstarted: Some(store), ..State::default() });
        Upkeep(Arc::new(Shared { state, changed: Condvar::new() }))
    }

    pub fn note_write(&self, session: SessionKey, last_seq: Seq) {
        let mut state = self.0.state.lock();
        if let Some(store) = state.unstarted.take() {
            let shared = self.0.clone();
            state.is_running = std::thread::Builder::new().spawn(move || shared.run(store)).is_ok();
        }
        if state.written.is_empty() {
            self.0.changed.notify_all();
        }
        state.written.insert(session, last_seq);
        state.writes += 1;
    }

    pub fn stop(&self) {
        let mut state = self.0.state.lock();
        state.is_stopping = true;
        self.0.changed.notify_all();
        self.0.changed.wait_while_for(&mut state, |state| state.is_running, STOP_PATIENCE);
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.0.state.lock().is_stopping = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn run(&self, store: Store) {
        let mut state = self.state.lock();
        let mut writes_at_batch = 0;
        while !state.is_stopping {
            self.changed.wait_while(&mut state, |state| state.written.is_empty() && !state.is_stopping);
            let writes = state.writes;
            self.changed.wait_while_for(&mut state, |state| !state.is_stopping, PAUSE);
            let is_idle = |state: &State| state.writes == writes && !state.is_stopping;
            if state.writes - writes_at_batch >= WRITES_PER_BATCH {
                writes_at_batch = state.writes;
                index_next(&store, &mut state);
            }
            MutexGuard::unlocked(&mut state, || attempt(store.restart_journal_if_overgrown()));
            while is_idle(&state) {
                let has_indexed = index_next(&store, &mut state);
                MutexGuard::unlocked(&mut state, || attempt(store.checkpoint_if_due()));
                if !has_indexed {
                    break;
                }
            }
        }
        drop(store);
        state.is_running = false;
        self.changed.notify_all();
    }
}

/// Indexes a batch of the first session that is behind, and says whether there was one.
fn index_next(store: &Store, state: &mut MutexGuard<State>) -> bool {
    while let Some((&session, &last_seq)) = state.written.first().filter(|_| !state.is_stopping) {
        let wanted = last_seq.saturating_sub(LAG_MESSAGES);
        if MutexGuard::unlocked(state, || attempt(index_batch(store, session, wanted))) {
            return true;
        }
        if state.written[&session] == last_seq {
            state.written.swap_remove(&session);
        }
    }
    false
}

/// A failure is left for the next write or search, which can report it to the host.
fn attempt<T: Default>(outcome: Result<T>) -> T {
    outcome.inspect_err(|error| tracing::debug!(error.message, "upkeep failed")).unwrap_or_default()
}
