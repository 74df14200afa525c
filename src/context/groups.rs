//! Sorts messages into groups that stay or go as one: a reply with its results, or any other single message.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::links::{Links, Spot};
use super::pairing::{OpenCalls, Position};
use crate::log::{Message, Seq};
use crate::message::{Alternation, Kind, Part, Place, Role, Rules};

#[derive(Debug, Clone)]
pub struct Group {
    /// The messages of one reply, or one other message.
    pub lead: Vec<Arc<Message>>,
    pub calls: Vec<Call>,
    /// The messages that carry the calls' results, in the order they came.
    pub answers: Vec<Answer>,
    /// The lead's results that answer no call.
    pub orphans: Vec<usize>,
    /// The lead's results for calls that kept running while the conversation went on. They are shown where they
    /// arrived.
    pub late_results: Vec<usize>,
    /// The new ids of such results anywhere in the group, by message and part, if their calls were renamed.
    pub renamed_late_results: Vec<((Seq, usize), String)>,
    /// The other groups that have to stay in the prompt as long as this one does.
    pub needs: Vec<usize>,
    /// The parts, by message and index, whose other half is not in the prompt.
    pub broken_links: Vec<(Seq, usize)>,
    /// The conversation ends with the user's approval of a call, which the host's SDK is about to run itself.
    pub ends_with_approval: bool,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub message: Arc<Message>,
    pub part: usize,
    /// The id that the view gives it, if the provider would refuse its own.
    pub renamed: Option<String>,
    pub result: Option<(Arc<Message>, usize)>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub message: Arc<Message>,
    /// Pairs of the message's part and the group's call, by part.
    pub results: Vec<(usize, usize)>,
    /// The message's other parts stay with it. Otherwise they form a group of their own.
    pub whole: bool,
}

impl Call {
    pub fn part(&self) -> &Part {
        &self.message.parts()[self.part]
    }

    pub fn tool(&self) -> &str {
        self.part().id_and_name().1
    }

    /// Whether the call has no result although it may have run. A call in an aborted reply has never run.
    pub fn is_open(&self) -> bool {
        self.result.is_none() && !self.message.is_aborted()
    }
}

impl Group {
    fn new(message: Arc<Message>, orphans: Vec<usize>) -> Group {
        Group {
            lead: vec![message],
            calls: Vec::new(),
            answers: Vec::new(),
            orphans,
            late_results: Vec::new(),
            renamed_late_results: Vec::new(),
            needs: Vec::new(),
            broken_links: Vec::new(),
            ends_with_approval: false,
        }
    }

    pub fn role(&self) -> Role {
        self.lead[0].role()
    }

    pub fn carries_state(&self) -> bool {
        self.lead[0].parsed.carries_state
    }

    pub fn is_repetition(&self) -> bool {
        self.lead.iter().all(|message| message.facts.is_repetition)
    }

    pub fn first_seq(&self) -> Seq {
        self.lead[0].seq
    }

    pub fn last_seq(&self) -> Seq {
        self.messages().map(|message| message.seq).max().unwrap_or_default()
    }

    pub fn messages(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.lead.iter().chain(self.answers.iter().map(|answer| &answer.message))
    }

    /// The messages whose words, as opposed to results, are in this group.
    pub fn speeches(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.lead.iter().chain(self.answers.iter().filter(|answer| answer.whole).map(|answer| &answer.message))
    }

    /// Whether the group is a complete reply that ends the model's turn.
    pub fn ends_turn(&self) -> bool {
        let answers = |message: &Arc<Message>| {
            let says = |part: &Part| {
                matches!(part.kind, Kind::Text | Kind::Media | Kind::Reference { is_answer: true })
                    && !part.is_blank_text()
            };
            !message.parsed.interim && !message.is_aborted() && message.parts().iter().any(says)
        };
        self.role() == Role::Assistant && self.calls.is_empty() && self.lead.iter().any(answers)
    }
}

#[derive(Debug, Clone)]
pub struct Groups {
    pub list: Vec<Group>,
    rules: Rules,
    /// No group spans this message, which is the first one after the summary.
    boundary: Seq,
    open: OpenCalls,
    pub links: Links,
    /// The open calls of the replies that stay in the prompt from before the boundary. Only a result that also stays
    /// there, or is `pinned`, may answer one. Any other result may belong to a compacted call with the same id or name.
    open_before: OpenCalls,
    pinned: BTreeSet<Seq>,
    /// The ids that a new call may not have.
    taken: FxHashSet<String>,
    /// The new id of the newest call with each id, if that call was renamed.
    new_ids: FxHashMap<String, String>,
}

impl Groups {
    pub fn new(rules: Rules, messages: impl IntoIterator<Item = Arc<Message>>) -> Groups {
        Groups::around_summary(rules, 0, BTreeSet::new(), messages)
    }

