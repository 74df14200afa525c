//! A session's live context: the entries that still matter, and the view that they give.

mod decisions;
mod ending;
mod layout;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::render::Floors;
use super::view::LazyView;
use super::{Cursor, Fixed, Group, Groups, Item, Rewriting, SignedReasoning, View};
use crate::api::{Awaiting, Pending};
use crate::log::{
    Compaction, Decision, DecisionNo, Draft, Edit, Failure, Head, LearnedLimit, LiveLog, Logged, Message, Recall,
    Rewrite, RewriteCause, Seq, UsageReport,
};
use crate::message::{Role, Rules};
use crate::models::ModelName;
use crate::tokens::Size;
pub use ending::Ending;

/// A call that never ends must not stay in the prompt for ever, so only the newest few that are running do.
const MOST_WAITING_GROUPS: usize = 8;
const LIMIT_LIFE_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone)]
pub struct Context {
    pub fixed: Arc<Fixed>,
    pub head: Head,
    pub summary: Option<Summary>,
    pub messages: Vec<Arc<Message>>,
    /// The size of those messages, and of the text in them. Most of the difference is media.
    pub json_bytes: usize,
    pub text_bytes: usize,
    /// Those of them that are only a note, because the stored message is damaged.
    pub damaged: Vec<Seq>,
    pub pinned: BTreeSet<Seq>,
    pub edits: BTreeMap<(Seq, usize), Edit>,
    /// What was recalled, by the seq of the user's message that it stands before.
    pub recalls: BTreeMap<Seq, Arc<Recall>>,
    /// The rewrites, each with its decision's number and the last message before it.
    pub rewrites: Vec<(DecisionNo, Seq, Rewrite)>,
    /// The last usage report that was believed, and a later one that was not.
    pub trusted: Option<UsageReport>,
    pub doubted: Option<UsageReport>,
    /// The last message of a request that the provider kept refusing, and how often room was made for that request.
    pub recoveries: (Seq, u32),
    pub limits: Vec<LearnedLimit>,
    pub since_compaction: SinceCompaction,
    /// The messages whose citations may point at something that has since left the prompt, moved or been shortened.
    stale_citations: Vec<RangeInclusive<Seq>>,
    groups: Groups,
    view: LazyView,
    is_outdated: bool,
}

/// The compaction in force.
#[derive(Debug, Clone)]
pub struct Summary {
    pub no: DecisionNo,
    pub time_ms: u64,
    pub compaction: Arc<Compaction>,
}

/// What has happened on the way to the next compaction.
#[derive(Debug, Clone, Default)]
pub struct SinceCompaction {
    pub draft: Option<Arc<Draft>>,
    /// The summariser's failures, each with its time.
    pub failures: Vec<(u64, Failure)>,
    pub flush: FlushState,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FlushState {
    #[default]
    NotStarted,
    /// It may be running, or have died with its process.
    Started,
    Finished,
}

impl Context {
    pub fn new(fixed: Arc<Fixed>, log: LiveLog) -> Context {
        let mut context = Context {
            groups: Groups::new(fixed.dialect().rules(), []),
            fixed,
            head: log.head,
            summary: None,
            messages: log.messages,
            json_bytes: 0,
            text_bytes: 0,
            damaged: Vec::new(),
            pinned: log.pinned.into_iter().collect(),
            edits: BTreeMap::new(),
            recalls: BTreeMap::new(),
            rewrites: Vec::new(),
            trusted: None,
            doubted: None,
            recoveries: (0, 0),
            limits: Vec::new(),
            since_compaction: SinceCompaction::default(),
            stale_citations: Vec::new(),
            view: LazyView::default(),
            is_outdated: false,
        };
        for logged in log.decisions {
            if !matches!(logged.decision, Decision::Compaction(_)) || Some(logged.no) == log.summary {
                context.take_note(logged);
            }
        }
        context.rebuild();
        // Loading is known to be slow and has a thread of its own, which the first use of the view may not have.
        context.view();
        context
    }

