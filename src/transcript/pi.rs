//! The session files of pi and OpenClaw: a header, then entries that form a tree.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fields::{Fields, model_name};
use super::output::Output;
use super::reader::{MessageLines, Reader, Survey, to_state};
use super::records::{Record, Records};
use super::steps::{RecordedCompaction, Step, Turn};
use super::tree::{ABANDONED, Tree};
use crate::api::Result;
use crate::message::Format;
use crate::message::json::{Raw, reparse, to_raw};
use crate::tokens::Usage;

pub(super) fn recognizes(record: &Fields) -> bool {
    match record.name("type") {
        "session" => record.has("id"),
        "message" => record.has("message"),
        _ => false,
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pi {
    outline: Outline,
    /// For each record, whether it is on the active branch.
    #[serde(skip)]
    active: Vec<bool>,
    /// The edits on the active branch, oldest first, by the record that they change.
    #[serde(skip)]
    edits: BTreeMap<usize, Vec<Edit>>,
    /// The replies before this record were billed for a prompt that an edit has changed since.
    usage_valid_from: usize,
    message_lines: MessageLines,
}

/// What the first pass finds. A record is named by its index.
#[derive(Default, Serialize, Deserialize)]
struct Outline {
    id: Option<String>,
    started_ms: Option<u64>,
    first_model: Option<String>,
    tree: Tree,
    /// The end of the active branch.
    tip: Option<usize>,
    /// OpenClaw's entries with `appendMode: "side"`, which the conversation does not go on from.
    side_entries: FxHashSet<usize>,
    /// For each compaction or reset, the first record that it keeps.
    first_kept: FxHashMap<usize, usize>,
    /// If a compaction names an entry that cannot be found, it was most likely in this record.
    last_damaged: Option<usize>,
    edits: Vec<Edit>,
}

/// A `context_edit` entry, which changes what later prompts have of an earlier message.
#[derive(Clone, Serialize, Deserialize)]
struct Edit {
    record: usize,
    target: usize,
    /// The message's new content. None leaves the message out.
    content: Option<Value>,
}

impl Pi {
    pub fn survey(mut self, records: Records) -> Result<Survey> {
        let first_new = records.position().index;
        let active_before = self.outline.tree.branch(self.outline.tip);
        for record in records {
            self.outline.note(&record?);
        }
        self.active = self.outline.tree.branch(self.outline.tip);
        let mut changes_earlier_steps = !self.active.starts_with(&active_before);
        for edit in self.outline.edits.iter().filter(|edit| self.active[edit.record]) {
            changes_earlier_steps |= edit.record >= first_new && edit.target < first_new;
            self.edits.entry(edit.target).or_default().push(edit.clone());
        }
        let Outline { id, started_ms, first_model, .. } = &self.outline;
        let (id, started_ms, model) = (id.clone(), *started_ms, first_model.clone());
        Ok(Survey { id, started_ms, changes_earlier_steps, ..Survey::new(Format::Pi, model, self) })
    }
}

impl Outline {
    fn note(&mut self, record: &Record) {
        let Ok(entry) = record.fields() else {
            self.last_damaged = Some(record.index);
            return;
        };
        let kind = entry.name("type");
        self.started_ms = self.started_ms.or_else(|| entry.time_ms());
        if self.first_model.is_none() {
            self.first_model = model_of(&entry, "modelId").or_else(|| model_of(&entry.object("message"), "model"));
        }
        if kind == "session" {
            self.id = self.id.take().or_else(|| entry.text("id"));
            return;
        }
        self.tree.add(record.index, entry.text("id").as_deref(), self.parent_of(&entry));
        let kept = entry.text("firstKeptEntryId").and_then(|id| self.tree.find(&id).or(self.last_damaged));
        self.first_kept.extend(kept.or(entry.get("firstKeptEntryIndex")).map(|kept| (record.index, kept)));
        if kind == "context_edit" {
            self.edits.extend(self.edit_of(record, &entry));
        }
        if entry.name("appendMode") == "side" && kind != "leaf" {
            self.side_entries.insert(record.index);
        } else {
            self.tip = Some(record.index);
        }
    }

    /// The oldest files have no ids, and a parent's line may be damaged. Then an entry follows the one before it.
    fn parent_of(&self, entry: &Fields) -> Option<usize> {
        // A `leaf` entry moves the end of the conversation to its target.
        let is_leaf = entry.name("type") == "leaf";
        let link = if is_leaf { "targetId" } else { "parentId" };
        match entry.text(link) {
            Some(id) => {
                self.tree.find(&id).filter(|parent| is_leaf || !self.side_entries.contains(parent)).or(self.tip)
            }
            None => self.tip.filter(|_| !entry.is_null(link)),
        }
    }

    fn edit_of(&self, record: &Record, entry: &Fields) -> Option<Edit> {
        let content = match entry.is_null("replacement") {
            true => None,
            false => Some(entry.object("replacement").get("content")?),
        };
        Some(Edit { record: record.index, target: self.tree.find(&entry.text("targetId")?)?, content })
    }
}

fn model_of(fields: &Fields, key: &str) -> Option<String> {
    model_name(fields.text("provider"), fields.text(key), Format::Pi)
}

impl Reader for Pi {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(entry) = output.or_skip(record.line, record.fields()) else { return Ok(()) };
        match entry.name("type") {
            "message" | "custom_message" | "branch_summary" | "compaction" | "reset"
                if self.active.get(record.index) != Some(&true) =>
            {
                output.skip_taken_back(record.line, ABANDONED);
            }
            "message" => self.read_message(record, &entry, entry.raw("message"), output),
            "custom_message" => {
                let message = as_message(&entry, "custom", &["customType", "content", "display", "details"]);
                self.read_message(record, &entry, Some(&message), output);
            }
            "branch_summary" => {
                let message = as_message(&entry, "branchSummary", &["summary", "fromId"]);
                self.read_message(record, &entry, Some(&message), output);
            }
            kind @ ("compaction" | "reset") => {
                let compaction = match kind {
                    "reset" => RecordedCompaction::reset(entry.time_ms()),
                    _ => RecordedCompaction::new(entry.time_ms(), entry.text("summary").unwrap_or_default()),
                };
                let first_kept = self.outline.first_kept.get(&record.index);
                let keep = first_kept.map_or(0, |&first| self.message_lines.count_from(first));
                output.push(Step::Compaction(RecordedCompaction { keep, ..compaction }));
            }
            "" => output.skip(record.line, "not an entry of a session"),
            _ => {}
        }
        Ok(())
    }

    fn state(&self) -> Option<Box<RawValue>> {
        to_state(self)
    }
}

impl Pi {
    fn read_message(&mut self, record: &Record, entry: &Fields, message: Option<&RawValue>, output: &mut Output) {
        let Some(mut turn) = output.turn(record.line, message, entry.time_ms()) else { return };
        if let Some(edits) = self.edits.get(&record.index) {
            let last_edit = edits.last().map_or(0, |edit| edit.record);
            self.usage_valid_from = self.usage_valid_from.max(last_edit);
            let Some(edited) = apply_edits(turn, edits, output) else { return };
            turn = edited;
        }
        if turn.is_reply {
            turn = with_model_and_usage(turn, &entry.object("message"));
            turn.usage.take_if(|_| record.index < self.usage_valid_from);
        }
        self.message_lines.push(record.index);
        output.push(Step::Turn(turn));
    }
}

/// The message as its last edit leaves it. Its earlier versions are reported as skipped.
fn apply_edits(original: Turn, edits: &[Edit], output: &mut Output) -> Option<Turn> {
    let message = &original.messages[0];
    let version = |edit: &Edit| edit.content.clone().map(|content| with_content(message, content));
    let (last_edit, earlier_edits) = edits.split_last()?;
    let edited = version(last_edit);
    let mut earlier_versions: Vec<Raw> = earlier_edits.iter().filter_map(version).chain([message.clone()]).collect();
    earlier_versions.retain(|earlier| edited.as_ref().is_none_or(|edited| edited.get() != earlier.get()));
    let cause = if edited.is_some() { "replaced by a context edit" } else { "left out by a context edit" };
    output.skip_edited(original.line, cause, earlier_versions);
    output.turn(original.line, Some(&*edited?), original.time_ms)
}

fn with_content(message: &RawValue, content: Value) -> Raw {
    let mut message = reparse(message);
    // The content of a reply or of a tool's result has to be a list of blocks.
    let needs_blocks = content.is_string() && (message["role"] == "assistant" || message["role"] == "toolResult");
    message["content"] = if needs_blocks { json!([{"type": "text", "text": content}]) } else { content };
    to_raw(&message)
}

fn with_model_and_usage(turn: Turn, reply: &Fields) -> Turn {
    let usage: Option<Value> = reply.get("usage");
    // A reply that was billed nothing either failed, or is a note that the agent wrote under a made-up model name.
    let is_unbilled = usage.as_ref().and_then(Usage::read).is_some_and(|usage| usage.prompt == 0);
    Turn { model: model_of(reply, "model").filter(|_| !is_unbilled), usage, ..turn }
}

/// Builds the message that pi sends its model for an entry that is not a message itself.
fn as_message(entry: &Fields, role: &str, keys: &[&str]) -> Raw {
    let mut message = json!({"role": role});
    for &key in keys {
        if let Some(value) = entry.get::<Value>(key) {
            message[key] = value;
        }
    }
    message["timestamp"] = entry.time_ms().unwrap_or(0).into();
    to_raw(&message)
}
