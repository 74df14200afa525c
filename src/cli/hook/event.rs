//! The event that an agent sends its hook, and the log and session that it is about.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

/// Claude Code and Codex send the same fields, among others that we do not need.
#[derive(Deserialize)]
pub struct Event {
    pub hook_event_name: String,
    pub session_id: String,
    /// Null or empty if the agent keeps no log of this session.
    transcript_path: Option<PathBuf>,
    /// Why a session starts.
    source: Option<String>,
    /// Present inside a subagent.
    pub agent_id: Option<String>,
    /// The subagent's own log, which only the event of its end names.
    agent_transcript_path: Option<PathBuf>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    /// From our plugin: the text that stays in the prompt.
    #[serde(default)]
    pub in_sight: String,
    /// From our plugin: the id of the newest reply or result, which the log has to have before it is read.
    pub last_uuid: Option<String>,
}

impl Event {
    pub fn follows_compaction(&self) -> bool {
        self.hook_event_name == "SessionStart" && self.source.as_deref() == Some("compact")
    }

    pub fn is_from_codex(&self) -> bool {
        let file_name = self.transcript_path.as_ref().and_then(|path| path.file_name());
        file_name.is_some_and(|name| name.to_string_lossy().starts_with("rollout-"))
    }

    /// A subagent has a session of its own, under the name that `import` would give its log.
    pub fn session(&self) -> String {
        match &self.agent_id {
            None => self.session_id.clone(),
            Some(agent_id) if self.is_from_codex() => agent_id.clone(),
            Some(agent_id) => format!("{}-agent-{agent_id}", self.session_id),
        }
    }

    pub fn log(&self) -> Option<PathBuf> {
        let named = self.transcript_path.clone().filter(|path| !path.as_os_str().is_empty())?;
        match (&self.agent_id, &self.agent_transcript_path) {
            (Some(_), Some(own)) => Some(own.clone()),
            // Inside a subagent, Claude Code still names the main conversation's log.
            (Some(agent_id), None) if !self.is_from_codex() => {
                Some(named.with_extension("").join("subagents").join(format!("agent-{agent_id}.jsonl")))
            }
            _ => Some(named),
        }
    }
}
