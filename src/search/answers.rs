//! The answers of the recall tools, as the model reads them.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::{Hit, TextRange};
use crate::context::recall_tools::{GET, SEARCH};
use crate::log::Handle;
use crate::message::{Kind, Parsed, Part, Role};

pub const NOTHING_FOUND: &str = "No earlier message matches. Try other words, or a shorter part of the name.";
pub const FOUND: &str = "Excerpts, best first. To read on, call history_get with the handle and the offset.";

/// The answer of [`GET`].
pub fn fetched(handle: Handle, role: Role, range: &TextRange) -> String {
    let TextRange { offset, text, total_length, .. } = range;
    let more = range.next_offset.map(|next| {
        format!(
            "\n[This was characters {offset} to {next} of {total_length}. For more, call again with offset {next}.]"
        )
    });
    format!("{handle} ({}):\n{text}{}", role.name(), more.unwrap_or_default())
}

/// One hit in the answer of [`SEARCH`]. It takes one line, so no excerpt can pass for another hit.
pub fn excerpt(handle: Handle, hit: &Hit) -> String {
    let words: Vec<&str> = hit.snippet.split_whitespace().collect();
    format!("\n{handle} ({}, offset {}): {}", hit.role, hit.offset, words.join(" "))
}

/// A message's readable text, with spaces in place of the recall tools' calls and answers, which only echo originals.
pub fn searchable(parsed: &Parsed) -> String {
    let mut text = parsed.readable();
    for part in parsed.parts.iter().filter(|part| is_recall(part)) {
        let echo = Parsed { parts: vec![part.clone()], ..parsed.clone() }.readable();
        text = text.replacen(&echo, &" ".repeat(echo.chars().count()), 1);
    }
    text
}

/// In most formats a result does not name its tool, so an answer is known by how it starts.
fn is_recall(part: &Part) -> bool {
    static FETCHED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(prev[0-9]*)?#[0-9]+ \([a-z]+\):\n").expect("the pattern is valid"));
    let is_answer = |text: &str| text.starts_with(FOUND) || text == NOTHING_FOUND || FETCHED.is_match(text);
    [GET, SEARCH].contains(&part.id_and_name().1) || (matches!(part.kind, Kind::Result { .. }) && is_answer(&part.text))
}
