//! Splits text into the words that could be names: paths, symbols, ids and URLs.

/// Each word of a text that could be a name, with its offset.
pub fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = at;
        while !in_word(bytes.get(..=start)?, start) {
            start += colour_code_length(&bytes[start..]).unwrap_or(1);
        }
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

/// A terminal's colour code ends with a letter, which would pass for the start of the name after it.
fn colour_code_length(bytes: &[u8]) -> Option<usize> {
    let parameters = bytes.strip_prefix(b"\x1b[")?.iter().take(32).position(u8::is_ascii_alphabetic)?;
    Some(parameters + 3)
}

/// Latin letters with accents count, since paths have them. Scripts that use no spaces would swallow a name.
fn in_word(bytes: &[u8], at: usize) -> bool {
    match bytes[at] {
        b'_' | b'.' | b'/' | b'-' | b'@' | b'~' | 0xC3..=0xC5 => true,
        0x80..=0xBF => at > 0 && matches!(bytes[at - 1], 0xC3..=0xC5),
        byte => byte.is_ascii_alphanumeric(),
    }
}
