//! Runs one compaction: gets a narrative if there is a summariser, commits, and deals with a summariser that fails.

use std::sync::Arc;

use scopeguard::{ScopeGuard, guard};
use tokio::time::Instant;

use super::Engine;
use super::cache::Access;
use super::session::Session;
use super::summary::{Assignment, PendingDraft};
use crate::api::{self, CompactResult, Error, ErrorKind, Result, SessionEvent, SessionEventType};
use crate::compaction::{Origin, Plan};
use crate::config::Fallback;
use crate::context::Rewriting;
use crate::log::{Decision, Draft, Failure, FailureCause, Reason, RewriteCause, Trigger};
use crate::policy::back_off::pausing_failure;
use crate::policy::drafts::{self, Candidate, Choice};
use crate::policy::{self, Prepared, StillTooLarge, Target};
use crate::report::Breakdown;
use crate::summarize::{Summarizer, Unwritten};
use crate::text::thousands;
use crate::threads::slow;

/// A summary is written again only if another process took back something that it had read.
const MOST_ROUNDS: usize = 3;

/// One compaction that is asked for.
pub(super) struct CompactionJob {
    pub trigger: Trigger,
    /// Nothing is done if the prompt has at most this many tokens, as it may after another process's compaction.
    pub due_above: Option<u64>,
    /// A size to get under, in place of the threshold.
    pub shrink_to: Option<u64>,
    pub token_budget: Option<u64>,
    /// The tokens of the request's ephemeral messages.
    pub ephemeral: u64,
    pub keep_recent: Option<u64>,
    pub focus: Option<String>,
    pub summarizer: Option<String>,
    pub deadline: Option<Instant>,
}

/// What a compaction with a summariser needs next.
enum Next {
    Done(CompactResult),
    Summarize(Box<PendingDraft>),
    FallBack(Failure),
    /// The summariser failed a short while ago, and is not asked again yet.
    Paused(Failure),
}

impl Engine {
    pub(super) async fn run_compaction(
        self: &Arc<Self>,
        access: &Access,
        job: &CompactionJob,
    ) -> Result<CompactResult> {
        let receipt = slow(self.compact_by_choice(access, job)).await?;
        if receipt.compacted {
            let title = if job.trigger == Trigger::Manual { "Compaction" } else { "Auto-compaction" };
            let (before, after) = (thousands(receipt.tokens_before), thousands(receipt.tokens_after));
            let text = format!("🧹 {title} complete: {before} → {after} tokens");
            let event = SessionEvent::new(&access.slot.name, SessionEventType::CompactionFinished, text);
            self.host.notify(event.with_figures_of(&receipt));
        }
        Ok(receipt)
    }

    async fn compact_by_choice(self: &Arc<Self>, access: &Access, job: &CompactionJob) -> Result<CompactResult> {
        match self.read(access, |session| Ok(session.summarizer(job.summarizer.as_deref()))).await? {
            Ok(None) => self.commit_digest(access, job, None).await,
            Ok(Some(summarizer)) => self.compact_with(access, job, &summarizer).await,
            Err(unusable) => match self.read(access, |session| Ok(job.pausing_failure(session))).await? {
                Some(failure) => self.go_without_summarizer(access, job, &failure).await,
                None => self.fall_back(access, job, unusable).await,
            },
        }
    }

    async fn commit_digest(
        &self,
        access: &Access,
        job: &CompactionJob,
        reason: Option<Reason>,
    ) -> Result<CompactResult> {
        self.write_prepared(access, |session| job.digest(session, reason), |session, digest| session.commit(digest))
            .await
    }

