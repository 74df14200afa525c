//! The session files of pi and OpenClaw: a header, then entries that form a tree.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::fields::{Fields, model_name};
use super::records::{Input, Record};
use super::steps::Output;
use super::tree::{ABANDONED, Tree};
use super::{Reader, RecordedCompaction, Step, Survey, Turn};
use crate::api::Result;
use crate::message::Format;
use crate::message::json::{Raw, to_raw};
use crate::tokens::Usage;

pub(super) fn recognizes(record: &Fields) -> bool {
    match record.name("type") {
        "session" => record.has("id"),
        "message" => record.has("message"),
        _ => false,
    }
}

pub(super) fn survey(input: &Input) -> Result<Survey> {
    let (mut tree, mut tip, mut asides) = (Tree::default(), None, FxHashSet::default());
    let (mut id, mut started_ms, mut model, mut first_kept) = (None, None, None, FxHashMap::default());
    // An entry that is named and cannot be found was most likely on this line.
    let mut last_damaged = None;
    for record in input.records()? {
        let record = record?;
        let Ok(entry) = record.fields() else {
            last_damaged = Some(record.index);
            continue;
        };
        let kind = entry.name("type");
        started_ms = started_ms.or_else(|| entry.time_ms());
        model = model.or_else(|| model_of(&entry, "modelId")).or_else(|| model_of(&entry.object("message"), "model"));
        if kind == "session" {
            id = id.or_else(|| entry.text("id"));
            continue;
        }
        // A `leaf` entry moves the conversation to its target.
        let link = if kind == "leaf" { "targetId" } else { "parentId" };
        // The oldest files have no ids, and a parent's line may be damaged. Then an entry follows the one before it.
        let parent = match entry.text(link) {
            Some(parent) => tree.find(&parent).filter(|parent| kind == "leaf" || !asides.contains(parent)).or(tip),
            None => tip.filter(|_| !entry.is_null(link)),
        };
        tree.add(record.index, entry.text("id").as_deref(), parent);
        let kept = entry.text("firstKeptEntryId").and_then(|id| tree.find(&id).or(last_damaged));
        first_kept.extend(kept.or(entry.get("firstKeptEntryIndex")).map(|kept| (record.index, kept)));
        if entry.name("appendMode") == "side" && kind != "leaf" {
            asides.insert(record.index);
        } else {
            tip = Some(record.index);
        }
    }
    let reader = Pi { active: tree.branch(tip), first_kept, message_records: Vec::new() };
    Ok(Survey { id, started_ms, ..Survey::new(Format::Pi, model, reader) })
}

fn model_of(fields: &Fields, key: &str) -> Option<String> {
    model_name(fields.text("provider"), fields.text(key), Format::Pi)
}

struct Pi {
    active: Vec<bool>,
    /// For each compaction or reset, the first record that it keeps.
    first_kept: FxHashMap<usize, usize>,
    /// The record of each message so far.
    message_records: Vec<u32>,
}

impl Reader for Pi {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(entry) = output.or_skip(record.line, record.fields()) else { return Ok(()) };
        let time_ms = entry.time_ms();
        let turn = match entry.name("type") {
            "message" | "custom_message" | "branch_summary" | "compaction" | "reset"
                if self.active.get(record.index) != Some(&true) =>
            {
                output.or_skip(record.line, Err(ABANDONED.to_owned()))
            }
            "message" => {
                let turn = output.turn(record.line, entry.raw("message"), time_ms);
                turn.map(|turn| if turn.is_reply { with_usage(turn, &entry.object("message")) } else { turn })
            }
            "custom_message" => {
                let message = as_message(&entry, "custom", &["customType", "content", "display", "details"]);
                output.turn(record.line, Some(&message), time_ms)
            }
            "branch_summary" => {
                output.turn(record.line, Some(&as_message(&entry, "branchSummary", &["summary", "fromId"])), time_ms)
            }
            kind @ ("compaction" | "reset") => {
                let compaction = match kind {
                    "reset" => RecordedCompaction::reset(time_ms),
                    _ => RecordedCompaction::new(time_ms, entry.text("summary").unwrap_or_default()),
                };
                output.push(Step::Compaction(RecordedCompaction { keep: self.kept_by(record), ..compaction }));
                None
            }
            "" => output.or_skip(record.line, Err("not an entry of a session".to_owned())),
            _ => None,
        };
        if let Some(turn) = turn {
            self.message_records.push(record.index as u32);
            output.push(Step::Turn(turn));
        }
        Ok(())
    }
}

impl Pi {
    fn kept_by(&self, compaction: &Record) -> u64 {
        let first = self.first_kept.get(&compaction.index).copied().unwrap_or(usize::MAX);
        (self.message_records.len() - self.message_records.partition_point(|&index| (index as usize) < first)) as u64
    }
}

fn with_usage(turn: Turn, reply: &Fields) -> Turn {
    let usage: Option<Value> = reply.get("usage");
    // A reply that was billed nothing failed, or is the agent's own note under a made-up model.
    let is_unbilled = usage.as_ref().and_then(Usage::read).is_some_and(|usage| usage.prompt == 0);
    Turn { model: model_of(reply, "model").filter(|_| !is_unbilled), usage, ..turn }
}

/// The message that the agent makes of an entry for its model.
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
