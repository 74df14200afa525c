//! The only place that joins the rules, the store and the network. An operation loads a session, asks the rules what to
//! do, perhaps calls a model, and commits.

mod background;
mod cache;
mod claim;
mod compaction;
mod content_hashes;
mod matching;
mod ops;
mod probes;
mod session;
mod summary;
mod unstored;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::SessionEvent;
use crate::config::Config;
use crate::provider::{ModelClient, Sender};
use crate::store::{SharedStore, Store};
use crate::summarize;

/// A process that has run this long is taken to stay.
const LONG_UPTIME: Duration = Duration::from_secs(300);
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(5);

/// The program that the engine works for.
pub trait Host: Send + Sync {
    /// The host's own model as a summariser, if it offers one. `model` is the one that the settings ask for.
    fn summarizer(&self, session_id: &str, model: Option<&str>) -> Option<Box<dyn ModelClient>>;

    /// The host as the sender of ready requests to a session's own model: if it has offered that for all sessions, or
    /// for one call under `summarizer_id`.
    fn sender(&self, _session_id: &str, _summarizer_id: Option<&str>) -> Option<Box<dyn Sender>> {
        None
    }

    fn notify(&self, event: SessionEvent);
}

pub struct Engine {
    store: Store,
    /// Where replicas share what `context.fit` has decided, if the config names a server.
    shared: Option<SharedStore>,
    upkeep: background::upkeep::Upkeep,
    config: Config,
    host: Arc<dyn Host>,
    slots: cache::Slots,
    content_hashes: content_hashes::ContentHashes,
    unstored: unstored::Unstored,
    windows: probes::LoadedWindows,
    recent_notes: summarize::RecentNotes,
    background: TaskTracker,
    stopping: CancellationToken,
    started: Instant,
}

impl Engine {
    /// Touches no file: the store is opened at first use.
    pub fn new(store_path: PathBuf, config: Config, host: Arc<dyn Host>) -> Arc<Engine> {
        Engine::with_store(Store::new(store_path, config.store.durability), config, host)
    }

    pub fn with_store(store: Store, config: Config, host: Arc<dyn Host>) -> Arc<Engine> {
        let stopping = CancellationToken::new();
        let background = TaskTracker::new();
        Arc::new(Engine {
            upkeep: background::upkeep::Upkeep::new(store.for_housework(), background.clone(), stopping.clone()),
            store,
            shared: config.store.shared.clone().map(SharedStore::new),
            slots: cache::Slots::new(config.store.media_cache_megabytes.saturating_mul(1 << 20)),
            config,
            host,
            content_hashes: content_hashes::ContentHashes::default(),
            unstored: unstored::Unstored::default(),
            windows: probes::LoadedWindows::default(),
            recent_notes: summarize::RecentNotes::default(),
            background,
            started: Instant::now(),
            stopping,
        })
    }

    /// Gives up the work in the background, and starts no more. Requests go on.
    pub fn stop_background_work(&self) {
        self.stopping.cancel();
    }

    /// Gives up the work in the background, and waits until it has let go of the store.
    pub async fn stop(&self) {
        self.stop_background_work();
        self.background.close();
        self.background.wait().await;
    }

    /// Whether work in the background is likely to finish. Some hosts start a process for each turn, and would pay for
    /// a model call that dies with it.
    fn is_likely_to_stay(&self, access: &cache::Access) -> bool {
        access.slot.created_here.load(Relaxed)
            || access.slot.saw_turn_end.load(Relaxed)
            || self.started.elapsed() > LONG_UPTIME
    }

    /// Undoes what a dropped operation leaves behind: at once if the store is free, and otherwise in a task that even a
    /// stopping engine gives a moment to finish.
    fn clean_up(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut work = Box::pin(work);
        if (&mut work).now_or_never().is_none() {
            let stopping = self.stopping.clone();
            self.background.spawn(async move {
                let patience = async {
                    stopping.cancelled().await;
                    tokio::time::sleep(CLEAN_UP_PATIENCE).await;
                };
                futures_util::future::select(work, Box::pin(patience)).await;
            });
        }
    }

    /// Runs `work` in the background, until the engine stops.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}

fn clock_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
