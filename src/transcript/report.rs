//! Tells the user what an import did.

use super::steps::Skipped;
use crate::api::{ImportResult, SkippedLines};
use crate::text::{one_line, thousands};

const MOST_CAUSES: usize = 20;
const MOST_LINES: usize = 100;
const LINES_IN_TEXT: usize = 8;

/// Counts a skipped line under its cause. The list stays small, however many lines are skipped.
pub fn note_skipped(list: &mut Vec<SkippedLines>, Skipped { line, mut cause, .. }: Skipped) {
    if list.len() >= MOST_CAUSES && list.iter().all(|known| known.cause != cause) {
        cause = "for other causes".to_owned();
    }
    let index = list.iter().position(|known| known.cause == cause).unwrap_or_else(|| {
        list.push(SkippedLines { cause, count: 0, lines: Vec::new() });
        list.len() - 1
    });
    list[index].count += 1;
    if list[index].lines.len() < MOST_LINES {
        list[index].lines.push(line);
    }
}

pub fn describe_skipped(skipped: &SkippedLines) -> String {
    let shown: Vec<String> = skipped.lines.iter().take(LINES_IN_TEXT).map(u64::to_string).collect();
    let more = match skipped.count - shown.len() as u64 {
        0 => String::new(),
        more => format!(" and {} more", thousands(more)),
    };
    format!("Skipped line{} {}{more}: {}", plural(skipped.count), shown.join(", "), skipped.cause)
}

pub fn describe_rewind(messages: u64, to: u64) -> String {
    let (count, plural) = (thousands(messages), plural(messages));
    format!("Rewound {count} message{plural} after #{to}, which the file no longer has in that form.")
}

pub fn describe(result: &ImportResult) -> String {
    let (session, model) = (one_line(&result.session_id, 1024), one_line(&result.model, 200));
    let counted = |count, noun| format!("{} {noun}{}", thousands(count), plural(count));
    let mut stored = counted(result.added, if result.created { "message" } else { "new message" });
    if result.compactions > 0 {
        stored = format!("{stored} and {}", counted(result.compactions, "compaction"));
    }
    let opening = match result.added + result.compactions {
        0 if !result.created => format!("Session {session} already has all of this file's messages."),
        _ => format!("Imported {stored} from {} into session {session} ({model}).", result.kind.describe()),
    };
    let lines = [opening].into_iter().chain(result.skipped.iter().map(describe_skipped)).chain(result.warnings.clone());
    lines.collect::<Vec<_>>().join("\n")
}

fn plural(count: u64) -> &'static str {
    if count == 1 { "" } else { "s" }
}
