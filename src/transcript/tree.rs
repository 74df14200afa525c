//! The tree that a log's records form when each names its parent, and the branch that is active.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Records are named by their index, and ids are kept as hashes, so a record takes only a few bytes. A parent always
/// comes before its children.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tree {
    by_id: FxHashMap<u64, u32>,
    parents: Vec<Option<u32>>,
}

impl Tree {
    pub fn find(&self, id: &str) -> Option<usize> {
        self.by_id.get(&xxh3_64(id.as_bytes())).map(|&index| index as usize)
    }

    pub fn add(&mut self, index: usize, id: Option<&str>, parent: Option<usize>) {
        self.parents.resize(index, None);
        self.parents.push(parent.map(|parent| parent as u32));
        self.by_id.extend(id.map(|id| (xxh3_64(id.as_bytes()), index as u32)));
    }

    pub fn parent(&self, index: usize) -> Option<usize> {
        self.parents.get(index).copied().flatten().map(|parent| parent as usize)
    }

    /// For each record, whether it is on the way from the root to `tip`.
    pub fn branch(&self, tip: Option<usize>) -> Vec<bool> {
        let mut on_branch = vec![false; self.parents.len()];
        std::iter::successors(tip, |&index| self.parent(index)).for_each(|index| on_branch[index] = true);
        on_branch
    }
}

pub(super) const ABANDONED: &str = "on a branch that was abandoned";
