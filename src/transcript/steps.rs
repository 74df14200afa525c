//! What the readers yield.

use std::collections::VecDeque;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::log::{self, Logged, ReplyFacts, Trigger};
use crate::message::json::{Raw, minify};
use crate::message::{Format, Role};
use crate::text::one_line;

#[derive(Debug, Clone)]
pub enum Step {
    Turn(Turn),
    Compaction(RecordedCompaction),
    /// An entry of an export's log.
    Decision(Logged),
    Skipped(Skipped),
}

impl Step {
    /// The messages that it adds to the history.
    pub fn messages(&self) -> &[Raw] {
        match self {
            Step::Turn(turn) => &turn.messages,
            Step::Compaction(compaction) => &compaction.replacement,
            Step::Decision(_) | Step::Skipped(_) => &[],
        }
    }

    pub fn is_compaction(&self) -> bool {
        matches!(self, Step::Compaction(_) | Step::Decision(Logged { decision: log::Decision::Compaction(_), .. }))
    }
}

/// One whole reply of the model, or one other message. Its messages are valid in the transcript's format.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    pub line: u64,
    pub messages: Vec<Raw>,
    pub time_ms: Option<u64>,
    pub is_reply: bool,
    /// The provider's usage object for the reply.
    pub usage: Option<Value>,
    /// The model that wrote the reply, as `provider/id`, and the window that the agent gave it.
    pub model: Option<String>,
    pub context_window: Option<u64>,
    /// What an export knows about its message.
    pub facts: ReplyFacts,
}

/// The recording agent took its history out of its prompt.
#[derive(Debug, Clone)]
pub struct RecordedCompaction {
    pub time_ms: Option<u64>,
    pub trigger: Trigger,
    /// It started afresh, with no summary.
    pub is_reset: bool,
    /// Empty if the file does not have it in words.
    pub summary: String,
    /// How many of the latest messages stayed.
    pub keep: u64,
    /// The messages that the agent put in place of all earlier ones, its summary among them.
    pub replacement: Vec<Raw>,
}

impl RecordedCompaction {
    pub(super) fn new(time_ms: Option<u64>, summary: String) -> RecordedCompaction {
        let trigger = Trigger::Threshold;
        RecordedCompaction { time_ms, trigger, is_reset: false, summary, keep: 0, replacement: Vec::new() }
    }

    pub(super) fn reset(time_ms: Option<u64>) -> RecordedCompaction {
        let compaction = RecordedCompaction::new(time_ms, String::new());
        RecordedCompaction { trigger: Trigger::Manual, is_reset: true, ..compaction }
    }
}

#[derive(Debug, Clone)]
pub struct Skipped {
    pub line: u64,
    pub cause: String,
}

/// The steps that are ready. A reply may be held back, with what follows it, until its last part or its usage comes.
pub(super) struct Output {
    format: Format,
    ready: VecDeque<Step>,
    held: Vec<Turn>,
    held_bytes: usize,
}

/// No reply, with its results, is larger. Past this, nothing more is waited for.
const MOST_HELD_BYTES: usize = 16 << 20;
/// About what a turn takes beside its JSON.
const BYTES_PER_TURN: usize = 1024;

impl Output {
    pub fn new(format: Format) -> Output {
        Output { format, ready: VecDeque::new(), held: Vec::new(), held_bytes: 0 }
    }

    pub fn take(&mut self) -> Option<Step> {
        self.ready.pop_front()
    }

    pub fn skip(&mut self, line: u64, cause: impl AsRef<str>) {
        self.ready.push_back(Step::Skipped(Skipped { line, cause: one_line(cause.as_ref(), 200) }));
    }

    /// The value, or nothing and a skipped line.
    pub fn or_skip<T>(&mut self, line: u64, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|cause| self.skip(line, cause)).ok()
    }

    /// A turn of one message or, if that is not valid, a skipped line.
    pub fn turn(&mut self, line: u64, message: Option<&RawValue>, time_ms: Option<u64>) -> Option<Turn> {
        let format = self.format;
        let read = message.ok_or_else(|| "it is missing".to_owned()).and_then(|json| {
            let is_reply = log::read_parts(format, json)?.role == Role::Assistant;
            Ok(Turn { line, messages: vec![minify(json.to_owned())], time_ms, is_reply, ..Turn::default() })
        });
        self.or_skip(line, read.map_err(|problem| format!("not a message of the format {format}: {problem}")))
    }

    /// Hands over a step, after all that was held.
    pub fn push(&mut self, step: Step) {
        self.release();
        self.ready.push_back(step);
    }

    /// Holds a reply in place of the last one, or puts another turn behind the reply that is held.
    pub fn hold(&mut self, turn: Turn) {
        if turn.is_reply || self.held_bytes > MOST_HELD_BYTES {
            self.release();
        }
        if !turn.is_reply && self.held.is_empty() {
            return self.push(Step::Turn(turn));
        }
        self.held_bytes += weight(&turn);
        self.held.push(turn);
    }

    pub fn held_reply(&mut self) -> Option<&mut Turn> {
        self.held.first_mut()
    }

    /// Whether the last turn is a reply that is held.
    pub fn ends_with_reply(&self) -> bool {
        self.held.len() == 1
    }

    /// Adds a part to the reply that is held.
    pub fn continue_reply(&mut self, part: Turn) {
        self.held_bytes += weight(&part);
        match self.held.first_mut().filter(|_| self.held_bytes <= MOST_HELD_BYTES) {
            Some(reply) => {
                reply.messages.extend(part.messages);
                reply.usage = part.usage.or(reply.usage.take());
            }
            None => self.hold(part),
        }
    }

    pub fn release(&mut self) {
        self.held_bytes = 0;
        // Anthropic's API gives a reply as one message, however many lines a log spreads it over.
        if let Some(reply) = self.held.first_mut().filter(|_| self.format == Format::Anthropic) {
            join_blocks(&mut reply.messages);
        }
        self.ready.extend(self.held.drain(..).map(Step::Turn));
    }
}

fn weight(turn: &Turn) -> usize {
    BYTES_PER_TURN + turn.messages.iter().map(|message| message.get().len()).sum::<usize>()
}

/// Makes one message of several whose `content` is a list, and keeps each block's bytes.
fn join_blocks(messages: &mut Vec<Raw>) {
    let blocks = |message| super::fields::Fields::of(message).get::<Vec<&RawValue>>("content");
    if messages.len() > 1
        && let Some(lists) = messages.iter().map(|message| blocks(message)).collect::<Option<Vec<_>>>()
    {
        *messages = vec![plain_message("assistant", lists.concat()).into()];
    }
}

/// A message with nothing but its role and content.
pub(super) fn plain_message(role: &str, content: impl serde::Serialize) -> Box<RawValue> {
    #[derive(serde::Serialize)]
    struct Plain<'a, T> {
        role: &'a str,
        content: T,
    }
    serde_json::value::to_raw_value(&Plain { role, content }).expect("JSON serialises")
}
