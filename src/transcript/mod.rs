//! Reads the transcripts that agents write, as a stream of steps. Nothing here touches the store or a clock.
//!
//! Each kind of transcript has a module, and is read in two passes. The first, the survey, finds what only the whole
//! file can tell, such as the active branch and the model. The second turns the records into steps, one at a time.
//! Both can go on from a bookmark, so that a file which has grown is not parsed again.

mod claude_code;
mod codex;
mod compressed;
pub mod export;
mod fields;
mod fingerprint;
mod input;
pub mod locate;
mod messages;
mod output;
mod pi;
mod reader;
mod records;
pub mod report;
mod steps;
mod tree;
mod unsupported;

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use crate::api::{Error, Result, TranscriptKind};
use crate::log::Setup;
use crate::message::{Format, Role};
use claude_code::ClaudeCode;
use codex::Codex;
pub use fingerprint::hash_first_line;
use fingerprint::hash_start_and_whole;
pub use input::{Input, Source, open_file, spool, unusable};
use messages::Messages;
use output::Output;
use pi::Pi;
pub use reader::Overrides;
use reader::{Reader, Survey};
pub use records::Progress;
use records::{Layout, Records};
pub use steps::{Bookmark, RecordedCompaction, Skipped, Step, Turn};

/// The kind of a file has to show within this many records.
const RECORDS_TO_TELL_KIND: usize = 1000;
/// Raise this when a reader makes other steps of the same lines, or keeps other state. Older bookmarks are then
/// ignored, and their files are read from the start.
const BOOKMARK_VERSION: u32 = 1;

/// A transcript that is being read. It yields an error only if the rest of the file cannot be read.
pub struct Transcript {
    pub kind: TranscriptKind,
    /// The file's own id for the conversation, or a hash of how it begins. It stays the same as the file grows.
    pub id: String,
    /// How the conversation starts, with the overrides applied.
    pub setup: Setup,
    /// Whether the messages hold the system prompt, so that a session's setup must not have it too.
    pub has_system_in_messages: bool,
    pub started_ms: Option<u64>,
    /// What the user should know, such as that a part of the history could not be found.
    pub warnings: Vec<String>,
    input: Input,
    /// The hash of the input, if it is of a sort that a bookmark can be made in.
    hash: Option<u64>,
    overrides: Overrides,
    records: Records,
    /// None after the last record.
    reader: Option<Box<dyn Reader>>,
    output: Output,
}

impl Transcript {
    /// Reads a file from its start, and tells its kind from its content. If the input came from a file, `path` lets
    /// the history of a Codex fork be found.
    pub fn read(input: &Input, path: Option<&Path>, overrides: &Overrides) -> Result<Transcript> {
        let layout = Layout::of(input)?;
        let own_records = || Records::new(input, layout);
        let kind = tell_kind(own_records())?;
        // The hash is taken first. If the file is rewritten while it is read, the bookmark then matches nothing.
        let hash =
            (layout == Layout::Lines).then(|| hash_start_and_whole(input, 0)).transpose()?.map(|hashes| hashes.1);
        let (survey, records) = match kind {
            TranscriptKind::Pi => (Pi::default().survey(own_records())?, own_records()),
            TranscriptKind::ClaudeCode => (ClaudeCode::default().survey(own_records())?, own_records()),
            TranscriptKind::Messages => (Messages::default().survey(own_records(), overrides)?, own_records()),
            TranscriptKind::Export => (export::survey(own_records())?, own_records()),
            TranscriptKind::Codex => {
                let inherited = codex::fork::inherited(input, path)?;
                let all_records = || Records::after(&inherited.inputs, input, layout);
                let survey = Codex::with_header(own_records())?.survey(all_records())?;
                (Survey { warnings: Vec::from_iter(inherited.warning.clone()), ..survey }, all_records())
            }
            TranscriptKind::Request => {
                let (survey, messages) = messages::survey_request(own_records(), overrides)?;
                let records = Records::new(&messages, Layout::Bracketed);
                return Transcript::new(kind, &messages, survey, records, overrides);
            }
        };
        Ok(Transcript { hash, ..Transcript::new(kind, input, survey, records, overrides)? })
    }

    /// Reads only what follows a bookmark. Gives None if that would not yield the steps which reading the whole file
    /// yields from there on: the file was rewritten, or its new lines change what its earlier ones mean.
    pub fn resume(input: &Input, bookmark: Bookmark, overrides: &Overrides) -> Result<Option<Transcript>> {
        let Bookmark { version, kind, end, hash: bookmarked_hash, warnings, reader, held } = bookmark;
        if version != BOOKMARK_VERSION || end.offset > input.length {
            return Ok(None);
        }
        let (start_hash, hash) = hash_start_and_whole(input, end.offset)?;
        if start_hash != bookmarked_hash {
            return Ok(None);
        }
        let new_records = || Records::from(input, Layout::Lines, end);
        let state = reader.get();
        let surveyed = match kind {
            TranscriptKind::Pi => serde_json::from_str(state).map(|pi| Pi::survey(pi, new_records())),
            TranscriptKind::ClaudeCode => serde_json::from_str(state).map(|it| ClaudeCode::survey(it, new_records())),
            TranscriptKind::Codex => serde_json::from_str(state).map(|codex| Codex::survey(codex, new_records())),
            TranscriptKind::Messages => {
                serde_json::from_str(state).map(|list| Messages::survey(list, new_records(), overrides))
            }
            TranscriptKind::Request | TranscriptKind::Export => return Ok(None),
        };
        let Some(survey) = surveyed.ok().transpose()?.filter(|survey| !survey.changes_earlier_steps) else {
            return Ok(None);
        };
        let output = Output::new(survey.setup.format, held);
        let transcript = Transcript::new(kind, input, survey, new_records(), overrides)?;
        Ok(Some(Transcript { hash: Some(hash), warnings, output, ..transcript }))
    }

