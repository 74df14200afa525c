//! The first pass over a Claude Code session: which lines the user took back, and which each compaction preserved.
//!
//! A line is named by its index among the file's records.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::lines::{has_result, is_from_subagent, is_message, is_prompt, is_synthetic, model_of};
use super::window::Window;
use crate::compaction::notes::is_notes;
use crate::message::Format;
use crate::transcript::fields::{Fields, model_name};
use crate::transcript::records::Record;
use crate::transcript::tree::Tree;

/// A short line can ask for a copy of the whole history, so a small file could otherwise fill the store. Later
/// compactions keep everything from their first preserved line on.
const MOST_COPYING_COMPACTIONS: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outline {
    tree: Tree,
    /// The lines that the user typed.
    pub prompts: BTreeSet<usize>,
    /// The lines whose `uuid` an earlier line had.
    pub repeats: BTreeSet<usize>,
    main: Thread,
    subagents: Thread,
}

/// The main conversation, or the lines of the subagents.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Thread {
    pub id: Option<String>,
    pub started_ms: Option<u64>,
    /// The model of the first reply, and the first window that the log shows for it.
    model: Option<String>,
    pub first_window: Option<u64>,
    window: Window,
    /// The model that Claude Code announced, which is all there is before the first reply.
    announced_model: Option<String>,
    last_line: Option<usize>,
    last_message: Option<usize>,
    /// The messages that no compaction has removed so far.
    in_prompt: Vec<usize>,
    /// The last compaction's boundary line, until its summary comes.
    boundary: Option<Boundary>,
    /// The lines that the last compaction preserved, and the line of its summary.
    last_preserved: Option<(BTreeSet<usize>, usize)>,
    /// What each compaction kept, by the line of its summary.
    pub kept: BTreeMap<usize, Kept>,
    copying_compactions: usize,
}

#[derive(Serialize, Deserialize)]
struct Boundary {
    line: usize,
    preserved: BTreeSet<usize>,
    /// The user had the end of the conversation summarised, so the preserved messages come before the summary.
    keeps_start: bool,
}

/// What stays in the prompt beside a summary.
#[derive(Serialize, Deserialize)]
pub(super) enum Kept {
    /// Every message from this line on, which is the usual case.
    From(usize),
    /// These lines, in this order and with the summary among them. They are not an unbroken end of the history, so
    /// the reader has to store them a second time.
    Copies(Vec<usize>),
}

impl Outline {
    pub fn note(&mut self, record: &Record) {
        let (index, Ok(line)) = (record.index, record.fields()) else { return };
        let uuid = line.text("uuid");
        if uuid.as_ref().is_some_and(|uuid| self.tree.find(uuid).is_some()) {
            self.repeats.insert(index);
            return;
        }
        if uuid.is_none() && !is_message(&line) {
            return;
        }
        let thread = if is_from_subagent(&line) { &mut self.subagents } else { &mut self.main };
        let named_parent = line.text("parentUuid").and_then(|parent| self.tree.find(&parent));
        // A result that a plugin has kept through a compaction is logged again, but still names its call's old line.
        let is_result = || line.name("type") == "user" && has_result(&line.object("message"));
        let named_parent = named_parent.filter(|&parent| !(thread.is_compacted(parent) && is_result()));
        self.tree.add(index, uuid.as_deref(), thread.parent(named_parent));
        thread.last_line = Some(index);
        if is_message(&line) {
            let message = line.object("message");
            thread.note_message(index, &line, &message);
            self.prompts.extend(is_prompt(&line, &message).then_some(index));
        } else if line.name("subtype") == "compact_boundary" {
            thread.note_boundary(index, &line, &self.tree);
        } else if thread.announced_model.is_none() {
            let id = line.object("attachment").object("identity").text("modelId");
            thread.announced_model = model_name(None, id.map(|id| id.replace("[1m]", "")), Format::Anthropic);
        }
    }

    /// Whether the file has no main conversation, as a subagent's own file has none.
    pub fn is_subagent_file(&self) -> bool {
        self.main.last_message.is_none()
    }

    /// The conversation that is imported.
    pub fn thread(&self) -> &Thread {
        if self.is_subagent_file() { &self.subagents } else { &self.main }
    }

    /// The lines that the user took back. Parallel calls fork the tree too, so being off the active branch is not
    /// enough: only a prompt there starts a branch that was abandoned.
    pub fn abandoned(&self) -> BTreeSet<usize> {
        let mut abandoned = BTreeSet::new();
        for (index, on_branch) in self.tree.branch(self.thread().last_message).into_iter().enumerate() {
            let follows_abandoned = || self.tree.parent(index).is_some_and(|parent| abandoned.contains(&parent));
            if !on_branch && (self.prompts.contains(&index) || follows_abandoned()) {
                abandoned.insert(index);
            }
        }
        abandoned
    }
}

impl Thread {
    pub fn model(&self) -> Option<String> {
        self.model.clone().or_else(|| self.announced_model.clone())
    }

