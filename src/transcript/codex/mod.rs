//! Codex's rollouts: items of the Responses API, among events that carry the model and the usage.

pub(super) mod fork;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fields::{Fields, model_name};
use super::output::Output;
use super::reader::{Reader, Survey, to_state};
use super::records::{Record, Records};
use super::steps::{RecordedCompaction, Step, Turn};
use crate::api::Result;
use crate::message::Format;

/// A snapshot of the working tree, which is logged as an item but never sent.
const SNAPSHOT: &str = "ghost_snapshot";

pub(super) fn recognizes(record: &Fields) -> bool {
    matches!(record.name("type"), "session_meta" | "response_item" | "turn_context") && record.has("payload")
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Codex {
    outline: Outline,
    /// The model and the window at the record that is being read.
    model: Option<String>,
    window: Option<u64>,
    /// The thread's usage so far, as Codex last reported it.
    total_usage: Option<Value>,
}

/// What the first pass finds. A record is named by its index.
#[derive(Default, Serialize, Deserialize)]
struct Outline {
    id: Option<String>,
    provider: Option<String>,
    instructions: Option<String>,
    /// Newer models get the instructions as the first developer message, and not in a field of the request.
    has_instructions_item: bool,
    started_ms: Option<u64>,
    first_model: Option<String>,
    first_window: Option<u64>,
    last_user_item: usize,
    /// The records at which the user's turns start.
    turn_starts: Vec<usize>,
    /// The records of the turns that the user rolled back, in order.
    rolled_back: Vec<Range<usize>>,
    /// The last item and its text, if the assistant said it.
    last_answer: Option<(usize, String)>,
    /// The records in which a summary is logged as if the assistant had said it to the user.
    summaries: Vec<usize>,
}

impl Codex {
    /// Takes the id and the instructions from the file's own header. It is read before the survey, which meets the
    /// headers of a fork's ancestors first.
    pub fn with_header(own_records: Records) -> Result<Codex> {
        let mut codex = Codex::default();
        for record in own_records.take(1) {
            codex.outline.note_header(&record?.fields().unwrap_or_default());
        }
        Ok(codex)
    }

    pub fn survey(mut self, records: Records) -> Result<Survey> {
        let first_new = records.position().index;
        for record in records {
            self.outline.note(&record?);
        }
        let outline = &self.outline;
        self.model = self.model.or(outline.first_model.clone());
        self.window = self.window.or(outline.first_window);
        let changes_earlier_steps =
            outline.rolled_back.iter().any(|turns| turns.start < first_new && turns.end >= first_new);
        let (id, started_ms, model) = (outline.id.clone(), outline.started_ms, outline.first_model.clone());
        let (window, has_system_in_messages) = (outline.first_window, outline.has_instructions_item);
        let system = outline.instructions.clone().filter(|_| !has_system_in_messages).map(Value::from);

        let mut survey = Survey::new(Format::OpenaiResponses, model, self);
        (survey.setup.system, survey.setup.context_window) = (system, window);
        Ok(Survey { id, started_ms, has_system_in_messages, changes_earlier_steps, ..survey })
    }
}

impl Outline {
    /// Only the first header counts. In older versions a fork repeats its parent's header after its own.
    fn note_header(&mut self, line: &Fields) {
        if line.name("type") == "session_meta" && self.id.is_none() {
            let header = line.object("payload");
            (self.id, self.provider) = (header.text("id"), header.text("model_provider"));
            self.instructions = header.object("base_instructions").text("text");
        }
    }

    fn note(&mut self, record: &Record) {
        let Ok(line) = record.fields() else { return };
        let payload = line.object("payload");
        self.note_header(&line);
        self.started_ms = self.started_ms.or_else(|| line.time_ms());
        self.first_window = self.first_window.or_else(|| window_of(&payload));
        self.note_summary(record.index, &line, &payload);
        match (line.name("type"), payload.name("type")) {
            ("turn_context", _) if self.first_model.is_none() => self.first_model = self.model_of(&payload),
            ("response_item", _) if payload.name("role") == "user" => self.last_user_item = record.index,
            ("response_item", _) => self.note_instructions(&payload),
            ("compacted", _) => {
                payload
                    .list("replacement_history")
                    .into_iter()
                    .for_each(|item| self.note_instructions(&Fields::of(item)));
            }
            // Codex sends its own context in the user's role too, but announces only what the user typed.
            ("event_msg", "user_message") => self.start_turn(),
            ("event_msg", "item_completed") if payload.object("item").name("type") == "UserMessage" => {
                self.start_turn()
            }
            ("event_msg", "thread_rolled_back") => self.roll_back(payload.get("num_turns").unwrap_or(0), record.index),
            _ => {}
        }
    }

    fn note_summary(&mut self, index: usize, line: &Fields, payload: &Fields) {
        match line.name("type") {
            "response_item" if payload.name("role") == "assistant" => {
                let texts = payload.list("content").into_iter().filter_map(|block| Fields::of(block).text("text"));
                self.last_answer = Some((index, texts.collect()));
            }
            "response_item" => self.last_answer = None,
            "compacted" => {
                let summary = payload.text("message").unwrap_or_default();
                let answer = self.last_answer.take().filter(|(_, text)| !text.is_empty() && summary.ends_with(text));
                self.summaries.extend(answer.map(|(index, _)| index));
            }
            _ => {}
        }
    }

    fn note_instructions(&mut self, item: &Fields) {
        if let Some(instructions) = &self.instructions
            && matches!(item.name("role"), "developer" | "system")
        {
            let texts = item.list("content").into_iter().filter_map(|block| Fields::of(block).text("text"));
            self.has_instructions_item |=
                texts.chain(item.text("content")).any(|text| text.trim() == instructions.trim());
        }
    }

    /// Some versions announce a message with both kinds of event.
    fn start_turn(&mut self) {
        if self.turn_starts.last() != Some(&self.last_user_item) {
            self.turn_starts.push(self.last_user_item);
        }
    }

    fn roll_back(&mut self, turns: usize, end: usize) {
        let kept_turns = self.turn_starts.len().saturating_sub(turns);
        if let Some(start) = self.turn_starts.drain(kept_turns..).next() {
            self.rolled_back.truncate(self.rolled_back.partition_point(|earlier| earlier.start < start));
            self.rolled_back.push(start..end);
        }
    }

    fn is_rolled_back(&self, index: usize) -> bool {
        let nearest = self.rolled_back.get(self.rolled_back.partition_point(|turns| turns.end <= index));
        nearest.is_some_and(|turns| turns.contains(&index))
    }

    fn model_of(&self, turn_context: &Fields) -> Option<String> {
        model_name(self.provider.clone(), turn_context.text("model"), Format::OpenaiResponses)
    }
}

fn window_of(event: &Fields) -> Option<u64> {
    let stated = |fields: &Fields| fields.get::<u32>("model_context_window").filter(|&tokens| tokens > 0);
    stated(event).or_else(|| stated(&event.object("info"))).map(u64::from)
}

impl Reader for Codex {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(line) = output.or_skip(record.line, record.fields()) else { return Ok(()) };
        let payload = line.object("payload");
        match (line.name("type"), payload.name("type")) {
            ("turn_context", _) => self.model = self.outline.model_of(&payload).or(self.model.take()),
            ("event_msg", kind) => {
                self.window = window_of(&payload).or(self.window);
                if kind == "token_count" {
                    self.read_token_count(&payload.object("info"), output);
                }
            }
            // Newer versions log this before the tools run, so an import in the middle of a turn has the usage too.
            ("token_usage_record", _) if output.ends_with_reply() && payload.has("usage") => {
                self.add_usage(&payload.object("usage"), output);
            }
            ("response_item", SNAPSHOT) => {}
            ("response_item" | "compacted", _) if self.outline.is_rolled_back(record.index) => {
                output.release();
                output.skip_taken_back(record.line, "in a turn that was rolled back");
            }
            ("response_item", _) => self.read_item(record, &line, output),
            ("compacted", _) => {
                let items = payload.list("replacement_history").into_iter();
                let sent = items.filter(|item| Fields::of(item).name("type") != SNAPSHOT);
                let turns = sent.filter_map(|item| output.turn(record.line, Some(item), None));
                let replacement = turns.flat_map(|turn| turn.messages).collect();
                let compaction = RecordedCompaction::new(line.time_ms(), payload.text("message").unwrap_or_default());
                output.push(Step::Compaction(RecordedCompaction { replacement, ..compaction }));
            }
            _ => {}
        }
        Ok(())
    }

    fn state(&self) -> Option<Box<RawValue>> {
        to_state(self)
    }
}

