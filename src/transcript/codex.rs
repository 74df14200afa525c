//! Codex's rollouts: items of the Responses API, among events that carry the model and the usage.

use std::ops::Range;

use serde_json::{Value, json};

use super::fields::{Fields, model_name};
use super::records::{Input, Record};
use super::steps::Output;
use super::{Reader, RecordedCompaction, Step, Survey, Turn};
use crate::api::Result;
use crate::message::Format;

pub(super) fn recognizes(record: &Fields) -> bool {
    matches!(record.name("type"), "session_meta" | "response_item" | "turn_context") && record.has("payload")
}

pub(super) fn survey(input: &Input) -> Result<Survey> {
    let (mut id, mut started_ms, mut system, mut provider, mut model, mut window) =
        (None, None, None, None, None, None);
    let (mut last_user_item, mut turn_starts, mut undone) = (0, Vec::new(), Vec::<Range<usize>>::new());
    for record in input.records()? {
        let record = record?;
        let Ok(line) = record.fields() else { continue };
        let payload = line.object("payload");
        started_ms = started_ms.or_else(|| line.time_ms());
        window = window.or_else(|| window_of(&payload));
        match (line.name("type"), payload.name("type")) {
            // A fork repeats its parent's header after its own.
            ("session_meta", _) if id.is_none() => {
                (id, provider) = (payload.text("id"), payload.text("model_provider"));
                system = payload.object("base_instructions").text("text");
            }
            ("turn_context", _) => model = model.or_else(|| model_of(&provider, &payload)),
            ("response_item", _) if payload.name("role") == "user" => last_user_item = record.index,
            // Codex also sends its own context in the user's role, but announces only what the user typed.
            ("event_msg", "user_message") => turn_starts.push(last_user_item),
            ("event_msg", "thread_rolled_back") => {
                let kept_turns = turn_starts.len().saturating_sub(payload.get("num_turns").unwrap_or(0));
                if let Some(start) = turn_starts.drain(kept_turns..).next() {
                    undone.truncate(undone.partition_point(|earlier| earlier.start < start));
                    undone.push(start..record.index);
                }
            }
            _ => {}
        }
    }
    let reader = Codex { undone, provider, model: model.clone(), window, total_usage: None };
    let mut survey = Survey { id, started_ms, ..Survey::new(Format::OpenaiResponses, model, reader) };
    (survey.setup.system, survey.setup.context_window) = (system.map(Value::from), window);
    Ok(survey)
}

fn model_of(provider: &Option<String>, context: &Fields) -> Option<String> {
    model_name(provider.clone(), context.text("model"), Format::OpenaiResponses)
}

fn window_of(event: &Fields) -> Option<u64> {
    let stated = |fields: &Fields| fields.get::<u32>("model_context_window").filter(|&tokens| tokens > 0);
    stated(event).or_else(|| stated(&event.object("info"))).map(u64::from)
}

struct Codex {
    /// The records of the turns that the user rolled back, in order.
    undone: Vec<Range<usize>>,
    provider: Option<String>,
    model: Option<String>,
    window: Option<u64>,
    total_usage: Option<Value>,
}

impl Reader for Codex {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(line) = output.or_skip(record.line, record.fields()) else { return Ok(()) };
        let payload = line.object("payload");
        let range = self.undone.get(self.undone.partition_point(|range| range.end <= record.index));
        let is_undone = range.is_some_and(|range| range.contains(&record.index));
        match (line.name("type"), payload.name("type")) {
            ("turn_context", _) => self.model = model_of(&self.provider, &payload).or(self.model.take()),
            ("event_msg", kind) => {
                self.window = window_of(&payload).or(self.window);
                if kind == "token_count" {
                    self.read_usage(&payload.object("info"), output);
                }
            }
            // A snapshot of the working tree, which is never sent.
            ("response_item", "ghost_snapshot") => {}
            ("response_item" | "compacted", _) if is_undone => {
                output.release();
                output.skip(record.line, "in a turn that was rolled back");
            }
            ("response_item", _) => self.read_item(record.line, &line, output),
            ("compacted", _) => {
                let items = payload.list("replacement_history").into_iter();
                let sent = items.filter(|item| Fields::of(item).name("type") != "ghost_snapshot");
                let turns = sent.filter_map(|item| output.turn(record.line, Some(item), None));
                let replacement = turns.flat_map(|turn| turn.messages).collect();
                let compaction = RecordedCompaction::new(line.time_ms(), payload.text("message").unwrap_or_default());
                output.push(Step::Compaction(RecordedCompaction { replacement, ..compaction }));
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) {
        output.release();
    }
}

impl Codex {
    fn read_item(&self, number: u64, line: &Fields, output: &mut Output) {
        let Some(turn) = output.turn(number, line.raw("payload"), line.time_ms()) else { return };
        if !turn.is_reply {
            return output.hold(turn);
        }
        let turn = Turn { model: self.model.clone(), context_window: self.window, ..turn };
        if output.ends_with_reply() { output.continue_reply(turn) } else { output.hold(turn) }
    }

    /// The event is sent again whenever the rate limits change. Only a new total means a new request.
    fn read_usage(&mut self, info: &Fields, output: &mut Output) {
        let total: Option<Value> = info.get("total_token_usage");
        if total.is_none() || total == self.total_usage {
            return;
        }
        self.total_usage = total;
        let used = info.object("last_token_usage");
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
        output.release();
    }
}
