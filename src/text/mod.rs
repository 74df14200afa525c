//! Plain text: cutting it, showing it, and finding the identifiers and credentials in it.

mod cut;
mod display;
pub mod identifiers;
mod names;
pub mod secrets;

pub use cut::{head, one_line, tail};
pub use display::{thousands, visible};
