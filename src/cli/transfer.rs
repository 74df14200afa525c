//! `import` and `export`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::ProgressBar;

use super::app::{App, SessionArg, until_interrupted};
use super::screen::{self, Outcome, Stop, count};
use crate::api::ImportParams;
use crate::message::Format;
use crate::tokens;
use crate::transcript::locate::{Agent, newest_log};
use crate::transcript::{self, Progress};

/// Which transcript to read, and the facts that the file itself may lack.
#[derive(Args)]
pub struct TranscriptArgs {
    /// A pi, OpenClaw, Claude Code or Codex log, a list of messages, a request body or an export. `-` reads stdin
    #[arg(required_unless_present = "agent")]
    file: Option<PathBuf>,
    /// In place of a file, the newest log that this agent has written for the current folder
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    agent: Option<Agent>,
    /// The model's window, if not the one that the file, the config or the catalogue gives
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u64).range(1..=u32::MAX.into()))]
    pub window: Option<u64>,
    /// The model as provider/id, in place of the file's
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The format of a list of messages whose content does not show it, such as openai-chat
    #[arg(long, value_name = "NAME", value_parser = |name: &str| serde_json::from_value::<Format>(name.into()))]
    pub format: Option<Format>,
}

impl TranscriptArgs {
    /// The transcript, and its path unless it is stdin.
    pub fn open(&self) -> Outcome<(File, Option<PathBuf>)> {
        let path = match self.agent {
            Some(agent) => {
                let log = newest_log(agent, &std::env::current_dir()?)?;
                screen::note(&format!("Reading {}", log.display()));
                log
            }
            None => self.file.clone().expect("clap demands a file where there is no agent"),
        };
        if path == Path::new("-") {
            return Ok((transcript::spool(io::stdin())?, None));
        }
        Ok((transcript::open_file(&path)?, Some(path)))
    }
}

pub fn show_progress(bar: &ProgressBar, Progress { done, total }: Progress) {
    bar.set_length(total);
    bar.set_position(done);
}

/// Store a transcript as a session. Importing it again adds only what is new
#[derive(Args)]
#[command(after_help = "\
Examples:
  compactd import --agent claude-code
  compactd import run.jsonl --session run
  compactd import messages.json --model ollama/qwen3 --window 32768")]
pub struct Import {
    #[command(flatten)]
    transcript: TranscriptArgs,
    /// The session's id. By default the file's own
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// If the user went back in the agent, rewind the session and follow the new branch, instead of failing
    #[arg(long)]
    rewind: bool,
}

impl Import {
    pub async fn run(self, app: &App) -> Outcome {
        tokens::preload();
        let ((source, path), bar) = (self.transcript.open()?, screen::progress());
        let TranscriptArgs { window, model, format, .. } = self.transcript;
        let (session_id, rewind) = (self.session, Some(self.rewind));
        let params =
            ImportParams { path, session_id, format, model, context_window: window, rewind, ..Default::default() };
        let result = app.engine.import_from(source, params, move |progress| show_progress(&bar, progress)).await?;
        app.answer(&result, &result.text)
    }
}

/// Write a session's whole log as JSON lines, which `import` reads back
#[derive(Args)]
#[command(
    after_help = "Examples:\n  compactd export run --output run.export.jsonl\n  compactd export run | gzip > run.jsonl.gz"
)]
pub struct Export {
    #[command(flatten)]
    session: SessionArg,
    /// Write it to this new file, and not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub async fn run(self, app: &App) -> Outcome {
        let id = self.session.id(app).await?;
        let Some(path) = self.output else {
            let stdout = screen::raw_stdout().ok_or_else(|| Stop::failed("Pass --output FILE, or redirect stdout."))?;
            return match app.engine.export_to(&id, stdout, |_| {}).await {
                Err(error) if error.details.get("brokenPipe") == Some(&true.into()) => Err(Stop::ClosedPipe),
                outcome => {
                    outcome?.warnings.iter().for_each(|warning| screen::note(warning));
                    Ok(())
                }
            };
        };
        let bar = screen::progress();
        let export = app.engine.export_to_file(&id, &path, move |progress| show_progress(&bar, progress));
        let result = until_interrupted(async { Ok(export.await?) }).await?;
        result.warnings.iter().for_each(|warning| screen::note(warning));
        app.answer(&result, &format!("Exported {} to {}.", count(result.messages, "message"), path.display()))
    }
}
