//! Has a model write a summary's narrative: chooses the model, builds its input, calls it, and audits its answer.

mod audit;
mod cached_turn;
mod call;
mod chunks;
mod condense;
mod input;
mod memory_notes;
mod prompts;
mod summarizer;
mod thinking;

pub use cached_turn::Occasion;
pub use condense::{RecentNotes, Summarizing, Unwritten};
pub use input::{Backlog, SummaryInput, outdates};
pub use memory_notes::take_memory_notes;
pub use summarizer::{CLIENT, DIGEST, HostModel, Summarizer, choose, endpoint, is_expected};
