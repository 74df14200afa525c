//! `compact`, and the automatic compactions: gets a narrative if there is a summariser, and deals with its failure.

use std::sync::Arc;

use tokio::time::Instant;

use super::assignment::Assignment;
use super::room::{self, Prepared, Target};
use super::session::Session;
use super::slots::Access;
use super::writer::Writer;
use super::{Engine, ahead, step_aside};
use crate::api::{CompactParams, CompactResult, Error, ErrorKind, Result, SessionEventType};
use crate::compaction::{Origin, Plan};
use crate::config::Fallback;
use crate::log::{Decision, Draft, Failure, FailureCause, Trigger};
use crate::message::text::thousands;

/// One compaction that is asked for.
#[derive(Clone)]
pub(super) struct Job {
    pub trigger: Trigger,
    /// It is needless once the prompt is this small, as it may be after another process's compaction.
    pub due_above: Option<u64>,
    /// A size to get under, in place of the threshold.
    pub shrink_to: Option<u64>,
    pub token_budget: Option<u64>,
    pub ephemeral: u64,
    pub keep_recent: Option<u64>,
    pub focus: Option<String>,
    pub summarizer: Option<String>,
    pub deadline: Option<Instant>,
}

impl Job {
    pub fn new(trigger: Trigger) -> Job {
        Job {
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

    fn target(&self, session: &Session) -> Result<Target> {
        let (mut meter, budget) = session.meter_and_budget()?;
        meter.ephemeral = self.ephemeral;
        let budget = self.token_budget.map_or(budget, |tokens| budget.with_threshold(tokens));
        let is_needless = self.due_above.is_some_and(|point| meter.total(session.context) <= point);
        let threshold = self.shrink_to.unwrap_or_else(|| room::workable_threshold(session.context, &meter, &budget));
        Ok(Target { meter, budget, threshold: if is_needless { u64::MAX } else { threshold } })
    }

    fn plan(&self, session: &Session, target: &Target, by_model: bool) -> Plan {
        let keep_recent = if target.threshold == u64::MAX { Some(u64::MAX) } else { self.keep_recent };
        Plan::new(session.context, &target.meter, target.threshold, keep_recent, by_model)
    }

    /// The compaction that needs no model.
    fn digest(&self, session: &Session, reason: Option<&str>) -> Result<Prepared> {
        let target = self.target(session)?;
        room::prepare(
            session.context,
            &target,
            &self.plan(session, &target, false),
            Origin::digest(self.trigger, reason),
        )
    }
}

/// What a compaction with a summariser needs next.
enum Step {
    Done(CompactResult),
    Summarize(Box<Assignment>),
}

impl Engine {
    pub async fn compact(self: &Arc<Self>, params: CompactParams) -> Result<CompactResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        step_aside().await;
        let focus = params.instructions.filter(|focus| !focus.trim().is_empty());
        let job = Job {
            keep_recent: params.keep_recent_tokens,
            focus,
            summarizer: params.summarizer,
            ..Job::new(Trigger::Manual)
        };
        if params.dry_run != Some(true) {
            return self.run_compaction(&access, &job).await;
        }
        let receipt = self.read(&access, |session| job.digest(session, Some("dry run")))?.receipt;
        Ok(CompactResult { compacted: false, ..receipt })
    }

    pub(super) async fn run_compaction(self: &Arc<Self>, access: &Access, job: &Job) -> Result<CompactResult> {
        let (writer, backing_off) = self.read(access, |session| {
            let target = job.target(session)?;
            let may_wait =
                job.trigger == Trigger::Threshold && target.meter.total(session.context) <= target.budget.ceiling;
            let recent_failure =
                ahead::recent_failure(session, false).filter(|_| may_wait && session.context.cycle.draft.is_none());
            Ok((session.writer(job.summarizer.as_deref()), recent_failure.cloned()))
        })?;
        if let Some(failure) = backing_off {
            return Err(summarizer_failed(&failure));
        }
        let outcome = match writer {
            Ok(None) => Ok(self.commit_digest(access, job, None)?),
            Ok(Some(writer)) => self.compact_with(access, job, &writer).await?,
            Err(failure) => Err(failure),
        };
        let receipt = outcome.or_else(|failure| self.fall_back(access, job, failure))?;
        if receipt.compacted {
            let title = if job.trigger == Trigger::Manual { "Compaction" } else { "Auto-compaction" };
            let (before, after) = (thousands(receipt.tokens_before), thousands(receipt.tokens_after));
            self.notify(
                &access.slot.name,
                SessionEventType::CompactionFinished,
                format!("🧹 {title} complete: {before} → {after} tokens"),
            );
        }
        Ok(receipt)
    }

    fn commit_digest(&self, access: &Access, job: &Job, reason: Option<&str>) -> Result<CompactResult> {
        self.write(access, |session| {
            let prepared = job.digest(session, reason)?;
            room::commit(session, prepared)
        })
    }

    /// The inner error is the summariser's.
    async fn compact_with(
        self: &Arc<Self>,
        access: &Access,
        job: &Job,
        writer: &Writer,
    ) -> Result<std::result::Result<CompactResult, Failure>> {
        let _reads_may_pass = access.stall();
        self.probe(&writer.model).await;
        let Some(claim) = self.claim(access, job.deadline).await? else {
            return Ok(Err(writer.failure(
                FailureCause::NoProgress,
                "the summary that is being written was not ready by the deadline",
            )));
        };
        let mut written: Option<Arc<Draft>> = None;
        // A second round is needed only if another process took back something that the first had read.
        for _ in 0..3 {
            let assignment = match self.write(access, |session| next_step(session, job, writer, written.take()))? {
                Ok(Step::Done(receipt)) => return Ok(Ok(receipt)),
                Ok(Step::Summarize(assignment)) => assignment,
                Err(failure) => return Ok(Err(failure)),
            };
            self.notify(
                &access.slot.name,
                SessionEventType::CompactionStarted,
                format!("🧹 Compacting with {}…", writer.name),
            );
            match claim.renewed_during(self.summarize(access, writer, &assignment, job.deadline)).await {
                Ok(draft) => written = self.write(access, |session| assignment.log_if_it_stands(session, draft))?,
                Err(failure) => return Ok(Err(failure)),
            }
        }
        Err(Error::new(
            ErrorKind::Conflict,
            "Another process kept changing the messages that were being summarised. Try again.",
        ))
    }

    /// Logs a failure, and commits a digest if the settings and the cause allow it.
    fn fall_back(&self, access: &Access, job: &Job, failure: Failure) -> Result<CompactResult> {
        let error = summarizer_failed(&failure);
        tracing::warn!(
            session = access.slot.name,
            summarizer = failure.summarizer,
            cause = failure.cause.describe(),
            "the summariser failed"
        );
        self.notify(&access.slot.name, SessionEventType::CompactionFailed, format!("⚠️ {}", error.message));
        let timed_out = failure.cause == FailureCause::NoProgress;
        let fallback = self.write(access, |session| {
            session.log(Decision::Failure(failure)).map(|()| session.context.fixed.settings.compaction.fallback)
        })?;
        if job.trigger == Trigger::Manual || !(timed_out || fallback == Fallback::Always) {
            return Err(error);
        }
        self.commit_digest(access, job, Some(if timed_out { "timeout" } else { "summarizerFailed" }))
    }
}

/// Commits if a draft covers what has to go, and otherwise says what a model has to read. `written` is this job's own.
fn next_step(
    session: &mut Session,
    job: &Job,
    writer: &Writer,
    written: Option<Arc<Draft>>,
) -> Result<std::result::Result<Step, Failure>> {
    let (context, target) = (&*session.context, job.target(session)?);
    let is_ours = written.is_some();
    // A draft from before the user named a focus or a summariser does not have them.
    let draft = written.or(context.cycle.draft.clone().filter(|_| job.focus.is_none() && job.summarizer.is_none()));
    let through = draft.as_ref().map_or(0, |draft| draft.narrative.through);
    let plan = match job.plan(session, &target, true) {
        plan if is_ours && target.threshold != u64::MAX => plan.at(context, through + 1),
        plan if job.keep_recent.is_none() => plan.stopping_after(context, &target.meter, through),
        plan => plan,
    };
    // This also shows, before anything is paid for, whether a compaction can fit and gain at all.
    let digest = room::prepare(context, &target, &plan, Origin::digest(job.trigger, None))?;
    if !digest.receipt.compacted || plan.removes_nothing(context) {
        return room::commit(session, digest).map(|receipt| Ok(Step::Done(receipt)));
    }
    let Some(draft) = draft.clone().filter(|_| is_ours || through + 1 >= plan.first_kept) else {
        let assignment =
            Assignment::new(session, &target, &plan, writer, draft.as_deref(), job.trigger == Trigger::Manual)?;
        return Ok(assignment
            .map(|assignment| Step::Summarize(Box::new(Assignment { focus: job.focus.clone(), ..assignment }))));
    };
    let origin = Origin {
        trigger: job.trigger,
        reason: None,
        written: Some((draft.narrative.clone(), draft.summarizer.clone())),
    };
    let prepared = room::prepare(context, &target, &plan, origin)?;
    if !prepared.receipt.compacted {
        return Ok(Err(writer.failure(FailureCause::Audit, "its summary was no smaller than what it would replace")));
    }
    Ok(Ok(Step::Done(CompactResult { summarizer_usage: draft.usage, ..room::commit(session, prepared)? })))
}

fn summarizer_failed(failure: &Failure) -> Error {
    let advice =
        "The history is untouched. Fix the cause, or compact with `summarizer: \"digest\"`, which needs no model";
    let message = format!(
        "The summariser {} failed ({}): {}. {advice}.",
        failure.summarizer,
        failure.cause.describe(),
        failure.message.trim_end_matches('.')
    );
    Error::new(ErrorKind::SummarizerFailed, message)
        .with("cause", failure.cause)
        .with("summarizer", &failure.summarizer)
}
