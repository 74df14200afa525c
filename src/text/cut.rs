//! Cuts text, always between characters.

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
