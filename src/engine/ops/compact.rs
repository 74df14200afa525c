//! `compact`, and the automatic compactions: gets a narrative if there is a summariser, and deals with its failure.

use std::sync::Arc;

use scopeguard::{ScopeGuard, guard};
use tokio::time::Instant;

use crate::api::{CompactParams, CompactResult, Error, ErrorKind, Result, SessionEventType};
use crate::compaction::{Origin, Plan};
use crate::config::Fallback;
use crate::context::Context;
use crate::engine::background::drafts;
use crate::engine::cache::Access;
use crate::engine::commit::{self, Prepared, Target};
use crate::engine::session::Session;
use crate::engine::summary_input::SummaryInput;
use crate::engine::{Engine, step_aside};
use crate::log::{Decision, Draft, Failure, FailureCause, Trigger};
use crate::summarize::summarizer::Summarizer;
use crate::text::thousands;

/// A summary is written again only if another process took back something that it had read.
const MOST_ROUNDS: usize = 3;

/// One compaction that is asked for.
pub struct Job {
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
        let threshold = self.shrink_to.unwrap_or_else(|| commit::workable_threshold(session.context, &meter, &budget));
        Ok(Target { meter, budget, threshold })
    }

    /// The receipt of doing nothing, if the prompt has become small enough meanwhile.
    fn needless(&self, session: &Session, target: &Target) -> Option<CompactResult> {
        let tokens = target.meter.total(session.context);
        self.due_above.is_some_and(|point| tokens <= point).then(|| CompactResult {
            compacted: false,
            trigger: self.trigger,
            reason: Some(commit::NOTHING_TO_REMOVE.to_owned()),
            summary: None,
            summary_source: None,
            tokens_before: tokens,
            tokens_after: tokens,
            first_kept_seq: None,
            summarizer_usage: None,
        })
    }

    /// The compaction that needs no model.
    fn digest(&self, context: &Context, target: &Target, reason: Option<&str>) -> Result<Prepared> {
        let plan = Plan::new(context, &target.meter, target.threshold, self.keep_recent, false);
        commit::prepare(context, target, &plan, Origin::digest(self.trigger, reason))
    }

    /// Fails during the pause after a summariser's failure, if the prompt can go out as it is.
    fn back_off(&self, session: &Session, target: &Target) -> Result<()> {
        let may_wait = self.trigger == Trigger::Threshold
            && session.context.fixed.settings.compaction.fallback != Fallback::Always
            && target.meter.total(session.context) <= target.budget.ceiling;
        match drafts::recent_failure(session, false) {
            Some(failure) if may_wait => Err(summarizer_failed(failure)),
            _ => Ok(()),
        }
    }
}

