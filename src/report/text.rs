//! The `text` of each report: plain lines of at most about 80 columns, for a monospaced font.

use crate::api::{
    Basis, Budget, ContextDetailResult, ContextListResult, FileShare, LastCompaction, MessageShare, Share,
    StatusResult, SummarySource, Tokens, Trigger, WindowSource,
};
use crate::text::{one_line, thousands};

const GAUGE_CELLS: u64 = 60;
const BAR_CELLS: u64 = 16;
/// How many rows a ranking has. The result's fields hold the rest.
const RANKED: usize = 5;
const LEAST_PERCENT_RANKED: u64 = 5;

pub fn status(status: &StatusResult) -> String {
    if let Some(server) = &status.server {
        return format!("compactd {}\nStore: {}\nSessions: {}", server.version, server.store, server.sessions);
    }
    let name = |name: &String| one_line(name, 200);
    let at_work = if status.compacting == Some(true) { " (writing now)" } else { "" };
    let lines = [
        status.session_id.as_ref().map(|id| format!("🧵 Session: {}", name(id))),
        status.model.as_ref().map(|model| format!("🧠 Model: {}", name(model))),
        status.tokens.map(|tokens| format!("📚 Context: {}", usage(tokens, status.budget))),
        status
            .unseen_tokens
            .map(|tokens| format!("   Of that, billed but not in the transcript: {}", thousands(tokens))),
        status.budget.zip(status.window_source).map(|(budget, source)| {
            let (window, threshold) = (thousands(budget.window), thousands(budget.threshold));
            format!("📐 Window: {window}, {}; compacts above {threshold}", window_source(source))
        }),
        (status.messages.zip(status.live_messages))
            .map(|(all, live)| format!("💬 Messages: {} stored, {} in the prompt", thousands(all), thousands(live))),
        status.summarizer.as_ref().map(|summarizer| match summarizer.as_str() {
            "digest" => "📝 Summariser: digest (no model)".to_owned(),
            _ => format!("📝 Summariser: {}{at_work}", name(summarizer)),
        }),
        status.compactions.map(|count| format!("🧹 Compactions: {count}")),
        status.last_compaction.as_ref().map(|last| format!("   Last: {}, {}", time(last.time_ms), compaction(last))),
        status.last_failure.as_ref().map(|failure| {
            let (when, cause) = (time(failure.time_ms), failure.cause.describe());
            let (summarizer, message) = (name(&failure.summarizer), one_line(&failure.message, 300));
            format!("❗ Last failure: {when}, {summarizer} ({cause})\n   {message}")
        }),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn window_source(source: WindowSource) -> &'static str {
    match source {
        WindowSource::Host => "as the session states",
        WindowSource::Config => "from the config",
        WindowSource::Catalogue => "from the catalogue",
        WindowSource::Server => "as the local server has loaded",
        WindowSource::Error => "learned from a provider's error",
    }
}

/// Such as `9,000 → 2,000 tokens (threshold, digest)`.
pub fn compaction(last: &LastCompaction) -> String {
    let trigger = match last.trigger {
        Trigger::Manual => "manual",
        Trigger::Threshold => "threshold",
        Trigger::Overflow => "overflow",
    };
    let writer = match last.summary_source {
        SummarySource::Model => last.summarizer.as_deref().unwrap_or("model"),
        SummarySource::Deterministic => "digest",
    };
    let notes: Vec<&str> = [trigger, writer].into_iter().chain(last.reason.as_deref()).collect();
    format!("{} ({})", change(last.tokens_before, last.tokens_after), one_line(&notes.join(", "), 200))
}

pub fn change(tokens_before: u64, tokens_after: u64) -> String {
    format!("{} → {} tokens", thousands(tokens_before), thousands(tokens_after))
}

pub fn time(time_ms: u64) -> String {
    let time = i64::try_from(time_ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    time.unwrap_or(jiff::Timestamp::MAX).strftime("%F %R UTC").to_string()
}

pub fn list(list: &ContextListResult) -> String {
    let total = list.tokens.total;
    paragraphs([
        overview(list.tokens, list.budget),
        table("What fills it", total, list.sections.iter().map(section_row)),
        table("Injected files", total, list.files.iter().map(file_row)),
    ])
}

pub fn detail(detail: &ContextDetailResult) -> String {
    let total = detail.tokens.total;
    let sections = detail.sections.iter().filter(|section| section.name != "history");
    let mut kinds: Vec<Row> = sections.chain(&detail.roles).map(section_row).collect();
    kinds.sort_by_key(|&(tokens, _)| std::cmp::Reverse(tokens));
    let named = |share: &Share| (share.tokens, one_line(&share.name, 40));
    let compactable = match detail.compactable_tokens {
        0 => String::new(),
        tokens => format!("A compaction now would replace {} tokens with a summary.\n", thousands(tokens)),
    };
    paragraphs([
        overview(detail.tokens, detail.budget),
        table("What fills it", total, kinds),
        ranking("Calls and results, by tool", total, detail.tools.iter().map(named)),
        ranking("Tool definitions", total, detail.tool_schemas.iter().map(named)),
        ranking("Injected files", total, detail.files.iter().map(file_row)),
        table("Largest messages", total, detail.largest.iter().take(RANKED).map(message_row)),
        format!("{compactable}→ {}", detail.advice),
    ])
}

/// How full the window is, on one line.
pub fn headline(tokens: Tokens, budget: Option<Budget>) -> String {
    let limit = budget.map(|budget| match tokens.total.checked_sub(budget.window) {
        Some(excess @ 1..) => format!(", {} too many", thousands(excess)),
        _ => format!(", compacts above {}", thousands(budget.threshold)),
    });
    format!("Context: {}{}", usage(tokens, budget), limit.unwrap_or_default())
}

fn usage(tokens: Tokens, budget: Option<Budget>) -> String {
    let total = format!("{}{}", if tokens.basis == Basis::Measured { "" } else { "~" }, thousands(tokens.total));
    match budget {
        Some(Budget { window, .. }) => {
            format!("{total} of {} tokens ({})", thousands(window), percent(tokens.total, window))
        }
        None => format!("{total} tokens, in a window of unknown size"),
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    match part * 100 / whole.max(1) {
        0 if part > 0 => "<1%".to_owned(),
        percent => format!("{percent}%"),
    }
}

/// What people call a section, or a role of the history.
pub fn section_title(name: &str) -> &str {
    match name {
        "system" => "system prompt",
        "files" => "injected files",
        "tools" => "tool definitions",
        "unseen" => "billed, not in transcript",
        "user" => "user messages",
        "assistant" => "assistant replies",
        "note" => "host notes",
        name => name,
    }
}

fn overview(tokens: Tokens, budget: Option<Budget>) -> String {
    let gauge = budget.map(|budget| {
        let cell_of = |tokens: u64| tokens.saturating_mul(GAUGE_CELLS).div_ceil(budget.window.max(1));
        let cell = |cell| match cell {
            _ if cell == cell_of(budget.threshold) => '│',
            _ if cell <= cell_of(tokens.total) => '█',
            _ => '░',
        };
        std::iter::once('\n').chain((1..=GAUGE_CELLS).map(cell)).collect::<String>()
    });
    headline(tokens, budget) + &gauge.unwrap_or_default()
}

/// Tokens, and a label on one line.
type Row = (u64, String);

fn section_row(share: &Share) -> Row {
    (share.tokens, section_title(&share.name).to_owned())
}

fn file_row(file: &FileShare) -> Row {
    let cut = if file.truncated { format!("cut to {} of ", thousands(file.injected_chars)) } else { String::new() };
    (file.tokens, format!("{} ({cut}{} characters)", one_line(&file.name, 40), thousands(file.raw_chars)))
}

fn message_row(message: &MessageShare) -> Row {
    let subject = message.tool.as_deref().unwrap_or(message.role);
    (message.tokens, one_line(&format!("#{} {subject}: {}", message.seq, message.preview), 44))
}

/// Lists the largest rows, and one row for all the others. Returns nothing if together they are too small to matter.
fn ranking(title: &str, total: u64, rows: impl Iterator<Item = Row>) -> String {
    let sum = |rows: &[Row]| rows.iter().map(|(tokens, _)| tokens).sum::<u64>();
    let mut rows: Vec<Row> = rows.collect();
    if sum(&rows) * 100 < total * LEAST_PERCENT_RANKED {
        return String::new();
    }
    rows.sort_by_key(|&(tokens, _)| std::cmp::Reverse(tokens));
    if rows.len() > RANKED + 1 {
        let others = rows.split_off(RANKED);
        rows.push((sum(&others), format!("{} others", others.len())));
    }
    table(title, total, rows)
}

/// The label comes last, so the columns line up whatever its script.
fn table(title: &str, total: u64, rows: impl IntoIterator<Item = Row>) -> String {
    let row = |(tokens, label): Row| {
        let (cells, bar) = (BAR_CELLS as usize, bar(tokens, total));
        format!("\n{:>9} {:>4} {bar:<cells$} {label}", thousands(tokens), percent(tokens, total))
    };
    let rows: String = rows.into_iter().filter(|&(tokens, _)| tokens > 0).map(row).collect();
    if rows.is_empty() { rows } else { format!("{title}{rows}") }
}

fn bar(part: u64, whole: u64) -> String {
    let eighths = (part * BAR_CELLS * 8).div_ceil(whole.max(1)) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

pub fn paragraphs(paragraphs: impl IntoIterator<Item = String>) -> String {
    paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n")
}
