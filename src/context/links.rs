//! The one rule for parts that depend on each other, other than a result on the call just before it.
//!
//! A format declares which part provides a key and which needs one. This finds, message by message, which groups have to
//! stay together, and which parts the provider would refuse because their other half is missing.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::log::{Message, Seq};
use crate::message::{Kind, Need, Waits};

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
    is_answered: bool,
    /// The parts that refer to it.
    users: Vec<Spot>,
    /// The keys provided by the parts that refer to this one and cannot stay without it.
    dependent_keys: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Links {
    providers: FxHashMap<String, Provider>,
    /// The keys that have no answer yet, oldest first.
    waiting: IndexMap<String, Waits>,
    /// The newest group with a reference to an item that the provider has stored, which may provide any key.
    newest_reference: Option<usize>,
    /// Whether any message has left the prompt. Until one has, we did not cause a missing part, and the provider may
    /// hold it.
    has_gap: bool,
    last_seq: Seq,
}

/// What a new message means for the groups.
#[derive(Default)]
pub struct Findings {
    /// The groups that have to stay as long as the message's own group does.
    pub needed_groups: Vec<usize>,
    /// The groups that the message answers. Its own group has to stay as long as one of those does.
    pub answered_groups: Vec<usize>,
    /// The parts whose other half is missing, in this message or in earlier ones.
    pub broken: Vec<Spot>,
}

impl Links {
    /// The group that a result belongs with, although it does not directly follow a call of its own: one whose call was
    /// still running, or whose call we only have a reference to.
    pub fn claim_result(&mut self, id: &str) -> Option<usize> {
        self.waiting.shift_remove(id);
        let Some(provider) = self.providers.get_mut(id) else { return self.newest_reference };
        let was_answered = std::mem::replace(&mut provider.is_answered, true);
        (!was_answered).then_some(provider.spot.group)
    }

    /// Adds the next message. Nothing can refer to its `hidden_parts`, which the view does not show as they are.
    pub fn add(&mut self, message: &Message, group: usize, hidden_parts: &[usize]) -> Findings {
        self.has_gap |= message.seq > self.last_seq + 1;
        self.last_seq = message.seq;
        let mut findings = Findings::default();
        self.give_up_on(Waits::UntilNextMessage, &mut findings);
        for (index, part) in message.parts().iter().enumerate() {
            if matches!(part.kind, Kind::Reference { .. }) {
                self.newest_reference = Some(group);
            }
            let Some(link) = &part.link else { continue };
            if hidden_parts.contains(&index) {
                self.has_gap = true;
                continue;
            }
            let spot = Spot { group, seq: message.seq, part: index };
            if let Some((key, need)) = &link.needs {
                let is_connected = self.connect(key, *need, spot, &mut findings);
                let falls_with_provider = !matches!(need, Need::OptionalField(_));
                if falls_with_provider && !is_connected {
                    continue;
                }
                if falls_with_provider && let Some(provider) = self.providers.get_mut(key) {
                    provider.dependent_keys.extend(link.provides.clone());
                }
            }
            if let Some(key) = &link.provides {
                let provider = Provider { spot, is_answered: false, users: Vec::new(), dependent_keys: Vec::new() };
                self.providers.insert(key.clone(), provider);
                if link.waits != Waits::ForNothing {
                    self.waiting.insert(key.clone(), link.waits);
                }
            }
        }
        if message.parsed.is_request() || message.is_aborted() {
            self.give_up_on(Waits::ThisTurn, &mut findings);
        }
        findings
    }

    /// Returns false if the part at `user` lacks the one that provides `key`.
    fn connect(&mut self, key: &str, need: Need, user: Spot, findings: &mut Findings) -> bool {
        match (self.providers.get_mut(key), self.newest_reference) {
            (Some(provider), _) => {
                provider.users.push(user);
                findings.needed_groups.push(provider.spot.group);
                if need == Need::Answer {
                    provider.is_answered = true;
                    findings.answered_groups.push(provider.spot.group);
                    self.waiting.shift_remove(key);
                }
            }
            (None, Some(group)) => findings.needed_groups.push(group),
            (None, None) if self.has_gap => {
                findings.broken.push(user);
                return false;
            }
            (None, None) => {}
        }
        true
    }

    /// Breaks the parts that still wait in this way, and all that depend on them.
    fn give_up_on(&mut self, overdue: Waits, findings: &mut Findings) {
        let mut keys: Vec<String> =
            self.waiting.extract_if(.., |_, waits| *waits == overdue).map(|(key, _)| key).collect();
        while let Some(key) = keys.pop() {
            let Some(provider) = self.providers.remove(&key) else { continue };
            findings.broken.extend(provider.users.into_iter().chain([provider.spot]));
            keys.extend(provider.dependent_keys);
            self.waiting.shift_remove(&key);
            self.has_gap = true;
        }
    }

    /// The groups with a part whose answer may still come, the newest first.
    pub fn waiting_groups(&self) -> impl Iterator<Item = usize> {
        self.waiting.keys().rev().filter_map(|key| Some(self.providers.get(key)?.spot.group))
    }

    /// Whether a part of this group waits for a result with this id from a tool that the provider runs.
    pub fn awaits_hosted_result(&self, id: &str, group: usize) -> bool {
        self.waiting.get(id) == Some(&Waits::ThisTurn)
            && self.providers.get(id).is_some_and(|call| call.spot.group == group)
    }

    /// Whether a part waits for something that it would lose if the user spoke now.
    pub fn is_mid_turn(&self) -> bool {
        self.waiting.values().any(|waits| *waits != Waits::Indefinitely)
    }

    pub fn is_waiting(&self, key: &str) -> bool {
        self.waiting.contains_key(key)
    }
}
