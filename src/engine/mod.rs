//! Runs one operation on one session: load, decide, call, commit. Each operation has a file.

mod background;
mod cache;
mod claim;
mod commit;
mod ops;
mod probes;
mod replies;
mod session;
mod summarize;
mod summarizer;
mod summary_input;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::{SessionEvent, SessionEventType};
use crate::config::Config;
use crate::provider::ModelClient;
use crate::store::Store;

/// The program that the engine works for.
pub trait Host: Send + Sync {
    /// The host's own model as a summariser, if it offers one. `model` is the one that the settings ask for.
    fn summarizer(&self, session_id: &str, model: Option<&str>) -> Option<Box<dyn ModelClient>>;

    fn notify(&self, event: SessionEvent);
}

pub struct Engine {
    store: Store,
    upkeep: background::upkeep::Upkeep,
    config: Config,
    host: Arc<dyn Host>,
    slots: cache::Slots,
    windows: probes::LoadedWindows,
    recent_notes: summarize::RecentNotes,
    background: TaskTracker,
    stopping: CancellationToken,
}

impl Engine {
    /// Touches no file: the store is opened at first use.
    pub fn new(store_path: PathBuf, config: Config, host: Arc<dyn Host>) -> Arc<Engine> {
        let store = Store::new(store_path, config.store.durability);
        Arc::new(Engine {
            upkeep: background::upkeep::Upkeep::new(store.for_housework()),
            store,
            config,
            host,
            slots: cache::Slots::default(),
            windows: probes::LoadedWindows::default(),
            recent_notes: summarize::RecentNotes::default(),
            background: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// Gives up the work in the background, and waits until it has let go of the store.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.background.close();
        self.background.wait().await;
        self.upkeep.stop();
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    fn notify(&self, session_id: &str, kind: SessionEventType, text: impl Into<String>) {
        self.host.notify(SessionEvent { session_id: session_id.to_owned(), kind, text: text.into() });
    }
}

fn clock_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

/// Leaves the thread that reads requests, before work that would keep other sessions waiting.
async fn step_aside() {
    tokio::task::yield_now().await;
}
