//! The params and results of every method. `schemas/` and the clients' types are generated from them.

mod context;
mod error;
mod fit;
mod from_log;
mod history;
mod lifecycle;
mod recovery;
mod reports;
mod session;
mod shared;
mod transfer;

use schemars::JsonSchema;
use serde::Deserialize;

pub use context::*;
pub use error::*;
pub use fit::*;
pub use history::*;
pub use lifecycle::*;
pub use recovery::*;
pub use reports::*;
pub use session::*;
pub use shared::*;
pub use transfer::*;

pub const PROTOCOL_VERSION: u32 = 1;

/// The params of a method that needs only a session.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionParams {
    pub session_id: String,
    /// The time, in milliseconds since 1970, for replays and tests.
    pub now_ms: Option<u64>,
}
