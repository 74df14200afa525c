//! Reports on what fills a prompt: the figures, their text and their picture.

mod breakdown;
pub mod map;
mod text;
mod treemap;

pub use breakdown::{Breakdown, Section};
pub use text::*;
