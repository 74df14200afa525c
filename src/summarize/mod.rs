//! Has a model write a summary's narrative: chooses the model, builds its input, calls it, and audits its answer.

mod audit;
mod call;
mod chunks;
mod condense;
mod input;
mod memory_notes;
mod prompts;
mod summarizer;
mod thinking;

pub use condense::{RecentNotes, Summarizing};
pub use input::{Backlog, SummaryInput};
pub use memory_notes::take_memory_notes;
pub use summarizer::{CLIENT, DIGEST, Summarizer, choose, endpoint, is_expected};
