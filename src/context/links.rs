//! The one rule for parts that depend on each other, other than a result on the call just before it.
//!
//! A format declares which part provides a key and which needs one. This finds, message by message, which groups have to
//! stay together, and which parts the provider would refuse because their other half is missing.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::log::{Message, Seq};
use crate::message::{Kind, Waits};

/// A part of a message in a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spot {
    pub group: usize,
    pub seq: Seq,
    pub part: usize,
}

#[derive(Debug, Clone)]
struct Provider {
    spot: Spot,
    /// The parts that refer to it.
    users: Vec<Spot>,
}

#[derive(Debug, Clone, Default)]
pub struct Links {
    providers: FxHashMap<String, Provider>,
    /// The keys that have no answer yet, oldest first.
    waiting: IndexMap<String, Waits>,
    /// The newest group with a reference to an item that the provider has stored, which may provide any key.
    newest_reference: Option<usize>,
    /// Some message has left the prompt. Until then, a missing part is the host's own affair: the provider may hold it.
    has_gap: bool,
    last_seq: Seq,
}

/// What a new message means for the groups.
#[derive(Default)]
pub struct Findings {
    /// The groups that have to stay as long as its own does.
    pub needed_groups: Vec<usize>,
    /// The parts whose other half is missing, in this message or in earlier ones.
    pub broken: Vec<Spot>,
}

impl Links {
    /// The group that a result belongs with, although it does not directly follow a call of its own: one whose call was
    /// still running, or whose call we only have a reference to.
    pub fn claim_result(&mut self, id: &str) -> Option<usize> {
        self.waiting.shift_remove(id);
        self.providers.get(id).map(|provider| provider.spot.group).or(self.newest_reference)
    }

    pub fn add(&mut self, message: &Message, group: usize) -> Findings {
        self.has_gap |= message.seq > self.last_seq + 1;
        self.last_seq = message.seq;
        let mut findings = Findings::default();
        for (index, part) in message.parts().iter().enumerate() {
            if matches!(part.kind, Kind::Reference { .. }) {
                self.newest_reference = Some(group);
            }
            let Some(link) = &part.link else { continue };
            let spot = Spot { group, seq: message.seq, part: index };
            if let Some(key) = &link.needs {
                self.connect(key, spot, link.optional_field.is_none(), &mut findings);
            }
            if let Some(key) = &link.provides {
                self.providers.insert(key.clone(), Provider { spot, users: Vec::new() });
                if link.waits != Waits::ForNothing {
                    self.waiting.insert(key.clone(), link.waits);
                }
            }
        }
        if message.parsed.is_request() || message.is_aborted() {
            findings.broken.extend(self.end_turn());
        }
        findings
    }

    fn connect(&mut self, key: &str, user: Spot, is_answer: bool, findings: &mut Findings) {
        if is_answer {
            self.waiting.shift_remove(key);
        }
        match (self.providers.get_mut(key), self.newest_reference) {
            (Some(provider), _) => {
                provider.users.push(user);
                findings.needed_groups.push(provider.spot.group);
            }
            (None, Some(group)) => findings.needed_groups.push(group),
            (None, None) => findings.broken.extend(self.has_gap.then_some(user)),
        }
    }

    /// Gives up on the parts that needed their answer in the turn that has now ended, and on those that refer to them.
    fn end_turn(&mut self) -> Vec<Spot> {
        let mut broken = Vec::new();
        for (key, _) in self.waiting.extract_if(.., |_, waits| *waits == Waits::ThisTurn) {
            if let Some(Provider { spot, users }) = self.providers.remove(&key) {
                broken.extend(users.into_iter().chain([spot]));
                self.has_gap = true;
            }
        }
        broken
    }

    /// The groups with a part whose answer may still come, the newest first.
    pub fn waiting_groups(&self) -> impl Iterator<Item = usize> {
        self.waiting.keys().rev().filter_map(|key| Some(self.providers.get(key)?.spot.group))
    }

    pub fn is_waiting(&self, key: &str) -> bool {
        self.waiting.contains_key(key)
    }
}
