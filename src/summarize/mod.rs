//! Has a model write a summary's narrative: builds its input, calls it, and audits its answer.

pub mod audit;
pub mod call;
pub mod chunks;
pub mod prompts;
pub mod summarizer;
