//! Plain text: cutting it, showing it, and finding the words, errors, identifiers and credentials in it.

mod cut;
mod display;
pub mod identifiers;
pub mod log_lines;
mod names;
pub mod secrets;
mod sentences;
pub mod words;

pub use cut::{head, one_line, tail};
pub use display::{thousands, visible};
pub use sentences::sentences;
