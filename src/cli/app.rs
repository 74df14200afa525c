//! What the commands on a store share: the engine, the way to name a session, and Ctrl-C.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use serde::Serialize;
use signal_hook::consts::SIGINT;

use super::screen::{self, Outcome, Stop};
use crate::api::{SessionEvent, SessionEventType, SessionParams};
use crate::config::Config;
use crate::engine::{Engine, Host};
use crate::provider::ModelClient;
use crate::store::Store;
use crate::text::one_line;

const CANDIDATES_SHOWN: usize = 5;

pub struct App {
    pub engine: Arc<Engine>,
    pub store_path: PathBuf,
    pub json: bool,
}

impl App {
    pub fn new(store_path: PathBuf, config: Config, json: bool) -> App {
        App::with_store(Store::new(store_path, config.store.durability), config, json)
    }

    pub fn with_store(store: Store, config: Config, json: bool) -> App {
        App { store_path: store.path().to_owned(), engine: Engine::with_store(store, config, Arc::new(Terminal)), json }
    }

    pub fn require_store(&self) -> Outcome {
        if self.has_store()? {
            return Ok(());
        }
        let store = self.store_path.display();
        Err(format!("There is no store at {store}. Start with `compactd import FILE`, or pass --db.").into())
    }

    /// The engine creates a store at first use, which a command that only looks must not do.
    pub fn has_store(&self) -> Outcome<bool> {
        self.store_path.try_exists().map_err(|error| Stop::at(&self.store_path, error))
    }

    /// Creates or replaces a file that will hold a session's text. Only its owner can read a new one.
    pub fn create_file(&self, path: &Path) -> Outcome<File> {
        if path.canonicalize().is_ok_and(|path| self.store_path.canonicalize().is_ok_and(|store| store == path)) {
            return Err(Stop::at(path, "that is the store itself. Choose another file."));
        }
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.write(true).create(true).truncate(true).open(path).map_err(|error| Stop::at(path, error))
    }

    /// Prints a result as JSON, or else as its text.
    pub fn answer(&self, result: &impl Serialize, text: &str) -> Outcome {
        if self.json { screen::json(result) } else { screen::report(text) }
    }
}

#[derive(Args)]
pub struct SessionArg {
    /// A session's id, or the start of one
    #[arg(value_name = "SESSION")]
    pub given: String,
}

impl SessionArg {
    pub async fn id(&self, app: &App) -> Outcome<String> {
        let given = &self.given;
        app.require_store()?;
        // An unset variable in a script gives the empty string. Every id starts with that, but none may match it.
        let mut ids = if given.is_empty() { Vec::new() } else { app.engine.ids_starting_with(given).await? };
        match ids.as_slice() {
            [] => Err(format!("There is no session {given:?}. `compactd sessions` lists them.").into()),
            [first, others @ ..] if others.is_empty() || first == given => Ok(ids.swap_remove(0)),
            _ => {
                let shown: Vec<String> = ids.iter().take(CANDIDATES_SHOWN).map(|id| one_line(id, 200)).collect();
                let more = if ids.len() > shown.len() { ", …" } else { "" };
                Err(format!("{} sessions start with {given:?}: {}{more}", ids.len(), shown.join(", ")).into())
            }
        }
    }

    pub async fn params(&self, app: &App) -> Outcome<SessionParams> {
        Ok(SessionParams { session_id: self.id(app).await?, now_ms: None })
    }
}

pub fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A DNS lookup or a read of stdin that is still blocking must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Cancels `work` at Ctrl-C, so that it can release its claims and remove its files.
/// A second Ctrl-C ends the process at once.
pub async fn until_interrupted<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, pressed.clone())?;
    signal_hook::flag::register(SIGINT, pressed.clone())?;
    let interrupt = async {
        while !pressed.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupt => Err(Stop::Interrupted),
    }
}

/// The engine's host when a person runs a command. It offers no summariser, and says when a compaction starts, since
/// that may take a while.
struct Terminal;

impl Host for Terminal {
    fn summarizer(&self, _session_id: &str, _model: Option<&str>) -> Option<Box<dyn ModelClient>> {
        None
    }

    fn notify(&self, event: SessionEvent) {
        if matches!(event.kind, SessionEventType::CompactionStarted) {
            screen::note(&event.text);
        }
    }
}