impl Codex {
    fn read_item(&self, record: &Record, line: &Fields, output: &mut Output) {
        let Some(turn) = output.turn(record.line, line.raw("payload"), line.time_ms()) else { return };
        if !turn.is_reply {
            return output.hold(turn);
        }
        let mut turn = Turn { model: self.model.clone(), context_window: self.window, ..turn };
        turn.facts.is_repetition = self.outline.summaries.contains(&record.index);
        if output.ends_with_reply() && !turn.facts.is_repetition {
            output.continue_reply(turn)
        } else {
            output.hold(turn)
        }
    }

    /// Codex sends this event again whenever the rate limits change. Only a new total means a new request.
    fn read_token_count(&mut self, info: &Fields, output: &mut Output) {
        let total: Option<Value> = info.get("total_token_usage");
        if total.is_some() && total != self.total_usage {
            self.total_usage = total;
            self.add_usage(&info.object("last_token_usage"), output);
            output.release();
        }
    }

    /// Gives the reply that is held its usage, in the shape of the Responses API.
    fn add_usage(&self, used: &Fields, output: &mut Output) {
        let tokens = |key| used.get::<u64>(key).unwrap_or(0);
        if let Some(reply) = output.held_reply() {
            reply.context_window = self.window;
            reply.usage = Some(json!({
                "input_tokens": tokens("input_tokens"),
                "input_tokens_details": {"cached_tokens": tokens("cached_input_tokens")},
                "output_tokens": tokens("output_tokens"),
                "output_tokens_details": {"reasoning_tokens": tokens("reasoning_output_tokens")},
            }));
        }
    }
}
