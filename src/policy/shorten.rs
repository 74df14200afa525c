//! Shortens single parts to their best lines and a handle: the cap on one result, and the last resort when a prompt is still too large.

use std::cell::OnceCell;
use std::rc::Rc;

use serde_json::Value;

use super::excerpt;
use crate::compaction::calls::ToolCall;
use crate::compaction::index;
use crate::context::{Call, Context, Group, Meter, Portion, Topic};
use crate::log::{Decision, Edit, Message, Seq, ShorteningCause, count_part};
use crate::message::json::reparse;
use crate::message::{self, Kind, Role};
use crate::text;
use crate::text::thousands;
use crate::tokens;

/// One tool result may take this share of the threshold.
const CAP_PERCENT: u64 = 30;
/// What a note takes, without identifiers. Nothing is shortened below twice this.
const NOTE_TOKENS: u64 = 40;
/// The identifiers of a huge part are looked for only this far into it.
const SCANNED_BYTES: usize = 2 << 20;

/// A part of the view that could be shortened.
pub(super) struct Candidate<'a> {
    pub group: usize,
    pub message: &'a Message,
    pub part: usize,
    pub topic: &'a Topic,
    /// What it takes now, in the model's tokens, without its framing.
    pub tokens: u64,
    pub portion: &'a Portion,
    context: &'a Context,
    /// The message's JSON, parsed when one of its parts first needs it.
    json: Rc<OnceCell<Value>>,
}

pub(super) fn candidates<'a>(context: &'a Context, meter: &Meter, first_group: usize) -> Vec<Candidate<'a>> {
    let permanent = context.permanent_groups();
    let groups = (first_group..permanent.len()).filter(|&group| !permanent[group]);
    let portions = groups.flat_map(|group| {
        context
            .view()
            .group_items(group)
            .iter()
            .flat_map(move |item| item.portions.iter().map(move |portion| (group, portion)))
    });
    let mut current: (Seq, Rc<OnceCell<Value>>) = Default::default();
    portions
        .filter_map(|(group, portion)| {
            let (seq, part) = portion.source?;
            let tokens = meter.of(tokens::Size { framing: 0, ..portion.size });
            if current.0 != seq {
                current = (seq, Rc::default());
            }
            Some(Candidate {
                group,
                message: context.message(seq)?,
                part,
                topic: &portion.topic,
                tokens,
                portion,
                context,
                json: current.1.clone(),
            })
        })
        .collect()
}

impl<'a> Candidate<'a> {
    pub fn text(&self) -> &str {
        &self.message.parts()[self.part].text
    }

    /// Output of a tool, or of a command that the user ran.
    pub fn is_output(&self) -> bool {
        matches!(self.topic, Topic::Result(_)) || (*self.topic == Topic::Words(Role::Note) && self.is_text())
    }

    fn is_text(&self) -> bool {
        let part = &self.message.parts()[self.part];
        part.kind == Kind::Text || (part.kind == Kind::Media && part.media.is_empty())
    }

    /// Keeps `head` and `tail`, which are the two ends of its text, and up to `identifier_tokens` of what lay between.
    pub fn edit(&self, head: &str, tail: &str, identifier_tokens: u64) -> Edit {
        let hidden = &self.text()[head.len()..self.text().len() - tail.len()];
        let note = self.note(hidden.chars().count(), hidden, &[head, tail], identifier_tokens);
        self.counted(Edit { head: head.len(), tail: tail.len(), note, ..self.blank_edit() })
    }

    /// Shows `excerpt` in place of its text, after `note`.
    pub fn replaced(&self, note: String, excerpt: String) -> Edit {
        self.counted(Edit { note, excerpt, ..self.blank_edit() })
    }

    fn blank_edit(&self) -> Edit {
        Edit { seq: self.message.seq, part: self.part, ..Edit::default() }
    }