    pub fn around_summary(
        rules: Rules,
        boundary: Seq,
        pinned: BTreeSet<Seq>,
        messages: impl IntoIterator<Item = Arc<Message>>,
    ) -> Groups {
        let mut groups = Groups {
            list: Vec::new(),
            rules,
            boundary,
            open: OpenCalls::default(),
            open_before: OpenCalls::default(),
            pinned,
            links: Links::default(),
            taken: FxHashSet::default(),
            new_ids: FxHashMap::default(),
        };
        for message in messages {
            groups.push(message);
        }
        groups
    }

    /// Adds the next message, and returns the index of the first group that it changed.
    pub fn push(&mut self, message: Arc<Message>) -> usize {
        let newest = self.list.len().saturating_sub(1);
        let ends_approval = self.list.last_mut().is_some_and(|group| std::mem::take(&mut group.ends_with_approval));
        let first_changed = if message.role() == Role::Assistant {
            self.push_reply(message.clone())
        } else if let Some(id) = self.hosted_call_answered_by(&message) {
            self.links.claim_result(id);
            self.list[newest].lead.push(message.clone());
            newest
        } else if message.role() == Role::Tool || message.parts().iter().any(Part::is_result) {
            self.push_results(message.clone())
        } else {
            self.list.push(Group::new(message.clone(), Vec::new()));
            self.list.len() - 1
        };
        let first_changed = first_changed.min(self.follow_links(&message));
        if ends_approval { first_changed.min(newest) } else { first_changed }
    }

