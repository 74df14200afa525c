//! `compactd hook`: follows the log of Claude Code or Codex, and adds to that agent's summary what it lost.

mod event;
mod log;

use std::fs::File;
use std::io::{self, ErrorKind};

use clap::Args;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::Options;
use super::app::{App, block_on};
use super::screen::{self, Outcome, Stop};
use crate::api::{CallParams, SessionParams};
use crate::context::recall_tools;
use event::Event;

/// Our Claude Code plugin can only run a program once, so it makes its requests as events with this prefix.
const FROM_PLUGIN: &str = "compactd.";

/// Answer a hook of Claude Code or Codex: import the agent's log, and add what a compaction lost
#[derive(Args)]
#[command(after_help = "The agent runs this, with the event on stdin. docs/agents.md says how to set that up.")]
pub struct Hook {
    /// The most that may be added. The default is what both agents take unless they are told otherwise
    #[arg(long, value_name = "BYTES", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1000..))]
    max_bytes: u32,
}

impl Hook {
    pub(super) fn run(&self, options: &Options) -> Outcome {
        let event: Event = serde_json::from_str(&io::read_to_string(io::stdin())?)
            .map_err(|error| format!("The input is not the event of a hook: {error}"))?;
        let outcome = block_on(async {
            let app = App::new(options.store_path()?, options.load_config()?, false);
            let answer = match event.hook_event_name.strip_prefix(FROM_PLUGIN) {
                Some(request) => self.answer_plugin(&app, request, &event).await.map(Some),
                None => self.answer_agent(&app, &event).await,
            };
            app.engine.stop().await;
            answer?.map_or(Ok(()), |answer| screen::json_line(&answer))
        });
        match outcome {
            // The agent would show a failing status after every event.
            Err(Stop::Failed(problem)) if !event.hook_event_name.starts_with(FROM_PLUGIN) => {
                tell_once(&event, &problem)
            }
            outcome => outcome,
        }
    }

    async fn answer_agent(&self, app: &App, event: &Event) -> Outcome<Option<Value>> {
        // Claude Code does not tell an MCP server which subagent is calling, so that subagent's handles would name
        // messages of the main conversation.
        if event.agent_id.is_some() && !event.is_from_codex() {
            return Ok(None);
        }
        // A session that has only just started has no message to import, and may have no file yet.
        let is_starting = event.hook_event_name.ends_with("Start") && !event.follows_compaction();
        let Some(log) = event.log().filter(|log| !is_starting && (event.follows_compaction() || log.exists())) else {
            return Ok(None);
        };
        log::import(app, &log, event.session()).await?;
        if !event.follows_compaction() {
            return Ok(None);
        }
        // Codex has logged its compaction by now. Claude Code logs it only after its hooks, so its summary is unknown.
        let in_sight = if event.is_from_codex() { None } else { Some("") };
        let notes = app.engine.notes(&event.session(), in_sight, self.max_bytes as usize).await?;
        Ok(Some(json!({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": notes}})))
    }

    async fn answer_plugin(&self, app: &App, request: &str, event: &Event) -> Outcome<Value> {
        if request == "tools" {
            let tools = recall_tools::definitions().into_iter();
            return Ok(tools
                .map(|tool| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}))
                .collect());
        }
        let no_log = || Stop::failed("Claude Code has logged nothing of this session.");
        let log = event.log().ok_or_else(no_log)?;
        match &event.last_uuid {
            Some(uuid) => log::wait_for(&log, uuid).await?,
            None if !log.exists() => return Err(no_log()),
            None => {}
        }
        let session_id = event.session();
        log::import(app, &log, session_id.clone()).await?;
        let text = match request {
            "notes" => app.engine.notes(&session_id, Some(&event.in_sight), self.max_bytes as usize).await?,
            "report" => app.engine.context_detail(SessionParams { session_id, now_ms: None }).await?.text,
            "recall" => {
                let (name, arguments) = (event.tool_name.clone(), event.tool_input.clone());
                app.engine.recall(CallParams { session_id, name, arguments, now_ms: None }).await?.text
            }
            _ => return Err(Stop::failed("The plugin is newer than this compactd. Update compactd.")),
        };
        Ok(text.into())
    }
}

/// Each event starts a new process, and the store may be what has failed. So an empty file in the folder for temporary
/// files remembers that the user of this session has been told.
fn tell_once(event: &Event, problem: &str) -> Outcome {
    let marker = std::env::temp_dir().join(format!("compactd-told-{:x}", xxh3_64(event.session_id.as_bytes())));
    if File::create_new(marker).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        return Ok(());
    }
    screen::json_line(&json!({"systemMessage": format!("compactd failed, so the agent goes on without it: {problem}")}))
}
