//! Reads a transcript's text into cases, each a list of steps.

use std::fs;
use std::path::Path;

/// One step, with the indented lines that continue it.
#[derive(Clone)]
pub struct Step {
    /// `file:line`.
    pub place: String,
    pub verb: String,
    pub rest: String,
}

/// What one process on a fresh store plays.
pub struct Case {
    pub name: String,
    pub steps: Vec<Step>,
}

/// The first word of a text, and what follows it.
pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// The steps of a text that starts at `first_line` of `file`.
pub fn steps(file: &str, first_line: usize, text: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let is_step = |(line, _): &(&str, usize)| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let mut lines = text.lines().zip(first_line..).filter(is_step).peekable();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = lines.peek().map_or(0, |(line, _)| indent(line));
    for (line, number) in lines {
        match steps.last_mut().filter(|_| indent(line) > margin) {
            Some(step) => step.rest = format!("{}\n{line}", step.rest).trim().to_owned(),
            None => {
                let (verb, rest) = first_word(line.trim());
                steps.push(Step { place: format!("{file}:{number}"), verb: verb.into(), rest: rest.into() });
            }
        }
    }
    steps
}

/// The cases of a transcript file, or of each fenced transcript in a Markdown page.
pub fn cases_in(path: &Path) -> Vec<Case> {
    let (file, text) = (path.display().to_string(), fs::read_to_string(path).unwrap());
    if file.ends_with(".md") { fenced_cases(&file, &text) } else { cases(&file, steps(&file, 1, &text)) }
}

pub fn fenced_cases(file: &str, page: &str) -> Vec<Case> {
    let lines: Vec<&str> = page.lines().collect();
    let openings = (0..lines.len()).filter(|&index| lines[index].trim() == "```transcript");
    let block = |opening: usize| {
        let body: Vec<&str> = lines[opening + 1..].iter().copied().take_while(|line| line.trim() != "```").collect();
        cases(&format!("{file}:{}", opening + 1), steps(file, opening + 2, &body.join("\n")))
    };
    openings.flat_map(block).collect()
}

/// The steps before the first `case` start every case.
fn cases(name: &str, steps: Vec<Step>) -> Vec<Case> {
    let titles = steps.iter().filter(|step| step.verb == "case");
    let mut bodies = steps.split(|step| step.verb == "case");
    let common = bodies.next().unwrap_or_default();
    let case = |(title, body): (&Step, &[Step])| Case {
        name: format!("{name}: {}", title.rest),
        steps: [common, body].concat(),
    };
    let cases: Vec<Case> = titles.zip(bodies).map(case).collect();
    if cases.is_empty() { vec![Case { name: name.to_owned(), steps: common.to_vec() }] } else { cases }
}