    /// Says what is left out, and lists the identifiers of `hidden` that are not `shown`.
    fn note(&self, lost_characters: usize, hidden: &str, shown: &[&str], identifier_tokens: u64) -> String {
        let subject = match self.topic {
            Topic::Result(tool) => format!("this {} result", text::one_line(tool, 64)),
            Topic::Call(_) => "these arguments".to_owned(),
            _ => "this message".to_owned(),
        };
        let characters = (lost_characters > 0).then(|| format!("{} characters", thousands(lost_characters as u64)));
        let media = match self.message.parts()[self.part].media.as_slice() {
            [] => None,
            [only] => Some(format!("an attachment ({only})")),
            several => Some(format!("{} attachments", several.len())),
        };
        let lost = [characters, media].into_iter().flatten().collect::<Vec<_>>().join(" and ");
        let scanned = &hidden[..hidden.floor_char_boundary(SCANNED_BYTES)];
        let mentions = match index::most_useful(scanned, shown, identifier_tokens) {
            list if list.is_empty() => list,
            list => format!(" It mentions: {list}"),
        };
        format!("[Left out to save room: {lost} of {subject}. The original is #{}.{mentions}]", self.message.seq)
    }

    /// The call that it is, or is the result of.
    pub fn call(&self) -> Option<&'a Call> {
        let place = (self.message.seq, self.part);
        let Group { calls, answers, .. } = &self.context.groups()[self.group];
        if matches!(self.topic, Topic::Call(_)) {
            return calls.get(calls.binary_search_by_key(&place, |call| (call.message.seq, call.part)).ok()?);
        }
        let results = &answers[answers.binary_search_by_key(&place.0, |answer| answer.message.seq).ok()?].results;
        calls.get(results[results.binary_search_by_key(&place.1, |&(part, _)| part).ok()?].1)
    }

    /// Fills in an edit's size by making it, and reading what comes of it. Some shapes keep much of what they had.
    fn counted(&self, edit: Edit) -> Edit {
        let text = edit.apply(self.text());
        let json = self.json.get_or_init(|| reparse(&self.message.json));
        let after = message::part_after(self.context.fixed.dialect(), json, &self.message.parsed, self.part, &text);
        let after = after.as_ref().unwrap_or(&self.message.parts()[self.part]);
        Edit { tokens: count_part(after), media_tokens: self.context.fixed.media_tokens(after), ..edit }
    }

    /// What the part takes of the request's body.
    pub fn bytes(&self) -> usize {
        let json = self.json.get_or_init(|| reparse(&self.message.json));
        self.message.parts()[self.part].place.node_in(json).to_string().len()
    }

    /// Whether the part would be smaller after the edit.
    pub fn gains_from(&self, edit: &Edit, meter: &Meter) -> bool {
        meter.of(edit.size()) < self.tokens
    }

    /// An edit that leaves about `tokens` of the model's.
    fn edit_within(&self, meter: &Meter, tokens: u64) -> Edit {
        let room = meter.scale.text_within(tokens).saturating_sub(NOTE_TOKENS);
        if let Some(excerpt) =
            self.is_output().then(|| excerpt::of(self.text(), room * 95 / 100, self.is_files_content())).flatten()
        {
            let lost = self.text().chars().count().saturating_sub(excerpt.chars().count()).max(1);
            let identifier_tokens = room.saturating_sub(tokens::count(&excerpt)).min(1000);
            return self.replaced(self.note(lost, self.text(), &[&excerpt], identifier_tokens), excerpt);
        }
        let head = tokens::head_within(self.text(), room * 55 / 100);
        let tail = tokens::tail_within(&self.text()[head.len()..], room * 30 / 100);
        // Half a line of source code would pass for a whole one.
        let head =
            head.rsplit_once('\n').map(|(lines, _)| lines).filter(|lines| lines.len() * 2 > head.len()).unwrap_or(head);
        let tail =
            tail.split_once('\n').map(|(_, lines)| lines).filter(|lines| lines.len() * 2 > tail.len()).unwrap_or(tail);
        self.edit(head, tail, (room * 15 / 100).min(1000))
    }

    fn is_files_content(&self) -> bool {
        self.call().is_some_and(|call| ToolCall::read(call, &self.context.fixed.settings.compaction).shows_files())
    }
}

/// Caps the tool output from `first_group` on that is too large a share of the threshold.
pub fn cap(context: &Context, meter: &Meter, threshold: u64, first_group: usize) -> Option<Decision> {
    let limit = cap_limit(threshold);
    // Most turns end here, without a look at any part.
    if context.view().load().largest_output <= meter.scale.text_within(limit) {
        return None;
    }
    // Only text counts here, so a screenshot that the model has yet to see stays. A result that was capped before gets
    // some slack, or each small change of the scale would cap it again.
    let is_too_large = |candidate: &&Candidate| {
        let slack = if context.edits.contains_key(&(candidate.message.seq, candidate.part)) { limit / 2 } else { 0 };
        candidate.is_output() && candidate.portion.size.text > meter.scale.text_within(limit + slack)
    };
    let edits = candidates(context, meter, first_group)
        .iter()
        .filter(is_too_large)
        .filter_map(|result| {
            Some(result.edit_within(meter, limit * 9 / 10)).filter(|edit| result.gains_from(edit, meter))
        })
        .collect();
    shortening(ShorteningCause::Cap, edits)
}

