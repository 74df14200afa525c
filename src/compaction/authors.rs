//! Tells the user's own words from what an agent's program writes in the user's role.

use crate::log::{Author, Message, Voice};
use crate::message::Kind;

/// The tags around a program's text, and the voice in which it is worth keeping, if any. Text in any other tag is the
/// user's, since some programs wrap the request itself.
const TAGS: [(&str, Option<Voice>); 24] = [
    // A summary of ours comes back as a message if a host keeps it for longer than the store keeps its session.
    ("conversation-summary", Some(Voice::Instruction)),
    ("user_instructions", Some(Voice::Instruction)),
    ("skill", Some(Voice::Notice)),
    ("task-notification", Some(Voice::Notice)),
    ("subagent_notification", Some(Voice::Notice)),
    ("teammate-message", Some(Voice::Notice)),
    ("bash-input", Some(Voice::Notice)),
    ("user_shell_command", Some(Voice::Notice)),
    ("turn_aborted", Some(Voice::Notice)),
    ("system-reminder", None),
    ("system_reminder", None),
    ("environment_context", None),
    ("environment_details", None),
    ("ide_opened_file", None),
    ("ide_selection", None),
    ("ide_diagnostics", None),
    ("local-command-caveat", None),
    ("local-command-stdout", None),
    ("local-command-stderr", None),
    ("bash-stdout", None),
    ("bash-stderr", None),
    ("user-prompt-submit-hook", None),
    ("command-message", None),
    ("command-contents", None),
];
/// How a program's text opens where it has no tag.
const OPENINGS: [(&str, Option<Voice>); 11] = [
    ("# AGENTS.md instructions", Some(Voice::Instruction)),
    ("This session is being continued from a previous conversation", Some(Voice::Instruction)),
    ("Base directory for this skill:", Some(Voice::Notice)),
    ("[Request interrupted by user", Some(Voice::Notice)),
    ("Stop hook feedback:", Some(Voice::Notice)),
    ("Caveat: The messages below were generated", None),
    ("[Image: source:", None),
    ("[Image: original", None),
    ("<image name=", None),
    ("</image>", None),
    ("Read HEARTBEAT.md", None),
];
/// A reminder that quotes one of these files holds standing instructions.
const INSTRUCTION_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "GEMINI.md"];

pub fn author(message: &Message) -> Author {
    let has_attachment = message.parts().iter().any(|part| !part.is_result() && part.kind != Kind::Text);
    let speaks = || has_attachment || !users_words(&message.parsed.words()).is_empty();
    if !message.facts.from_host && speaks() { Author::User } else { Author::Program }
}

/// What the user has typed in a message.
pub fn users_words(text: &str) -> String {
    let own = voices(text).into_iter().filter(|(voice, _)| *voice == Voice::User);
    own.map(|(_, words)| words).collect::<Vec<_>>().join("\n")
}

/// Splits a message in the user's role by who speaks, and leaves out what is of no use later.
pub fn voices(text: &str) -> Vec<(Voice, String)> {
    let (mut spoken, mut users) = (Vec::new(), String::new());
    let mut rest = text.trim();
    while !rest.is_empty() {
        if let Some((command, after)) = slash_command(rest) {
            spoken.push(command);
            rest = after;
        } else if let Some((voice, inside, after)) = programs_text(rest) {
            spoken.extend(voice.map(|voice| (voice, inside.trim().to_owned())));
            rest = after;
        } else {
            // A program's text starts on a line of its own.
            let (line, after) = rest.split_at(rest.find('\n').map_or(rest.len(), |at| at + 1));
            users += line;
            rest = after;
        }
    }
    let users = users.trim();
    let is_bare_command =
        users.strip_prefix('/').is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c)));
    if !users.is_empty() {
        spoken.push((if is_bare_command { Voice::Notice } else { Voice::User }, users.to_owned()));
    }
    spoken
}

/// The program's text that `text` starts with: its voice, the text itself, and what follows it.
fn programs_text(text: &str) -> Option<(Option<Voice>, &str, &str)> {
    let text = text.trim_start_matches([' ', '\t']);
    if let Some((voice, (inside, after))) = TAGS.iter().find_map(|(tag, voice)| Some((*voice, element(text, tag)?))) {
        let has_instructions =
            text.starts_with("<system") && INSTRUCTION_FILES.iter().any(|name| inside.contains(name));
        return Some((voice.or(has_instructions.then_some(Voice::Instruction)), inside, after));
    }
    let (_, voice) = OPENINGS.iter().find(|(opening, _)| text.starts_with(opening))?;
    let end = match voice {
        Some(Voice::Instruction) => text.find("</INSTRUCTIONS>").map(|at| at + "</INSTRUCTIONS>".len()),
        _ if text.starts_with("Base directory") => None,
        _ => text.find('\n'),
    };
    let (inside, after) = text.split_at(end.unwrap_or(text.len()));
    Some((*voice, inside, after))
}

/// Reads a slash command. Its arguments are the user's words, and a command without any is only a notice.
fn slash_command(text: &str) -> Option<((Voice, String), &str)> {
    let (name, rest) = element(text.trim_start_matches([' ', '\t']), "command-name")?;
    let rest = element(rest.trim_start(), "command-message").map_or(rest, |(_, after)| after);
    let (arguments, rest) = element(rest.trim_start(), "command-args").unwrap_or(("", rest));
    let voice = if arguments.trim().is_empty() { Voice::Notice } else { Voice::User };
    Some(((voice, format!("{name} {arguments}").trim().to_owned()), rest))
}

/// The inside of the element that `text` starts with, and what follows it. One that is never closed takes all the rest.
fn element<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let after_name = text.strip_prefix('<')?.strip_prefix(tag).filter(|rest| rest.starts_with(['>', ' ']))?;
    let inside = after_name.split_once('>')?.1;
    Some(inside.split_once(&format!("</{tag}>")).unwrap_or((inside, "")))
}

#[cfg(test)]
mod tests {
    use super::Voice::*;
    use super::*;

    #[test]
    fn a_programs_text_is_never_the_users() {
        for (text, expected) in [
            ("Fix it", vec![(User, "Fix it")]),
            ("<task>Fix it</task>", vec![(User, "<task>Fix it</task>")]),
            ("Why does it print <system-reminder> here?", vec![(User, "Why does it print <system-reminder> here?")]),
            ("<ide_opened_file>a.rs</ide_opened_file>\nFix\n  it", vec![(User, "Fix\n  it")]),
            ("Fix it\n<system-reminder>\nThe list is empty\n</system-reminder>", vec![(User, "Fix it")]),
            ("<system-reminder>CLAUDE.md: use tabs</system-reminder>", vec![(Instruction, "CLAUDE.md: use tabs")]),
            (
                "<command-message>plan</command-message>\n<command-name>/plan</command-name>\n<command-args>be brief</command-args>",
                vec![(User, "/plan be brief")],
            ),
            (
                "<command-name>/exit</command-name>\n <command-message>exit</command-message>\n <command-args></command-args>",
                vec![(Notice, "/exit")],
            ),
            ("/clear", vec![(Notice, "/clear")]),
            ("/etc/hosts", vec![(User, "/etc/hosts")]),
            (
                "[Request interrupted by user]\nStop that",
                vec![(Notice, "[Request interrupted by user]"), (User, "Stop that")],
            ),
            ("<task-notification>Job 1 ended</task-notification>", vec![(Notice, "Job 1 ended")]),
        ] {
            let found = voices(text);
            assert_eq!(found.iter().map(|(voice, words)| (*voice, words.as_str())).collect::<Vec<_>>(), expected);
        }
    }
}