    /// The lines that the compactions from line `first` on need a copy of.
    pub fn copied_lines(&self, first: usize) -> BTreeSet<usize> {
        let copies = self.kept.range(first..).filter_map(|(_, kept)| match kept {
            Kept::Copies(lines) => Some(lines),
            Kept::From(_) => None,
        });
        copies.flatten().copied().collect()
    }

    fn is_compacted(&self, line: usize) -> bool {
        self.last_preserved.as_ref().is_some_and(|(preserved, summary)| line < *summary && !preserved.contains(&line))
    }

    /// The line that the next one follows, given the parent that it names.
    fn parent(&self, named: Option<usize>) -> Option<usize> {
        match (named, &self.last_preserved) {
            // Claude Code moves the preserved lines behind the boundary. If a new line followed the last of them in
            // its old place, the summary would look abandoned.
            (Some(parent), Some((preserved, summary))) if preserved.last() == Some(&parent) => Some(*summary),
            // A line names no parent that can be found after a compaction, a fresh start or a damaged line. What came
            // before is still this conversation's history.
            _ => named.or(self.last_line),
        }
    }

    fn note_message(&mut self, index: usize, line: &Fields, message: &Fields) {
        self.last_message = Some(index);
        self.started_ms = self.started_ms.or_else(|| line.time_ms());
        // The last id counts, because a resumed session's file starts with lines of the one before. A subagent's
        // lines have the id of the session that started it.
        let agent = line.text("agentId").filter(|_| is_from_subagent(line)).map(|agent| format!("-agent-{agent}"));
        self.id = line.text("sessionId").map(|id| id + &agent.unwrap_or_default()).or(self.id.take());
        if line.name("type") == "assistant" && self.first_window.is_none() {
            let model = model_of(message);
            self.model = self.model.take().or(model.clone());
            if model == self.model {
                self.window.note_reply(line, message);
                self.first_window = self.window.tokens;
            }
        }
        // Claude Code does not mark a summary that a plugin wrote.
        let is_our_summary = self.boundary.is_some() && message.text("content").is_some_and(|text| is_notes(&text));
        if line.flag("isCompactSummary") || is_our_summary {
            self.note_summary(index);
        } else if !is_synthetic(message) {
            self.in_prompt.push(index);
        }
    }

    fn note_boundary(&mut self, index: usize, line: &Fields, tree: &Tree) {
        let metadata = line.object("compactMetadata");
        self.window.note_compaction(&metadata);
        self.first_window = self.first_window.or(self.window.tokens);

        // Older versions name only the two ends of what they preserved. A fork's file has the preserved lines after
        // the boundary, where they are read like any others.
        let (listed, segment) = (metadata.object("preservedMessages"), metadata.object("preservedSegment"));
        let end = |key| tree.find(&segment.text(key)?);
        let preserved = match (listed.get::<Vec<String>>("uuids"), end("headUuid").zip(end("tailUuid"))) {
            (Some(uuids), _) => uuids.iter().filter_map(|uuid| tree.find(uuid)).collect(),
            (None, Some((head, tail))) => {
                self.in_prompt.iter().copied().filter(|line| (head..=tail).contains(line)).collect()
            }
            (None, None) => BTreeSet::new(),
        };
        let anchor = listed.text("anchorUuid").or_else(|| segment.text("anchorUuid"));
        self.boundary = Some(Boundary { line: index, preserved, keeps_start: anchor == line.text("uuid") });
    }

    fn note_summary(&mut self, summary: usize) {
        let no_boundary = Boundary { line: summary, preserved: BTreeSet::new(), keeps_start: false };
        let Boundary { line: boundary, preserved, keeps_start } = self.boundary.take().unwrap_or(no_boundary);
        // The attachments between the boundary and the summary belong to the new prompt.
        let new_lines = boundary..summary;
        let kept = match preserved.first() {
            None => Kept::From(boundary),
            Some(&first) if self.copying_compactions == MOST_COPYING_COMPACTIONS => Kept::From(first),
            Some(_) if keeps_start => {
                Kept::Copies(preserved.iter().copied().chain(new_lines).chain([summary]).collect())
            }
            Some(&first) if self.is_unbroken_end(first, &preserved) => Kept::From(first),
            Some(_) => Kept::Copies([summary].into_iter().chain(preserved.iter().copied()).chain(new_lines).collect()),
        };
        self.copying_compactions += usize::from(matches!(kept, Kept::Copies(_)));
        self.kept.insert(summary, kept);
        self.in_prompt = preserved.iter().copied().collect();
        self.last_preserved = Some((preserved, summary));
    }

    /// Whether the session's messages from line `first` on are just the preserved ones.
    fn is_unbroken_end(&self, first: usize, preserved: &BTreeSet<usize>) -> bool {
        let is_still_in_place = match self.kept.last_key_value() {
            Some((_, Kept::From(earlier_first))) => first >= *earlier_first,
            Some((earlier_summary, Kept::Copies(_))) => first > *earlier_summary,
            None => true,
        };
        is_still_in_place && self.in_prompt.iter().all(|line| *line < first || preserved.contains(line))
    }
}
