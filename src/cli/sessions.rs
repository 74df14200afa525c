//! `sessions` and `status`.

use clap::Args;

use super::app::{App, SessionArg};
use super::screen::{self, Outcome};
use crate::api::{ListParams, ListResult, StatusParams, StatusResult};
use crate::report;
use crate::text::{one_line, thousands};

/// List the stored sessions, the most recently used first
#[derive(Args)]
#[command(after_help = "Examples:\n  compactd sessions -n 20\n  compactd sessions --prefix run- --json")]
pub struct List {
    /// The most sessions to list. By default all
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Only those whose id starts with this
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Only those that context.fit made for this scope
    #[arg(long)]
    scope: Option<String>,
}

impl List {
    pub async fn run(self, app: &App) -> Outcome {
        let is_filtered = self.prefix.is_some() || self.scope.is_some();
        let params = ListParams { limit: self.limit, prefix: self.prefix, scope: self.scope, ..ListParams::default() };
        let list = if app.has_store()? { app.engine.list(params).await? } else { ListResult::default() };
        print_list(app, &list, is_filtered)
    }
}

fn print_list(app: &App, list: &ListResult, is_filtered: bool) -> Outcome {
    if app.json {
        return screen::json(list);
    }
    if list.sessions.is_empty() {
        screen::note(match is_filtered {
            true => "No session matches.",
            false => "There are no sessions. `compactd import FILE` stores a transcript as one.",
        });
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
