//! The one place that prints. Text is made harmless first and coloured after, so every escape that leaves is ours.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::api;
use crate::text::{thousands, visible};

const BOLD: Style = Style::new().bold();
/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

pub type Outcome<T = ()> = Result<T, Stop>;

/// Why a command ended early.
pub enum Stop {
    Failed(String),
    Interrupted,
    /// The reader has all it wants, as `head` does.
    ClosedPipe,
}

impl Stop {
    pub fn failed(message: impl Display) -> Stop {
        Stop::Failed(message.to_string())
    }

    pub fn at(path: &Path, problem: impl Display) -> Stop {
        Stop::Failed(format!("{}: {problem}", path.display()))
    }

    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Stop::Failed(message) => (message, ExitCode::FAILURE),
            Stop::Interrupted => ("Interrupted. Nothing was changed.".to_owned(), INTERRUPTED.into()),
            Stop::ClosedPipe => return ExitCode::SUCCESS,
        };
        note(&format!("compactd: {message}"));
        code
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        if error.kind() == ErrorKind::BrokenPipe { Stop::ClosedPipe } else { Stop::failed(error) }
    }
}

impl From<api::Error> for Stop {
    fn from(error: api::Error) -> Stop {
        Stop::Failed(error.message)
    }
}

impl From<String> for Stop {
    fn from(message: String) -> Stop {
        Stop::Failed(message)
    }
}

/// anstream drops the colours where there is no terminal, or `NO_COLOR` is set.
fn emit(mut stream: impl Write, text: &str, paint: impl FnOnce(String) -> String) -> io::Result<()> {
    stream.write_all(paint(visible(&text.replace("\r\n", "\n"))).as_bytes())?;
    stream.flush()
}

pub fn line(text: &str) -> Outcome {
    Ok(emit(anstream::stdout(), text, |text| text + "\n")?)
}

pub fn heading(text: &str) -> Outcome {
    Ok(emit(anstream::stdout(), text, |text| format!("{BOLD}{text}{BOLD:#}\n"))?)
}

/// Colours the bars, and sets titles and advice in bold.
pub fn report(text: &str) -> Outcome {
    Ok(emit(anstream::stdout(), text, |text| {
        let lines: Vec<&str> = text.lines().collect();
        let is_row = |line: &str| line.starts_with(' ') || line.contains(is_bar) || line.contains('░');
        let paint = |(index, &line): (usize, &&str)| {
            let is_title = (index == 0 || lines[index - 1].is_empty())
                && !is_row(line)
                && lines.get(index + 1).is_some_and(|next| is_row(next));
            if is_title || line.starts_with('→') {
                format!("{BOLD}{line}{BOLD:#}\n")
            } else {
                paint_bars(line) + "\n"
            }
        };
        lines.iter().enumerate().map(paint).collect()
    })?)
}

fn is_bar(c: char) -> bool {
    ('▁'..='▏').contains(&c)
}

fn paint_bars(line: &str) -> String {
    let style = |&c: &char| match c {
        '░' => Style::new().dimmed(),
        _ if is_bar(c) => AnsiColor::Cyan.on_default(),
        _ => Style::new(),
    };
    let paint = |run: &[char]| format!("{0}{1}{0:#}", style(&run[0]), String::from_iter(run));
    line.chars().collect::<Vec<_>>().chunk_by(|a, b| style(a) == style(b)).map(paint).collect()
}

pub fn json(value: &impl Serialize) -> Outcome {
    line(&serde_json::to_string_pretty(value).map_err(Stop::failed)?)
}

/// One entry of a stream.
pub fn json_line(value: &impl Serialize) -> Outcome {
    line(&serde_json::to_string(value).map_err(Stop::failed)?)
}

/// For the person, and not for a program that reads stdout.
pub fn note(text: &str) {
    // With stderr gone there is nobody to tell.
    let _ = emit(anstream::stderr(), text, |text| text + "\n");
}

/// The answer to a question of yes or no, or nothing where there is no terminal to ask on.
pub fn ask(question: &str) -> Outcome<Option<bool>> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Ok(None);
    }
    emit(anstream::stderr(), question, |question| question + " [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// Drawn on stderr, if that is a terminal, and wiped when it is dropped.
pub fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40.cyan} {percent:>3}% {eta} left").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Stdout for bytes that must stay as they are, unless it is a terminal.
pub fn for_data() -> Option<impl Write> {
    Some(io::stdout()).filter(|stdout| !stdout.is_terminal())
}

/// Such as `1 message` or `2,000 messages`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// The name that a value has in JSON, such as `rate_limit`.
pub fn name_of(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}
