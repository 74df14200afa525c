//! Claude Code's session files. A reply takes a line for each of its blocks, and results may come in between.

mod lines;
mod outline;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::fields::Fields;
use super::output::{Output, plain_message};
use super::reader::{MessageLines, Reader, Survey, to_state};
use super::records::{Record, Records};
use super::steps::{RecordedCompaction, Step, Turn};
use super::tree::ABANDONED;
use crate::api::Result;
use crate::log::Trigger;
use crate::message::Format;
use crate::message::json::Raw;
use outline::{Kept, Outline};
use window::Window;

pub(super) fn recognizes(record: &Fields) -> bool {
    lines::is_message(record) && record.has("message")
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ClaudeCode {
    outline: Outline,
    #[serde(skip)]
    abandoned: BTreeSet<usize>,
    /// The lines that a compaction needs again, each with its message once it has been read.
    #[serde(skip)]
    copies: BTreeMap<usize, Option<Raw>>,
    message_lines: MessageLines,
    window: Window,
    /// The ids of the reply that is held, and of its request.
    reply_id: Option<(String, Option<String>)>,
    /// Whether the user asked for the compaction whose summary comes next.
    is_manual_compaction: bool,
    /// Whether the last message named a parent. If so, a prompt without one starts the conversation afresh.
    had_parent: bool,
    /// The time of the newest message.
    newest_ms: Option<u64>,
    /// That time at the last compaction, until a new reply comes. The messages that a plugin keeps through a compaction
    /// are logged again after it, with new ids but their old times.
    repeats_until_ms: Option<u64>,
}

impl ClaudeCode {
    pub fn survey(mut self, records: Records) -> Result<Survey> {
        let first_new = records.position().index;
        let (was_subagent_file, abandoned_before) = (self.outline.is_subagent_file(), self.outline.abandoned());
        for record in records {
            self.outline.note(&record?);
        }
        let thread = self.outline.thread();
        self.abandoned = self.outline.abandoned();
        let copied = thread.copied_lines(first_new);
        let changes_earlier_steps = was_subagent_file != self.outline.is_subagent_file()
            || !self.abandoned.range(..first_new).eq(&abandoned_before)
            || copied.first().is_some_and(|&line| line < first_new);
        self.copies = copied.into_iter().map(|line| (line, None)).collect();

        let (id, started_ms, window) = (thread.id.clone(), thread.started_ms, thread.first_window);
        let model = thread.model();
        let mut survey =
            Survey { id, started_ms, changes_earlier_steps, ..Survey::new(Format::Anthropic, model, self) };
        survey.setup.context_window = window;
        Ok(survey)
    }
}

impl Reader for ClaudeCode {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(line) = output.or_skip(record.line, record.fields()) else { return Ok(()) };
        let is_other_thread = lines::is_from_subagent(&line) != self.outline.is_subagent_file();
        let is_repeat = self.outline.repeats.contains(&record.index);
        let is_abandoned = self.abandoned.contains(&record.index);
        if line.name("subtype") == "compact_boundary" && !(is_other_thread || is_repeat || is_abandoned) {
            let metadata = line.object("compactMetadata");
            self.is_manual_compaction = metadata.name("trigger") == "manual";
            self.window.note_compaction(&metadata);
            self.repeats_until_ms = self.newest_ms.filter(|&newest| Some(newest) < line.time_ms());
        }
        let attachment = line.object("attachment");
        let is_said = lines::is_message(&line) || lines::queued_prompt(&attachment).is_some();
        if !is_said && !lines::is_sent_attachment(&line, &attachment) {
            return Ok(());
        }
        match () {
            _ if is_other_thread => output.skip(record.line, "a subagent's message"),
            _ if is_repeat => output.skip(record.line, "a repeat of an earlier line"),
            _ if is_abandoned => output.skip_taken_back(record.line, ABANDONED),
            _ if !is_said => self.read_attachment(record, &line, &attachment, output),
            _ if self.outline.thread().kept.contains_key(&record.index) => self.read_summary(record, &line, output),
            _ if line.name("type") == "assistant" => self.read_reply(record, &line, output),
            _ => self.read_user_message(record, &line, &attachment, output),
        }
        if is_said && !is_other_thread {
            self.had_parent = line.raw("parentUuid").is_some();
        }
        Ok(())
    }

    fn state(&self) -> Option<Box<RawValue>> {
        to_state(self)
    }
}

