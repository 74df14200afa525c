//! The one place that prints. Control characters in a text are spelled out before it is coloured, so a session's text
//! can never send escape sequences to the terminal.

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
    /// The program that reads our output has stopped, as `head` does. That is not a failure.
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

/// Writes a text with its control characters spelled out. anstream drops the colours where
/// there is no terminal, or `NO_COLOR` is set.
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

/// Prints a value as JSON on one line, for commands that print many.
pub fn json_line(value: &impl Serialize) -> Outcome {
    line(&serde_json::to_string(value).map_err(Stop::failed)?)
}

/// Prints to stderr, so that a program that reads stdout does not get it.
pub fn note(text: &str) {
    // If stderr cannot be written, there is nowhere to report that either.
    let _ = emit(anstream::stderr(), text, |text| text + "\n");
}

/// Asks a question of yes or no. Returns None if there is no terminal to ask on.
pub fn ask(question: &str) -> Outcome<Option<bool>> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Ok(None);
    }
    emit(anstream::stderr(), question, |question| question + " [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// A progress bar. It is drawn on stderr, if that is a terminal, and wiped when it is dropped.
pub fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40.cyan} {percent:>3}% {eta} left").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Gives stdout for bytes that must not be altered. Returns None for a terminal, which would obey escapes in them.
pub fn raw_stdout() -> Option<impl Write> {
    Some(io::stdout()).filter(|stdout| !stdout.is_terminal())
}

/// A number with its noun, such as `1 message` or `2,000 messages`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// The name that a value has in JSON, such as `rate_limit`.
pub fn name_of(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}