    /// Adds the next messages, and returns the index of the first group that they changed.
    pub fn extend(&mut self, messages: impl IntoIterator<Item = Arc<Message>>) -> usize {
        let mut first_changed = self.groups.list.len();
        for message in messages {
            self.head.last_seq = message.seq;
            self.add_to_totals(&message);
            self.messages.push(message.clone());
            first_changed = first_changed.min(self.groups.push(message));
        }
        self.forget_view_from(first_changed);
        first_changed
    }

    fn add_to_totals(&mut self, message: &Message) {
        self.json_bytes += message.json.get().len();
        self.text_bytes += message.parts().iter().map(|part| part.text.len()).sum::<usize>();
        self.damaged.extend(message.facts.damaged.then_some(message.seq));
    }

    /// The groups that hold a live message. There are several only if it has results for different replies.
    pub fn groups_with(&self, seq: Seq) -> impl Iterator<Item = &Group> {
        // Each part is in one group, which bounds the search.
        let most = self.message(seq).map_or(0, |message| message.parts().len().max(1));
        let earlier = &self.groups()[..self.groups().partition_point(|group| group.first_seq() <= seq)];
        earlier.iter().rev().filter(move |group| group.messages().any(|message| message.seq == seq)).take(most)
    }

    /// Changes the setup, and keeps the messages.
    pub fn set_fixed(&mut self, fixed: Arc<Fixed>) {
        // Only the format's and the model's rules decide how messages are grouped.
        let has_same_groups = fixed.model == self.fixed.model;
        self.fixed = fixed;
        if has_same_groups { self.forget_view_from(0) } else { self.rebuild() }
    }

    /// The context as it would be after a decision that rewrites the prompt.
    pub fn rewritten_by(&self, decision: Decision) -> Context {
        let mut context = self.clone();
        context.apply(self.next_entry(decision, 0));
        context.apply(context.next_entry(self.rewrite(Rewriting::of(RewriteCause::Other)), 0));
        context
    }

    /// The context without the messages after `seq`.
    pub fn up_to(&self, seq: Seq) -> Context {
        let mut context = self.clone();
        context.messages.retain(|message| message.seq <= seq);
        context.rebuild();
        context
    }

    /// The context as another model sees it. The signatures that this model would refuse are out of its view.
    pub fn for_model(&self, fixed: Arc<Fixed>) -> Context {
        let mut context = Context { fixed, ..self.clone() };
        if context.fixed.model != self.fixed.model
            && !context.fixed.keeps_signatures_of(&self.fixed)
            && let Decision::Rewrite(rewrite) =
                self.rewrite(Rewriting::inside_assemble(RewriteCause::Setup).with(SignedReasoning::Drop))
        {
            // It has no number, since it is not in the log.
            context.rewrites.push((0, self.head.last_seq, rewrite));
        }
        context.rebuild();
        context
    }

    pub fn next_entry(&self, decision: Decision, time_ms: u64) -> Logged {
        Logged { no: self.head.last_decision + 1, after_seq: self.head.last_seq, time_ms, decision }
    }

    /// The limit that a provider has stated for a model. It may be a passing one, so it holds for a day.
    pub fn learned_limit(&self, model: &ModelName, now_ms: u64) -> Option<u64> {
        let holds = |limit: &&LearnedLimit| {
            limit.model == model.to_string() && now_ms < limit.time_ms.saturating_add(LIMIT_LIFE_MS)
        };
        self.limits.iter().find(holds).map(|limit| limit.tokens)
    }

    /// The decision that sets a model's limit, or with none ends it.
    pub fn with_limit(&self, model: &ModelName, tokens: Option<u64>, time_ms: u64) -> Decision {
        let model = model.to_string();
        let mut limits: Vec<_> = self.limits.iter().filter(|limit| limit.model != model).cloned().collect();
        limits.extend(tokens.map(|tokens| LearnedLimit { model, tokens, time_ms }));
        Decision::Limits(limits)
    }

