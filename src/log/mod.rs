//! The entries of a session's log: messages, and decisions about them.
//!
//! These types are the stored format. A field may be added with a default; any other change needs a migration.

mod decision;
mod first_ledger;
mod ledger;
mod message;
mod recall;
mod shared;

use std::sync::Arc;

pub use decision::*;
pub use ledger::*;
pub use message::{Message, ReplyFacts, count_part, read_parts};
pub use recall::{Passage, Recall};
pub use shared::SharedView;

/// A message's number in its session, from 1.
pub type Seq = u64;
/// A decision's number in its session, from 1.
pub type DecisionNo = u64;

/// How far a log goes. It changes with every entry, whichever process wrote it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    pub last_seq: Seq,
    pub last_decision: DecisionNo,
}

/// The entries that the view rests on: all that a resume reads.
#[derive(Debug)]
pub struct LiveLog {
    pub head: Head,
    pub setup: Setup,
    /// The compaction in force.
    pub summary: Option<DecisionNo>,
    /// In order, without those that were compacted, excluded or rewound.
    pub messages: Vec<Arc<Message>>,
    pub pinned: Vec<Seq>,
    /// In order.
    pub decisions: Vec<Logged>,
}

impl LiveLog {
    pub fn empty(setup: Setup) -> LiveLog {
        LiveLog {
            head: Head::default(),
            setup,
            summary: None,
            messages: Vec::new(),
            pinned: Vec::new(),
            decisions: Vec::new(),
        }
    }
}

/// The direction in which a log is read.
#[derive(Clone, Copy)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
