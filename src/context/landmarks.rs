//! The places at which a prompt can be mapped back to the log, for a host that sends our own output in again.

use super::{Context, Item};
use crate::log::Seq;
use crate::message::Role;

/// The first `length` messages of a list stand for the log up to and with message `seq`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Landmark {
    pub length: usize,
    pub seq: Seq,
}

impl Context {
    /// The view without the system messages that open it, which are setup and not history.
    pub fn history_items(&self) -> &[Item] {
        let items = self.view().items();
        let carries_state = |item: &Item| {
            item.seq().and_then(|seq| self.message(seq)).is_some_and(|message| message.parsed.carries_state)
        };
        &items[items.iter().take_while(|item| item.role == Role::System && !carries_state(item)).count()..]
    }

    /// The landmarks of [`Self::history_items`], in order. The last is always the whole list.
    pub fn landmarks(&self) -> Vec<Landmark> {
        let whole = Landmark { length: self.history_items().len(), seq: self.head.last_seq };
        let opening = self.view().items().len() - whole.length;
        let mut landmarks = Vec::new();
        let mut newest_shown = 0;
        for (index, group) in self.groups().iter().enumerate() {
            let length = self.view().group_range(index).start.saturating_sub(opening);
            // A late result is shown with its call, so the groups in between are not a start of the log.
            if length > 0 && group.first_seq() >= self.first_kept() && newest_shown < group.first_seq() {
                landmarks.push(Landmark { length, seq: newest_shown.max(self.first_kept() - 1) });
            }
            newest_shown = newest_shown.max(group.last_seq());
        }
        landmarks.extend(Some(whole).filter(|whole| whole.length > 0));
        landmarks
    }
}
