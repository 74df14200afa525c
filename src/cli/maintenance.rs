//! `backup` and `check`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tempfile::NamedTempFile;

use super::app::{App, until_interrupted};
use super::screen::{self, Outcome, Stop, count};
use crate::store;
use crate::text::one_line;

/// Copy the whole store into one new file. It is safe while servers are running
#[derive(Args)]
#[command(after_help = "Example:\n  compactd backup store-2026-01-31.db\n  compactd sessions --db store-2026-01-31.db")]
pub struct Backup {
    /// A file that does not exist yet
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, app: &App) -> Outcome {
        app.require_store()?;
        let path = &self.file;
        if path.symlink_metadata().is_ok() {
            return Err(Stop::at(path, "it exists already. Choose another path."));
        }
        // The backup gets its name only once it is whole and on disk. Only its owner can read it.
        let folder = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
        let unfinished = NamedTempFile::new_in(folder).map_err(|error| Stop::at(path, error.kind()))?;
        let (store_path, target) = (app.store_path.clone(), unfinished.path().to_owned());
        let copying = tokio::task::spawn_blocking(move || store::back_up(&store_path, &target));
        let outcome = until_interrupted(async { copying.await.map_err(Stop::failed) }).await?;
        let store = app.store_path.display();
        let sessions = outcome.map_err(|error| format!("The backup of {store} failed: {error}"))?;
        unfinished.as_file().sync_all().map_err(|error| Stop::at(path, error))?;
        let file = unfinished.persist_noclobber(path).map_err(|refusal| Stop::at(path, refusal.error))?;
        let bytes = file.metadata()?.len();
        let (sessions_text, megabytes) = (count(sessions, "session"), bytes as f64 / f64::from(1 << 20));
        let text = format!("Backed up {sessions_text} to {} ({megabytes:.1} MB).", path.display());
        app.answer(&json!({"sessions": sessions, "bytes": bytes}), &text)
    }
}

/// Read the whole store, and report what is damaged. The exit status is 1 if anything is
#[derive(Args)]
#[command(after_help = "Examples:\n  compactd check\n  compactd check --db backup.db --json")]
pub struct Check {}

impl Check {
    pub async fn run(self, app: &App) -> Outcome {
        app.require_store()?;
        let result = app.engine.check().await;
        if result.damage.is_empty() {
            return app.answer(&result, &format!("No damage found in {}.", count(result.sessions, "session")));
        }
        if app.json {
            screen::json(&result)?;
        } else {
            for damage in &result.damage {
                let place = damage.session_id.as_ref().map_or("The file".to_owned(), |id| format!("Session {id:?}"));
                screen::line(&format!("{place}: {}", one_line(&damage.text, 600)))?;
            }
        }
        let advice = "`compactd export` still writes out what can be read. A backup may have the rest";
        Err(format!("Found {}. {advice}.", count(result.damage.len() as u64, "problem")).into())
    }
}