    /// How often room was made for the request that follows message `seq`.
    pub fn recoveries_since(&self, seq: Seq) -> u32 {
        if self.recoveries.0 == seq { self.recoveries.1 } else { 0 }
    }

    fn rebuild(&mut self) {
        let first_kept = self.first_kept();
        let messages = &self.messages;
        let is_live = |seq: Seq| messages.binary_search_by_key(&seq, |message| message.seq).is_ok();
        self.edits.retain(|&(seq, _), _| is_live(seq));
        self.recalls.retain(|&seq, _| is_live(seq));
        (self.json_bytes, self.text_bytes, self.damaged) = (0, 0, Vec::new());
        let messages = std::mem::take(&mut self.messages);
        messages.iter().for_each(|message| self.add_to_totals(message));
        self.messages = messages;
        self.groups =
            Groups::around_summary(self.rules(), first_kept, self.pinned.clone(), self.messages.iter().cloned());
        self.forget_view_from(0);
    }

    pub fn rules(&self) -> Rules {
        self.fixed.rules()
    }

    pub fn view(&self) -> &View {
        self.view.get(|start| self.render_rest(start))
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups.list
    }

    pub fn message(&self, seq: Seq) -> Option<&Arc<Message>> {
        self.messages.binary_search_by_key(&seq, |message| message.seq).ok().map(|index| &self.messages[index])
    }

    pub fn compaction(&self) -> Option<&Compaction> {
        self.summary.as_ref().map(|summary| &*summary.compaction)
    }

    /// The first message that no summary covers.
    pub fn first_kept(&self) -> Seq {
        self.compaction().map_or(1, |compaction| compaction.first_kept)
    }

    fn floors(&self) -> Floors {
        let floors = |rewrite: &Rewrite| Floors { dropped: rewrite.reasoning_floor, refused: rewrite.refused_floor };
        self.rewrites.last().map(|(.., rewrite)| floors(rewrite)).unwrap_or_default()
    }

    /// The log entry for a change to a prompt that was already assembled.
    pub fn rewrite(&self, Rewriting { cause, reasoning, inside_assemble }: Rewriting) -> Decision {
        let (floors, last_seq) = (self.floors(), self.head.last_seq);
        let (reasoning_floor, refused_floor) = match reasoning {
            SignedReasoning::DropIfBound if !self.fixed.traits.binds_reasoning => (floors.dropped, floors.refused),
            SignedReasoning::Keep => (floors.dropped, floors.refused),
            SignedReasoning::DropIfBound | SignedReasoning::Drop => (last_seq, floors.refused),
            SignedReasoning::Refused => (last_seq, last_seq),
        };
        let assembled = inside_assemble;
        Decision::Rewrite(Rewrite { cause, reasoning_floor, refused_floor, assembled, is_second_prompt: false })
    }

    /// Whether two different prompts have gone out for the messages as they stand.
    pub fn has_two_prompts(&self) -> bool {
        self.rewrites.iter().any(|(_, after_seq, rewrite)| rewrite.is_second_prompt && *after_seq == self.head.last_seq)
    }

    /// The rewrites that no request is known to have carried yet.
    pub fn unsent_rewrites(&self) -> impl Iterator<Item = &(DecisionNo, Seq, Rewrite)> {
        let last_reply = self.last_reply().map_or(0, |reply| reply.seq);
        self.rewrites
            .iter()
            .rev()
            .take_while(move |(_, after_seq, rewrite)| !rewrite.assembled && *after_seq >= last_reply)
    }

    pub fn last_reply(&self) -> Option<&Arc<Message>> {
        self.messages.iter().rfind(|message| message.role() == Role::Assistant)
    }

    /// The whole request.
    pub fn size(&self) -> Size {
        self.fixed.size + self.view().whole().0
    }

    pub fn group_size(&self, group: usize) -> Size {
        self.view().group_items(group).iter().map(Item::size).sum()
    }

    pub fn is_pinned(&self, group: &Group) -> bool {
        !self.pinned.is_empty() && group.messages().any(|message| self.pinned.contains(&message.seq))
    }

