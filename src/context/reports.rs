//! The `text` of each report.

use std::fmt::Write;

use crate::api::{Basis, Budget, ContextDetailResult, ContextListResult, FileShare, Share, StatusResult, Tokens};
use crate::message::text::{one_line, thousands};

pub fn status(status: &StatusResult) -> String {
    let mut lines = Vec::new();
    if let Some(server) = &status.server {
        lines.push(format!("compactd {}\nStore: {}\nSessions: {}", server.version, server.store, server.sessions));
    }
    lines.extend(status.model.as_ref().map(|model| format!("🧠 Model: {}", one_line(model, 200))));
    lines.extend(status.tokens.map(|tokens| format!("📚 Context: {}", usage(tokens, status.budget))));
    lines.extend(
        status
            .messages
            .zip(status.live_messages)
            .map(|(all, live)| format!("💬 Messages: {} stored, {} in the prompt", thousands(all), thousands(live))),
    );
    lines.extend(status.compactions.map(|count| format!("🧹 Compactions: {count}")));
    lines.extend(
        status.last_compaction.as_ref().map(|last| {
            format!("   Last: {} → {} tokens", thousands(last.tokens_before), thousands(last.tokens_after))
        }),
    );
    let at_work = if status.compacting == Some(true) { " (writing now)" } else { "" };
    lines.extend(status.summarizer.as_ref().map(|name| format!("📝 Summariser: {}{at_work}", one_line(name, 200))));
    lines.extend(
        status.last_failure.as_ref().map(|failure| format!("⚠️ Last failure: {}", one_line(&failure.message, 300))),
    );
    lines.join("\n")
}

pub fn list(list: &ContextListResult) -> String {
    overview(list.tokens, list.budget, &list.sections, &list.files)
}

pub fn detail(detail: &ContextDetailResult) -> String {
    let mut text = overview(detail.tokens, detail.budget, &detail.sections, &detail.files);
    text += &table("History by role", &detail.roles);
    text += &table("History by tool", &detail.tools);
    text += &table("Tool definitions", &detail.tool_schemas);
    let largest = detail
        .largest
        .iter()
        .map(|message| Share { name: format!("#{} {}", message.seq, message.role), tokens: message.tokens });
    text += &table("Largest messages", &largest.collect::<Vec<_>>());
    text + "\n\n" + &detail.advice
}

fn overview(tokens: Tokens, budget: Option<Budget>, sections: &[Share], files: &[FileShare]) -> String {
    let mut text = format!("Context: {}{}", usage(tokens, budget), table("Sections", sections));
    for file in files {
        let (name, injected, raw) =
            (one_line(&file.name, 80), thousands(file.injected_chars), thousands(file.raw_chars));
        let _ = write!(text, "\nFile {name}: {injected} of {raw} characters");
    }
    text
}

fn usage(tokens: Tokens, budget: Option<Budget>) -> String {
    let total = format!("{}{}", if tokens.basis == Basis::Measured { "" } else { "~" }, thousands(tokens.total));
    match budget {
        Some(budget) => {
            format!("{total} of {} tokens ({}%)", thousands(budget.window), tokens.total * 100 / budget.window.max(1))
        }
        None => format!("{total} tokens, in a window of unknown size"),
    }
}

fn table(title: &str, shares: &[Share]) -> String {
    let rows = shares.iter().filter(|share| share.tokens > 0).take(8);
    let rows: String =
        rows.map(|share| format!("\n  {:>9}  {}", thousands(share.tokens), one_line(&share.name, 60))).collect();
    if rows.is_empty() { rows } else { format!("\n\n{title}{rows}") }
}
