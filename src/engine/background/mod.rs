//! Work that no request waits for.

mod drafts;
pub mod expiry;
pub mod indexing;
pub mod memory_flush;
pub mod upkeep;
