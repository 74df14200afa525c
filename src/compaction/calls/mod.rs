//! Reads a tool call: what it was about, and whether making it again could do harm.

pub mod outcome;
mod shell;
pub mod todos;

use serde_json::Value;

use self::outcome::excerpt;
use self::shell::{Script, lists};
use crate::config::CompactionSettings;
use crate::context::Call;
use crate::message::{Part, arguments};
use crate::text::one_line;

/// A tool only reads if its name starts with one of these, after any prefix for its server.
const READING_VERBS: &str = "browse calculate cat check count describe fetch find get glob grep inspect list look lookup ls \
    read retrieve search show stat think view wait";
/// A tool also only reads if its name is two words that end in one of these, as in `web_search`, unless the first is a
/// verb of change.
const READING_NOUNS: &str = "fetch get glob grep list lookup output read search";
const CHANGING_VERBS: &str = "add append apply archive cancel clear close create delete drop edit insert mark move post \
    publish remove replace reset run save send set share sort start subscribe unsubscribe update upsert write";
const PATH_KEYS: [&str; 8] =
    ["path", "file_path", "filePath", "file", "filename", "target_file", "notebook_path", "absolute_path"];
const PATCH_MARKERS: [&str; 4] = ["*** Update File: ", "*** Add File: ", "*** Delete File: ", "*** Move to: "];
const MOST_PATHS: usize = 50;

pub struct ToolCall<'a> {
    pub tool: &'a str,
    /// In lower case, without the prefix of an MCP server.
    pub name_words: Vec<String>,
    pub arguments: Value,
    pub result: Option<&'a Part>,
    pub has_effect: bool,
    /// It runs tests, a build or a linter.
    pub runs_check: bool,
    /// The files that it reads or, if it has an effect, changes.
    pub paths: Vec<String>,
    command: Option<String>,
}

impl<'a> ToolCall<'a> {
    pub fn read(call: &'a Call, settings: &CompactionSettings) -> ToolCall<'a> {
        let (tool, raw) = (call.tool(), call.part().text.as_str());
        let arguments = serde_json::from_str(raw).unwrap_or_else(|_| Value::from(raw));
        let (name_words, command, paths) = (name_words(tool), command(&arguments), paths(&arguments));
        let script = match &command {
            // An editor tool has a `command` too.
            Some(command) if command == "view" => Script::default(),
            Some(command) => shell::read(command),
            None => Script { has_effect: !only_reads(&name_words, &arguments), runs_check: false },
        };
        ToolCall {
            tool,
            name_words,
            arguments,
            result: call.result.as_ref().map(|(message, part)| &message.parts()[*part]),
            has_effect: script.has_effect && !settings.is_read_only(tool),
            runs_check: script.runs_check,
            paths,
            command,
        }
    }

    /// The tool and the gist of its arguments, on one line.
    pub fn title(&self) -> String {
        let plain = |value: &Value| arguments::values(&value.to_string());
        let field = |(key, value): (&String, &Value)| format!("{key}={}", one_line(&plain(value), 120));
        let gist = match (&self.command, &self.arguments) {
            _ if !self.paths.is_empty() => self.paths.join(" "),
            (Some(command), _) => without_leading_cd(command).to_owned(),
            (None, Value::Object(fields)) => fields.iter().take(12).map(field).collect::<Vec<_>>().join(" "),
            (None, other) => plain(other),
        };
        format!("{} {}", one_line(self.tool, 64), excerpt(&gist, 160)).trim_end().to_owned()
    }

    /// The result without the tool's own header.
    pub fn output(&self) -> &'a str {
        self.result.map_or("", |result| outcome::header_and_output(&result.text).1)
    }

