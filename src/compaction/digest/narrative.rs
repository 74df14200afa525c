//! Shrinks a narrative that is too long for its room, such as an imported agent's own summary in a handoff note.

use std::sync::LazyLock;

use regex::Regex;

use crate::compaction::quoting::clip;
use crate::tokens::count;

/// A Markdown heading, a line in bold, or a numbered title such as `7. Pending Tasks:`.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:#{1,3} .*|\*\*[^*\n]{1,60}\*\*:?|[0-9]{1,2}\. [^\n]{1,60}:[* ]*)\r?$")
        .expect("the pattern compiles")
});
const ABOUT_WHAT_REMAINS: [&str; 7] = ["pending", "next", "current", "remaining", "todo", "to do", "in progress"];
/// A section about what remains to be done gets this many times the room of another.
const URGENT_SHARES: u64 = 3;

/// Cuts the longest sections first, so that each keeps something and a short one stays whole.
pub fn shrink(text: &str, most: u64) -> String {
    if count(text) <= most {
        return text.to_owned();
    }
    let mut starts: Vec<usize> =
        [0].into_iter().chain(HEADING.find_iter(text).map(|heading| heading.start())).chain([text.len()]).collect();
    starts.dedup();
    let sections: Vec<&str> = starts.windows(2).map(|pair| text[pair[0]..pair[1]].trim()).collect();
    let sizes: Vec<(u64, u64)> = sections.iter().map(|section| (count(section) + 1, shares(section))).collect();
    let taken_at = |level: u64| sizes.iter().map(|&(tokens, shares)| tokens.min(level * shares)).sum::<u64>();
    let levels: Vec<u64> = (0..=most).collect();
    let level = levels.partition_point(|&level| taken_at(level) <= most).saturating_sub(1) as u64;
    if level < 10 {
        return clip(text, most).into_owned();
    }
    sections.iter().map(|section| clip(section, level * shares(section) - 1)).collect::<Vec<_>>().join("\n")
}

fn shares(section: &str) -> u64 {
    let title = section.lines().next().unwrap_or_default().to_lowercase();
    if ABOUT_WHAT_REMAINS.iter().any(|word| title.contains(word)) { URGENT_SHARES } else { 1 }
}