    fn new(
        kind: TranscriptKind,
        input: &Input,
        survey: Survey,
        records: Records,
        overrides: &Overrides,
    ) -> Result<Transcript> {
        let Survey { id, setup, started_ms, warnings, has_system_in_messages, reader, .. } = survey;
        let setup = overridden(setup, kind, overrides)?;
        let id = match id.filter(|id| !id.is_empty()) {
            Some(id) => id,
            None => id_from_content(Records::new(input, Layout::of(input)?), setup.format)?,
        };
        Ok(Transcript {
            kind,
            id,
            output: Output::new(setup.format, Vec::new()),
            setup,
            has_system_in_messages,
            started_ms,
            warnings,
            input: input.clone(),
            hash: None,
            overrides: overrides.clone(),
            records,
            reader: Some(reader),
        })
    }

    pub fn progress(&self) -> Progress {
        self.records.progress()
    }

    fn next_step(&mut self) -> Result<Option<Step>> {
        loop {
            if let Some(step) = self.output.next_ready() {
                return Ok(Some(self.with_users_window(step)));
            }
            let Some(mut reader) = self.reader.take() else { return Ok(None) };
            match self.records.next().transpose()? {
                Some(record) => {
                    self.output.is_inherited = self.records.is_in_earlier_file();
                    reader.read(&record, &mut self.output)?;
                    self.reader = Some(reader);
                }
                None => {
                    let bookmark = self.bookmark(&*reader);
                    self.output.release();
                    if let Some(bookmark) = bookmark {
                        return Ok(Some(Step::Bookmark(Box::new(bookmark))));
                    }
                }
            }
        }
    }

    fn with_users_window(&self, mut step: Step) -> Step {
        if let Step::Turn(Turn { context_window, .. }) | Step::Compaction(RecordedCompaction { context_window, .. }) =
            &mut step
        {
            *context_window = context_window.map(|recorded| self.overrides.context_window.unwrap_or(recorded));
        }
        step
    }

    /// There is no bookmark while the last line lacks its line break, since the agent may still be writing it. Nor is
    /// there one in a file that had to be decoded, whose offsets are not those of its bytes.
    fn bookmark(&self, reader: &dyn Reader) -> Option<Bookmark> {
        let end = self.records.position();
        let hash = self.hash.filter(|_| end.offset == self.input.length && self.input.is_line_start(end.offset))?;
        let (warnings, held) = (self.warnings.clone(), self.output.held().to_vec());
        Some(Bookmark {
            version: BOOKMARK_VERSION,
            kind: self.kind,
            end,
            hash,
            warnings,
            reader: reader.state()?.into(),
            held,
        })
    }
}

impl Iterator for Transcript {
    type Item = Result<Step>;

    fn next(&mut self) -> Option<Result<Step>> {
        self.next_step().transpose()
    }
}

fn overridden(mut setup: Setup, kind: TranscriptKind, overrides: &Overrides) -> Result<Setup> {
    if let Some(format) = overrides.format.filter(|&format| format != setup.format) {
        let problem = format!("this file's messages have the format {}, and cannot become {format}", setup.format);
        return Err(Error::invalid_param("format", problem));
    }
    // An export has further setups in its log, so the overrides have to be applied after the last of those.
    if kind != TranscriptKind::Export {
        if let Some(model) = overrides.model.clone().filter(|model| *model != setup.model) {
            // Claude Code's window was worked out for its own model, and says nothing about another.
            setup.context_window.take_if(|_| kind == TranscriptKind::ClaudeCode);
            setup.model = model;
        }
        setup.context_window = overrides.context_window.or(setup.context_window);
    }
    if setup.model.is_empty() {
        let advice = "Give it as `model` (--model), such as anthropic/claude-sonnet-4-5";
        return Err(Error::invalid_param("model", format!("the file does not name its model. {advice}")));
    }
    Ok(setup)
}

fn tell_kind(records: Records) -> Result<TranscriptKind> {
    let mut first_problem = None;
    for record in records.take(RECORDS_TO_TELL_KIND) {
        let record = record?;
        let fields = record.fields();
        if let Some(refusal) = fields.as_ref().ok().and_then(unsupported::refusal) {
            return Err(unusable(refusal));
        }
        let problem = match fields {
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

/// Makes an id from the text up to the first reply. Two conversations rarely share that text, and it stays the same as
/// a file grows.
fn id_from_content(records: Records, format: Format) -> Result<String> {
    let mut hash = Xxh3::new();
    for record in records.take(RECORDS_TO_TELL_KIND) {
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
