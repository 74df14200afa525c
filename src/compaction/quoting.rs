//! Keeps quoted text from closing its wrapper, or from passing for someone else's words.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::tokens;

/// Stands where some of a text is left out.
pub const GAP: &str = " […] ";

/// The start of any tag that a summary or a summariser's prompt uses.
static OUR_TAGS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)<(\s*/?\s*(?:conversation-summary|user-message|program-message|recalled|transcript|turn|earlier-summary|notes))")
        .expect("the pattern compiles")
});

/// The text with each of our tags made harmless.
pub fn defuse(text: &str) -> Cow<'_, str> {
    OUR_TAGS.replace_all(text, "‹$1")
}

/// A suffix for our tags that none of `texts` has, for text that has to stay word for word.
pub fn unused_suffix<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    let with_tags: Vec<&str> = texts.filter(|text| OUR_TAGS.is_match(text)).collect();
    // The suffix is a hash of the texts, so none of them can contain it.
    if with_tags.is_empty() {
        String::new()
    } else {
        format!("-{:x}", xxhash_rust::xxh3::xxh3_64(with_tags.concat().as_bytes()) >> 16)
    }
}

/// The text if it has at most `most` tokens, and otherwise its two ends.
pub fn clip(text: &str, most: u64) -> Cow<'_, str> {
    if tokens::head_within(text, most).len() == text.len() {
        return text.into();
    }
    let room = most.saturating_sub(3);
    let head = tokens::head_within(text, room * 3 / 4);
    format!("{head}{GAP}{}", tokens::tail_within(&text[head.len()..], room / 4)).into()
}

/// A text with its later lines indented and its blank ones gone, so that none can pass for the start of another entry.
pub fn indented(text: &str) -> String {
    let lines = text.split(['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']);
    lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n  ")
}