    async fn compact_with(
        self: &Arc<Self>,
        access: &Access,
        job: &CompactionJob,
        summarizer: &Summarizer,
    ) -> Result<CompactResult> {
        let _reads_may_pass = access.stall();
        let notify =
            |kind, text: &str| self.host.notify(SessionEvent::new(&access.slot.name, kind, text).by(&summarizer.name));
        self.probe(&summarizer.model).await;
        let Some(claim) = self.claim(access, job.deadline).await? else {
            let late = "the summary that is being written was not ready by the deadline";
            return self.fall_back(access, job, summarizer.failure(FailureCause::NoProgress, late)).await;
        };
        let mut fresh_draft = None;
        for _ in 0..MOST_ROUNDS {
            let mut pending =
                match self.write(access, |session| job.advance(session, summarizer, fresh_draft.take())).await? {
                    Next::Done(receipt) => return Ok(receipt),
                    Next::FallBack(failure) => return self.fall_back(access, job, failure).await,
                    Next::Paused(failure) => return self.go_without_summarizer(access, job, &failure).await,
                    Next::Summarize(pending) => pending,
                };
            // A model that stands in for one call has not been sent the session's earlier prompts.
            pending.input.cached_turn.take_if(|_| access.other_model.is_some());
            notify(SessionEventType::CompactionStarted, &format!("🧹 Compacting with {}…", summarizer.name));
            // If the request is cancelled while it waits here, the host may still be showing that a compaction runs.
            let on_cancel = guard((), |()| notify(SessionEventType::CompactionFailed, "⚠️ Compaction cancelled"));
            let outcome = claim.renewed_during(self.write_draft(access, summarizer, &pending, job.deadline)).await;
            ScopeGuard::into_inner(on_cancel);
            match outcome {
                Ok(draft) => fresh_draft = self.write(access, |session| session.log_draft(&pending, draft)).await?,
                Err(unwritten) => return self.fall_back(access, job, unwritten).await,
            }
        }
        let problem = "Another process kept changing the messages that were being summarised. Try again.";
        Err(Error::new(ErrorKind::Conflict, problem))
    }

    /// Logs a failure, and commits a digest if the settings and the cause allow it.
    async fn fall_back(
        &self,
        access: &Access,
        job: &CompactionJob,
        unwritten: impl Into<Unwritten>,
    ) -> Result<CompactResult> {
        let Unwritten { failure, usage } = unwritten.into();
        let error = summarizer_failed(&failure);
        let cause = failure.cause;
        tracing::warn!(
            session = access.slot.name,
            summarizer = failure.summarizer,
            cause = cause.describe(),
            "the summariser failed"
        );
        let event =
            SessionEvent::new(&access.slot.name, SessionEventType::CompactionFailed, format!("⚠️ {}", error.message));
        self.host.notify(event.by(&failure.summarizer).because_of(cause).costing(usage));
        self.write(access, |session| session.log(Decision::Failure(failure.clone()))).await?;
        self.go_without_summarizer(access, job, &failure).await
    }

    async fn go_without_summarizer(
        &self,
        access: &Access,
        job: &CompactionJob,
        failure: &Failure,
    ) -> Result<CompactResult> {
        let fallback = self.read(access, |session| Ok(session.context.fixed.settings.compaction.fallback)).await?;
        let reason = match (fallback, failure.cause) {
            _ if job.trigger == Trigger::Manual => return Err(summarizer_failed(failure)),
            (_, FailureCause::NoProgress) => Reason::Timeout,
            (Fallback::Always, _) => Reason::SummarizerFailed,
            (Fallback::Timeout, _) => return Err(summarizer_failed(failure)),
        };
        self.commit_digest(access, job, Some(reason)).await
    }
}

impl CompactionJob {
    pub fn new(trigger: Trigger) -> CompactionJob {
        CompactionJob {
            trigger,
            due_above: None,
            shrink_to: None,
            token_budget: None,
            ephemeral: 0,
            keep_recent: None,
            focus: None,
            summarizer: None,
            deadline: None,
        }
    }

    /// The compaction that needs no model.
    pub fn digest(&self, session: &Session, reason: Option<Reason>) -> Result<Prepared> {
        let target = self.target(session)?;
        if let Some(nothing) = self.if_needless(session, &target) {
            return Ok(nothing);
        }
        let plan = Plan::for_digest(session.context, &target.meter, target.threshold, self.keep_recent);
        policy::prepare(session.context, &target, &plan, Origin::digest(self.trigger, reason))
            .map_err(|smallest| does_not_fit(smallest, &target))
    }