fn cap_limit(threshold: u64) -> u64 {
    (threshold * CAP_PERCENT / 100).max(4 * NOTE_TOKENS)
}

/// Whether [`cap`] could find anything in new messages. Unlike `cap`, this does not need the view to be rendered.
pub fn may_need_cap(messages: &[Message], meter: &Meter, threshold: u64) -> bool {
    // The view may show a part with a notice before it, or with the tools that it loads.
    let surely_small = meter.scale.text_within(cap_limit(threshold)) / 2;
    let mut parts = messages.iter().flat_map(|message| message.parts().iter().zip(&message.tokens));
    parts.any(|(part, &tokens)| tokens > surely_small || !part.loaded_tools.is_empty())
}

/// Shortens what a compaction has to keep until it is under `threshold`, in the order that does the least harm.
pub fn last_resort(context: &Context, meter: &Meter, threshold: u64) -> Option<Decision> {
    let is_finished_call = |candidate: &Candidate| {
        matches!(candidate.topic, Topic::Call(_)) && candidate.call().is_some_and(|call| call.result.is_some())
    };
    let stages: [&dyn Fn(&Candidate) -> bool; 4] = [
        &|candidate| candidate.is_output(),
        &is_finished_call,
        &|candidate| candidate.is_text() && matches!(candidate.topic, Topic::Words(Role::Assistant | Role::System)),
        &|candidate| candidate.is_text() && *candidate.topic == Topic::Words(Role::User),
    ];
    let all = candidates(context, meter, 0);
    // Stopping a little below the threshold leaves room for the next turn.
    let target = threshold - threshold.saturating_sub(meter.irreducible(context)) / 8;
    let (mut edits, mut total) = (Vec::new(), meter.total(context));
    for stage in stages {
        if total <= threshold {
            break;
        }
        let chosen: Vec<&Candidate> = all.iter().filter(|candidate| stage(candidate)).collect();
        // After an edit the provider's last count no longer applies. Our own estimate replaces it and may be higher, so
        // this aims below both.
        let excess = total.max(meter.estimate(&context.rewritten_by(as_decision(&edits)))) - target;
        let level =
            level_that_saves(chosen.iter().map(|candidate| candidate.tokens).collect(), excess).max(2 * NOTE_TOKENS);
        let shorter = |candidate: &&Candidate| {
            let edit = (candidate.tokens > level).then(|| candidate.edit_within(meter, level))?;
            candidate.gains_from(&edit, meter).then_some(edit)
        };
        edits.extend(chosen.iter().filter_map(shorter));
        total = meter.total(&context.rewritten_by(as_decision(&edits)));
    }
    shortening(ShorteningCause::LastResort, edits)
}

fn as_decision(edits: &[Edit]) -> Decision {
    Decision::Shortening { cause: ShorteningCause::LastResort, edits: edits.to_vec() }
}

pub(super) fn shortening(cause: ShorteningCause, edits: Vec<Edit>) -> Option<Decision> {
    (!edits.is_empty()).then_some(Decision::Shortening { cause, edits })
}

/// The size to which the largest parts must all be cut to save `excess`, so that small ones stay whole.
fn level_that_saves(mut sizes: Vec<u64>, excess: u64) -> u64 {
    sizes.sort_unstable_by(|one, other| other.cmp(one));
    let mut sum = 0;
    for (index, size) in sizes.iter().enumerate() {
        sum += size;
        let level = sum.saturating_sub(excess) / (index as u64 + 1);
        if level >= sizes.get(index + 1).copied().unwrap_or(0) {
            return level;
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_largest_parts_are_cut() {
        for (sizes, excess, level) in [
            (vec![1000, 100, 10], 500, 500),
            (vec![1000, 100, 10], 900, 100),
            (vec![100, 1000, 10], 1000, 50),
            (vec![400, 400], 200, 300),
            (vec![100, 10], 500, 0),
            (vec![], 1, 0),
        ] {
            assert_eq!(level_that_saves(sizes.clone(), excess), level, "{sizes:?} less {excess}");
        }
    }
}
