//! `sessions`, `status` and `delete`.

use clap::Args;

use super::app::{App, SessionArg};
use super::screen::{self, Outcome, Stop, count};
use crate::api::{ListParams, ListResult, SessionParams, StatusParams, StatusResult};
use crate::report;
use crate::text::{one_line, thousands};

pub async fn list(app: &App) -> Outcome {
    let list =
        if app.has_store()? { app.engine.list(ListParams::default()).await? } else { ListResult { sessions: vec![] } };
    if app.json {
        return screen::json(&list);
    }
    if list.sessions.is_empty() {
        screen::note("There are no sessions. `compactd import FILE` stores a transcript as one.");
        return Ok(());
    }
    let ids: Vec<String> = list.sessions.iter().map(|session| one_line(&session.session_id, 512)).collect();
    let width = ids.iter().map(|id| id.chars().count()).max().unwrap_or(0).clamp("SESSION".len(), 48);
    let row =
        |id: &str, messages: &str, time: &str, model: &str| format!("{id:width$}  {messages:>8}  {time:20}  {model}");
    screen::heading(&row("SESSION", "MESSAGES", "LAST MESSAGE", "MODEL"))?;
    ids.iter().zip(&list.sessions).try_for_each(|(id, session)| {
        let (messages, time) = (thousands(session.messages), report::time(session.updated_ms));
        screen::line(&row(id, &messages, &time, &one_line(&session.model, 80)))
    })
}

/// Show a session's model, budget, summariser and compactions, or else the store's state
#[derive(Args)]
#[command(after_help = "Examples:\n  compactd status\n  compactd status run --json")]
pub struct Status {
    /// A session's id, or the start of one
    session: Option<String>,
}

impl Status {
    pub async fn run(self, app: &App) -> Outcome {
        let session_id = match self.session {
            Some(given) => Some(SessionArg { given }.id(app).await?),
            None => None,
        };
        let status: StatusResult = match app.has_store()? {
            true => app.engine.status(StatusParams { session_id, now_ms: None }).await?,
            false => app.engine.server_status(0),
        };
        if app.json { screen::json(&status) } else { screen::line(&status.text) }
    }
}

/// Delete a session and all its text, for good
#[derive(Args)]
#[command(after_help = "Example:\n  compactd delete run --yes")]
pub struct Delete {
    #[command(flatten)]
    session: SessionArg,
    /// Do not ask. This needs the session's whole id
    #[arg(short, long)]
    yes: bool,
}

impl Delete {
    pub async fn run(self, app: &App) -> Outcome {
        let id = self.session.id(app).await?;
        if !self.yes {
            confirm(app, &id).await?;
        } else if id != self.session.given {
            // Otherwise a script that deleted `run-1` twice would delete `run-10`.
            let given = &self.session.given;
            return Err(format!("There is no session {given:?}, and --yes needs a whole id, such as {id:?}.").into());
        }
        let result = app.engine.delete(SessionParams { session_id: id.clone(), now_ms: None }).await?;
        app.answer(&result, &format!("Deleted {id:?}."))
    }
}

async fn confirm(app: &App, id: &str) -> Outcome {
    let sessions = app.engine.list(ListParams::default()).await?.sessions;
    let messages = sessions.iter().find(|session| session.session_id == id).map_or(0, |session| session.messages);
    match screen::ask(&format!("Delete {id:?} and its {} for good?", count(messages, "message")))? {
        Some(true) => Ok(()),
        Some(false) => Err(Stop::failed("Nothing was deleted.")),
        None => Err(format!("There is no terminal to ask on. Pass --yes to delete {id:?} for good.").into()),
    }
}
