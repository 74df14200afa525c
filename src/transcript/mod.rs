//! Reads the transcripts that agents write, as a stream of steps. Nothing here touches the store or a clock.
//!
//! A kind of transcript is one file. It first surveys the records, for what only the whole file can tell (the active
//! branch, the model), and then turns them into steps one at a time.

mod claude_code;
mod codex;
pub mod export;
mod fields;
mod messages;
mod pi;
mod records;
pub mod report;
mod steps;
mod tree;

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use crate::api::{Error, Result, TranscriptKind};
use crate::log::Setup;
use crate::message::{Format, Role};
use records::{Input, Record, Records};
pub use records::{Progress, Source};
use steps::Output;
pub use steps::{RecordedCompaction, Skipped, Step, Turn};

/// The kind of a file shows within this many records.
const RECORDS_TO_TELL_KIND: usize = 1000;

/// What the user says about a transcript, in place of what the file says.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub format: Option<Format>,
    pub model: Option<String>,
    pub context_window: Option<u64>,
}

/// A transcript that is being read. It yields an error only if the rest of the file cannot be read.
pub struct Transcript {
    pub kind: TranscriptKind,
    /// The file's own id for the conversation, or a hash of how it begins. It stays the same as the file grows.
    pub id: String,
    /// How the conversation starts, with the overrides applied.
    pub setup: Setup,
    pub started_ms: Option<u64>,
    /// What was left out of the setup.
    pub warnings: Vec<String>,
    records: Records,
    /// None after the last record.
    reader: Option<Box<dyn Reader>>,
    output: Output,
}

/// Turns one kind's records into steps.
trait Reader: Send {
    /// A record that cannot be used gives `Ok` too, after a step that says why.
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()>;

    /// Hands over what was held back for later records.
    fn finish(&mut self, _output: &mut Output) {}
}

/// What a first pass over a file found.
struct Survey {
    id: Option<String>,
    /// Its model is empty if the file names none.
    setup: Setup,
    started_ms: Option<u64>,
    warnings: Vec<String>,
    reader: Box<dyn Reader>,
}

impl Survey {
    fn new(format: Format, model: Option<String>, reader: impl Reader + 'static) -> Survey {
        let setup = Setup::new(format, model.unwrap_or_default());
        Survey { id: None, setup, started_ms: None, warnings: Vec::new(), reader: Box::new(reader) }
    }
}

/// Opens a transcript's file. A pipe is copied to a nameless temporary file, because it has to be read twice.
pub fn open_file(path: &Path) -> Result<File> {
    let open = || {
        let file = File::open(path)?;
        if file.metadata()?.is_file() { Ok(file) } else { spool(file) }
    };
    open().map_err(|error| Error::invalid_param("path", format!("cannot read {}: {error}", path.display())))
}

/// Makes a stream, such as stdin, readable twice.
pub fn spool(mut stream: impl io::Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind().map(|()| file)
}

impl Transcript {
    /// Tells the kind from the content. What is written to the source after this call is not read.
    pub fn read(source: impl Source, overrides: &Overrides) -> Result<Transcript> {
        let mut input = Input::new(source)?;
        let kind = tell_kind(&input)?;
        let survey = match kind {
            TranscriptKind::Pi => pi::survey(&input)?,
            TranscriptKind::ClaudeCode => claude_code::survey(&input)?,
            TranscriptKind::Codex => codex::survey(&input)?,
            TranscriptKind::Messages => messages::survey(&input, overrides, None)?,
            TranscriptKind::Request => messages::survey_request(&mut input, overrides)?,
            TranscriptKind::Export => export::survey(&input)?,
        };
        let Survey { id, mut setup, started_ms, warnings, reader } = survey;
        if let Some(format) = overrides.format.filter(|&format| format != setup.format) {
            let problem = format!("this file's messages have the format {}, and cannot become {format}", setup.format);
            return Err(Error::invalid_param("format", problem));
        }
        // An export's own setups follow in its log, so its overrides come after the last of them.
        if kind != TranscriptKind::Export {
            setup.model = overrides.model.clone().unwrap_or(setup.model);
            setup.context_window = overrides.context_window.or(setup.context_window);
        }
        if setup.model.is_empty() {
            let advice = "Give it as `model` (--model), such as anthropic/claude-sonnet-4-5";
            return Err(Error::invalid_param("model", format!("the file does not name its model. {advice}")));
        }
        let id = match id.filter(|id| !id.is_empty()) {
            Some(id) => id,
            None => id_from_content(&input, setup.format)?,
        };
        let (records, output) = (input.records()?, Output::new(setup.format));
        Ok(Transcript { kind, id, setup, started_ms, warnings, records, reader: Some(reader), output })
    }

    pub fn progress(&self) -> Progress {
        self.records.progress()
    }

    fn next_step(&mut self) -> Result<Option<Step>> {
        loop {
            if let Some(step) = self.output.take() {
                return Ok(Some(step));
            }
            let Some(mut reader) = self.reader.take() else { return Ok(None) };
            match self.records.next().transpose()? {
                Some(record) => reader.read(&record, &mut self.output).map(|()| self.reader = Some(reader))?,
                None => reader.finish(&mut self.output),
            }
        }
    }
}

impl Iterator for Transcript {
    type Item = Result<Step>;

    fn next(&mut self) -> Option<Result<Step>> {
        self.next_step().transpose()
    }
}

fn tell_kind(input: &Input) -> Result<TranscriptKind> {
    let mut first_problem = None;
    for record in input.records()?.take(RECORDS_TO_TELL_KIND) {
        let record = record?;
        let problem = match record.fields() {
            Ok(fields) if export::recognizes(&fields) => return Ok(TranscriptKind::Export),
            Ok(fields) if codex::recognizes(&fields) => return Ok(TranscriptKind::Codex),
            Ok(fields) if claude_code::recognizes(&fields) => return Ok(TranscriptKind::ClaudeCode),
            Ok(fields) if pi::recognizes(&fields) => return Ok(TranscriptKind::Pi),
            Ok(fields) if messages::is_message(&fields) => return Ok(TranscriptKind::Messages),
            Ok(fields) if messages::is_request(&fields) => return Ok(TranscriptKind::Request),
            Ok(_) => "not a message".to_owned(),
            Err(cause) => cause,
        };
        first_problem.get_or_insert(format!("Line {} is {problem}", record.line));
    }
    let known = "pi, OpenClaw, Claude Code or Codex log, a list of messages, a request body or an export";
    Err(unusable(format!("This is not a {known}. {}", first_problem.as_deref().unwrap_or("It is empty"))))
}

/// Hashes the words up to the first reply, which two conversations rarely share and a growing file keeps.
fn id_from_content(input: &Input, format: Format) -> Result<String> {
    let mut hash = Xxh3::new();
    for record in input.records()?.take(RECORDS_TO_TELL_KIND) {
        let record = record?;
        let Ok(fields) = record.fields() else { continue };
        let message = ["message", "payload"].into_iter().find_map(|key| fields.raw(key));
        let Some(Ok(reading)) = message.or(record.json().ok()).map(|json| crate::log::read_parts(format, json)) else {
            continue;
        };
        hash.update(reading.readable().as_bytes());
        if reading.role == Role::Assistant {
            break;
        }
    }
    Ok(format!("import-{:012x}", hash.digest() >> 16))
}

/// The error for a file that cannot be imported at all.
pub fn unusable(problem: impl std::fmt::Display) -> Error {
    Error::new(crate::api::ErrorKind::InvalidMessage, format!("{problem}."))
}
