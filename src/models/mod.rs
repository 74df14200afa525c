//! What is known about models without asking anyone: their names, limits and habits, and what their errors mean.

mod catalogue;
mod errors;
mod media_limits;
mod name;
mod traits;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use catalogue::{Limits, Prices, limits, older_relative, prices, window_with_betas};
pub use errors::{Diagnosis, ErrorClass, Flaw, classify, opens_with_status};
pub use media_limits::MediaLimits;
pub use name::ModelName;
pub use traits::{ImagePricing, Traits, Vendor, traits};

/// Why compactd calls a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// To write the narrative of a compaction.
    Summary,
    /// To write durable notes before a compaction.
    MemoryFlush,
}
