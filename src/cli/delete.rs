//! `delete`: one session, or all those of a scope or an age.

use clap::{ArgGroup, Args};

use super::app::{App, SessionArg};
use super::screen::{self, Outcome, Stop, count};
use crate::api::{ListParams, PurgeParams, PurgeResult, SessionParams};
use crate::text::{one_line, thousands};

/// Delete sessions and all their text, for good
#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true))]
#[command(after_help = "\
Examples:
  compactd delete run --yes
  compactd delete --older-than 90 --dry-run
  compactd delete --scope customer-17 --yes")]
pub struct Delete {
    /// A session's id, or the start of one
    #[arg(group = "which", conflicts_with_all = ["scope", "older_than", "expired"])]
    session: Option<String>,
    /// The sessions that context.fit made for this scope
    #[arg(long, group = "which")]
    scope: Option<String>,
    /// The sessions that have not been used for this many days
    #[arg(long, group = "which", value_name = "DAYS", value_parser = clap::value_parser!(u64).range(1..))]
    older_than: Option<u64>,
    /// The sessions that the config's store.retention no longer keeps
    #[arg(long, group = "which", conflicts_with_all = ["scope", "older_than"])]
    expired: bool,
    /// List what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. For one session, this needs its whole id
    #[arg(short, long)]
    yes: bool,
}

impl Delete {
    pub async fn run(mut self, app: &App) -> Outcome {
        match self.session.take() {
            Some(given) => self.delete_one(app, SessionArg { given }).await,
            None => self.delete_many(app).await,
        }
    }

    async fn delete_one(self, app: &App, session: SessionArg) -> Outcome {
        let id = session.id(app).await?;
        if self.dry_run {
            return show_dry_run(app, &PurgeResult { sessions: 1, session_ids: vec![id], dry_run: true });
        }
        if !self.yes {
            let list = app.engine.list(ListParams { prefix: Some(id.clone()), ..ListParams::default() }).await?;
            let listed = list.sessions.iter().find(|listed| listed.session_id == id);
            confirm(&format!("{id:?} and its {}", count(listed.map_or(0, |listed| listed.messages), "message")))?;
        } else if id != session.given {
            // Otherwise a script that deleted `run-1` twice would delete `run-10`.
            let given = &session.given;
            return Err(format!("There is no session {given:?}, and --yes needs a whole id, such as {id:?}.").into());
        }
        let result = app.engine.delete(SessionParams { session_id: id.clone(), now_ms: None }).await?;
        app.answer(&result, &format!("Deleted {id:?}."))
    }

    async fn delete_many(self, app: &App) -> Outcome {
        app.require_store()?;
        let (scope, older_than_days, expired) = (self.scope, self.older_than, Some(self.expired));
        let params = PurgeParams { scope, older_than_days, expired, ..PurgeParams::default() };
        if self.dry_run || !self.yes {
            let foretold = app.engine.purge(PurgeParams { dry_run: Some(true), ..params.clone() }).await?;
            if self.dry_run {
                return show_dry_run(app, &foretold);
            }
            confirm(&count(foretold.sessions, "session"))?;
        }
        let result = app.engine.purge(params).await?;
        app.answer(&result, &format!("Deleted {}.", count(result.sessions, "session")))
    }
}

fn show_dry_run(app: &App, result: &PurgeResult) -> Outcome {
    if app.json {
        return screen::json(result);
    }
    result.session_ids.iter().try_for_each(|id| screen::line(&one_line(id, 512)))?;
    let unlisted = result.sessions - result.session_ids.len() as u64;
    if unlisted > 0 {
        screen::line(&format!("… and {} more", thousands(unlisted)))?;
    }
    screen::note(&format!("This would delete {}. Nothing was changed.", count(result.sessions, "session")));
    Ok(())
}

fn confirm(what: &str) -> Outcome {
    match screen::ask(&format!("Delete {what} for good?"))? {
        Some(true) => Ok(()),
        Some(false) => Err(Stop::failed("Nothing was deleted.")),
        None => Err(format!("There is no terminal to ask on. Pass --yes to delete {what} for good.").into()),
    }
}
