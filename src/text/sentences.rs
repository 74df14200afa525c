//! Splits text into the pieces that can be quoted alone.

use std::ops::Range;

/// A shorter sentence, such as a list's number or an abbreviation, goes with the next one on its line.
const SHORTEST_BYTES: usize = 24;
/// Text with no punctuation is split after about this much.
const LONGEST_BYTES: usize = 400;

/// The sentences and lines of a text, without the white space between them. A line that ends with a colon goes with the
/// line that it announces, unless that opens a block of code.
pub fn sentences(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    while let Some(skipped) = text[start..].find(|c: char| !c.is_whitespace()) {
        start += skipped;
        let length = first_sentence(&text[start..]).trim_end().len();
        found.push(start..start + length);
        start += length;
    }
    found
}

fn first_sentence(text: &str) -> &str {
    let window = &text[..text.floor_char_boundary(LONGEST_BYTES)];
    let ends_sentence = |(at, mark): &(usize, &str)| match *mark {
        "\n" => !window[..*at].trim_end().ends_with([':', '：']) || text[*at..].trim_start().starts_with("```"),
        "." if is_list_number(&window[..*at]) => false,
        "." | "!" | "?" => *at >= SHORTEST_BYTES && text[at + 1..].starts_with(' '),
        _ => *at >= SHORTEST_BYTES,
    };
    match window.match_indices(['\n', '.', '!', '?', '。', '！', '？']).find(ends_sentence) {
        Some((at, mark)) => &text[..at + mark.len()],
        None if window.len() == text.len() => text,
        None => &text[..window.rfind(char::is_whitespace).unwrap_or(window.len())],
    }
}

/// Whether the last line of a text has only a number so far.
fn is_list_number(text: &str) -> bool {
    text.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(' ').ends_with('\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_splits_at_lines_and_full_stops() {
        for (text, expected) in [
            ("", vec![]),
            (" One\n\nTwo ", vec!["One", "Two"]),
            ("The cause is in src/a.rs, e.g. here. Fix it.", vec!["The cause is in src/a.rs, e.g.", "here. Fix it."]),
            ("1. Read the file and report back! Then stop", vec!["1. Read the file and report back!", "Then stop"]),
            (
                "These two things are done now:\n1. Tests\n2. Docs",
                vec!["These two things are done now:\n1. Tests", "2. Docs"],
            ),
            ("Like this:\n```sh\nls\n```", vec!["Like this:", "```sh", "ls", "```"]),
            ("The password:\nhunter2\nNext", vec!["The password:\nhunter2", "Next"]),
            ("请不要修改生产数据库。谢谢你的帮助", vec!["请不要修改生产数据库。", "谢谢你的帮助"]),
        ] {
            assert_eq!(sentences(text).into_iter().map(|range| &text[range]).collect::<Vec<_>>(), expected);
        }
        assert_eq!(sentences(&"é".repeat(500)).len(), 3);
    }
}