    /// How many system messages open the conversation. One that is merely the first after a summary does not.
    pub fn leading_groups(&self) -> usize {
        let has_text = |compaction: &&Compaction| !compaction.summary.is_empty();
        let summary_from = self.compaction().filter(has_text).map_or(Seq::MAX, |compaction| compaction.first_kept);
        self.groups()
            .iter()
            .take_while(|group| group.role() == Role::System && group.first_seq() < summary_from)
            .count()
    }

    /// For each group before `cut`, whether it has to stay. It does if it is permanent, if a later group depends on it,
    /// or if its answer may still come.
    pub fn needed_groups(&self, cut: usize) -> Vec<bool> {
        let mut stays = self.permanent_groups();
        stays[cut..].fill(true);
        for group in self.groups.links.waiting_groups().take(MOST_WAITING_GROUPS) {
            stays[group] = true;
        }
        let mut unvisited: Vec<usize> = (0..stays.len()).filter(|&group| stays[group]).collect();
        while let Some(group) = unvisited.pop() {
            for &needed in &self.groups()[group].needs {
                if !std::mem::replace(&mut stays[needed], true) {
                    unvisited.push(needed);
                }
            }
        }
        stays.truncate(cut);
        stays
    }

    /// The groups that no compaction removes and nothing shortens: leading system messages, changes of state, and pins.
    pub fn permanent_groups(&self) -> Vec<bool> {
        let leading = self.leading_groups();
        let is_permanent =
            |(index, group): (usize, &Group)| index < leading || group.carries_state() || self.is_pinned(group);
        self.groups().iter().enumerate().map(is_permanent).collect()
    }

    /// As [`View::prefix`], but renders nothing if that much of the view is unchanged.
    fn prefix(&self, length: usize) -> Option<(Size, u64)> {
        self.view.rendered_prefix(length).or_else(|| self.view().prefix(length))
    }

    /// The cursor of the view's first `length` messages.
    pub fn cursor_at(&self, length: usize) -> Cursor {
        let chain = self.prefix(length).unwrap_or_default().1;
        Cursor { decision: self.head.last_decision, length, chain, fixed: self.fixed.hash, ..Cursor::default() }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor_at(self.view().items().len())
    }

    /// Whether the view still starts with the messages that a cursor names.
    pub fn starts_with(&self, cursor: &Cursor) -> bool {
        self.prefix(cursor.length).is_some_and(|(_, chain)| chain == cursor.chain)
    }

    /// Whether the whole request still starts as it did at a cursor.
    pub fn continues(&self, cursor: &Cursor) -> bool {
        cursor.fixed == self.fixed.hash && self.starts_with(cursor)
    }

    /// Whether the provider has forgotten the last prompt by now.
    pub fn cache_is_cold(&self, now_ms: u64) -> bool {
        self.last_reply()
            .is_some_and(|reply| u128::from(now_ms.saturating_sub(reply.time_ms)) > self.fixed.cache_life().as_millis())
    }

    pub fn pending(&self) -> Pending {
        let last = self.groups().iter().rfind(|group| !matches!(group.role(), Role::System | Role::Note));
        let open = last.into_iter().flat_map(|group| &group.calls).filter(|call| {
            call.is_open() && (!call.part().runs_on() || self.groups.links.is_waiting(call.part().id_and_name().0))
        });
        let name = |(id, tool): (&str, &str)| if id.is_empty() { tool.to_owned() } else { id.to_owned() };
        let call_ids: Vec<String> = open.map(|call| name(call.part().id_and_name())).collect();
        let awaiting = match last {
            _ if !call_ids.is_empty() => Awaiting::Tools,
            Some(group) if group.ends_turn() => Awaiting::User,
            None if self.compaction().is_none_or(|compaction| !compaction.ledger.has_open_request()) => Awaiting::User,
            _ => Awaiting::Model,
        };
        Pending { awaiting, call_ids }
    }
}
