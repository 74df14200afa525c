//! Reads the lines of a program's output: which of them report a failure, and what in them is only noise.

use std::borrow::Cow;
use std::hash::Hasher;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHasher;

/// How surely a line says that something went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Plain,
    Warning,
    /// It has a word for failure, perhaps only in passing.
    Suspect,
    Failure,
}

/// The forms in which compilers, test runners and shells report a failure.
const FAILURES: [&str; 9] = [
    r"(?i:\b(?:error|fatal|panic|exception)(?: ?\[[a-z0-9:_-]+\]| [a-z]{1,3}[0-9]{2,5})?:)",
    r"\b[A-Z][A-Za-z]*(?:Error|Exception|Failure)(?::| \[|$)",
    r"\b(?:FAIL|FAILED|FAILURES?|ERROR|ERRORS|FATAL|CRITICAL)\b|\bERR!|##\[error\]",
    r"panicked at|Traceback \(most|Segmentation fault|[Cc]aused by:|command not found",
    r"(?i:\b[1-9][0-9]* (?:[a-z]+ ){0,3}(?:failed|failing|failures?|errors?)\b|assertion ?(?:failed|error))",
    r"(?i:exit(?:ed)?(?: with)?(?: exit)? (?:code|status):? ?[1-9])",
    r"^(?:E {2,}|not ok |\s*(?:✕|✗|✘|❌|●|×) )",
    r"\.[a-z]{1,4}:[0-9]+:[0-9]+: ",
    r"\bmake(?:\[[0-9]+\])?: \*\*\*",
];
const SUSPECTS: &str = r"(?i)\b(?:errors?|fail(?:s|ed|ing|ures?)?|exception|cannot|can't|could not|unable to|not found|no such|denied|refused|timed out|undefined|unexpected|expected|missing|invalid|mismatch(?:ed)?|aborted|killed)\b";
/// A test that passes often has such a word in its name, and a good result counts its failures too.
const SUCCESSES: &str =
    r"\.\.\. ok$|\bPASS(?:ED)?\b|^\s*(?:ok |✓|✔|=== (?:RUN|PAUSE|CONT))|(?:^|[^0-9])0 (?:failed|failures|errors)";
const COUNTED_FAILURES: &str = r"\b[1-9][0-9]* (?:failed|failures?|errors?)";

struct Patterns {
    failure: Regex,
    suspect: Regex,
    warning: Regex,
    success: Regex,
    counted_failure: Regex,
    colour: Regex,
    time_stamp: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    // Word boundaries that know all of Unicode would send every line with an emoji to a far slower engine.
    let compile = |pattern: &str| Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("the pattern compiles");
    Patterns {
        failure: compile(&FAILURES.join("|")),
        suspect: compile(SUSPECTS),
        warning: compile(r"(?i)\bwarn(?:ing)?\b"),
        success: compile(SUCCESSES),
        counted_failure: compile(COUNTED_FAILURES),
        colour: compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]"),
        time_stamp: compile(
            r"^\u{feff}?\[?(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ])?[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z|[+-][0-9:]{4,5})?\]?(?: |$)",
        ),
    }
});

pub fn severity(line: &str) -> Severity {
    let patterns = &*PATTERNS;
    let severity = match () {
        _ if patterns.failure.is_match(line) => Severity::Failure,
        _ if patterns.warning.is_match(line) => return Severity::Warning,
        _ if patterns.suspect.is_match(line) => Severity::Suspect,
        _ => return Severity::Plain,
    };
    if patterns.success.is_match(line) && !patterns.counted_failure.is_match(line) { Severity::Plain } else { severity }
}

/// A line as a terminal would leave it: without colour codes, and without what a progress bar has written over.
pub fn as_displayed(line: &str) -> Cow<'_, str> {
    let line = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
    if line.contains('\x1b') { PATTERNS.colour.replace_all(line, "") } else { line.into() }
}

pub fn without_time_stamp(line: &str) -> &str {
    PATTERNS.time_stamp.find(line).map_or(line, |stamp| &line[stamp.end()..])
}

/// A hash that is the same for texts that differ only in their numbers and ids.
pub fn template(text: &str) -> u64 {
    let mut hasher = FxHasher::default();
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        hasher.write(if word.bytes().any(|byte| byte.is_ascii_digit()) { b"0" } else { word.as_bytes() });
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::Severity::*;
    use super::*;

    #[test]
    fn a_failure_is_told_from_a_mention_of_one() {
        for (line, expected) in [
            ("error[E0425]: cannot find value `x`", Failure),
            ("src/a.ts(3,1): error TS2304: Cannot find name 'x'.", Failure),
            ("--- FAIL: TestTotal (0.00s)", Failure),
            ("ValueError: bad input", Failure),
            ("Tests: 2 failed, 30 passed", Failure),
            ("Process exited with code 2", Failure),
            ("the server refused the connection", Suspect),
            ("warning: unused variable", Warning),
            ("test result: ok. 30 passed; 0 failed", Plain),
            ("test an_error_is_shown ... ok", Plain),
            ("✓ shows an error when empty", Plain),
            ("Compiling thiserror v2.0.1", Plain),
            ("Process exited with code 0", Plain),
        ] {
            assert_eq!(severity(line), expected, "{line}");
        }
    }

    #[test]
    fn noise_is_removed() {
        for (line, clean) in [
            ("2031-05-06T07:08:09.1234567Z   indented", "  indented"),
            ("[07:08:09] \x1b[31mred\x1b[0m", "red"),
            ("10%\r50%\rdone\r", "done"),
            ("2031-05-06 07:08:09,north,12", "2031-05-06 07:08:09,north,12"),
        ] {
            assert_eq!(without_time_stamp(&as_displayed(line)), clean);
        }
    }
}
