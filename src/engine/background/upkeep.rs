//! A task that does the store's housework between turns: it indexes new messages, and checkpoints the journal.
//!
//! Nothing depends on it. A search indexes what is missing, and a write checkpoints a journal that has grown too long.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::indexing::index_batch;
use crate::api::Result;
use crate::log::Seq;
use crate::store::{SessionKey, Store};

/// The engine is idle when it has written nothing for this long.
const PAUSE: Duration = Duration::from_millis(50);
/// An engine that is never idle gets a batch after this many writes, so that fewer than one turn in 100 waits for one.
const WRITES_PER_BATCH: u64 = 512;
/// The newest messages are left for a search to index, since batches of one would make the index large and slow.
const LAG_MESSAGES: Seq = 16;

pub struct Upkeep {
    shared: Arc<Shared>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

struct Shared {
    store: Store,
    state: Mutex<State>,
    has_work: Notify,
}

#[derive(Default)]
struct State {
    /// The sessions whose index may be behind, each with its last seq.
    written: IndexMap<SessionKey, Seq>,
    writes: u64,
}

impl Upkeep {
    /// The task starts with the first write, and ends at `stopping`.
    pub fn new(store: Store, tasks: TaskTracker, stopping: CancellationToken) -> Upkeep {
        let shared = Arc::new(Shared { store, state: Mutex::default(), has_work: Notify::new() });
        Upkeep { shared, tasks, stopping }
    }

    pub fn note_write(&self, session: SessionKey, last_seq: Seq) {
        let mut state = self.shared.state.lock();
        if state.writes == 0 {
            self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(self.shared.clone().run()));
        }
        if state.written.is_empty() {
            self.shared.has_work.notify_one();
        }
        state.written.insert(session, last_seq);
        state.writes += 1;
    }
}

impl Shared {
    async fn run(self: Arc<Self>) {
        let mut writes_at_last_batch = 0;
        loop {
            while self.state.lock().written.is_empty() {
                self.has_work.notified().await;
            }
            let writes_before_pause = self.writes();
            tokio::time::sleep(PAUSE).await;
            if self.writes() - writes_at_last_batch >= WRITES_PER_BATCH {
                writes_at_last_batch = self.writes();
                self.index_next_batch().await;
            }
            ignore_failure(self.store.restart_journal_if_overgrown().await);
            while self.writes() == writes_before_pause {
                let has_indexed = self.index_next_batch().await;
                ignore_failure(self.store.checkpoint_if_due().await);
                if !has_indexed {
                    break;
                }
                // Nothing above has to wait in an idle store, and the engine can only stop a task that waits.
                tokio::task::yield_now().await;
            }
        }
    }

    fn writes(&self) -> u64 {
        self.state.lock().writes
    }

    /// Indexes a batch of the first session that is behind. Returns false if none is.
    async fn index_next_batch(&self) -> bool {
        loop {
            let first = self.state.lock().written.first().map(|(&session, &last_seq)| (session, last_seq));
            let Some((session, last_seq)) = first else { return false };
            if ignore_failure(index_batch(&self.store, session, last_seq.saturating_sub(LAG_MESSAGES)).await) {
                return true;
            }
            let mut state = self.state.lock();
            if state.written[&session] == last_seq {
                state.written.swap_remove(&session);
            }
        }
    }
}

/// The next write or search meets the same failure, and can report it to the host.
fn ignore_failure<T: Default>(outcome: Result<T>) -> T {
    outcome.inspect_err(|error| tracing::debug!(error.message, "upkeep failed")).unwrap_or_default()
}
