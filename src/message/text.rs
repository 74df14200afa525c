//! Cutting and splitting text, always between characters.

/// The first `characters` of a text.
pub fn head(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(at, _)| &text[..at])
}

/// The last `characters` of a text.
pub fn tail(text: &str, characters: usize) -> &str {
    text.char_indices().rev().take(characters).last().map_or("", |(at, _)| &text[at..])
}

/// The start of a text on one line, with `…` where it goes on.
pub fn one_line(text: &str, characters: usize) -> String {
    let mut line = String::new();
    let mut room = characters;
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
        let kept = head(word, room);
        // Half a word may be half a path, which misleads. Text without spaces has to be cut somewhere.
        if kept.len() < word.len() && room < characters / 2 {
            return line + "…";
        }
        line.extend([if line.is_empty() { "" } else { " " }, kept]);
        if kept.len() < word.len() {
            return line + "…";
        }
        room = room.saturating_sub(kept.chars().count() + 1);
    }
    line
}

/// A text with each character that could command a terminal, reorder a line or break XML spelled as `\u001b` is.
///
/// That is JSON's spelling too, so JSON keeps its meaning.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders =
            matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && !matches!(c, '\n' | '\t')) || reorders || matches!(c, '\u{fffe}' | '\u{ffff}') {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A number with commas between its thousands.
pub fn thousands(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}

/// Each word of a text that could be a name, with its offset.
pub fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = (at..bytes.len()).find(|&at| in_word(bytes, at))?;
        at = start;
        while at < bytes.len() && in_word(bytes, at) {
            at += 1;
        }
        if bytes[at..].starts_with(b"://") {
            at += bytes[at..]
                .iter()
                .take_while(|byte| byte.is_ascii_graphic() && !b"\"'`<>()[]{}|\\,;".contains(byte))
                .count();
        } else if at - start == 1 && bytes[at..].starts_with(b":\\") {
            // A Windows path, after its drive letter.
            at += 1;
            while at < bytes.len() && (in_word(bytes, at) || bytes[at] == b'\\') {
                at += 1;
            }
        }
        let word = text[start..at].trim_end_matches(['.', '-', '/', ':', '?', '!', '@', '~']);
        let trimmed = word.trim_start_matches('-');
        Some((start + word.len() - trimmed.len(), trimmed))
    })
}

/// Latin letters with accents count, since paths have them. Scripts that use no spaces would swallow a name.
fn in_word(bytes: &[u8], at: usize) -> bool {
    match bytes[at] {
        b'_' | b'.' | b'/' | b'-' | b'@' | b'~' | 0xC3..=0xC5 => true,
        0x80..=0xBF => at > 0 && matches!(bytes[at - 1], 0xC3..=0xC5),
        byte => byte.is_ascii_alphanumeric(),
    }
}
