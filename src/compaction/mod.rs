//! Replaces old history with a summary: a ledger built by code, and a narrative if a model wrote one.
//!
//! Nothing here does IO or reads a clock.

mod actions;
pub mod audit;
pub mod chunks;
mod commit;
mod cut;
mod digest;
pub mod economy;
mod ledger;
pub mod prompts;
mod quoting;
mod ranking;

pub use commit::{Origin, build, handoff};
pub use cut::{Allowance, Plan};
