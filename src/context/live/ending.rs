//! What follows the view for one request only.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Context;
use crate::context::render::{Floors, Renderer};
use crate::context::{Groups, Item, turns};
use crate::log::Message;
use crate::message::json::Raw;
use crate::message::{self, Alternation, Role};

/// The messages that follow the view for one request only.
#[derive(Default)]
pub struct Ending {
    /// The view's last message with the first of `items` joined to it. It is sent in place of both.
    pub replaces_last: Option<Raw>,
    pub items: Vec<Item>,
    /// A hosted tool or an approved call is under way, and the provider would refuse a message from the user now.
    pub leaves_out_ephemeral: bool,
}

impl Context {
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
