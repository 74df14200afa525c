//! Collects the steps that a reader makes, and holds back a reply until it is whole.

use std::collections::VecDeque;

use serde_json::value::RawValue;

use super::fields::Fields;
use super::steps::{Skipped, Step, Turn};
use crate::log;
use crate::message::json::{Raw, minify};
use crate::message::{Format, Role};
use crate::text::one_line;

/// No real reply with its results is larger. Once this much is held it is released, which bounds the memory.
const MOST_HELD_BYTES: usize = 16 << 20;
/// About what a turn takes in memory beside its JSON.
const BYTES_PER_TURN: usize = 1024;

pub(super) struct Output {
    pub format: Format,
    ready: VecDeque<Step>,
    /// A reply whose further parts or usage may still come, and then the turns that were logged after it.
    held: Vec<Turn>,
    held_bytes: usize,
    /// Whether the records come from another rollout than the one that was asked for, so that a report has to say so.
    pub is_inherited: bool,
}

impl Output {
    /// `held` is what an earlier reading of the file still held at its end.
    pub fn new(format: Format, held: Vec<Turn>) -> Output {
        let held_bytes = held.iter().map(weight).sum();
        Output { format, ready: VecDeque::new(), held, held_bytes, is_inherited: false }
    }

    pub fn next_ready(&mut self) -> Option<Step> {
        self.ready.pop_front()
    }

    pub fn held(&self) -> &[Turn] {
        &self.held
    }

    pub fn skip(&mut self, line: u64, cause: &str) {
        self.ready.push_back(Step::Skipped(self.skipped(line, cause)));
    }

    /// Skips a message that the user took back.
    pub fn skip_taken_back(&mut self, line: u64, cause: &str) {
        self.ready.push_back(Step::Skipped(Skipped { is_taken_back: true, ..self.skipped(line, cause) }));
    }

    /// Skips the versions of a message that the agent has since changed or left out.
    pub fn skip_edited(&mut self, line: u64, cause: &str, earlier_versions: Vec<Raw>) {
        self.ready.push_back(Step::Skipped(Skipped { earlier_versions, ..self.skipped(line, cause) }));
    }

    fn skipped(&self, line: u64, cause: &str) -> Skipped {
        let place = if self.is_inherited { " (in the rollout that this one continues)" } else { "" };
        Skipped { line, cause: one_line(cause, 200) + place, is_taken_back: false, earlier_versions: Vec::new() }
    }

    /// Gives the value of `outcome`, or reports its error as the cause for skipping the line.
    pub fn or_skip<T>(&mut self, line: u64, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|cause| self.skip(line, &cause)).ok()
    }

    /// Makes a turn of one message. If the message is missing or not valid, the line is skipped instead.
    pub fn turn(&mut self, line: u64, message: Option<&RawValue>, time_ms: Option<u64>) -> Option<Turn> {
        let format = self.format;
        let read = message.ok_or_else(|| "it is missing".to_owned()).and_then(|json| {
            let parsed = log::read_parts(format, json)?;
            let (messages, is_reply) = (vec![minify(json.to_owned())], parsed.role == Role::Assistant);
            Ok(Turn { line, messages, parsed: Some(parsed), time_ms, is_reply, ..Turn::default() })
        });
        self.or_skip(line, read.map_err(|problem| format!("not a message of the format {format}: {problem}")))
    }

    /// Hands over all that is held, and then `step`.
    pub fn push(&mut self, step: Step) {
        self.release();
        self.ready.push_back(step);
    }

    /// A reply is held, and releases the one before it. Any other turn waits behind the reply that is held, if any is.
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

    /// Whether a reply is held, with nothing after it.
    pub fn ends_with_reply(&self) -> bool {
        self.held.len() == 1
    }

    /// Whether a reply is held that has room for `part`.
    pub fn can_join(&self, part: &Turn) -> bool {
        !self.held.is_empty() && self.held_bytes + weight(part) <= MOST_HELD_BYTES
    }

    /// Adds a part to the reply that is held. If it cannot be joined, the part starts a new reply.
    pub fn continue_reply(&mut self, part: Turn) {
        if !self.can_join(&part) {
            return self.hold(part);
        }
        self.held_bytes += weight(&part);
        let reply = &mut self.held[0];
        reply.messages.extend(part.messages);
        reply.parsed = None;
        reply.usage = part.usage.or(reply.usage.take());
        reply.context_window = part.context_window.or(reply.context_window);
    }

    /// Hands over all that is held.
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
    let blocks = |message| Fields::of(message).get::<Vec<&RawValue>>("content");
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
