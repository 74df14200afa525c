//! Finds the call that a result answers. Ids repeat, and some formats have none.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::message::Part;

/// A result is matched by its tool's name only with a call this recent.
const GROUPS_SEARCHED_BY_NAME: usize = 64;
/// Stands for the name in a result that does not give one.
const ANY_TOOL: &str = "";

/// The position of a call. The greatest position is the call to answer next, which is the first one of the newest
/// group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub group: usize,
    pub call: usize,
}

impl Ord for Position {
    fn cmp(&self, other: &Position) -> Ordering {
        self.group.cmp(&other.group).then(other.call.cmp(&self.call))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Position) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The calls that may still be waiting for a result. A call that has been answered is removed from a queue only when it
/// reaches the front.
#[derive(Debug, Clone, Default)]
pub(super) struct OpenCalls {
    by_id: Queues,
    by_name: Queues,
    without_id_by_name: Queues,
    /// The calls that are not queued by name yet. Most sessions never need that queue.
    unsorted: Vec<Position>,
}

impl OpenCalls {
    pub fn add(&mut self, id: &str, position: Position) {
        if !id.is_empty() {
            self.by_id.add(id, position);
        }
        self.unsorted.push(position);
    }

    /// Goes by id, and where either side has none by name. `if_open` gives a call unless it has its result.
    pub fn take<'a>(
        &mut self,
        result: &Part,
        group_count: usize,
        if_open: impl Fn(Position) -> Option<&'a Part>,
    ) -> Option<Position> {
        let (id, name) = result.id_and_name();
        let is_open = |position| if_open(position).is_some();
        if let Some(position) = self.by_id.take(id, is_open) {
            return Some(position);
        }
        for (position, call) in self.unsorted.drain(..).filter_map(|position| Some((position, if_open(position)?))) {
            let (call_id, tool) = call.id_and_name();
            for key in [tool, ANY_TOOL] {
                self.by_name.add(key, position);
                if call_id.is_empty() {
                    self.without_id_by_name.add(key, position);
                }
            }
        }
        let queues = if id.is_empty() { &mut self.by_name } else { &mut self.without_id_by_name };
        queues.take(name, |position| is_open(position) && position.group + GROUPS_SEARCHED_BY_NAME >= group_count)
    }
}

#[derive(Debug, Clone, Default)]
struct Queues(FxHashMap<String, BinaryHeap<Position>>);

impl Queues {
    fn add(&mut self, key: &str, position: Position) {
        self.0.entry(key.to_owned()).or_default().push(position);
    }

    fn take(&mut self, key: &str, is_wanted: impl Fn(Position) -> bool) -> Option<Position> {
        let queue = self.0.get_mut(key)?;
        std::iter::from_fn(|| queue.pop()).find(|&position| is_wanted(position))
    }
}
