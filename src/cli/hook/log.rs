//! Reads a log that its agent is still writing.

use std::path::Path;
use std::time::Duration;

use crate::api::{ErrorKind, ImportParams};
use crate::cli::app::App;
use crate::cli::screen::{Outcome, Stop};
use crate::tokens;

const MOST_ATTEMPTS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// Stores what is new. An agent runs the hooks of parallel calls at once, so another import may get in the way.
pub async fn import(app: &App, log: &Path, session_id: String) -> Outcome {
    tokens::preload();
    let mut attempts = 1;
    loop {
        let (path, session_id) = (Some(log.to_owned()), Some(session_id.clone()));
        match app.engine.import(ImportParams { path, session_id, rewind: Some(true), ..Default::default() }).await {
            Err(error) if error.kind == ErrorKind::Conflict && attempts < MOST_ATTEMPTS => attempts += 1,
            outcome => return Ok(outcome.map(drop)?),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Claude Code writes its log in batches, so the newest message may be a moment late.
pub async fn wait_for(log: &Path, uuid: &str) -> Outcome {
    let field = format!("\"uuid\":\"{uuid}\"");
    for _ in 0..MOST_ATTEMPTS {
        if std::fs::read(log).is_ok_and(|bytes| memchr::memmem::rfind(&bytes, field.as_bytes()).is_some()) {
            return Ok(());
        }
        tokio::time::sleep(PAUSE).await;
    }
    Err(Stop::at(log, "the session's newest message is not in this log"))
}
