//! What a summariser is told. The wording is in `prompts/`.

use crate::config::{CompactionSettings, IdentifierPolicy, SummaryMode};

pub const MEMORY_FLUSH: &str = include_str!("prompts/memory.md");
/// A memory flush that has nothing to keep answers this.
pub const NO_REPLY: &str = "NO_REPLY";
const HEADINGS: &str = include_str!("prompts/headings.md");

/// Whether a call writes the summary itself, or notes on one of several chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Part,
    Whole,
}

/// The headings that a step's answer must have.
pub fn headings(settings: &CompactionSettings, step: Step) -> Vec<&'static str> {
    let are_required = step == Step::Whole && settings.mode == SummaryMode::Safeguard;
    HEADINGS.lines().filter_map(|line| line.strip_prefix("## ")).filter(|_| are_required).collect()
}

pub fn system(settings: &CompactionSettings, step: Step, focus: Option<&str>, max_tokens: u64) -> String {
    // Models overshoot, and names take several tokens each, so ask for far fewer words than there are tokens.
    let words = (max_tokens * 35 / 100).to_string();
    let paragraphs = [
        Some(include_str!("prompts/summary.md").replace("{words}", &words)),
        (step == Step::Part).then(|| include_str!("prompts/part.md").to_owned()),
        (!headings(settings, step).is_empty()).then(|| HEADINGS.to_owned()),
        match settings.identifier_policy {
            IdentifierPolicy::Strict => Some(include_str!("prompts/identifiers.md").to_owned()),
            IdentifierPolicy::Custom => settings.identifier_instructions.clone(),
            IdentifierPolicy::Off => None,
        },
        focus.map(|focus| format!("The user asks you to focus on this: {focus}")),
    ];
    paragraphs.iter().flatten().map(|paragraph| paragraph.trim()).collect::<Vec<_>>().join("\n\n")
}

/// A chunk with the request after it, where a model that has read a lot still heeds it.
pub fn request(chunk: &str, rejected_because: Option<&str>) -> String {
    let correction =
        rejected_because.map(|fault| format!(" Your last attempt was rejected, because {fault}. Avoid that."));
    format!("<transcript>\n{chunk}\n</transcript>\n\nNow write it, as instructed.{}", correction.unwrap_or_default())
}
