//! Decides what to do next with a context that has a budget: cap, prune, compact or recover.
//!
//! Nothing here does IO or reads a clock.

pub mod auto_recall;
pub mod back_off;
pub mod branch;
pub mod drafts;
mod excerpt;
pub mod fitting;
mod media;
mod next_step;
mod outdated;
mod prepare;
pub mod prune;
pub mod recovery;
pub mod replies;
pub mod retries;
pub mod sharing;
pub mod shorten;

pub use next_step::{Situation, Step, StepsTaken, next_step};
pub use prepare::{Prepared, StillTooLarge, Target, measure, prepare, providers_compaction};
