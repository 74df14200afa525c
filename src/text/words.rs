//! Splits text into words, in any script.

use unicode_normalization::char::is_combining_mark;

/// Anything longer is an id, which has neither parts nor an ending.
pub const LONGEST_WORD: usize = 40;

/// Passes each word to `visit`, with its byte offset. Words overlap: `readFile` is also `read` and `File`.
pub fn each_word<'a>(text: &'a str, mut visit: impl FnMut(usize, &'a str)) {
    let mut start = 0;
    while let Some(skipped) = first_letter_or_digit(&text[start..]) {
        start += skipped;
        let rest = &text[start..];
        // Most words are in ASCII throughout, and reading those as bytes is several times faster.
        let ascii_length = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let unspaced = ascii_length == 0 && rest.starts_with(is_unspaced);
        let belongs = |c: char| (c.is_alphanumeric() && is_unspaced(c) == unspaced) || is_mark(c);
        let length = match rest.as_bytes().get(ascii_length) {
            Some(next) if !next.is_ascii() => rest.find(|c| !belongs(c)).unwrap_or(rest.len()),
            _ => ascii_length,
        };
        let run = &rest[..length];
        let visit_in_run = |at, word| visit(start + at, word);
        if unspaced {
            each_pair(run, visit_in_run)
        } else {
            each_hump(run, visit_in_run)
        }
        start += run.len();
    }
}

fn first_letter_or_digit(text: &str) -> Option<usize> {
    let at = text.bytes().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())?;
    if text.as_bytes()[at].is_ascii() { Some(at) } else { Some(at + text[at..].find(char::is_alphanumeric)?) }
}

/// A word, and its parts if it is in camel case.
fn each_hump<'a>(word: &'a str, mut visit: impl FnMut(usize, &'a str)) {
    visit(0, word);
    let bytes = word.as_bytes();
    let has_hump = bytes[1..].iter().any(u8::is_ascii_uppercase);
    if !has_hump || bytes.len() > LONGEST_WORD || !bytes.iter().all(u8::is_ascii_alphabetic) {
        return;
    }
    let mut start = 0;
    for at in (1..bytes.len()).filter(|&at| bytes[at - 1].is_ascii_lowercase() && bytes[at].is_ascii_uppercase()) {
        visit(start, &word[start..at]);
        start = at;
    }
    if start > 0 {
        visit(start, &word[start..]);
    }
}

/// Where no space shows the words, each character may be one, and so may each pair of neighbours.
fn each_pair<'a>(run: &'a str, mut visit: impl FnMut(usize, &'a str)) {
    let ends = run.char_indices().skip(1).filter(|&(_, c)| !is_mark(c)).map(|(at, _)| at).chain([run.len()]);
    let (mut previous, mut start) = (None, 0);
    for end in ends {
        if let Some(previous) = previous {
            visit(previous, &run[previous..end]);
        }
        visit(start, &run[start..end]);
        (previous, start) = (Some(start), end);
    }
}

/// Part of the character before it. Half-width katakana has voicing marks that Unicode counts as letters.
fn is_mark(c: char) -> bool {
    !c.is_ascii() && (is_combining_mark(c) || matches!(c, '\u{FF9E}' | '\u{FF9F}'))
}

/// Chinese, Thai, Lao, Burmese, Khmer and Japanese; and Korean, which joins particles to its words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
        || matches!(c, '\u{0E00}'..='\u{0EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}')
        || matches!(c, '\u{3005}'..='\u{30FF}' | '\u{FF66}'..='\u{FF9F}' | '\u{AC00}'..='\u{D7AF}')
}
