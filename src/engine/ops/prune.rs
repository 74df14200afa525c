//! `prune`: one round of pruning.

use std::sync::Arc;

use crate::api::{PruneParams, PruneResult, Result};
use crate::context::{Budget, Context, Meter, Rewriting};
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::{Decision, RewriteCause};
use crate::policy::prune;
use crate::threads::slow;

impl Engine {
    pub async fn prune(self: &Arc<Self>, params: PruneParams) -> Result<PruneResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        let preview_only = |session: &mut Session| {
            let (meter, budget) = session.meter_and_budget()?;
            Ok(preview(session.context, &meter, &budget, true).1)
        };
        let for_good = |session: &mut Session| {
            let (meter, budget) = session.meter_and_budget()?;
            round(session, &meter, &budget, Rewriting::of(RewriteCause::Prune))
        };
        if params.dry_run == Some(true) {
            slow(self.read(&access, preview_only)).await
        } else {
            slow(self.write(&access, for_good)).await
        }
    }
}

pub(super) fn round(
    session: &mut Session,
    meter: &Meter,
    budget: &Budget,
    rewriting: Rewriting,
) -> Result<PruneResult> {
    let (decision, receipt) = preview(session.context, meter, budget, !rewriting.inside_assemble);
    if let Some(decision) = decision {
        session.log_change(decision, rewriting)?;
        tracing::info!(session = session.name, receipt.trimmed, receipt.cleared, receipt.tokens_after, "pruned");
    }
    Ok(receipt)
}

fn preview(context: &Context, meter: &Meter, budget: &Budget, asked: bool) -> (Option<Decision>, PruneResult) {
    let tokens_before = meter.total(context);
    let mut receipt = PruneResult { trimmed: 0, cleared: 0, tokens_before, tokens_after: tokens_before };
    let decision = prune::round(context, meter, budget, asked);
    if let Some(decision @ Decision::Shortening { edits, .. }) = &decision {
        receipt.cleared = edits.iter().filter(|edit| edit.clears()).count() as u64;
        receipt.trimmed = edits.len() as u64 - receipt.cleared;
        receipt.tokens_after = meter.total(&context.rewritten_by(decision.clone()));
    }
    (decision, receipt)
}