/// What a compaction with a summariser needs next.
enum Step {
    Done(CompactResult),
    Summarize(Box<SummaryInput>),
    Failed(Failure),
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
        let preview = |session: &mut Session| job.digest(session.context, &job.target(session)?, Some("dry run"));
        Ok(CompactResult { compacted: false, ..self.read(&access, preview)?.receipt })
    }

    pub(super) async fn run_compaction(self: &Arc<Self>, access: &Access, job: &Job) -> Result<CompactResult> {
        let receipt = match self.read(access, |session| Ok(session.summarizer(job.summarizer.as_deref())))? {
            Ok(None) => self.commit_digest(access, job, None)?,
            Ok(Some(summarizer)) => self.compact_with(access, job, &summarizer).await?,
            Err(unusable) => {
                self.read(access, |session| job.back_off(session, &job.target(session)?))?;
                self.fall_back(access, job, unusable)?
            }
        };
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
            let target = job.target(session)?;
            match job.needless(session, &target) {
                Some(receipt) => Ok(receipt),
                None => commit::commit(session, job.digest(session.context, &target, reason)?),
            }
        })
    }

    async fn compact_with(
        self: &Arc<Self>,
        access: &Access,
        job: &Job,
        summarizer: &Summarizer,
    ) -> Result<CompactResult> {
        let _reads_may_pass = access.stall();
        let notify = |kind, text: &str| self.notify(&access.slot.name, kind, text);
        self.probe(&summarizer.model).await;
        let Some(claim) = self.claim(access, job.deadline).await? else {
            let late = "the summary that is being written was not ready by the deadline";
            return self.fall_back(access, job, summarizer.failure(FailureCause::NoProgress, late));
        };
        let mut written: Option<Arc<Draft>> = None;
        for _ in 0..MOST_ROUNDS {
            let input = match self.write(access, |session| next_step(session, job, summarizer, written.take()))? {
                Step::Done(receipt) => return Ok(receipt),
                Step::Failed(failure) => return self.fall_back(access, job, failure),
                Step::Summarize(input) => input,
            };
            notify(SessionEventType::CompactionStarted, &format!("🧹 Compacting with {}…", summarizer.name));
            // A cancelled request is dropped here, and the host may still be showing that it runs.
            let on_cancel = guard((), |()| notify(SessionEventType::CompactionFailed, "⚠️ Compaction cancelled"));
            let outcome = claim.renewed_during(self.summarize(access, summarizer, &input, job.deadline)).await;
            ScopeGuard::into_inner(on_cancel);
            match outcome {
                Ok(draft) => written = self.write(access, |session| input.log_if_still_valid(session, draft))?,
                Err(failure) => return self.fall_back(access, job, failure),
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
fn next_step(session: &mut Session, job: &Job, summarizer: &Summarizer, written: Option<Arc<Draft>>) -> Result<Step> {
    let (context, target) = (&*session.context, job.target(session)?);
    if let Some(receipt) = job.needless(session, &target) {
        return Ok(Step::Done(receipt));
    }
    let plan = Plan::new(context, &target.meter, target.threshold, job.keep_recent, true);
    let is_ours = written.is_some();
    // A draft from before the user named a focus or a summariser does not have them.
    let mut draft =
        written.or(context.since_compaction.draft.clone().filter(|_| job.focus.is_none() && job.summarizer.is_none()));
    if let Some(Draft { narrative, summarizer: author, usage }) = draft.as_deref().cloned() {
        let (first_unread, written) = (narrative.through + 1, Some((narrative, author)));
        let covers_plan = first_unread >= plan.first_kept;
        let mut cut = if is_ours || !covers_plan { plan.at(context, first_unread) } else { plan };
        if !covers_plan {
            cut.allowance.spare = 0;
        }
        // A draft that falls short still spares the wait for a model, if the longer tail lands low enough.
        let half_full = target.threshold.midpoint(target.meter.irreducible(context));
        let serves = |prepared: &Prepared| {
            let lands =
                job.keep_recent.is_none() && prepared.keeps_tail_whole() && prepared.receipt.tokens_after <= half_full;
            prepared.receipt.compacted && (is_ours || covers_plan || lands)
        };
        match commit::prepare(context, &target, &cut, Origin { trigger: job.trigger, reason: None, written }) {
            Ok(prepared) if serves(&prepared) => {
                return Ok(Step::Done(CompactResult { summarizer_usage: usage, ..commit::commit(session, prepared)? }));
            }
            Err(error) if is_ours => return Err(error),
            Ok(_) if is_ours => {
                let no_gain = "its summary was no smaller than what it would replace";
                return Ok(Step::Failed(summarizer.failure(FailureCause::Audit, no_gain)));
            }
            _ if covers_plan => draft = None,
            _ => {}
        }
    }
    // This shows, before anything is paid for, whether a compaction can fit and gain at all.
    let digest = commit::prepare(context, &target, &plan, Origin::digest(job.trigger, None))?;
    // A narrative that may undo the gain could be refused, and paid for again, at every turn. The next one reads this too.
    let is_too_little = job.trigger != Trigger::Manual && digest.saved <= plan.allowance.narrative;
    if !digest.receipt.compacted
        || plan.removes_nothing(context)
        || is_too_little
        || !plan.allowance.holds_a_narrative()
    {
        return commit::commit(session, digest).map(Step::Done);
    }
    job.back_off(session, &target)?;
    let limits = match session.limits_of(summarizer) {
        Ok(limits) => limits,
        Err(failure) => return Ok(Step::Failed(failure)),
    };
    let input = SummaryInput::new(session, &target, &plan, limits, draft.as_deref(), job.trigger == Trigger::Manual)?;
    Ok(Step::Summarize(Box::new(SummaryInput { focus: job.focus.clone(), ..input })))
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
