//! The list of messages that the model sees, with the size and hash of each of its prefixes.

use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Item, Topic};
use crate::message::json::Raw;
use crate::message::{Placement, Role};
use crate::tokens::Size;

#[derive(Debug, Clone, Default)]
pub struct View {
    items: Vec<Item>,
    /// For each item, the size and hash of the list up to and with it.
    prefixes: Vec<(Size, u64)>,
    /// For each group, its items.
    groups: Vec<Range<usize>>,
    /// For each item, the load of the list up to and with it.
    loads: Vec<Load>,
    keeps_old_reasoning: bool,
}

/// The totals that providers limit apart from tokens, and the size of the largest output, which decides on a cap.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub bytes: usize,
    pub images: usize,
    pub longest_side: u32,
    /// The text tokens of the largest tool output.
    pub largest_output: u64,
}

impl View {
    pub(super) fn new(keeps_old_reasoning: bool) -> View {
        View { keeps_old_reasoning, ..View::default() }
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn group_range(&self, group: usize) -> Range<usize> {
        self.groups[group].clone()
    }

    pub fn group_items(&self, group: usize) -> &[Item] {
        &self.items[self.group_range(group)]
    }

    /// The size and hash of the first `length` messages, if there are that many.
    pub fn prefix(&self, length: usize) -> Option<(Size, u64)> {
        if length == 0 { Some(Default::default()) } else { self.prefixes.get(length - 1).copied() }
    }

    /// For each length from 1 on, the hash of that many messages.
    pub fn prefix_hashes(&self) -> Vec<u64> {
        self.prefixes.iter().map(|&(_, hash)| hash).collect()
    }

    pub fn whole(&self) -> (Size, u64) {
        self.prefixes.last().copied().unwrap_or_default()
    }

    pub fn load(&self) -> Load {
        self.loads.last().copied().unwrap_or_default()
    }

    /// The last message, unless the list has only the system prompt so far.
    pub fn last_turn(&self) -> Option<&Item> {
        let has_only_system = || self.items.iter().all(|item| item.role == Role::System);
        self.items.last().filter(|item| item.role != Role::System || !has_only_system())
    }

    /// As [`View::last_turn`], but looks past the messages that only set options.
    pub fn last_speaker(&self) -> Option<&Item> {
        self.last_turn().and_then(|_| self.items.iter().rfind(|item| item.placement != Placement::Anywhere))
    }

    /// The first item whose reasoning still takes room in the window.
    pub fn reasoning_start(&self) -> usize {
        if self.keeps_old_reasoning { 0 } else { self.items.iter().rposition(|item| item.opens_turn).unwrap_or(0) }
    }

    pub(super) fn push(&mut self, item: Item) {
        let (mut size, chain) = self.whole();
        if item.opens_turn && !self.keeps_old_reasoning {
            size.reasoning = 0;
        }
        self.prefixes.push((size + item.size(), xxh3_64_with_seed(item.json.get().as_bytes(), chain)));
        let outputs =
            item.portions.iter().filter(|portion| matches!(portion.topic, Topic::Result(_) | Topic::Words(Role::Note)));
        let before = self.load();
        self.loads.push(Load {
            bytes: before.bytes + item.json.get().len(),
            images: before.images + item.portions.iter().map(|portion| portion.images).sum::<usize>(),
            longest_side: item.portions.iter().map(|portion| portion.longest_side).fold(before.longest_side, u32::max),
            largest_output: outputs.map(|portion| portion.size.text).fold(before.largest_output, u64::max),
        });
        self.items.push(item);
    }

    /// Replaces the last item with `json`, which is that item with `next` joined to it.
    pub(super) fn join_to_last(&mut self, next: Item, json: Raw) {
        let Some(mut last) = self.items.pop() else { return };
        self.prefixes.pop();
        self.loads.pop();
        last.portions.extend(next.portions);
        self.push(Item { json, ..last });
    }

    pub(super) fn push_group(&mut self, items: Vec<Item>) {
        let start = self.items.len();
        items.into_iter().for_each(|item| self.push(item));
        self.groups.push(start..self.items.len());
    }

    pub(super) fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// Removes a group's items and all that follow.
    pub(super) fn truncate_to_group(&mut self, group: usize) {
        if let Some(start) = self.groups.get(group).map(|items| items.start) {
            self.items.truncate(start);
            self.prefixes.truncate(start);
            self.loads.truncate(start);
            self.groups.truncate(group);
        }
    }
}

/// A view whose end is rendered only when somebody looks at it. Each result of a reply changes that reply's whole
/// group, so rendering at once would take quadratic time for results that are appended one by one.
#[derive(Default)]
pub(super) struct LazyView {
    complete: OnceLock<View>,
    /// While the view is not complete, the groups at its start that are still right.
    start: Mutex<View>,
}

impl LazyView {
    /// `render_rest` adds the groups that are missing. It runs only if there was a change since the last call.
    pub fn get(&self, render_rest: impl FnOnce(View) -> View) -> &View {
        self.complete.get_or_init(|| render_rest(std::mem::take(&mut *self.start.lock())))
    }

    /// Marks the view as incomplete, and returns it so that the caller can remove the groups that have changed.
    pub fn reopen(&mut self) -> &mut View {
        let start = self.start.get_mut();
        if let Some(complete) = self.complete.take() {
            *start = complete;
        }
        start
    }

    /// As [`View::prefix`], if that many messages are rendered already.
    pub fn rendered_prefix(&self, length: usize) -> Option<(Size, u64)> {
        self.complete.get().map_or_else(|| self.start.lock().prefix(length), |view| view.prefix(length))
    }
}

impl Clone for LazyView {
    fn clone(&self) -> LazyView {
        LazyView { complete: self.complete.clone(), start: Mutex::new(self.start.lock().clone()) }
    }
}
