//! The notes that an agent's hook adds to that agent's own summary.

use std::sync::Arc;

use crate::api::Result;
use crate::compaction::notes;
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::threads::slow;

impl Engine {
    /// `in_sight` is the text that the agent's model can still see. By default that is the session's own prompt.
    pub async fn notes(
        self: &Arc<Self>,
        session_id: &str,
        in_sight: Option<&str>,
        most_bytes: usize,
    ) -> Result<String> {
        let access = self.for_reading(session_id, None).await;
        let write = |session: &mut Session| {
            let (meter, budget) = session.measures();
            let threshold = budget.map_or(u32::MAX.into(), |budget| budget.threshold);
            let in_sight = in_sight.map_or_else(|| notes::text_of_prompt(session.context), str::to_owned);
            Ok(notes::write(session.context, &meter, threshold, &in_sight, most_bytes))
        };
        slow(self.read(&access, write)).await
    }
}
