//! Replaces old history with a summary: a ledger built by code, and a narrative if a model wrote one.
//!
//! Nothing here does IO or reads a clock.

pub mod authors;
pub mod calls;
mod commit;
mod cut;
mod digest;
pub mod economy;
pub mod index;
mod ledger;
pub mod notes;
pub mod quoting;
mod ranking;

pub use commit::{Origin, build, handoff};
pub use cut::{Allowance, Plan};
