//! Finds what can leave the prompt at no loss: results of a call that was made again, and the old text of finished edits.

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::shorten::Candidate;
use crate::compaction::calls::ToolCall;
use crate::compaction::calls::outcome::has_failed;
use crate::context::{Call, Context, Topic};
use crate::log::{Edit, Seq};

/// The arguments in which an editing tool takes the text that it replaces.
const OLD_TEXT_KEYS: [&str; 5] = ["old_string", "oldString", "old_str", "oldText", "old_text"];

pub(super) struct Outdated<'a> {
    context: &'a Context,
    /// For each tool and its arguments, the newest result.
    newest: FxHashMap<(&'a str, &'a str), &'a Call>,
}

impl<'a> Outdated<'a> {
    pub fn new(context: &'a Context) -> Outdated<'a> {
        let calls = context.groups().iter().flat_map(|group| &group.calls).filter(|call| call.result.is_some());
        Outdated { context, newest: calls.map(|call| ((call.tool(), call.part().text.as_str()), call)).collect() }
    }

    pub fn edit(&self, candidate: &Candidate) -> Option<Edit> {
        let may_be_pruned = |call: &&Call| self.context.fixed.settings.context_pruning.tools.admits(call.tool());
        let call = candidate.call().filter(may_be_pruned)?;
        match candidate.topic {
            Topic::Call(_) => without_old_text(candidate, call),
            _ => self.superseded(candidate, call),
        }
    }

    fn superseded(&self, candidate: &Candidate, call: &Call) -> Option<Edit> {
        let newest = self
            .newest
            .get(&(call.tool(), call.part().text.as_str()))
            .filter(|newest| !std::ptr::eq(**newest, call))?;
        let read = ToolCall::read(newest, &self.context.fixed.settings.compaction);
        let (later, part) = newest.result.as_ref()?;
        // A later result may only say that nothing has changed, or what is new since, so it has to be about as large.
        let says_as_much = read.runs_check || later.parts()[*part].text.len() * 4 >= candidate.text().len() * 3;
        let note = format!(
            "[Left out: this call was made again, with the result #{}. The original is #{}.]",
            later.seq, candidate.message.seq
        );
        (read.is_repeatable() && says_as_much).then(|| candidate.replaced(note, String::new()))
    }
}

fn without_old_text(candidate: &Candidate, call: &Call) -> Option<Edit> {
    let (result, part) = call.result.as_ref()?;
    if has_failed(&result.parts()[*part]) || !OLD_TEXT_KEYS.iter().any(|key| candidate.text().contains(key)) {
        return None;
    }
    let mut arguments: Value = serde_json::from_str(candidate.text()).ok().filter(Value::is_object)?;
    replace_old_text(&mut arguments, candidate.message.seq);
    Some(candidate.replaced(String::new(), arguments.to_string()))
}

fn replace_old_text(arguments: &mut Value, seq: Seq) {
    for (key, value) in arguments.as_object_mut().into_iter().flatten() {
        let note = format!("[Left out after the edit was made. The original is #{seq}.]");
        match value {
            Value::String(text) if OLD_TEXT_KEYS.contains(&key.as_str()) && text.len() > 2 * note.len() => *text = note,
            Value::Array(edits) => edits.iter_mut().for_each(|edit| replace_old_text(edit, seq)),
            _ => {}
        }
    }
}
