//! Claude Code's session files, where a reply takes a line for each block and results may come in between.

use super::fields::{Fields, model_name};
use super::records::{Input, Record};
use super::steps::{Output, plain_message};
use super::tree::{ABANDONED, Tree};
use super::{Reader, RecordedCompaction, Step, Survey, Turn};
use crate::api::Result;
use crate::log::{self, Trigger};
use crate::message::Format;

/// The model of the replies that Claude Code writes itself, such as the text of an API error.
const SYNTHETIC: &str = "<synthetic>";

pub(super) fn recognizes(record: &Fields) -> bool {
    is_message(record) && record.has("message")
}

fn is_message(line: &Fields) -> bool {
    matches!(line.name("type"), "user" | "assistant")
}

/// The second field is how `--output-format stream-json` says it.
fn is_subagents(line: &Fields) -> bool {
    line.flag("isSidechain") || line.raw("parent_tool_use_id").is_some()
}

/// Whether the user typed it, as opposed to a tool's result or text that Claude Code adds.
fn is_prompt(line: &Fields) -> bool {
    let is_result = |block| Fields::of(block).name("type") == "tool_result";
    line.name("type") == "user"
        && !line.flag("isMeta")
        && !line.object("message").list("content").into_iter().any(is_result)
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Kept,
    Prompt,
    Repeated,
    Abandoned,
}

/// The main conversation, or that of the subagents.
#[derive(Default)]
struct Thread {
    id: Option<String>,
    model: Option<String>,
    started_ms: Option<u64>,
    last_line: Option<usize>,
    last_message: Option<usize>,
}

pub(super) fn survey(input: &Input) -> Result<Survey> {
    let (mut tree, mut standings) = (Tree::default(), Vec::new());
    let (mut main, mut side) = (Thread::default(), Thread::default());
    for record in input.records()? {
        let record = record?;
        standings.push(Status::Kept);
        let Ok(line) = record.fields() else { continue };
        let uuid = line.text("uuid");
        if uuid.as_ref().is_some_and(|uuid| tree.find(uuid).is_some()) {
            standings[record.index] = Status::Repeated;
            continue;
        }
        let thread = if is_subagents(&line) { &mut side } else { &mut main };
        // What comes before a compaction, a fresh start or a damaged line is still this conversation's history.
        let parent = line.text("parentUuid").and_then(|parent| tree.find(&parent)).or(thread.last_line);
        tree.add(record.index, uuid.as_deref(), parent);
        if uuid.is_some() || is_message(&line) {
            thread.last_line = Some(record.index);
        }
        if is_message(&line) {
            thread.note_message(record.index, &line);
        }
        if is_prompt(&line) {
            standings[record.index] = Status::Prompt;
        }
    }
    let of_subagent = main.last_message.is_none();
    let Thread { id, model, started_ms, last_message, .. } = if of_subagent { side } else { main };
    // Parallel calls fork the tree too, so only a prompt off the branch starts one that the user took back.
    for (index, on_branch) in tree.branch(last_message).into_iter().enumerate() {
        let follows_abandoned = tree.parent(index).is_some_and(|parent| standings[parent] == Status::Abandoned);
        if !on_branch && (standings[index] == Status::Prompt || follows_abandoned) {
            standings[index] = Status::Abandoned;
        }
    }
    let reader = ClaudeCode { standings, of_subagent, reply_id: None, trigger: Trigger::Threshold, is_linked: false };
    Ok(Survey { id, started_ms, ..Survey::new(Format::Anthropic, model, reader) })
}

impl Thread {
    fn note_message(&mut self, index: usize, line: &Fields) {
        self.last_message = Some(index);
        self.started_ms = self.started_ms.or_else(|| line.time_ms());
        self.model = self.model.take().or_else(|| model_of(&line.object("message")));
        // A resumed session's file starts with lines of the one before, and a subagent's has its parent's id.
        let agent = line.text("agentId").filter(|_| is_subagents(line)).map(|agent| format!("-agent-{agent}"));
        self.id = line.text("sessionId").map(|id| id + &agent.unwrap_or_default()).or(self.id.take());
    }
}

fn model_of(message: &Fields) -> Option<String> {
    model_name(None, message.text("model").filter(|model| model != SYNTHETIC), Format::Anthropic)
}

struct ClaudeCode {
    standings: Vec<Status>,
    /// The whole file is one subagent's.
    of_subagent: bool,
    /// The ids of the reply that is held, and of its request.
    reply_id: Option<(String, Option<String>)>,
    /// What started the compaction whose summary comes next.
    trigger: Trigger,
    /// The last message named its parent, so one that has none starts afresh.
    is_linked: bool,
}

impl Reader for ClaudeCode {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(line) = output.or_skip(record.line, record.fields()) else { return Ok(()) };
        if line.name("subtype") == "compact_boundary" {
            let is_manual = line.object("compactMetadata").name("trigger") == "manual";
            self.trigger = if is_manual { Trigger::Manual } else { Trigger::Threshold };
        }
        // What the user types while the agent works is logged as an attachment.
        let attachment = line.object("attachment");
        let queued = attachment.raw("prompt").filter(|_| attachment.name("type") == "queued_command");
        if !is_message(&line) && queued.is_none() {
            return Ok(());
        }
        let message = line.object("message");
        match self.standings.get(record.index) {
            _ if is_subagents(&line) != self.of_subagent => output.skip(record.line, "a subagent's message"),
            Some(Status::Repeated) => output.skip(record.line, "a repeat of an earlier line"),
            Some(Status::Abandoned) => output.skip(record.line, ABANDONED),
            _ if message.name("model") == SYNTHETIC => output.skip(record.line, "a notice that no model wrote"),
            _ if line.flag("isCompactSummary") => self.read_summary(&line, output),
            _ if line.name("type") == "assistant" => self.read_reply(record.line, &line, &message, output),
            standing => {
                if line.is_null("parentUuid") && self.is_linked && standing == Some(&Status::Prompt) {
                    output.push(Step::Compaction(RecordedCompaction::reset(line.time_ms())));
                }
                if standing == Some(&Status::Prompt) {
                    output.release();
                }
                let queued = queued.map(|prompt| plain_message("user", prompt));
                if let Some(turn) = output.turn(record.line, queued.as_deref().or(line.raw("message")), line.time_ms())
                {
                    output.hold(turn);
                }
            }
        }
        if is_subagents(&line) == self.of_subagent {
            self.is_linked = line.raw("parentUuid").is_some();
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) {
        output.release();
    }
}

impl ClaudeCode {
    fn read_summary(&self, line: &Fields, output: &mut Output) {
        let reading = line.raw("message").and_then(|message| log::read_parts(Format::Anthropic, message).ok());
        let compaction = RecordedCompaction::new(line.time_ms(), reading.map(|text| text.words()).unwrap_or_default());
        output.push(Step::Compaction(RecordedCompaction { trigger: self.trigger, ..compaction }));
    }

    fn read_reply(&mut self, number: u64, line: &Fields, message: &Fields, output: &mut Output) {
        // The line holds the API's response, whose other fields a request may not have.
        let part = message.raw("content").map(|content| plain_message("assistant", content));
        let Some(turn) = output.turn(number, part.as_deref(), line.time_ms()) else { return };
        let turn = Turn { usage: message.get("usage"), model: model_of(message), ..turn };
        let id = message.text("id").map(|id| (id, line.text("requestId")));
        if id.is_some() && id == self.reply_id {
            output.continue_reply(turn);
        } else {
            output.hold(turn);
        }
        self.reply_id = id;
    }
}
