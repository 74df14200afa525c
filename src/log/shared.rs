//! What replicas tell each other about a conversation, beside its summaries.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Edit, LearnedLimit, Recall, Seq};

/// All else that a prompt depends on. Each is whole, so only the newest is read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SharedView {
    /// The last message that the summary in force depends on, or 0 if there is no summary.
    pub summary_at: Seq,
    pub edits: Vec<Edit>,
    pub recalls: Vec<Arc<Recall>>,
    pub reasoning_floor: Seq,
    pub refused_floor: Seq,
    pub limits: Vec<LearnedLimit>,
}
