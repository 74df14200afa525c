//! Writes the next summary's narrative in the background, so that no turn has to wait for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use crate::api::{Result, SessionEventType};
use crate::compaction::Plan;
use crate::context::{Budget, Meter};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::claim::Claim;
use crate::engine::commit::{self, Target};
use crate::engine::session::Session;
use crate::engine::summary_input::SummaryInput;
use crate::log::{Decision, Failure};
use crate::models::Limits;

const AHEAD_FROM_PERCENT: u64 = 85;
const FIRST_BACK_OFF_MS: u64 = 30_000;
const LONGEST_BACK_OFF_MS: u64 = 15 * 60_000;

/// The last failure, while the pause after it lasts. The pause doubles with each one.
pub fn recent_failure<'a>(session: &'a Session, count_background: bool) -> Option<&'a Failure> {
    let failures: Vec<_> = session
        .context
        .since_compaction
        .failures
        .iter()
        .filter(|(_, failure)| count_background || !failure.background)
        .collect();
    let (time_ms, failure) = failures.last()?;
    let pause = (FIRST_BACK_OFF_MS << (failures.len() - 1).min(16)).min(LONGEST_BACK_OFF_MS);
    (session.now_ms.abs_diff(*time_ms) < pause).then_some(failure)
}

pub fn is_due(session: &Session, meter: &Meter, budget: &Budget) -> bool {
    let (context, settings) = (&session.context, &session.context.fixed.settings.compaction);
    settings.enabled
        && !context.fixed.server_compacts()
        && context.since_compaction.draft.as_ref().is_none_or(|draft| draft.narrative.through < context.first_kept())
        && meter.total(context) * 100 >= commit::compaction_point(session, meter, budget) * AHEAD_FROM_PERCENT
        && recent_failure(session, true).is_none()
        && session
            .summarizer(None)
            .ok()
            .flatten()
            .is_some_and(|summarizer| settings.ahead.unwrap_or(!summarizer.is_local))
}

impl Engine {
    pub(in crate::engine) fn start_draft(self: &Arc<Self>, access: &Access, budget: Budget) {
        if access.slot.drafting.swap(true, Relaxed) {
            return;
        }
        let (engine, access) = (self.clone(), access.detached());
        self.spawn(async move {
            let _done = scopeguard::guard((), |()| access.slot.drafting.store(false, Relaxed));
            if let Err(error) = engine.draft(&access, budget).await {
                tracing::warn!(session = access.slot.name, kind = ?error.kind, "no summary could be prepared");
            }
        });
    }

    async fn draft(self: &Arc<Self>, access: &Access, budget: Budget) -> Result<()> {
        let Some(summarizer) = self.read(access, |session| Ok(session.summarizer(None).ok().flatten()))? else {
            return Ok(());
        };
        self.probe(&summarizer.model).await;
        // Whoever holds the claim is writing this same summary.
        let Some(claim) = self.claim(access, Some(Instant::now())).await? else { return Ok(()) };
        let limits = match self.read(access, |session| Ok(session.limits_of(&summarizer)))? {
            Ok(limits) => limits,
            Err(failure) => return self.give_up_draft(access, claim, failure),
        };
        let Some(input) = self.read(access, |session| assign(session, budget, limits))? else { return Ok(()) };
        let draft = match claim.renewed_during(self.summarize(access, &summarizer, &input, None)).await {
            Ok(draft) => draft,
            Err(failure) => return self.give_up_draft(access, claim, failure),
        };
        if self.write(access, |session| input.log_if_still_valid(session, draft))?.is_some() {
            drop(claim);
            self.notify(&access.slot.name, SessionEventType::DraftReady, "🧹 The next summary is ready");
        }
        Ok(())
    }

    /// The claim goes before the host is told, so that its next request finds the session free.
    fn give_up_draft(&self, access: &Access, claim: Claim, failure: Failure) -> Result<()> {
        let Failure { summarizer, cause, message, .. } = &failure;
        let text = format!("⚠️ {summarizer} could not prepare the next summary ({}): {message}", cause.describe());
        self.write(access, |session| session.log(Decision::Failure(Failure { background: true, ..failure })))?;
        drop(claim);
        self.notify(&access.slot.name, SessionEventType::CompactionFailed, text);
        Ok(())
    }
}

/// What the next compaction will remove, if a draft is still due and would be smaller than that.
fn assign(session: &Session, budget: Budget, limits: Limits) -> Result<Option<SummaryInput>> {
    let (context, meter) = (&*session.context, session.measures()?.0);
    let growth = commit::compaction_point(session, &meter, &budget).saturating_sub(meter.total(context));
    let target = Target { meter, budget, threshold: commit::workable_threshold(context, &meter, &budget) };
    let plan = Plan::new(context, &meter, target.threshold, None, true).ahead(context, &meter, growth);
    let is_worth_it = plan.allowance.holds_a_narrative() && plan.removed(context).text > plan.allowance.narrative;
    if !is_due(session, &meter, &budget) || !is_worth_it {
        return Ok(None);
    }
    SummaryInput::new(session, &target, &plan, limits, context.since_compaction.draft.as_deref(), false).map(Some)
}
