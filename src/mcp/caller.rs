//! Decides which session a tool call is about.
//!
//! The host names the caller's own session, in ways that the model cannot influence. The model can name another only
//! if the user's config allows it, because text that the model has read could tell it to.

use rmcp::model::JsonObject;
use serde_json::Value;

use super::tools::SESSION_ARGUMENT;

pub struct Caller {
    /// The session that `--session` names.
    given: Option<String>,
    pub may_reach_others: bool,
}

impl Caller {
    pub fn new(given: Option<String>, may_reach_others: bool) -> Caller {
        Caller { given, may_reach_others }
    }

    /// `meta` is the request's `_meta`, which the host writes, and `arguments` are the model's.
    pub fn session(&self, meta: &JsonObject, arguments: &Value) -> Result<String, String> {
        // Codex's word comes first, because a Codex that Claude Code started may have inherited Claude Code's variable.
        let own = self.given.clone().or_else(|| named_by_codex(meta)).or_else(named_by_claude_code);
        match &arguments[SESSION_ARGUMENT] {
            Value::Null => own.ok_or_else(|| {
                "This host does not say which session is calling. The user can start the server as \
                 `compactd mcp --session ID`."
                    .to_owned()
            }),
            Value::String(asked) if self.may_reach_others || own.as_ref() == Some(asked) => Ok(asked.clone()),
            Value::String(_) => Err("Only this conversation can be read. The user can allow others with \
                 `store.mcpReadsAllSessions` in compactd's config."
                .to_owned()),
            _ => Err(format!("{SESSION_ARGUMENT}: must be a string")),
        }
    }
}

fn named_by_codex(meta: &JsonObject) -> Option<String> {
    let turn = meta.get("x-codex-turn-metadata")?;
    // A subagent shares the session's id, but has a thread and a log of its own.
    turn["thread_id"].as_str().or(turn["session_id"].as_str()).map(str::to_owned)
}

/// Claude Code sets the variable once, when it starts this server. With `claude --continue` that is before it has
/// chosen the session, so the variable is used only if Claude Code's own note of its current session cannot be found.
fn named_by_claude_code() -> Option<String> {
    let at_start = std::env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty())?;
    Some(current_session_of_parent().unwrap_or(at_start))
}

#[cfg(unix)]
fn current_session_of_parent() -> Option<String> {
    crate::transcript::locate::claude_code_session(std::os::unix::process::parent_id(), &std::env::current_dir().ok()?)
}

#[cfg(not(unix))]
fn current_session_of_parent() -> Option<String> {
    None
}