    /// Commits if a draft covers what has to go, and otherwise says what a model has to read.
    fn advance(&self, session: &mut Session, summarizer: &Summarizer, fresh_draft: Option<Arc<Draft>>) -> Result<Next> {
        let target = self.target(session)?;
        if let Some(nothing) = self.if_needless(session, &target) {
            return Ok(Next::Done(nothing.receipt()));
        }
        // A draft that was written ahead knows nothing of a focus or a summariser that the user has named since.
        let takes_earlier = self.focus.is_none() && self.summarizer.is_none();
        let earlier_draft = session.context.since_compaction.draft.clone().filter(|_| takes_earlier);
        let candidate = fresh_draft.map(Candidate::Fresh).or(earlier_draft.map(Candidate::Earlier));
        let request = drafts::Request {
            context: session.context,
            target: &target,
            trigger: self.trigger,
            keep_recent: self.keep_recent,
        };
        match request.choose(candidate).map_err(|smallest| does_not_fit(smallest, &target))? {
            Choice::Commit(prepared, usage) => {
                Ok(Next::Done(CompactResult { summarizer_usage: usage.map(Into::into), ..session.commit(prepared)? }))
            }
            Choice::NoGain => {
                let problem = "its summary was no smaller than what it would replace";
                Ok(Next::FallBack(summarizer.failure(FailureCause::Audit, problem)))
            }
            Choice::AskModel { plan, base } => {
                if let Some(failure) = self.pausing_failure(session) {
                    return Ok(Next::Paused(failure));
                }
                let limits = match session.limits_of(summarizer) {
                    Ok(limits) => limits,
                    Err(failure) => return Ok(Next::FallBack(failure)),
                };
                let (trigger, focus) = (self.trigger, self.focus.as_deref());
                let assignment = Assignment { summarizer, limits, trigger, focus, base: base.as_deref() };
                Ok(Next::Summarize(Box::new(session.pending_draft(&target, &plan, assignment)?)))
            }
        }
    }

    fn target(&self, session: &Session) -> Result<Target> {
        let (mut meter, budget) = session.meter_and_budget()?;
        meter.ephemeral = self.ephemeral;
        let budget = self.token_budget.map_or(budget, |tokens| budget.with_threshold(tokens));
        let usual = Target::new(session.context, meter, budget);
        Ok(Target { threshold: self.shrink_to.unwrap_or(usual.threshold), ..usual })
    }

    fn if_needless(&self, session: &Session, target: &Target) -> Option<Prepared> {
        let tokens = target.meter.total(session.context);
        self.due_above.is_some_and(|point| tokens <= point).then(|| Prepared::nothing(self.trigger, tokens))
    }

    /// The failure whose pause keeps an automatic compaction from asking the summariser now.
    fn pausing_failure(&self, session: &Session) -> Option<Failure> {
        let failure = pausing_failure(session.context.since_compaction.failures.iter(), session.now_ms);
        failure.filter(|_| self.trigger != Trigger::Manual).cloned()
    }
}

impl Session<'_> {
    fn commit(&mut self, prepared: Prepared) -> Result<CompactResult> {
        let receipt = prepared.receipt();
        let inside_assemble = prepared.trigger == Trigger::Threshold;
        let rewriting = |cause| Rewriting { inside_assemble, ..Rewriting::of(cause) };
        if let Some(compaction) = prepared.compaction {
            self.log_compaction(compaction, rewriting(RewriteCause::Compaction))?;
        }
        if let Some(shortening) = prepared.shortening {
            self.log_change(shortening, rewriting(RewriteCause::Cap))?;
        }
        Ok(receipt)
    }
}

fn does_not_fit(StillTooLarge(context): StillTooLarge, target: &Target) -> Error {
    Breakdown::new(&context, &target.meter).does_not_fit(&target.budget, target.budget.ceiling)
}

fn summarizer_failed(failure: &Failure) -> Error {
    let advice = "The history is untouched. Fix the cause, or go on for free with a digest, which needs no model: compact with `summarizer: \"digest\"`, or set `compaction.fallback` to \"always\"";
    let message = format!(
        "The summariser {} failed ({}): {}. {advice}.",
        failure.summarizer,
        failure.cause.describe(),
        failure.message.trim_end_matches('.')
    );
    Error::new(ErrorKind::SummarizerFailed, message)
        .with("cause", api::FailureCause::from(failure.cause))
        .with("summarizer", &failure.summarizer)
}
