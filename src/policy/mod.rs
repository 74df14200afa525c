//! Decides what to do next with a context that has a budget. Nothing here does IO or reads a clock.

pub mod prune;
pub mod recovery;
pub mod shorten;