    /// What the user said through the result: the answer to a question, or the reason for refusing the call. Any tool's
    /// output could imitate that, so only a tool that asks the user, or a refusal, is believed.
    pub fn users_words(&self) -> Option<&'a str> {
        let result = self.result?;
        let asks_user = self.name_words == ["question"]
            || (self.is_named(&["ask", "request"]) && self.is_named(&["user", "human", "followup"]));
        let is_refusal = outcome::has_failed(result) && result.text.starts_with("The user doesn't want to");
        match is_refusal.then(|| result.text.split_once("the user said:")).flatten() {
            Some((_, reason)) => Some(reason.trim()),
            None => (asks_user && !outcome::has_failed(result)).then(|| result.text.trim()),
        }
    }

    /// Whether the result is the content of files, or lines from them, and those files are no logs.
    pub fn shows_files(&self) -> bool {
        let subject = self.command.clone().unwrap_or_else(|| self.paths.join(" "));
        let only_reads = !self.has_effect && !self.runs_check && !subject.is_empty();
        let is_about_logs =
            subject.split(|c: char| !c.is_alphabetic()).any(|word| lists("log logs out output txt gh", word));
        only_reads && !is_about_logs
    }

    /// Whether making the call again gives the same or newer information. A poll of a running program does not, since
    /// it returns only new output.
    pub fn is_repeatable(&self) -> bool {
        !self.has_effect && !self.is_named(&["stdin", "output", "wait", "next", "think"])
    }

    /// Whether the result is another agent's report.
    pub fn is_delegation(&self) -> bool {
        self.name_words == ["task"]
            || self.name_words.last().is_some_and(|last| ["agent", "subagent"].contains(&last.as_str()))
    }

    fn is_named(&self, words: &[&str]) -> bool {
        self.name_words.iter().any(|word| words.contains(&word.as_str()))
    }
}

fn name_words(tool: &str) -> Vec<String> {
    let name = tool.rsplit("__").next().unwrap_or(tool);
    let mut spaced = String::new();
    for (previous, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        if previous.is_lowercase() && letter.is_uppercase() {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn only_reads(name_words: &[String], arguments: &Value) -> bool {
    let [first, .., last] = name_words else {
        return name_words.first().is_some_and(|only| lists(READING_VERBS, only));
    };
    // Writing nothing to a running program is how an agent asks for its output.
    let only_polls = last == "stdin" && arguments["chars"].as_str().is_none_or(str::is_empty);
    let has_second_verb = name_words.iter().any(|word| ["and", "or", "then", "in", "out"].contains(&word.as_str()));
    let is_reading_noun = name_words.len() == 2 && lists(READING_NOUNS, last) && !lists(CHANGING_VERBS, first);
    only_polls || is_reading_noun || (lists(READING_VERBS, first) && !has_second_verb)
}

fn command(arguments: &Value) -> Option<String> {
    let action = arguments.get("action").filter(|action| action.is_object()).unwrap_or(arguments);
    if let Some(commands) = action["commands"].as_array() {
        return Some(commands.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"));
    }
    match action.get("command").or(action.get("cmd"))? {
        // In `["bash", "-lc", script]`, the script is the command.
        Value::Array(words) if words.len() == 3 && words[1].as_str().is_some_and(|flag| flag.ends_with('c')) => {
            words[2].as_str().map(str::to_owned)
        }
        Value::Array(words) => Some(words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")),
        other => other.as_str().map(str::to_owned),
    }
}

/// Agents start most commands by changing to the project's folder, which says nothing.
fn without_leading_cd(command: &str) -> &str {
    let after_cd = command.strip_prefix("cd ").and_then(|rest| rest.split_once(" && "));
    after_cd.filter(|(folder, _)| !folder.contains([' ', '\n'])).map_or(command, |(_, rest)| rest)
}

fn paths(arguments: &Value) -> Vec<String> {
    // With a pattern, the path is only where a search looked.
    let is_search = arguments.get("pattern").is_some();
    let fields = arguments.get("operation").filter(|operation| operation.is_object()).unwrap_or(arguments);
    let named = PATH_KEYS.iter().filter(|_| !is_search).filter_map(|key| fields.get(key)?.as_str());
    // A patch may also stand inside a script's string, with its line breaks escaped.
    let all_text = if named.clone().next().is_some() { String::new() } else { arguments::of_value(arguments) };
    let patched = all_text.match_indices("*** ").filter_map(|(at, _)| {
        let rest = PATCH_MARKERS.iter().find_map(|marker| all_text[at..].strip_prefix(marker))?;
        rest[..rest.floor_char_boundary(400)].lines().next()?.split("\\n").next()
    });
    let usable = named.chain(patched).map(str::trim).filter(|path| !path.is_empty() && path.len() <= 300);
    usable.take(MOST_PATHS).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_has_an_effect_unless_its_leading_verb_says_otherwise() {
        let reads = |tool| only_reads(&name_words(tool), &Value::Null);
        for tool in
            ["Read", "LS", "get_order_status", "mcp__github__list_issues", "WebSearch", "history_get", "listPlans"]
        {
            assert!(reads(tool), "{tool}");
        }
        for tool in [
            "",
            "deploy",
            "cancel_plan",
            "update_status",
            "findOneAndUpdate",
            "delete_list",
            "check_out",
            "add_to_list",
        ] {
            assert!(!reads(tool), "{tool}");
        }
    }
}
