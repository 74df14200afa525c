//! A session's live context: the entries that still matter, and the view that they give.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::render::{Floors, Renderer};
use super::turns;
use super::view::LazyView;
use super::{Cursor, Fixed, Group, Groups, Item, Rewriting, SignedReasoning, Topic, View};
use crate::api::{Awaiting, Pending};
use crate::log::{
    Compaction, Decision, DecisionNo, Draft, Edit, Failure, Head, LearnedLimit, LiveLog, Logged, Mark, Message, Reason,
    Recall, Rewrite, RewriteCause, Seq, UsageReport, Verdict,
};
use crate::message::json::Raw;
use crate::message::{self, Alternation, Kind, Placement, Role, Rules};
use crate::models::ModelName;
use crate::tokens::Size;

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

    /// Applies the next decision. If that brings back messages that are not live, the context
    /// [is outdated](Self::is_outdated) afterwards. A new setup takes effect through [`Self::set_fixed`].
    pub fn apply(&mut self, logged: Logged) {
        self.head.last_decision = logged.no;
        self.is_outdated |= self.brings_back_messages(&logged.decision);
        let floor_before = self.floors();
        let first_edited = match &logged.decision {
            Decision::Shortening { edits, .. } => edits.iter().map(|edit| edit.seq).min(),
            Decision::Recall(recall) => Some(recall.seq),
            _ => None,
        };
        let changes_groups = self.apply_to_messages(&logged.decision);
        let may_leave_messages_behind =
            matches!(logged.decision, Decision::Compaction(_) | Decision::Mark { mark: Mark::Normal, .. });
        self.take_note(logged);
        if may_leave_messages_behind {
            self.forget_compacted();
        }
        if changes_groups || may_leave_messages_behind || floor_before != self.floors() {
            self.rebuild();
        } else if let Some(seq) = first_edited {
            self.forget_view_from(self.groups.list.iter().position(|group| group.last_seq() >= seq).unwrap_or(0));
        }
    }

    /// Whether it lacks messages that have become live again, so that it has to be loaded from the store.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    fn brings_back_messages(&self, decision: &Decision) -> bool {
        match decision {
            Decision::Void { .. } => true,
            Decision::Compaction(compaction) => compaction.first_kept < self.first_kept(),
            Decision::Mark { seqs, mark: Mark::Pinned | Mark::Normal } => {
                seqs.iter().any(|&seq| self.message(seq).is_none())
            }
            _ => false,
        }
    }

    /// Carries out a mark or a rewind. Returns whether the groups have to be built again.
    fn apply_to_messages(&mut self, decision: &Decision) -> bool {
        match decision {
            Decision::Mark { seqs, mark: Mark::Pinned } => {
                self.pinned.extend(seqs);
                seqs.iter().any(|&seq| self.pin_may_change_view(seq))
            }
            Decision::Mark { seqs, mark } => {
                let seqs: BTreeSet<Seq> = seqs.iter().copied().collect();
                self.pinned.retain(|seq| !seqs.contains(seq));
                self.messages.retain(|message| *mark == Mark::Normal || !seqs.contains(&message.seq));
                true
            }
            Decision::Rewind { to } => {
                self.pinned.retain(|seq| seq <= to);
                self.messages.retain(|message| message.seq <= *to);
                true
            }
            _ => false,
        }
    }

    /// A pin undoes the shortening of its group, and lets a result answer a call that stayed before the summary.
    fn pin_may_change_view(&self, seq: Seq) -> bool {
        let is_shortened =
            |message: &Arc<Message>| self.edits.range((message.seq, 0)..(message.seq + 1, 0)).next().is_some();
        let mut before_summary = self.groups().iter().take_while(|group| group.first_seq() < self.first_kept());
        let has_result = self.message(seq).is_some_and(|message| message.parts().iter().any(|part| part.is_result()));
        (!self.edits.is_empty() && self.groups_with(seq).flat_map(Group::messages).any(is_shortened))
            || (has_result && before_summary.any(|group| group.calls.iter().any(|call| call.result.is_none())))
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

    fn take_note(&mut self, Logged { no, after_seq, time_ms, decision }: Logged) {
        let first_changed = match &decision {
            Decision::Compaction(_) | Decision::Void { .. } => Some(0),
            Decision::Mark { seqs, mark } if *mark != Mark::Pinned => seqs.iter().copied().min(),
            Decision::Shortening { edits, .. } => edits.iter().map(|edit| edit.seq).min(),
            _ => None,
        };
        if let Some(first) = first_changed {
            self.stale_citations.retain(|earlier| *earlier.start() < first);
            self.stale_citations.push(first..=after_seq);
        }
        match decision {
            Decision::Compaction(compaction) => {
                // Falling back to a digest does not mend the summariser, so its pause goes on.
                let fell_back = matches!(compaction.reason, Some(Reason::Timeout | Reason::SummarizerFailed));
                let failures = if fell_back { std::mem::take(&mut self.since_compaction.failures) } else { Vec::new() };
                self.edits.extend(compaction.kept_edits.iter().map(|edit| ((edit.seq, edit.part), edit.clone())));
                self.recalls.clear();
                self.summary = Some(Summary { no, time_ms, compaction });
                self.since_compaction = SinceCompaction { failures, ..SinceCompaction::default() };
            }
            Decision::Void { .. } => (self.since_compaction, self.recalls) = Default::default(),
            Decision::Recall(recall) => drop(self.recalls.insert(recall.seq, recall)),
            Decision::Draft(draft) => {
                (self.since_compaction.draft, self.since_compaction.failures) = (Some(draft), Vec::new())
            }
            Decision::Mark { mark: Mark::Pinned, .. } => {}
            Decision::Mark { seqs, .. } => {
                self.recalls.retain(|_, recall| recall.passages.iter().all(|passage| !seqs.contains(&passage.seq)));
                self.drop_draft_covering(seqs.into_iter().min().unwrap_or(Seq::MAX));
            }
            Decision::Rewind { to } => self.drop_draft_covering(to + 1),
            Decision::Shortening { edits, .. } => {
                self.edits.extend(edits.into_iter().map(|edit| ((edit.seq, edit.part), edit)))
            }
            Decision::Rewrite(rewrite) => self.rewrites.push((no, after_seq, rewrite)),
            Decision::Usage(report) if report.verdict == Verdict::Trusted => {
                (self.trusted, self.doubted) = (Some(report), None)
            }
            Decision::Usage(report) => self.doubted = Some(report),
            Decision::Failure(failure) => self.since_compaction.failures.push((time_ms, failure)),
            Decision::ProviderError { made_room: true, .. } => {
                self.recoveries = (after_seq, self.recoveries_since(after_seq) + 1)
            }
            Decision::Flush { cycle, is_unfinished, .. }
                if cycle == self.summary.as_ref().map(|summary| summary.no) =>
            {
                self.since_compaction.flush = if is_unfinished { FlushState::Started } else { FlushState::Finished };
            }
            Decision::Flush { .. } => {}
            Decision::Limits(limits) => self.limits = limits,
            // Another model may well have a summariser that works.
            Decision::Setup(_) => self.since_compaction.failures.clear(),
            Decision::ProviderError { .. } => {}
        }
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

    fn drop_draft_covering(&mut self, seq: Seq) {
        self.since_compaction.draft.take_if(|draft| seq <= draft.narrative.rests_on());
    }

    /// How often room was made for the request that follows message `seq`.
    pub fn recoveries_since(&self, seq: Seq) -> u32 {
        if self.recoveries.0 == seq { self.recoveries.1 } else { 0 }
    }

    fn forget_compacted(&mut self) {
        let Some(Summary { compaction, .. }) = &self.summary else { return };
        let stays = |seq: Seq| {
            seq >= compaction.first_kept || compaction.kept.binary_search(&seq).is_ok() || self.pinned.contains(&seq)
        };
        self.messages.retain(|message| stays(message.seq));
        let newest_rewrite = self.rewrites.last().map(|&(no, ..)| no);
        self.rewrites
            .retain(|&(no, after_seq, _)| after_seq + 1 >= compaction.first_kept || Some(no) == newest_rewrite);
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

    /// Returns how many groups of system messages open the view, and the index of the group that the summary precedes.
    fn opening(&self) -> (usize, usize) {
        // The summary follows the system messages that open the conversation. It goes before one that the provider
        // accepts only after a user's turn.
        let first_kept = self.first_kept();
        let may_lead =
            |group: &&Group| !(group.carries_state() && group.lead[0].parsed.placement == Placement::BeforeReply);
        let leading = self.groups.list[..self.leading_groups()].iter().take_while(may_lead).count();
        (leading, self.groups.list[..leading].partition_point(|group| group.first_seq() < first_kept))
    }

    /// Drops the view from group `first` on. It is rendered again when it is next needed.
    fn forget_view_from(&mut self, first: usize) {
        let (leading, summary_at) = self.opening();
        if first <= summary_at || first < leading {
            self.view = LazyView::default();
        } else {
            self.view.reopen().truncate_to_group(first);
        }
    }

    fn render_rest(&self, mut view: View) -> View {
        let (first_kept, (leading, summary_at)) = (self.first_kept(), self.opening());
        if view.group_count() == 0 {
            view = self.view_of_setup();
        }
        let hidden = if self.opens_with_providers_summary() { first_kept } else { 0 };
        let renderer = Renderer {
            fixed: &self.fixed,
            edits: &self.edits,
            pinned: &self.pinned,
            rules: self.rules(),
            floors: self.floors(),
            stale_citations: &self.stale_citations,
        };
        for index in view.group_count()..=self.groups.list.len() {
            if index == summary_at {
                self.summary_item().into_iter().for_each(|summary| view.push(summary));
            }
            let Some(group) = self.groups.list.get(index) else { break };
            let previous = view.last_speaker().filter(|_| index >= leading);
            let recall = self.recalls.get(&group.first_seq()).filter(|recall| !recall.passages.is_empty());
            let mut items = match recall {
                _ if group.first_seq() < hidden => Vec::new(),
                _ if index < leading && self.fixed.setup.opening.is_some() && !group.carries_state() => Vec::new(),
                Some(recall) => renderer.after_recall(recall, group, previous),
                None => renderer.group(group, previous),
            };
            if renderer.rules.takes_one_system_message
                && index < leading
                && !group.carries_state()
                && let (Some(last), [next]) = (view.items().last(), items.as_slice())
                && let Some(joined) = message::join_texts(self.fixed.dialect(), &last.json, &next.json)
            {
                view.join_to_last(items.remove(0), joined);
            }
            view.push_group(items);
        }
        view
    }

    /// A view with only the system messages that the setup has.
    fn view_of_setup(&self) -> View {
        let mut view = View::new(self.fixed.traits.keeps_old_reasoning);
        for json in self.fixed.system_message.iter().chain(&self.fixed.opening) {
            let item = Item {
                json: json.clone(),
                role: Role::System,
                portions: Vec::new(),
                opens_turn: false,
                is_cut_short: false,
                placement: Placement::ByRole,
            };
            let last = view.items().last().filter(|_| self.rules().takes_one_system_message);
            match last.and_then(|last| message::join_texts(self.fixed.dialect(), &last.json, json)) {
                Some(joined) => view.join_to_last(item, joined),
                None => view.push(item),
            }
        }
        view
    }

    fn summary_item(&self) -> Option<Item> {
        let compaction = self.compaction().filter(|compaction| !compaction.summary.is_empty())?;
        Some(Item::written(
            &self.fixed,
            &compaction.summary,
            None,
            Topic::Summary,
            Size::of_text(compaction.summary_tokens),
        ))
    }

    /// Whether the first kept message is a provider's summary that may have nothing before it.
    fn opens_with_providers_summary(&self) -> bool {
        let first = self.message(self.first_kept());
        first.is_some_and(|message| {
            message.parts().iter().any(|part| part.kind == Kind::ProviderSummary { replaces: true })
        })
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
        Decision::Rewrite(Rewrite { cause, reasoning_floor, refused_floor, assembled: inside_assemble })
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

    /// What follows the view for one request: the `ephemeral` messages, or a user's turn after a reply that was cut short.
    pub fn ending(&self, ephemeral: &[Arc<Message>]) -> Ending {
        let last = self.view().last_turn();
        let is_mid_turn =
            self.groups.links.is_mid_turn() || self.groups().last().is_some_and(|group| group.ends_with_approval);
        if ephemeral.is_empty() || is_mid_turn {
            let filler = last
                .filter(|item| item.is_cut_short && item.role == Role::Assistant)
                .map(|_| turns::user_filler(&self.fixed));
            return Ending {
                replaces_last: None,
                items: Vec::from_iter(filler),
                leaves_out_ephemeral: !ephemeral.is_empty(),
            };
        }
        let rules = self.rules();
        let (edits, pinned) = (&BTreeMap::new(), &BTreeSet::new());
        let renderer =
            Renderer { fixed: &self.fixed, edits, pinned, rules, floors: Floors::default(), stale_citations: &[] };
        // A turn of ours between the two would tell the model that it has answered the user already.
        let joined = last.filter(|item| item.role == Role::User && rules.alternation != Alternation::Free);
        let replaces_last =
            joined.and_then(|item| message::join_texts(self.fixed.dialect(), &item.json, &ephemeral[0].json));
        let mut items: Vec<Item> = Vec::new();
        for group in &Groups::new(rules, ephemeral.iter().cloned()).list {
            let previous = items.last().or(last.filter(|_| replaces_last.is_none()));
            items.extend(renderer.group(group, previous));
        }
        Ending { replaces_last: replaces_last.filter(|_| !items.is_empty()), items, leaves_out_ephemeral: false }
    }
}

/// The messages that follow the view for one request only.
#[derive(Default)]
pub struct Ending {
    /// The view's last message with the first of `items` joined to it. It is sent in place of both.
    pub replaces_last: Option<Raw>,
    pub items: Vec<Item>,
    /// A hosted tool or an approved call is under way, and the provider would refuse a message from the user now.
    pub leaves_out_ephemeral: bool,
}
