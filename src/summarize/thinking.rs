//! Removes the thinking that an open model writes before its answer, where its server does not.

/// What opens the thinking, and what ends it.
const DELIMITERS: [(&str, &str); 9] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

/// Thinking that never ends leaves nothing.
pub fn without_thinking(text: &str) -> &str {
    for (opening, closing) in DELIMITERS {
        if let Some(rest) = text.trim_start().strip_prefix(opening) {
            return rest.split_once(closing).map_or("", |(_, answer)| answer.trim_start());
        }
    }
    // Some chat templates write the opening tag themselves, so the model's text has only the closing one.
    let after_lone_closing = |(opening, closing): &(&str, &str)| {
        let (thinking, answer) = text.split_once(closing)?;
        let ends_a_line = answer.is_empty() || answer.starts_with(['\n', '\r', '#']);
        // A summary of work on such tags may well mention one, but inside a sentence or together with its opening.
        (ends_a_line && !thinking.contains(opening)).then(|| answer.trim_start())
    };
    DELIMITERS.iter().find_map(after_lone_closing).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::without_thinking;

    #[test]
    fn only_the_answer_is_left() {
        for (text, answer) in [
            ("<think>Hm.</think>\n\nNotes", "Notes"),
            ("\n[THINK]Hm.[/THINK]Notes", "Notes"),
            ("Hm, so\n## Goal?\n</think>\n\nNotes", "Notes"),
            ("<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>Notes", "Notes"),
            ("<think>Hm, and on and on", ""),
            ("The parser drops `</think>` now.", "The parser drops `</think>` now."),
            ("It sends <think>x</think>\nas text.", "It sends <think>x</think>\nas text."),
        ] {
            assert_eq!(without_thinking(text), answer);
        }
    }
}
