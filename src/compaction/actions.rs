//! Describes a tool call for the ledger: what it was, how it ended, and whether repeating it could do harm.

use serde_json::Value;

use crate::context::Call;
use crate::log::{Action, Handle, Ledger, Outcome, TouchedFile};
use crate::message::{Kind, Part};
use crate::text;
use crate::text::secrets;

/// A tool has an effect unless its name has one of these words and none of the next.
const READING_WORDS: [&str; 22] = [
    "read",
    "get",
    "list",
    "ls",
    "search",
    "grep",
    "glob",
    "find",
    "view",
    "fetch",
    "describe",
    "show",
    "cat",
    "lookup",
    "think",
    "calculate",
    "status",
    "stat",
    "inspect",
    "count",
    "todo",
    "plan",
];
const WRITING_WORDS: [&str; 12] =
    ["replace", "create", "delete", "remove", "send", "add", "set", "edit", "apply", "run", "post", "mark"];
const READING_COMMANDS: [&str; 30] = [
    "cat",
    "cd",
    "diff",
    "du",
    "echo",
    "file",
    "find",
    "grep",
    "head",
    "jq",
    "ls",
    "nl",
    "pwd",
    "rg",
    "sed -n",
    "sort",
    "stat",
    "tail",
    "tree",
    "uniq",
    "wc",
    "which",
    "git blame",
    "git diff",
    "git grep",
    "git log",
    "git ls-files",
    "git rev-parse",
    "git show",
    "git status",
];
/// Builds, tests and linters are safe to run again. A command that says one of these words is one of them…
const CHECKING_WORDS: [&str; 12] =
    ["test", "build", "lint", "check", "vet", "clippy", "pytest", "vitest", "jest", "tsc", "mypy", "eslint"];
/// …if one of these programs runs it.
const CHECKING_PROGRAMS: [&str; 16] = [
    "cargo", "go", "npm", "npx", "pnpm", "yarn", "bun", "make", "mvn", "gradle", "dotnet", "python", "pytest", "tsc",
    "mypy", "ruff",
];
const PATH_KEYS: [&str; 7] = ["path", "file_path", "filePath", "file", "filename", "target_file", "notebook_path"];
const PATCH_MARKERS: [&str; 3] = ["*** Update File: ", "*** Add File: ", "*** Delete File: "];

pub fn record(ledger: &mut Ledger, call: &Call) {
    let raw = &call.part().text;
    let arguments = serde_json::from_str(raw).unwrap_or_else(|_| Value::from(raw.as_str()));
    let result = call.result.as_ref().map(|(message, part)| (message.seq, &message.parts()[*part]));
    let outcome =
        result.map_or(Outcome::Unknown, |(_, part)| if has_failed(part) { Outcome::Failed } else { Outcome::Done });
    let has_effect = has_effect(call.tool(), &arguments);
    let paths = paths(&arguments);
    for &path in paths.iter().filter(|_| outcome != Outcome::Failed) {
        let earlier = ledger.files.iter().position(|file| file.path == path).map(|index| ledger.files.remove(index));
        ledger.files.push(TouchedFile {
            path: path.to_owned(),
            changed: has_effect || earlier.is_some_and(|file| file.changed),
        });
    }
    // That a file was read or written says it all. Other results say what came of the call.
    let says_more = outcome == Outcome::Failed
        || (paths.is_empty()
            && (has_effect
                || command(&arguments).is_some_and(|script| steps(&script).iter().any(|step| is_check(step)))));
    let action = Action {
        handle: Handle::of(result.map_or(call.message.seq, |(seq, _)| seq)),
        tool: text::one_line(call.tool(), 64),
        arguments: if paths.is_empty() { excerpt(&brief(&arguments), 140) } else { excerpt(&paths.join(" "), 200) },
        outcome,
        result: result.filter(|_| says_more).map(|(_, part)| excerpt(output(&part.text), 80)).unwrap_or_default(),
        has_effect,
    };
    // Many edits of one file, or runs of one test, would crowd out other actions. The last stands for them all.
    if !paths.is_empty() || !has_effect {
        let is_superseded = |earlier: &Action| {
            earlier.outcome != Outcome::Unknown && (earlier.outcome == outcome || outcome == Outcome::Done)
        };
        ledger.actions.retain(|earlier| {
            (&earlier.tool, &earlier.arguments) != (&action.tool, &action.arguments) || !is_superseded(earlier)
        });
    }
    ledger.actions.push(action);
}

