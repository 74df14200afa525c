//! Reads how a call ended from its result.

use crate::message::{Kind, Part};
use crate::text::log_lines::{Severity, as_displayed, severity, without_time_stamp};
use crate::text::{head, one_line, secrets, tail};

/// A shell tool's own header may repeat the whole command.
const HEADER_CHARACTERS: usize = 20_000;
const MOST_FAILING_LINES: usize = 12;
/// Of a longer output, only the end is searched for failures.
const SEARCHED_CHARACTERS: usize = 200_000;

pub fn has_failed(result: &Part) -> bool {
    let (header, output) = header_and_output(&result.text);
    let opening = head(output.trim_start(), 40).to_lowercase();
    let says_error =
        ["error", "{\"error\":\"", "{\"error\":{", "<tool_use_error>"].iter().any(|start| opening.starts_with(start));
    // Without a header, only the first and the last line are the tool's own.
    let own_lines = [output.lines().next(), output.trim_end().lines().next_back()].into_iter().flatten();
    let exit_code = header.lines().rev().chain(own_lines).find_map(exit_code);
    matches!(result.kind, Kind::Result { failed: true, .. }) || exit_code.map_or(says_error, |code| code != 0)
}

fn exit_code(line: &str) -> Option<i64> {
    let line = tail(line, 120).to_lowercase();
    let labels = ["exited with code ", "exit code: ", "exit code ", "exit status ", "\"exit_code\":", "<returncode>"];
    let label = labels.into_iter().find(|label| line.contains(label))?;
    let number = line.split_once(label)?.1.trim_start();
    number.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok()
}

/// Shell tools put a header of their own before the line `Output:`.
pub fn header_and_output(result: &str) -> (&str, &str) {
    const LABEL: &str = "\nOutput:\n";
    let has_header =
        ["Command: ", "Chunk ID: ", "Exit code: ", "Wall time: "].iter().any(|start| result.starts_with(start));
    let label_at = has_header.then(|| head(result, HEADER_CHARACTERS).find(LABEL)).flatten();
    label_at.map_or(("", result), |at| (&result[..at], &result[at + LABEL.len()..]))
}

/// The first and the last lines that report a failure, each with the line after it if that is indented under it.
pub fn failing_lines(output: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut follows_failure = false;
    for line in tail(output, SEARCHED_CHARACTERS).lines().map(as_displayed) {
        let line = without_time_stamp(&line);
        let is_failure = severity(line) == Severity::Failure;
        if is_failure || (follows_failure && line.starts_with([' ', '\t']) && !line.trim().is_empty()) {
            lines.push(line.to_owned());
        }
        follows_failure = is_failure;
    }
    lines.dedup();
    if lines.len() > MOST_FAILING_LINES {
        lines.drain(MOST_FAILING_LINES * 2 / 3..lines.len() - MOST_FAILING_LINES / 3);
    }
    lines.iter().map(|line| excerpt(line, 200)).collect()
}

/// The start of a text on one line, without credentials.
pub fn excerpt(text: &str, characters: usize) -> String {
    let start: Vec<_> = head(text, 3 * characters).lines().map(as_displayed).collect();
    one_line(&secrets::redact(&start.join("\n")), characters)
}
