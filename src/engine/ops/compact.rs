//! `compact`: a compaction that the user asks for.

use std::sync::Arc;

use crate::api::{CompactParams, CompactResult, Result};
use crate::engine::Engine;
use crate::engine::compaction::CompactionJob;
use crate::log::{Reason, Trigger};
use crate::threads::slow;

impl Engine {
    pub async fn compact(self: &Arc<Self>, params: CompactParams) -> Result<CompactResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        let job = CompactionJob {
            keep_recent: params.keep_recent_tokens,
            focus: params.instructions.filter(|focus| !focus.trim().is_empty()),
            summarizer: params.summarizer,
            ..CompactionJob::new(Trigger::Manual)
        };
        if params.dry_run != Some(true) {
            return self.run_compaction(&access, &job).await;
        }
        let preview = slow(self.read(&access, |session| job.digest(session, Some(Reason::DryRun)))).await?;
        Ok(CompactResult { compacted: false, ..preview.receipt() })
    }
}
