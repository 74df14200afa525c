//! `context.assemble`: makes room if it is needed, and returns the prompt, or what is new in it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::append::read_messages;
use super::compact::Job;
use super::prune;
use crate::api::{AssembleParams, AssembleResult, Error, ErrorKind, Event, EventType, Result};
use crate::context::request::Options;
use crate::context::{Budget, Context, Cursor, Item, Meter};
use crate::engine::background::drafts;
use crate::engine::cache::{Access, LastPrompt};
use crate::engine::session::Session;
use crate::engine::{Engine, commit, step_aside};
use crate::log::{DecisionNo, RewriteCause, Trigger, Verdict};
use crate::message::json::minify;
use crate::policy;
use crate::policy::shorten;
use crate::report::Breakdown;
use crate::text::thousands;

const LONGEST_DEADLINE: Duration = Duration::from_hours(240);

/// One call, and what it has done so far.
struct Assembly {
    since: Option<Cursor>,
    ephemeral: Vec<Item>,
    token_budget: Option<u64>,
    has_pruned: bool,
    events: Vec<Event>,
    warnings: Vec<String>,
}

impl Engine {
    pub async fn assemble(self: &Arc<Self>, params: AssembleParams) -> Result<AssembleResult> {
        let deadline = params.deadline_ms.map(|ms| Instant::now() + Duration::from_millis(ms).min(LONGEST_DEADLINE));
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        let mut assembly = Assembly {
            since: params.since.as_deref().and_then(Cursor::parse),
            ephemeral: Vec::new(),
            token_budget: params.token_budget,
            has_pruned: false,
            events: Vec::new(),
            warnings: Vec::new(),
        };
        if let Some(messages) = params.ephemeral {
            let messages =
                read_messages(self.format(&access)?, "ephemeral", messages.into_iter().map(minify).enumerate())?;
            assembly.ephemeral = self.read(&access, |session| Ok(session.context.render_apart(messages)))?;
        }
        // Another process may add to the session between two steps, so the last step checks again.
        let mut tries_left = 3;
        loop {
            let prompt = self.read(&access, |session| {
                let (meter, budget) = assembly.measures(session)?;
                if tries_left > 0 && assembly.needs_room(session, &meter, &budget) {
                    return Ok(None);
                }
                let result = assembly.finish(session, &meter, &budget)?;
                self.start_background_work(&access, session, &meter, &budget);
                Ok(Some(result))
            })?;
            if let Some(prompt) = prompt {
                return Ok(prompt);
            }
            step_aside().await;
            let may_try_again = self.make_room(&access, &mut assembly, deadline).await?;
            tries_left = if may_try_again { tries_left - 1 } else { 0 };
        }
    }

