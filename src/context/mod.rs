//! The view of a session and the rules that shape it. Nothing here does IO or reads a clock.

mod breakpoints;
mod budget;
mod cursor;
mod fixed;
mod groups;
mod landmarks;
mod links;
mod live;
mod meter;
mod pairing;
pub mod recall_tools;
mod render;
pub mod request;
mod rewriting;
mod turns;
mod view;

pub use budget::{Budget, Window};
pub use cursor::Cursor;
pub use fixed::Fixed;
pub use groups::{Call, Group, Groups};
pub use landmarks::Landmark;
pub use live::{Context, Ending, FlushState};
pub use meter::{BilledReply, Meter};
pub use render::{Item, Portion, Topic};
pub use view::View;

pub use rewriting::{Rewriting, SignedReasoning};

pub use breakpoints::Breakpoints;
