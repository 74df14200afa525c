//! Refuses a summariser's answer that would lose the conversation.

use crate::message::text::head;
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
    let letters =
        |line: &str| line.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect::<String>();
    let (titles, body): (Vec<&str>, Vec<&str>) =
        answer.text.lines().map(str::trim).partition(|line| line.starts_with('#'));
    let opening = head(body.iter().find(|line| !line.is_empty()).unwrap_or(&""), 40).to_lowercase().replace('’', "'");
    let opens_with_apology = REFUSAL_OPENINGS.iter().any(|known| opening.starts_with(known));
    let said: Vec<String> =
        body.iter().map(|line| letters(line)).filter(|line| !PLACEHOLDERS.contains(&line.as_str())).collect();
    let missing: Vec<&str> = headings
        .iter()
        .copied()
        .filter(|wanted| !titles.iter().any(|title| letters(title).starts_with(&letters(wanted))))
        .collect();
    Some(match () {
        _ if answer.refused || opens_with_apology => "it was a refusal".to_owned(),
        _ if answer.cut_off => "it was cut off at the output limit, and has to be shorter".to_owned(),
        _ if answer.text.trim().is_empty() => "it was empty".to_owned(),
        _ if said.iter().map(|line| line.chars().count()).sum::<usize>() < LEAST_LETTERS => {
            "it had only headings or placeholders".to_owned()
        }
        _ if tokens::count(answer.text) > most_tokens => format!("it was longer than {most_tokens} tokens"),
        _ if !missing.is_empty() => format!("it lacked the headings {}", missing.join(", ")),
        _ => return None,
    })
}
