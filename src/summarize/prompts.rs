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
    if are_required { turn_headings() } else { Vec::new() }
}

/// The headings that the answer to [`turn`] must have in any mode. They show that the model wrote a summary, and did
/// not simply carry on with the conversation.
pub fn turn_headings() -> Vec<&'static str> {
    HEADINGS.lines().filter_map(|line| line.strip_prefix("## ")).collect()
}

/// The system prompt for a transcript. It `has_tail` if later messages stay in the prompt after the summary.
pub fn system(
    settings: &CompactionSettings,
    step: Step,
    focus: Option<&str>,
    has_tail: bool,
    max_tokens: u64,
) -> String {
    let paragraphs = [
        Some(include_str!("prompts/summary.md")),
        (step == Step::Part).then_some(include_str!("prompts/part.md")),
        (step == Step::Whole && has_tail).then_some(include_str!("prompts/tail.md")),
        (!headings(settings, step).is_empty()).then_some(HEADINGS),
    ];
    instructions(paragraphs.into_iter().flatten(), settings, focus, max_tokens)
}

/// The turn that asks the conversation's own model for a summary of what it has just read.
pub fn turn(settings: &CompactionSettings, focus: Option<&str>, max_tokens: u64) -> String {
    instructions([include_str!("prompts/turn.md"), HEADINGS].into_iter(), settings, focus, max_tokens)
}

/// Joins the `opening` paragraphs, and adds what the settings and the user ask for.
fn instructions<'a>(
    opening: impl Iterator<Item = &'a str>,
    settings: &CompactionSettings,
    focus: Option<&str>,
    max_tokens: u64,
) -> String {
    // Models overshoot, and names take several tokens each, so ask for far fewer words than there are tokens.
    let words = (max_tokens * 35 / 100).to_string();
    let identifiers = match settings.identifier_policy {
        IdentifierPolicy::Strict => Some(include_str!("prompts/identifiers.md").to_owned()),
        IdentifierPolicy::Custom => settings.identifier_instructions.clone(),
        IdentifierPolicy::Off => None,
    };
    let focus = focus.map(|focus| format!("The user asks you to focus on this: {focus}"));
    let paragraphs = opening.map(|paragraph| paragraph.replace("{words}", &words)).chain(identifiers).chain(focus);
    paragraphs.map(|paragraph| paragraph.trim().to_owned()).collect::<Vec<_>>().join("\n\n")
}

/// A chunk with the request after it, where a model that has read a lot still heeds it.
pub fn request(chunk: &str, rejected_because: Option<&str>) -> String {
    let correction =
        rejected_because.map(|fault| format!(" Your last attempt was rejected, because {fault}. Avoid that."));
    format!("<transcript>\n{chunk}\n</transcript>\n\nNow write it, as instructed.{}", correction.unwrap_or_default())
}