    /// A hosted shell's output looks like one from the host, but it is an item in the middle of the model's reply.
    fn hosted_call_answered_by<'a>(&self, message: &'a Message) -> Option<&'a str> {
        let [result] = message.parts() else { return None };
        let (id, newest) = (result.id_and_name().0, self.list.len().checked_sub(1)?);
        let may_join_reply =
            self.rules.reply_spans_messages && message.role() == Role::Tool && message.seq != self.boundary;
        (may_join_reply && self.links.awaits_hosted_result(id, newest)).then_some(id)
    }

    /// Records what the newest message depends on, and returns the index of the first group that this changed.
    fn follow_links(&mut self, message: &Message) -> usize {
        let Some(newest) = self.list.len().checked_sub(1) else { return 0 };
        // The view shows a result with no call as plain text, and leaves out an aborted call that has no result.
        let hidden_parts: Vec<usize> = match &self.list[newest] {
            group if group.first_seq() == message.seq && !group.orphans.is_empty() => group.orphans.clone(),
            _ if message.is_aborted() => {
                (0..message.parts().len()).filter(|&part| message.parts()[part].is_call()).collect()
            }
            _ => Vec::new(),
        };
        let findings = self.links.add(message, newest, &hidden_parts);
        for group in findings.answered_groups.into_iter().filter(|&group| group != newest) {
            self.list[group].needs.push(newest);
        }
        self.list[newest].needs.extend(findings.needed_groups.into_iter().filter(|&group| group != newest));
        let mut first_changed = newest;
        for Spot { seq, part, .. } in findings.broken {
            // A message with late results is shown in several groups.
            for (index, group) in self.list.iter_mut().enumerate() {
                if group.messages().any(|message| message.seq == seq) {
                    group.broken_links.push((seq, part));
                    first_changed = first_changed.min(index);
                }
            }
        }
        first_changed
    }

    fn push_reply(&mut self, message: Arc<Message>) -> usize {
        let follows = |last: &Arc<Message>| last.seq + 1 == message.seq && last.is_aborted() == message.is_aborted();
        let may_continue =
            self.rules.reply_spans_messages && !message.facts.starts_reply && message.seq != self.boundary;
        match self.list.last_mut() {
            Some(group)
                if may_continue && group.role() == Role::Assistant && group.lead.last().is_some_and(follows) =>
            {
                group.lead.push(message.clone());
            }
            _ => {
                if !self.rules.strict_ids && !self.taken.is_empty() {
                    self.taken = FxHashSet::default();
                }
                self.list.push(Group::new(message.clone(), Vec::new()));
            }
        }
        let index = self.list.len() - 1;
        for (part, call) in message.parts().iter().enumerate().filter(|(_, part)| part.is_call()) {
            let id = call.id_and_name().0;
            // A call that is a field of its message, and not an item of a list, has no place for an id.
            let renamed =
                if matches!(call.place, Place::Field(_)) { None } else { self.claim_id(id, message.seq, part) };
            match &renamed {
                Some(new_id) => self.new_ids.insert(id.to_owned(), new_id.clone()),
                None => self.new_ids.remove(id),
            };
            let calls = &mut self.list[index].calls;
            // A library that leaves out the messages that it has marked as aborted would send their results alone.
            if !message.parsed.aborted {
                let open = if message.seq < self.boundary { &mut self.open_before } else { &mut self.open };
                open.add(id, Position { group: index, call: calls.len() });
            }
            calls.push(Call { message: message.clone(), part, renamed, result: None });
        }
        index
    }

    /// A new id for a call, if its own cannot be used.
    fn claim_id(&mut self, id: &str, seq: Seq, part: usize) -> Option<String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        let usable = match id {
            "" => self.rules.ids_optional,
            _ if id.len() > self.rules.longest_id || (self.rules.strict_ids && !id.bytes().all(is_plain)) => false,
            _ => self.taken.insert(id.to_owned()),
        };
        let new_id = |attempt: usize| match self.rules.alternation {
            // Mistral's templates, which are among the strict ones, demand exactly nine letters or digits.
            Alternation::Strict => format!("c{:05x}{:03x}", seq % 0x10_0000, part + attempt),
            _ => format!("call_{seq}_{part}{}", "x".repeat(attempt)),
        };
        let mut new_ids = (0..).map(new_id);
        if usable { None } else { new_ids.find(|id| self.taken.insert(id.clone())) }
    }

    /// Finds the call that a result answers. If that call kept running while the conversation went on, the result is
    /// shown where it arrived.
    fn take_open_call(&mut self, result: &Part, seq: Seq) -> Option<Position> {
        let group_count = self.list.len();
        let if_open = |at: Position| {
            let call = &self.list[at.group].calls[at.call];
            let was_left_running = call.part().runs_on() && at.group + 1 < group_count;
            (call.result.is_none() && !was_left_running).then(|| call.part())
        };
        let may_pass_summary = seq < self.boundary || self.pinned.contains(&seq);
        let position = self.open.take(result, group_count, if_open);
        position.or_else(|| may_pass_summary.then(|| self.open_before.take(result, group_count, if_open)).flatten())
    }

    fn push_results(&mut self, message: Arc<Message>) -> usize {
        let (mut paired, mut orphans, mut late) = (Vec::new(), Vec::new(), Vec::new());
        for (part, result) in message.parts().iter().enumerate().filter(|(_, part)| part.is_result()) {
            let call = self.take_open_call(result, message.seq);
            let linked_group = self.links.claim_result(result.id_and_name().0);
            match (call, linked_group) {
                (Some(Position { group, call }), _) => {
                    self.list[group].calls[call].result = Some((message.clone(), part));
                    paired.push((group, part, call));
                }
                (None, Some(group)) => late.push((part, group)),
                (None, None) => orphans.push(part),
            }
        }
        let newest = self.list.len().saturating_sub(1);
        let follows_calls = self.list.last().is_some_and(|group| !group.calls.is_empty());
        let has_more = paired.len() < message.parts().len();
        let may_stay_whole = follows_calls && orphans.is_empty() && !(has_more && self.rules.one_message_per_side);
        let whole = may_stay_whole && paired.iter().all(|&(group, ..)| group == newest);
        if whole {
            self.list[newest].ends_with_approval =
                message.role() == Role::Tool && !message.parts().iter().all(Part::is_result);
        }
        paired.sort();
        for results in paired.chunk_by(|one, other| one.0 == other.0) {
            let pairs = results.iter().map(|&(_, part, call)| (part, call)).collect();
            self.list[results[0].0].answers.push(Answer { message: message.clone(), results: pairs, whole });
        }
        if whole && paired.is_empty() {
            self.list[newest].answers.push(Answer { message: message.clone(), results: Vec::new(), whole });
        } else if !whole && has_more {
            self.list.push(Group::new(message.clone(), orphans));
        }
        let newest = self.list.len().saturating_sub(1);
        for (part, call_group) in late {
            self.keep_together(newest, call_group);
            let new_id = self.new_ids.get(message.parts()[part].id_and_name().0);
            let group = &mut self.list[newest];
            group.renamed_late_results.extend(new_id.map(|id| ((message.seq, part), id.clone())));
            if !whole {
                group.late_results.push(part);
            }
        }
        // Later results find a running call through the newest group, even if its first result went to an older one.
        for &(call_group, ..) in paired.iter().filter(|&&(_, part, _)| message.parts()[part].runs_on()) {
            self.keep_together(newest, call_group);
        }
        paired.first().map_or(newest, |&(group, ..)| group)
    }

    fn keep_together(&mut self, one: usize, other: usize) {
        if one != other {
            self.list[one].needs.push(other);
            self.list[other].needs.push(one);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::test_support::*;

    #[test]
    fn a_result_joins_the_group_of_its_call() {
        let call = |id| call(id, "run", json!({}));
        let result = |id| result(id, "ok");
        for (messages, groups) in [
            (vec![user("Go"), call("a"), result("a"), assistant("Done")], vec![vec![1], vec![2, 3], vec![4]]),
            (vec![call("a"), user("Hurry"), result("a")], vec![vec![1, 3], vec![2]]),
            (vec![call("a"), call("b"), result("a"), result("b")], vec![vec![1, 3], vec![2, 4]]),
            // A repeated id belongs to the newest call that has no result yet.
            (vec![call("a"), call("a"), result("a"), result("a")], vec![vec![1, 4], vec![2, 3]]),
            (vec![call("a"), result("a"), result("a")], vec![vec![1, 2], vec![3]]),
            (vec![user("Go"), result("a")], vec![vec![1], vec![2]]),
        ] {
            let context = context(setup(GPT, 100_000), messages.clone());
            let found: Vec<Vec<u64>> =
                context.groups().iter().map(|group| group.messages().map(|message| message.seq).collect()).collect();
            assert_eq!(found, groups, "{messages:?}");
        }
    }
}
