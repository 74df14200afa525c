//! Refuses a summariser's answer that would lose the conversation.

use crate::text::head;
use crate::tokens;

const REFUSAL_OPENINGS: [&str; 22] = [
    "i'm sorry",
    "i am sorry",
    "sorry",
    "i apologi",
    "i can't",
    "i cannot",
    "i can not",
    "i won't",
    "i'm unable",
    "i am unable",
    "i'm not able",
    "unfortunately, i",
    "as an ai",
    "i don't see any",
    "there is no conversation",
    "lo siento",
    "no puedo",
    "je ne peux pas",
    "désolé",
    "es tut mir leid",
    "抱歉",
    "申し訳",
];
/// What models write under a heading for which they have nothing.
const PLACEHOLDERS: [&str; 10] =
    ["none", "na", "nothing", "unknown", "tbd", "todo", "empty", "noneyet", "notapplicable", "noreply"];
const LEAST_LETTERS: usize = 8;

pub struct Answer<'a> {
    pub text: &'a str,
    pub cut_off: bool,
    pub refused: bool,
}

/// The reason to reject an answer, worded to follow "because".
pub fn fault(answer: &Answer, headings: &[&str], most_tokens: u64) -> Option<String> {
    let titles: Vec<String> = answer.text.lines().filter(|line| is_heading(line)).map(letters).collect();
    let is_missing = |wanted: &&str| !titles.iter().any(|title| title.starts_with(&letters(wanted)));
    let missing: Vec<&str> = headings.iter().copied().filter(is_missing).collect();
    let said: usize = statements(answer.text).map(|line| letters(line).chars().count()).sum();
    Some(match () {
        _ if answer.refused || is_refusal(answer.text) => "it was a refusal".to_owned(),
        _ if answer.cut_off => "it was cut off at the output limit, and has to be shorter".to_owned(),
        _ if answer.text.trim().is_empty() => "it was empty".to_owned(),
        _ if said < LEAST_LETTERS => "it had only headings or placeholders".to_owned(),
        _ if tokens::count(answer.text) > most_tokens => format!("it was longer than {most_tokens} tokens"),
        // A model that writes in another language often translates the headings too.
        _ if !missing.is_empty() && titles.len() < headings.len() => {
            format!("it lacked the headings {}", missing.join(", "))
        }
        _ => return None,
    })
}

/// Whether a text opens with an apology. Under a heading, that may be the subject of a summary that goes on.
pub fn is_refusal(text: &str) -> bool {
    let mut statements = statements(text);
    let opening = head(statements.next().unwrap_or_default(), 40).to_lowercase().replace('’', "'");
    let goes_on_under_headings = is_heading(text) && statements.nth(1).is_some();
    REFUSAL_OPENINGS.iter().any(|known| opening.starts_with(known)) && !goes_on_under_headings
}

/// The lines that say something.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    let is_filler = |letters: String| letters.is_empty() || PLACEHOLDERS.contains(&letters.as_str());
    text.lines().map(str::trim).filter(move |line| !is_heading(line) && !is_filler(letters(line)))
}

/// A Markdown heading, or a line that is bold from end to end. `#12` is a handle.
fn is_heading(line: &str) -> bool {
    let line = line.trim();
    let is_bold = line.trim_end_matches(':').strip_prefix("**").and_then(|rest| rest.strip_suffix("**"));
    is_bold.is_some_and(|title| title.len() <= 40 && !title.contains(['*', '\n']))
        || line.strip_prefix('#').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn letters(line: &str) -> String {
    line.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
