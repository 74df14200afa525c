//! Finds how much of a host's own list of messages a log already has. `context.fit` and `session.sync` both rest on it.

use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use super::session::Session;
use crate::api::Result;
use crate::context::{Landmark, Rewriting};
use crate::log::{Decision, Mark, RewriteCause, Seq, read_parts};
use crate::message::{ContentHash, Format, Role, content_hash, prefix_hashes, same_message};
use crate::store::{Holder, SessionKey, Status, Transaction};

/// Whether a message at the start of a list is part of the setup, and not of the history.
pub fn is_opening(format: Format, message: &RawValue) -> bool {
    read_parts(format, message).is_ok_and(|parsed| parsed.role == Role::System && !parsed.carries_state)
}

/// The longest start of a list that the store knows, by the list's prefix hashes: its length, and who holds it.
pub fn longest_known(store: &Transaction, prefixes: &[u128], scope: Option<&str>) -> Result<Option<(usize, Holder)>> {
    for (index, &hash) in prefixes.iter().enumerate().rev() {
        if let Some(holder) = store.holder_of(hash, scope)? {
            return Ok(Some((index + 1, holder)));
        }
    }
    Ok(None)
}

/// Moves a landmark on, for as long as the host's next message is the log's next.
pub fn follow(store: &Transaction, key: SessionKey, theirs: &[&RawValue], mut reached: Landmark) -> Result<Landmark> {
    store.scan(key, reached.seq + 1..=Seq::MAX, |stored| {
        let is_rewound = stored.status == Status::Rewound;
        let is_same = !is_rewound && theirs.get(reached.length).is_some_and(|next| same_message(next, &stored.json));
        if is_same {
            reached = Landmark { length: reached.length + 1, seq: stored.seq };
        }
        Ok(is_same || is_rewound)
    })?;
    Ok(reached)
}

/// The marks of messages that a host is about to send again, because something before them has changed.
#[derive(Default)]
pub struct CarriedMarks(FxHashMap<ContentHash, Mark>);

impl CarriedMarks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Session<'_> {
    /// The content hashes of the prompt's history.
    pub fn output_contents(&self) -> Vec<ContentHash> {
        self.engine.content_hashes.of(self.context.history_items().iter().map(|item| &*item.json))
    }

    /// The prompt's landmarks, each with the prefix hash that it has in a list of `owner`.
    pub fn output_landmarks(&self, owner: &str) -> Vec<(u128, Landmark)> {
        let prefixes = prefix_hashes(owner, &self.output_contents());
        self.context.landmarks().into_iter().map(|landmark| (prefixes[landmark.length - 1], landmark)).collect()
    }

    /// Records the prompt's landmarks, so that it is recognised if it comes back.
    pub fn remember_output(&self, owner: &str) -> Result<()> {
        for (hash, landmark) in self.output_landmarks(owner).into_iter().rev() {
            // All that come before a known one were recorded with it.
            if !self.store.insert_prefix(self.key, hash, landmark.seq)? {
                break;
            }
        }
        Ok(())
    }

    pub fn marks_after(&self, seq: Seq) -> Result<CarriedMarks> {
        let mut marks = CarriedMarks::default();
        for (seq, mark) in self.store.marks_after(self.key, seq)? {
            marks.0.extend(self.store.stored(self.key, seq)?.map(|stored| (content_hash(&stored.json), mark)));
        }
        Ok(marks)
    }

    /// Marks the messages from `first_new` on that are the same as the marked ones.
    pub fn restore_marks(&mut self, CarriedMarks(mut marks): CarriedMarks, first_new: Seq) -> Result<()> {
        if marks.is_empty() {
            return Ok(());
        }
        let (mut pinned, mut excluded) = (Vec::new(), Vec::new());
        for message in self.context.messages.iter().filter(|message| message.seq >= first_new) {
            match marks.remove(&content_hash(&message.json)) {
                Some(Mark::Pinned) => pinned.push(message.seq),
                Some(_) => excluded.push(message.seq),
                None => {}
            }
        }
        let before = self.context.cursor();
        for (seqs, mark) in [(pinned, Mark::Pinned), (excluded, Mark::Excluded)] {
            if !seqs.is_empty() {
                self.log(Decision::Mark { seqs, mark })?;
            }
        }
        self.reload()?;
        self.log_rewrite_since(&before, Rewriting::of(RewriteCause::Mark))
    }
}
