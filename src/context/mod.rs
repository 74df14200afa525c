//! The view of a session and the rules that shape it. Nothing here does IO or reads a clock.

pub mod breakdown;
mod budget;
mod cursor;
mod fixed;
mod groups;
pub mod identifiers;
mod live;
pub mod map;
mod meter;
mod pairing;
pub mod prune;
pub mod recall;
pub mod recovery;
mod render;
pub mod reports;
pub mod request;
pub mod secrets;
pub mod shorten;
mod treemap;
mod view;

pub use budget::{Budget, Window};
pub use cursor::Cursor;
pub use fixed::Fixed;
pub use groups::{Call, Group, Groups};
pub use live::{Context, Cycle, Summary};
pub use meter::{Meter, Reply};
pub use render::{Item, Portion, Topic};
pub use view::View;
