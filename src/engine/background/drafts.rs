//! Writes the next summary's narrative in the background, so that no turn has to wait for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use crate::api::{Result, SessionEvent, SessionEventType};
use crate::context::{Budget, Meter};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::claim::Claim;
use crate::engine::session::Session;
use crate::engine::summary::{Assignment, PendingDraft};
use crate::log::{Decision, Failure, Trigger};
use crate::models::Limits;
use crate::policy::{Target, drafts};
use crate::summarize::{Summarizer, Unwritten};
use crate::threads::slow;

impl Engine {
    pub(in crate::engine) fn start_draft_if_due(
        self: &Arc<Self>,
        access: &Access,
        session: &Session,
        meter: &Meter,
        budget: &Budget,
    ) {
        if !drafts::is_due_ahead(&session.situation(meter, budget)) {
            return;
        }
        let Ok(Some(summarizer)) = session.summarizer(None) else { return };
        let is_wanted = session
            .context
            .fixed
            .settings
            .compaction
            .ahead
            .unwrap_or(!summarizer.is_local && self.is_likely_to_stay(access));
        // A model that is lent for one call cannot be reached once that call has returned.
        if !is_wanted || summarizer.lent_fields.is_some() || access.slot.drafting.swap(true, Relaxed) {
            return;
        }
        let (engine, access, budget) = (self.clone(), access.detached(), *budget);
        self.spawn(async move {
            let _done = scopeguard::guard((), |()| access.slot.drafting.store(false, Relaxed));
            if let Err(error) = slow(engine.draft(&access, &summarizer, budget)).await {
                tracing::warn!(session = access.slot.name, kind = ?error.kind, "no summary could be prepared");
            }
        });
    }

    async fn draft(self: &Arc<Self>, access: &Access, summarizer: &Summarizer, budget: Budget) -> Result<()> {
        self.probe(&summarizer.model).await;
        // Whoever holds the claim is writing this same summary.
        let Some(claim) = self.claim(access, Some(Instant::now())).await? else { return Ok(()) };
        let limits = match self.read(access, |session| Ok(session.limits_of(summarizer))).await? {
            Ok(limits) => limits,
            Err(failure) => return self.give_up_draft(access, claim, failure.into()).await,
        };
        let Some(pending) = self.read(access, |session| pending_draft(session, summarizer, budget, limits)).await?
        else {
            return Ok(());
        };
        let draft = match claim.renewed_during(self.write_draft(access, summarizer, &pending, None)).await {
            Ok(draft) => draft,
            Err(unwritten) => return self.give_up_draft(access, claim, unwritten).await,
        };
        if let Some(draft) = self.write(access, |session| session.log_draft(&pending, draft)).await? {
            claim.release().await;
            let event =
                SessionEvent::new(&access.slot.name, SessionEventType::DraftReady, "🧹 The next summary is ready");
            self.host.notify(event.by(&draft.summarizer).costing(draft.usage));
        }
        Ok(())
    }

    /// The claim is released before the host is told, so that its next request finds the session free.
    async fn give_up_draft(&self, access: &Access, claim: Claim, unwritten: Unwritten) -> Result<()> {
        let Unwritten { failure, usage } = unwritten;
        let Failure { summarizer, cause, message, .. } = &failure;
        let text = format!("⚠️ {summarizer} could not prepare the next summary ({}): {message}", cause.describe());
        let event = SessionEvent::new(&access.slot.name, SessionEventType::CompactionFailed, text);
        let event = event.by(summarizer).because_of(*cause).costing(usage);
        self.write(access, |session| session.log(Decision::Failure(Failure { background: true, ..failure }))).await?;
        claim.release().await;
        self.host.notify(event);
        Ok(())
    }
}

/// The session may have changed since the task was started, so this asks again whether a draft is due.
fn pending_draft(
    session: &Session,
    summarizer: &Summarizer,
    budget: Budget,
    limits: Limits,
) -> Result<Option<PendingDraft>> {
    let (meter, _) = session.measures();
    let situation = session.situation(&meter, &budget);
    let target = Target::new(session.context, meter, budget);
    let plan = drafts::plan_ahead(&situation, &target).filter(|_| drafts::is_due_ahead(&situation));
    let base = session.context.since_compaction.draft.as_deref();
    let assignment = Assignment { summarizer, limits, trigger: Trigger::Threshold, focus: None, base };
    plan.map(|plan| session.pending_draft(&target, &plan, assignment)).transpose()
}