    /// Caps, prunes and compacts, cheapest first. Returns whether doing it again could help.
    async fn make_room(
        self: &Arc<Self>,
        access: &Access,
        assembly: &mut Assembly,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let job = self.write(access, |session| {
            let (meter, budget) = assembly.measures(session)?;
            if let Some(cap) = shorten::cap(session.context, &meter, budget.threshold, 0) {
                session.log_change(cap, RewriteCause::Cap, true)?;
            }
            let compacts_anyway =
                is_compaction_due(session, &meter, &budget) && meter.total(session.context) <= budget.threshold;
            if !compacts_anyway && assembly.is_prune_due(session, &meter, &budget) {
                let receipt = prune::round(session, &meter, &budget, true)?;
                assembly.events.extend((receipt.trimmed + receipt.cleared > 0).then(|| receipt.into()));
                assembly.has_pruned = true;
            }
            let job = is_compaction_due(session, &meter, &budget).then(|| Job {
                due_above: Some(commit::compaction_point(session, &meter, &budget)),
                deadline,
                ephemeral: meter.ephemeral,
                token_budget: assembly.token_budget,
                ..Job::new(Trigger::Threshold)
            });
            if job.is_some() {
                self.start_memory_flush(access, session);
            }
            Ok(job)
        })?;
        let Some(job) = job else { return Ok(true) };
        match self.run_compaction(access, &job).await {
            Ok(receipt) => {
                let lands = receipt.compacted && job.due_above.is_some_and(|point| receipt.tokens_after <= point);
                assembly.events.extend(receipt.compacted.then(|| receipt.into()));
                Ok(lands)
            }
            Err(error)
                if error.kind == ErrorKind::SummarizerFailed
                    && self.read(access, |session| assembly.leaves_room(session))? =>
            {
                assembly.warnings.push(error.message);
                Ok(false)
            }
            Err(error)
                if error.kind == ErrorKind::DoesNotFit
                    && self.read(access, |session| assembly.leaves_room(session))? =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn start_background_work(self: &Arc<Self>, access: &Access, session: &Session, meter: &Meter, budget: &Budget) {
        let total = meter.total(session.context);
        if total >= budget.flush_threshold() {
            self.start_memory_flush(access, session);
        }
        if drafts::is_due(session, meter, budget) {
            self.start_draft(access, *budget);
        }
    }
}

fn is_compaction_due(session: &Session, meter: &Meter, budget: &Budget) -> bool {
    session.context.fixed.settings.compaction.enabled
        && meter.total(session.context) > commit::compaction_point(session, meter, budget)
}

impl Assembly {
    fn needs_room(&self, session: &Session, meter: &Meter, budget: &Budget) -> bool {
        is_compaction_due(session, meter, budget)
            || self.is_prune_due(session, meter, budget)
            || shorten::cap(session.context, meter, budget.threshold, 0).is_some()
    }

    fn is_prune_due(&self, session: &Session, meter: &Meter, budget: &Budget) -> bool {
        !self.has_pruned && policy::prune::is_due(session.context, meter, budget, session.now_ms)
    }

    fn measures(&self, session: &Session) -> Result<(Meter, Budget)> {
        let (mut meter, budget) = session.meter_and_budget()?;
        meter.ephemeral = meter.of(self.ephemeral.iter().map(Item::size).sum());
        Ok((meter, self.token_budget.map_or(budget, |tokens| budget.with_threshold(tokens))))
    }

    fn leaves_room(&self, session: &Session) -> Result<bool> {
        self.measures(session).map(|(meter, budget)| meter.total(session.context) <= budget.ceiling)
    }

    fn finish(&mut self, session: &mut Session, meter: &Meter, budget: &Budget) -> Result<AssembleResult> {
        let context = &*session.context;
        let tokens = meter.tokens(context);
        if tokens.total > budget.ceiling {
            return Err(too_large(context, meter, budget));
        }
        if tokens.total > budget.threshold {
            let advice = Breakdown::new(context, meter).dominant(Some(budget)).1;
            let (total, threshold) = (thousands(tokens.total), thousands(budget.threshold));
            self.warnings.push(format!("The prompt has {total} tokens, above the threshold of {threshold}, but still leaves room for the output. {advice}"));
        }
        self.warnings.extend(lasting_warnings(context));

        let options = Options::new(&context.fixed, budget);
        let cursor = Cursor { options: options.hash(), ephemeral: meter.ephemeral, ..context.cursor() };
        let held = self.since.filter(|since| context.starts_with(since));
        let told = self.since.or(session.last_prompt.map(|prompt| prompt.cursor)).map(|cursor| cursor.decision);
        self.report_rewrites(context, told);
        let keep = held.map_or(0, |held| held.length);
        let has_new_request = held.is_none_or(|held| (held.fixed, held.options) != (cursor.fixed, cursor.options));
        let result = AssembleResult {
            cursor: cursor.to_string(),
            keep: keep as u64,
            messages: context.view().items()[keep..]
                .iter()
                .chain(&self.ephemeral)
                .map(|item| item.json.clone())
                .collect(),
            field: context.fixed.dialect().rules().field,
            request: has_new_request.then(|| options.request(&context.fixed)),
            headers: has_new_request.then_some(options.headers),
            tokens,
            budget: (*budget).into(),
            events: std::mem::take(&mut self.events),
            warnings: std::mem::take(&mut self.warnings),
        };
        *session.last_prompt = Some(LastPrompt { cursor, answered: false });
        Ok(result)
    }

    /// Adds an event for each kind of rewrite since decision `told` that has no receipt yet.
    fn report_rewrites(&mut self, context: &Context, told: Option<DecisionNo>) {
        let told = told.or_else(|| context.unsent_rewrites().last().map(|&(no, ..)| no - 1)).unwrap_or(DecisionNo::MAX);
        for (_, _, rewrite) in context.rewrites.iter().filter(|&&(no, ..)| no > told) {
            let is_reported = |event: &Event| match event.kind {
                EventType::Compaction => rewrite.cause == RewriteCause::Compaction,
                EventType::Prune => rewrite.cause == RewriteCause::Prune,
                EventType::Rewrite => event.cause == Some(rewrite.cause),
            };
            if !self.events.iter().any(is_reported) {
                self.events.push(rewrite.cause.into());
            }
        }
        if let Some(since) = self.since.filter(|since| self.events.is_empty() && !context.continues(since)) {
            // A change of setup is no rewrite in the log while the session is empty.
            let is_other_setup = since.fixed != context.fixed.hash;
            self.events.push(if is_other_setup { RewriteCause::Setup } else { RewriteCause::Other }.into());
        }
    }
}

fn too_large(context: &Context, meter: &Meter, budget: &Budget) -> Error {
    let mut error = Breakdown::new(context, meter).does_not_fit(budget, budget.ceiling);
    if !context.fixed.settings.compaction.enabled {
        error.message += " Automatic compaction is turned off.";
    }
    error
}

fn lasting_warnings(context: &Context) -> Vec<String> {
    let mut warnings = Vec::new();
    let last_reply = context.last_reply().map_or(0, |reply| reply.seq);
    for &(seq, part) in context.edits.range((last_reply + 1, 0)..).map(|(place, _)| place) {
        if context.message(seq).is_some_and(|message| {
            message.parsed.is_request() && !message.parts()[part].is_result() && !context.pinned.contains(&seq)
        }) {
            warnings.push(format!(
                "The user's message #{seq} is too large for the window, so the model sees only its start and its end."
            ));
        }
    }
    let truncated = context
        .doubted
        .as_ref()
        .filter(|report| report.verdict == Verdict::Truncated && report.model == context.fixed.setup.model);
    warnings.extend(truncated.map(|report| {
        let (billed, sent) = (thousands(report.billed), thousands(report.size.text));
        format!("The provider counted only {billed} tokens of a prompt of about {sent}, so it must have truncated it. Set `contextWindow` to the window that the server has loaded.")
    }));
    warnings
}
