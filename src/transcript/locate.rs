//! Looks in an agent's own folders for its newest log, and for the session that it is in.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::Value;

use super::codex::fork::rollouts_under;

/// A log names its folder within this many bytes.
const MOST_HEAD_BYTES: u64 = 16 << 20;
/// Claude Code cuts a longer name of a project's folder here, and adds a hash.
const LONGEST_PROJECT_NAME: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Agent {
    ClaudeCode,
    Codex,
    Pi,
}

/// The log of a session that was started in `folder`, and was written to last. The error says where none was found.
pub fn newest_log(agent: Agent, folder: &Path) -> Result<PathBuf, String> {
    let (name, place, mut logs) = match agent {
        Agent::ClaudeCode => {
            let projects = claude_code_home()?.join("projects");
            ("Claude Code", projects.clone(), claude_code_logs(&projects, folder))
        }
        Agent::Codex => {
            let sessions = agent_home("CODEX_HOME", ".codex")?.join("sessions");
            ("Codex", sessions.clone(), rollouts_under(&sessions))
        }
        Agent::Pi => {
            let sessions = pi_session_folder(folder)?;
            ("pi", sessions.clone(), logs_in(&sessions))
        }
    };
    logs.sort_by_cached_key(|log| (log.metadata().and_then(|file| file.modified()).ok(), log.clone()));
    // Different folders can share a place for their logs, so each log is asked which folder it is for.
    let is_for_folder = |log: &PathBuf| started_in(log).is_some_and(|other| is_same_folder(&other, folder));
    logs.into_iter().rfind(is_for_folder).ok_or_else(|| {
        let (folder, place) = (folder.display(), place.display());
        format!("{name} has no log for {folder} in {place}. Run this where the agent was started, or name a file.")
    })
}

/// The session that a running Claude Code is in now, from the note that it keeps under its process id. A note that is
/// for another folder was left by an earlier process with the same id.
#[cfg(unix)]
pub fn claude_code_session(process_id: u32, folder: &Path) -> Option<String> {
    let path = claude_code_home().ok()?.join("sessions").join(format!("{process_id}.json"));
    let note: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    note["sessionId"]
        .as_str()
        .filter(|_| note["cwd"].as_str().is_some_and(|cwd| is_same_folder(cwd.as_ref(), folder)))
        .map(str::to_owned)
}

fn claude_code_home() -> Result<PathBuf, String> {
    agent_home("CLAUDE_CONFIG_DIR", ".claude")
}

fn claude_code_logs(projects: &Path, folder: &Path) -> Vec<PathBuf> {
    let is_plain = |unit: u16| char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric);
    let usual_name: String = folder
        .to_string_lossy()
        .encode_utf16()
        .take(LONGEST_PROJECT_NAME)
        .map(|unit| is_plain(unit).unwrap_or('-'))
        .collect();
    let chosen_name = env::var("CLAUDE_CODE_PROJECT_DIR_NAME").ok();
    let may_be_ours = |project: &PathBuf| {
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        name.get(..LONGEST_PROJECT_NAME).unwrap_or(&name) == usual_name || chosen_name.as_deref() == Some(&name)
    };
    entries(projects).filter(may_be_ours).flat_map(|project| logs_in(&project)).collect()
}

/// Follows pi's own order: its variable, the project's settings, the user's settings, and then its usual place.
fn pi_session_folder(folder: &Path) -> Result<PathBuf, String> {
    if let Some(chosen) = path_in_variable("PI_CODING_AGENT_SESSION_DIR") {
        return Ok(chosen);
    }
    let home = agent_home("PI_CODING_AGENT_DIR", ".pi/agent")?;
    let setting = |settings_folder: PathBuf| {
        let settings: Value = serde_json::from_slice(&fs::read(settings_folder.join("settings.json")).ok()?).ok()?;
        Some(folder.join(expand_tilde(settings["sessionDir"].as_str().filter(|path| !path.is_empty())?.into())))
    };
    let name = folder.to_string_lossy().trim_start_matches(['/', '\\']).replace(['/', '\\', ':'], "-");
    let usual = home.join("sessions").join(format!("--{name}--"));
    Ok(setting(folder.join(".pi")).or_else(|| setting(home)).unwrap_or(usual))
}

fn agent_home(variable: &str, usual: &str) -> Result<PathBuf, String> {
    let home = path_in_variable(variable).or_else(|| Some(env::home_dir()?.join(usual)));
    home.ok_or_else(|| format!("There is no home folder to look in. Set {variable}, or name a file."))
}

fn path_in_variable(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(|path| expand_tilde(path.into()))
}

fn expand_tilde(path: PathBuf) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    in_home.unwrap_or(path)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn logs_in(folder: &Path) -> Vec<PathBuf> {
    entries(folder).filter(|path| path.extension().is_some_and(|ending| ending == "jsonl") && path.is_file()).collect()
}

/// The first folder that a log names. A subagent's log counts as naming none, since it is not the user's conversation.
fn started_in(log: &Path) -> Option<PathBuf> {
    let file = File::open(log).ok()?;
    let is_packed = log.extension().is_some_and(|ending| ending == "zst");
    let bytes: Box<dyn Read> = if is_packed { Box::new(zstd::Decoder::new(file).ok()?) } else { Box::new(file) };
    let lines = BufReader::new(bytes.take(MOST_HEAD_BYTES)).split(b'\n').map_while(Result::ok);
    for line in lines.filter_map(|line| serde_json::from_slice::<Value>(&line).ok()) {
        if let Some(folder) = line["cwd"].as_str().or(line["payload"]["cwd"].as_str()) {
            let is_subagent = line["isSidechain"] == true || line["payload"]["source"].get("subagent").is_some();
            return (!is_subagent).then(|| folder.into());
        }
    }
    None
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
