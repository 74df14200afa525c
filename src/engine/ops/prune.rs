//! `prune`: one round of pruning.

use std::sync::Arc;

use crate::api::{PruneParams, PruneResult, Result};
use crate::context::{Budget, Context, Meter};
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::{Decision, RewriteCause};
use crate::policy::prune;

impl Engine {
    pub async fn prune(self: &Arc<Self>, params: PruneParams) -> Result<PruneResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        if params.dry_run == Some(true) {
            self.read(&access, |session| {
                session.meter_and_budget().map(|(meter, budget)| preview(session.context, &meter, &budget).1)
            })
        } else {
            self.write(&access, |session| {
                session.meter_and_budget().and_then(|(meter, budget)| round(session, &meter, &budget, false))
            })
        }
    }
}

pub fn round(session: &mut Session, meter: &Meter, budget: &Budget, assembled: bool) -> Result<PruneResult> {
    let (decision, receipt) = preview(session.context, meter, budget);
    if let Some(decision) = decision {
        session.log_change(decision, RewriteCause::Prune, assembled)?;
        tracing::info!(session = session.name, receipt.trimmed, receipt.cleared, receipt.tokens_after, "pruned");
    }
    Ok(receipt)
}

fn preview(context: &Context, meter: &Meter, budget: &Budget) -> (Option<Decision>, PruneResult) {
    let tokens_before = meter.total(context);
    let mut receipt = PruneResult { trimmed: 0, cleared: 0, tokens_before, tokens_after: tokens_before };
    let decision = prune::round(context, meter, budget);
    if let Some(decision @ Decision::Shortening { edits, .. }) = &decision {
        receipt.cleared = edits.iter().filter(|edit| edit.clears()).count() as u64;
        receipt.trimmed = edits.len() as u64 - receipt.cleared;
        receipt.tokens_after = meter.total(&context.rewritten_by(decision.clone()));
    }
    (decision, receipt)
}