impl ClaudeCode {
    fn read_user_message(&mut self, record: &Record, line: &Fields, attachment: &Fields, output: &mut Output) {
        if self.outline.prompts.contains(&record.index) {
            output.release();
            if line.is_null("parentUuid") && self.had_parent {
                output.push(Step::Compaction(RecordedCompaction::reset(line.time_ms())));
            }
        }
        let queued = lines::queued_prompt(attachment).map(|prompt| plain_message("user", prompt));
        if let Some(turn) = self.turn(record, line, queued.as_deref().or(line.raw("message")), output) {
            self.message_lines.push(record.index);
            output.hold(turn);
        }
    }

    fn read_attachment(&mut self, record: &Record, line: &Fields, attachment: &Fields, output: &mut Output) {
        let Some(message) = lines::attachment_message(line, attachment) else {
            return output.skip(record.line, "an attachment whose content is not in the log");
        };
        if let Some(turn) = self.turn(record, line, Some(&message), output) {
            self.message_lines.push(record.index);
            output.hold(Turn { is_attachment: true, ..turn });
        }
    }

    fn read_reply(&mut self, record: &Record, line: &Fields, output: &mut Output) {
        let response = line.object("message");
        if lines::is_synthetic(&response) {
            return output.skip(record.line, "a notice that no model wrote");
        }
        // The line holds the API's whole response, but a request may have only its role and content.
        let message = response.raw("content").map(|content| plain_message("assistant", content));
        let Some(turn) = self.turn(record, line, message.as_deref(), output) else { return };
        self.window.note_reply(line, &response);
        let (usage, model) = (response.get("usage"), lines::model_of(&response));
        let turn = Turn { usage, model, context_window: self.window.take_change(), ..turn };
        let id = response.text("id").map(|id| (id, line.text("requestId")));
        if id.is_some() && id == self.reply_id && output.can_join(&turn) {
            output.continue_reply(turn);
        } else {
            self.message_lines.push(record.index);
            output.hold(turn);
        }
        self.reply_id = id;
    }

    fn read_summary(&mut self, record: &Record, line: &Fields, output: &mut Output) {
        let turn = self.turn(record, line, line.raw("message"), output);
        let summary = turn.and_then(|turn| turn.parsed).map(|parsed| parsed.words()).unwrap_or_default();
        let mut compaction = RecordedCompaction::new(line.time_ms(), summary);
        compaction.trigger = if self.is_manual_compaction { Trigger::Manual } else { Trigger::Threshold };
        compaction.context_window = self.window.take_change();
        match self.outline.thread().kept.get(&record.index) {
            Some(Kept::From(first)) => compaction.keep = self.message_lines.count_from(*first),
            Some(Kept::Copies(lines)) => {
                compaction.replacement = lines.iter().filter_map(|line| self.copies.get(line)?.clone()).collect();
            }
            None => {}
        }
        output.push(Step::Compaction(compaction));
    }

    /// Makes a turn of a line's message, and keeps a copy of it if a later compaction needs one.
    fn turn(
        &mut self,
        record: &Record,
        line: &Fields,
        message: Option<&RawValue>,
        output: &mut Output,
    ) -> Option<Turn> {
        let mut turn = output.turn(record.line, message, line.time_ms())?;
        turn.facts.is_repetition = turn.time_ms.zip(self.repeats_until_ms).is_some_and(|(time, until)| time <= until);
        if turn.is_reply && !turn.facts.is_repetition {
            self.repeats_until_ms = None;
        }
        self.newest_ms = turn.time_ms.or(self.newest_ms);
        if let Some(copy) = self.copies.get_mut(&record.index) {
            *copy = turn.messages.first().cloned();
        }
        Some(turn)
    }
}