fn excerpt(words: &str, characters: usize) -> String {
    text::one_line(&secrets::redact(text::head(words, 4 * characters)), characters)
}

fn command(arguments: &Value) -> Option<String> {
    match arguments.get("command").or(arguments.get("cmd"))? {
        // In `["bash", "-lc", script]`, the script is the command.
        Value::Array(words) if words.len() == 3 && words[1].as_str().is_some_and(|flag| flag.ends_with('c')) => {
            words[2].as_str().map(str::to_owned)
        }
        Value::Array(words) => Some(words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")),
        other => other.as_str().map(str::to_owned),
    }
}

fn brief(arguments: &Value) -> String {
    let plain = |value: &Value| crate::message::arguments::values(&value.to_string());
    let field = |(key, value): (&String, &Value)| format!("{key}={}", excerpt(&plain(value), 80));
    command(arguments).unwrap_or_else(|| match arguments {
        Value::Object(fields) => fields.iter().take(12).map(field).collect::<Vec<_>>().join(" "),
        other => plain(other),
    })
}

/// Shell tools put a header of their own before the line `Output:`.
fn output(result: &str) -> &str {
    text::head(result, 300).find("\nOutput:\n").map_or(result, |at| &result[at + "\nOutput:\n".len()..])
}

fn has_failed(result: &Part) -> bool {
    let start = text::head(result.text.trim_start(), 300).to_lowercase();
    let exit_code = ["exited with code ", "exit code: ", "exit code "]
        .iter()
        .find_map(|label| start.split_once(label)?.1.chars().next());
    matches!(result.kind, Kind::Result { failed: true, .. })
        || start.starts_with("error")
        || exit_code.is_some_and(|digit| matches!(digit, '1'..='9'))
}

fn has_effect(tool: &str, arguments: &Value) -> bool {
    if let Some(script) = command(arguments) {
        return !is_safe_to_repeat(&script);
    }
    let spaced: String = tool
        .chars()
        .flat_map(|letter| [letter.is_uppercase().then_some('_'), Some(letter.to_ascii_lowercase())])
        .flatten()
        .collect();
    let has_any = |known: &[&str]| spaced.split(['_', '-', '.']).any(|word| known.contains(&word));
    !has_any(&READING_WORDS) || has_any(&WRITING_WORDS)
}

/// A script's commands, without what they have in quotes.
fn steps(script: &str) -> Vec<String> {
    let script = script.replace("2>&1", "").replace("2>/dev/null", "");
    let unquoted: String = script.split(['"', '\'']).step_by(2).collect();
    unquoted.split(['|', '&', ';', '\n']).map(|step| step.trim().to_owned()).filter(|step| !step.is_empty()).collect()
}

fn is_safe_to_repeat(script: &str) -> bool {
    let hides_more = ["$(", "`", "-delete", "-exec"].iter().any(|mark| script.contains(mark));
    !hides_more && steps(script).iter().all(|step| !step.contains('>') && (is_read(step) || is_check(step)))
}

fn is_read(step: &str) -> bool {
    let runs = |known: &&str| step.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    step == "view" || READING_COMMANDS.iter().any(runs)
}

fn is_check(step: &str) -> bool {
    let mut words = step.split_whitespace().take(3).peekable();
    words.peek().is_some_and(|program| CHECKING_PROGRAMS.contains(program))
        && words.any(|word| CHECKING_WORDS.contains(&word))
}

fn paths(arguments: &Value) -> Vec<&str> {
    // With a pattern, the path is only where a search looked.
    let named =
        PATH_KEYS.iter().filter(|_| arguments.get("pattern").is_none()).filter_map(|key| arguments.get(key)?.as_str());
    let patch = arguments.as_str().or(arguments["input"].as_str()).or(arguments["patch"].as_str()).unwrap_or_default();
    let patched = patch.lines().filter_map(|line| PATCH_MARKERS.iter().find_map(|marker| line.strip_prefix(marker)));
    named.chain(patched).filter(|path| !path.is_empty() && path.len() <= 300).take(20).collect()
}
