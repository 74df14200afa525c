//! Splits text into the words that could be names: paths, symbols, ids and URLs.

const ESCAPE: u8 = 0x1B;

/// Each word of a text that could be a name, with its offset.
pub fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = at;
        while !in_word(bytes.get(..=start)?, start) {
            start += if bytes[start] == ESCAPE { colour_code_length(&bytes[start..]).unwrap_or(1) } else { 1 };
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
        let mut end = at;
        while end > start && matches!(bytes[end - 1], b'.' | b'-' | b'/' | b':' | b'?' | b'!' | b'@' | b'~') {
            end -= 1;
        }
        start += bytes[start..end].iter().take_while(|&&byte| byte == b'-').count();
        Some((start, &text[start..end]))
    })
}

/// A terminal's colour code ends with a letter, which would pass for the start of the name after it.
fn colour_code_length(bytes: &[u8]) -> Option<usize> {
    let parameters = bytes.strip_prefix(b"\x1b[")?.iter().take(32).position(u8::is_ascii_alphabetic)?;
    Some(parameters + 3)
}

/// Latin letters with accents count, since paths have them. Scripts that use no spaces would swallow a name.
fn in_word(bytes: &[u8], at: usize) -> bool {
    /// Every byte of a tool's output passes through here, and a table is faster than the comparisons.
    const IS_NAMES_BYTE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte < u8::MAX {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'/' | b'-' | b'@' | b'~' | 0xC3..=0xC5);
            byte += 1;
        }
        table
    };
    let ends_accented_letter = || matches!(bytes[at], 0x80..=0xBF) && at > 0 && matches!(bytes[at - 1], 0xC3..=0xC5);
    IS_NAMES_BYTE[usize::from(bytes[at])] || ends_accented_letter()
}
