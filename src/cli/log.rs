//! `log`: what was done to a session, and why.

use std::time::Duration;

use clap::Args;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::app::{App, SessionArg};
use super::screen::{self, Outcome, count, name_of};
use crate::api::LastCompaction;
use crate::log::{Decision, Edit, Logged, Seq, ShorteningCause, Verdict};
use crate::report;
use crate::text::{one_line, thousands};

const POLL_PERIOD: Duration = Duration::from_millis(200);

/// List a session's compactions, prunes, flushes, refused requests and failed attempts
#[derive(Args)]
#[command(after_help = "Examples:\n  compactd log run\n  compactd log run --follow --json")]
pub struct Log {
    #[command(flatten)]
    session: SessionArg,
    /// Go on printing entries as they come, until Ctrl-C
    #[arg(short, long)]
    follow: bool,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    time_ms: u64,
    /// The last message that was stored before the decision.
    after_seq: Seq,
    #[serde(rename = "type")]
    kind: &'static str,
    model: Option<String>,
    cause: Option<String>,
    text: String,
}

impl Log {
    pub async fn run(self, app: &App) -> Outcome {
        let (session_id, mut seen) = (self.session.id(app).await?, 0);
        loop {
            let page = app.engine.outlines_after(&session_id, seen).await?;
            match page.last() {
                Some(last) => seen = last.no,
                None if self.follow => tokio::time::sleep(POLL_PERIOD).await,
                None => return Ok(()),
            }
            let lines = page.iter().filter_map(entry).map(|entry| entry.line(app.json));
            let lines: Vec<String> = lines.collect();
            if !lines.is_empty() {
                screen::line(&lines.join("\n"))?;
            }
        }
    }
}

impl Entry {
    fn line(&self, as_json: bool) -> String {
        if as_json {
            return serde_json::to_string(self).expect("our own types serialise");
        }
        let (time, place) = (report::time(self.time_ms), format!("#{}", self.after_seq));
        format!("{time} {place:>6}  {:10}  {}", self.kind, one_line(&self.text, 600))
    }
}

/// Describes a decision from its outline, unless it is of no interest to a person.
fn entry(logged: &Logged) -> Option<Entry> {
    let (kind, model, cause, text) = match &logged.decision {
        Decision::Setup(setup) => {
            let window = setup.context_window.map(|tokens| format!(", with a window of {}", thousands(tokens)));
            ("setup", Some(&setup.model), None, format!("{}{}", setup.model, window.unwrap_or_default()))
        }
        Decision::Compaction(note) if note.is_handoff() => {
            ("handoff", None, None, format!("a note of {}", count(note.summary_tokens, "token")))
        }
        Decision::Compaction(compaction) => {
            let text = report::compaction(&LastCompaction::new(compaction, logged.time_ms));
            ("compaction", compaction.summarizer.as_ref(), Some(name_of(compaction.trigger)), text)
        }
        Decision::Void { .. } => ("void", None, None, "the summary covered a message that was taken back".to_owned()),
        Decision::Draft(draft) => {
            let text = format!("{} summarised up to #{}", draft.summarizer, draft.narrative.through);
            ("summary", Some(&draft.summarizer), None, text)
        }
        Decision::Shortening { cause, edits } => {
            let kind = if *cause == ShorteningCause::Prune { "prune" } else { "cap" };
            (kind, None, Some(name_of(cause)), shortened(edits))
        }
        Decision::Mark { seqs, mark } => ("mark", None, None, format!("{} as {}", handles(seqs), name_of(mark))),
        Decision::Rewind { to } => ("rewind", None, None, format!("to #{to}")),
        Decision::Failure(failure) => {
            let text = format!("{} ({}): {}", failure.summarizer, failure.cause.describe(), failure.message);
            ("failure", Some(&failure.summarizer), Some(name_of(failure.cause)), text)
        }
        Decision::ProviderError { model, class, limit, made_room } => {
            let limit = limit.map(|tokens| format!(", limit {}", thousands(tokens))).unwrap_or_default();
            let outcome = if *made_room { "; room was made" } else { "" };
            ("refusal", Some(model), Some(name_of(class)), format!("{model}: {}{limit}{outcome}", name_of(class)))
        }
        Decision::Flush { model, is_unfinished: false, .. } => {
            ("flush", Some(model), None, format!("{model} was asked for memory notes"))
        }
        Decision::Usage(report) if report.verdict == Verdict::Truncated => {
            let text = format!("{} counted only {} tokens of the prompt", report.model, thousands(report.billed));
            ("truncation", Some(&report.model), None, text)
        }
        Decision::Recall(recall) if !recall.passages.is_empty() => {
            let seqs: Vec<Seq> = recall.passages.iter().map(|passage| passage.seq).collect();
            ("recall", None, None, format!("{} for #{}", handles(&seqs), recall.seq))
        }
        Decision::Recall(_)
        | Decision::Usage(_)
        | Decision::Rewrite(_)
        | Decision::Limits(_)
        | Decision::Flush { .. } => return None,
    };
    Some(Entry { time_ms: logged.time_ms, after_seq: logged.after_seq, kind, model: model.cloned(), cause, text })
}

fn shortened(edits: &[Edit]) -> String {
    let those = |verb: &str, clears: bool| {
        let mut seqs: Vec<Seq> = edits.iter().filter(|edit| edit.clears() == clears).map(|edit| edit.seq).collect();
        seqs.dedup();
        (!seqs.is_empty()).then(|| format!("{verb} {}", handles(&seqs)))
    };
    [those("trimmed", false), those("cleared", true)].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn handles(seqs: &[Seq]) -> String {
    match seqs {
        [first, _, _, _, _, .., last] => format!("{} from #{first} to #{last}", count(seqs.len() as u64, "message")),
        _ => seqs.iter().map(|seq| format!("#{seq}")).collect::<Vec<_>>().join(", "),
    }
}
