//! `context.assemble`: makes room if it is needed, and returns the prompt, or what is new in it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::append::read_messages;
use super::auto_recall::{self, Finding};
use super::open::updated;
use super::prune;
use crate::api::{
    AppendResult, AssembleParams, AssembleResult, Error, ErrorKind, Event, EventType, OpenParams, Result, WindowSource,
};
use crate::context::request::Options;
use crate::context::{Breakpoints, Budget, Context, Cursor, Ending, Fixed, Item, Meter, Rewriting};
use crate::engine::Engine;
use crate::engine::background::memory_flush::MemoryFlush;
use crate::engine::cache::Access;
use crate::engine::compaction::CompactionJob;
use crate::engine::session::Session;
use crate::log::{DecisionNo, Message, RewriteCause, Trigger, Verdict};
use crate::message::json::minify;
use crate::policy::auto_recall::waiting_message;
use crate::policy::replies::LastPrompt;
use crate::policy::{Step, StepsTaken, next_step};
use crate::report::Breakdown;
use crate::text::thousands;
use crate::threads::slow;

/// Another process may add to the session while room is made, and then room is made again, up to this often.
const MOST_ROUNDS: u32 = 3;
const LONGEST_DEADLINE: Duration = Duration::from_hours(240);

/// One call, and what it has done so far.
struct Assembly {
    since: Option<Cursor>,
    ephemeral: Vec<Arc<Message>>,
    /// What follows the view as it is now.
    ending: Ending,
    token_budget: Option<u64>,
    deadline: Option<Instant>,
    taken: StepsTaken,
    rounds_left: u32,
    has_flushed: bool,
    has_recalled: bool,
    /// The tokens that a compaction has to leave free for recalled passages.
    recall_room: u64,
    events: Vec<Event>,
    warnings: Vec<String>,
}

enum Readiness {
    Ready(Box<AssembleResult>),
    NeedsNotes(Box<MemoryFlush>),
    NeedsRoom,
    NeedsRecall,
}

impl Engine {
    pub async fn assemble(self: &Arc<Self>, mut params: AssembleParams) -> Result<AssembleResult> {
        let deadline = params.deadline_ms.map(|ms| Instant::now() + Duration::from_millis(ms).min(LONGEST_DEADLINE));
        let mut access = self.for_change(&params.session_id, params.now_ms).await;
        match (params.append.take(), params.sync.take()) {
            (None, None) => self.assemble_for(&mut access, &params, deadline).await,
            (Some(addition), None) if asks_for_other_model(&params) => {
                let (appended, _) = self.append_to(&access, addition).await?;
                with_appended(self.assemble_for(&mut access, &params, deadline).await, appended)
            }
            (Some(addition), None) => {
                let mut assembly = self.start_assembly(&access, &params, deadline).await?;
                let (appended, written) = self.append_to(&access, addition).await?;
                let readiness = self
                    .read_written(&access, written, |session| self.finish_if_ready(&access, session, &mut assembly));
                with_appended(self.go_on_until_ready(&access, assembly, readiness).await, appended)
            }
            (None, Some(list)) => self.assemble_list(&mut access, list, &params, deadline).await,
            (Some(_), Some(_)) => Err(Error::invalid_param("sync", "cannot be given together with `append`")),
        }
    }

    /// Assembles for the model that the params ask for.
    pub(super) async fn assemble_for(
        self: &Arc<Self>,
        access: &mut Access,
        params: &AssembleParams,
        deadline: Option<Instant>,
    ) -> Result<AssembleResult> {
        if asks_for_other_model(params) {
            let change = OpenParams {
                model: params.model.clone(),
                context_window: params.context_window.map(Some),
                ..OpenParams::default()
            };
            let setup = self.read(access, |session| updated(session.context.fixed.setup.clone(), &change)).await?;
            access.other_model = Some(Arc::new(Fixed::new(setup, &self.config)?));
        }
        let result = self.make_prompt(access, params, deadline).await;
        access.other_model = None;
        result
    }

    async fn make_prompt(
        self: &Arc<Self>,
        access: &Access,
        params: &AssembleParams,
        deadline: Option<Instant>,
    ) -> Result<AssembleResult> {
        let mut assembly = self.start_assembly(access, params, deadline).await?;
        let readiness = self.read(access, |session| self.finish_if_ready(access, session, &mut assembly)).await;
        self.go_on_until_ready(access, assembly, readiness).await
    }

    async fn start_assembly(
        self: &Arc<Self>,
        access: &Access,
        params: &AssembleParams,
        deadline: Option<Instant>,
    ) -> Result<Assembly> {
        self.probe_session_model(access).await?;
        let mut assembly = Assembly {
            since: params.since.as_deref().and_then(Cursor::parse),
            ephemeral: Vec::new(),
            ending: Ending::default(),
            token_budget: params.token_budget,
            deadline,
            taken: StepsTaken::default(),
            rounds_left: MOST_ROUNDS,
            has_flushed: false,
            has_recalled: false,
            recall_room: 0,
            events: Vec::new(),
            warnings: Vec::new(),
        };
        if let Some(messages) = params.ephemeral.clone() {
            let messages =
                read_messages(self.format(access).await?, "ephemeral", messages.into_iter().map(minify).enumerate())?;
            assembly.ephemeral = messages.into_iter().map(Arc::new).collect();
        }
        Ok(assembly)
    }

    async fn go_on_until_ready(
        self: &Arc<Self>,
        access: &Access,
        mut assembly: Assembly,
        mut readiness: Result<Readiness>,
    ) -> Result<AssembleResult> {
        loop {
            match readiness? {
                Readiness::Ready(result) => return Ok(*result),
                Readiness::NeedsNotes(flush) => {
                    let _reads_may_pass = access.stall();
                    let latest = assembly.deadline.unwrap_or_else(|| Instant::now() + LONGEST_DEADLINE);
                    // The prompt matters more than the notes, so a flush that runs past the deadline is given up.
                    let _ = tokio::time::timeout_at(latest, self.clone().run_memory_flush(*flush)).await;
                    assembly.has_flushed = true;
                }
                Readiness::NeedsRecall => self.recall_for_user(access, &mut assembly).await?,
                Readiness::NeedsRoom => {
                    let may_try_again = slow(self.make_room(access, &mut assembly)).await?;
                    // A compaction removes what was recalled, and gives the search more to find.
                    assembly.has_recalled = false;
                    assembly.rounds_left = if may_try_again { assembly.rounds_left - 1 } else { 0 };
                }
            }
            readiness = self.read(access, |session| self.finish_if_ready(access, session, &mut assembly)).await;
        }
    }

    fn finish_if_ready(
        self: &Arc<Self>,
        access: &Access,
        session: &mut Session,
        assembly: &mut Assembly,
    ) -> Result<Readiness> {
        let (meter, budget) = assembly.measures(session)?;
        let step = next_step(&session.situation(&meter, &budget), assembly.taken);
        // Work in the background sees the session's own model, for which none may be due.
        let is_own_model = access.other_model.is_none();
        let is_nearly_full =
            matches!(step, Step::Compact { .. }) || meter.total(session.context) >= budget.flush_threshold();
        if is_own_model && is_nearly_full {
            self.start_memory_flush(access, session);
            if !assembly.has_flushed
                && let Some(flush) = self.overdue_memory_flush(access, session)
            {
                return Ok(Readiness::NeedsNotes(Box::new(flush)));
            }
        }
        if assembly.rounds_left > 0 && !matches!(step, Step::Send) {
            return Ok(Readiness::NeedsRoom);
        }
        if assembly.recall_room > 0 || (!assembly.has_recalled && waiting_message(session.context).is_some()) {
            return Ok(Readiness::NeedsRecall);
        }
        let result = assembly.finish(session, &meter, &budget)?;
        if is_own_model {
            self.start_draft_if_due(access, session, &meter, &budget);
        } else if let Some(LastPrompt { cursor, .. }) = session.last_prompt {
            // The reply's usage and signatures say nothing about the prompt of the session's own model.
            *cursor = Cursor { decision: cursor.decision, ..Cursor::UNKNOWN };
        }
        Ok(Readiness::Ready(Box::new(result)))
    }

    /// Passages that do not fit get one compaction, and are looked for again after it, among what it has removed too.
    async fn recall_for_user(&self, access: &Access, assembly: &mut Assembly) -> Result<()> {
        self.index_compacted(access).await?;
        let may_make_room = std::mem::take(&mut assembly.recall_room) == 0 && assembly.rounds_left > 0;
        let search = |session: &mut Session| {
            let (meter, budget) = assembly.measures(session)?;
            Ok((auto_recall::find(session, &meter, &budget, may_make_room)?, session.context.head))
        };
        match self.read(access, search).await? {
            (Finding::NeedsRoom(tokens), _) => assembly.recall_room = tokens,
            (Finding::Decided(recall), head) => {
                self.write(access, |session| auto_recall::log(session, recall, head)).await?
            }
            (Finding::Nothing, _) => {}
        }
        assembly.has_recalled = assembly.recall_room == 0;
        Ok(())
    }

    /// Takes the steps that the policy asks for. Returns whether doing it again could help.
    async fn make_room(self: &Arc<Self>, access: &Access, assembly: &mut Assembly) -> Result<bool> {
        let Some(job) = self.write(access, |session| assembly.cap_and_prune(session)).await? else { return Ok(true) };
        let error = match self.run_compaction(access, &job).await {
            Ok(receipt) => {
                let is_small_enough = job.due_above.is_some_and(|point| receipt.tokens_after <= point);
                let may_try_again = receipt.compacted && is_small_enough;
                assembly.events.extend(receipt.compacted.then(|| receipt.into()));
                return Ok(may_try_again);
            }
            Err(error) => error,
        };
        // A prompt above the threshold can still be sent, as long as it leaves room for the output.
        let is_bearable = matches!(error.kind, ErrorKind::SummarizerFailed | ErrorKind::DoesNotFit);
        if !is_bearable || !self.read(access, |session| assembly.leaves_room(session)).await? {
            return Err(error);
        }
        if error.kind == ErrorKind::SummarizerFailed {
            assembly.warnings.push(error.message);
        }
        Ok(false)
    }
}

impl Assembly {
    /// Takes the steps that need no model, and returns the compaction that is still due after them.
    fn cap_and_prune(&mut self, session: &mut Session) -> Result<Option<CompactionJob>> {
        let (meter, budget) = self.measures(session)?;
        loop {
            match next_step(&session.situation(&meter, &budget), self.taken) {
                Step::Cap(cap) => {
                    session.log_change(cap, Rewriting::inside_assemble(RewriteCause::Cap))?;
                    self.taken.capped = true;
                }
                Step::TrimMedia(trim) => {
                    session.log_change(trim, Rewriting::inside_assemble(RewriteCause::Cap))?;
                    self.taken.trimmed_media = true;
                }
                Step::Prune => {
                    let receipt =
                        prune::round(session, &meter, &budget, Rewriting::inside_assemble(RewriteCause::Prune))?;
                    self.events.extend((receipt.trimmed + receipt.cleared > 0).then(|| receipt.into()));
                    self.taken.pruned = true;
                }
                Step::Compact { due_above } => {
                    return Ok(Some(CompactionJob {
                        due_above: Some(due_above),
                        deadline: self.deadline,
                        ephemeral: meter.ephemeral,
                        token_budget: self.token_budget,
                        ..CompactionJob::new(Trigger::Threshold)
                    }));
                }
                Step::Send => return Ok(None),
            }
        }
    }

    fn measures(&mut self, session: &Session) -> Result<(Meter, Budget)> {
        let (mut meter, budget) = session.meter_and_budget()?;
        self.ending = session.context.ending(&self.ephemeral);
        meter.ephemeral = meter.of(self.ending.items.iter().map(Item::size).sum()) + self.recall_room;
        Ok((meter, self.token_budget.map_or(budget, |tokens| budget.with_threshold(tokens))))
    }

    fn leaves_room(&mut self, session: &Session) -> Result<bool> {
        self.measures(session).map(|(meter, budget)| meter.total(session.context) - self.recall_room <= budget.ceiling)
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
        self.warnings.extend(lasting_warnings(context, budget));

        let breakpoints = Breakpoints::new(context, !self.ending.items.is_empty());
        let Ending { replaces_last, items: ending, leaves_out_ephemeral } = &self.ending;
        if *leaves_out_ephemeral {
            self.warnings.push("The `ephemeral` messages are left out, since the provider takes none while a hosted tool or an approved call is under way.".to_owned());
        }
        let replaced = replaces_last.as_ref().map(|json| (context.view().items().len() - 1, json));
        let options = Options::new(&context.fixed, budget, &breakpoints);
        let cursor = Cursor {
            options: options.hash(),
            ephemeral: meter.ephemeral,
            opening_marker: breakpoints.on_opening.as_ref().map(|marked| marked.index),
            first_passing: breakpoints
                .moving
                .iter()
                .map(|marked| marked.index)
                .chain(replaced.map(|(index, _)| index))
                .min(),
            ..context.cursor()
        };
        let held = self.since.filter(|since| context.starts_with(since));
        let told = self.since.or(session.last_prompt.map(|prompt| prompt.cursor)).map(|cursor| cursor.decision);
        let keep = held.map_or(0, |held| held.shared_with(&cursor));
        let has_new_request = held.is_none_or(|held| (held.fixed, held.options) != (cursor.fixed, cursor.options));
        let stored = context.view().items().iter().enumerate().skip(keep);
        let replacement = |index| replaced.filter(|&(at, _)| at == index).map(|(_, json)| json);
        let stored = stored.map(|(index, item)| replacement(index).or(breakpoints.at(index)).unwrap_or(&item.json));
        let ending = ending.iter().skip(usize::from(replaced.is_some())).map(|item| &item.json);
        let messages = stored.chain(ending).cloned().collect();
        self.report_rewrites(context, told);
        let result = AssembleResult {
            cursor: cursor.to_string(),
            keep: keep as u64,
            messages,
            field: context.fixed.dialect().rules().field,
            request: has_new_request.then(|| options.request(&context.fixed)),
            headers: has_new_request.then_some(options.headers),
            tokens,
            budget: (*budget).into(),
            events: std::mem::take(&mut self.events),
            warnings: std::mem::take(&mut self.warnings),
            appended: None,
            synced: None,
        };
        *session.last_prompt = Some(LastPrompt { cursor, answered: false, usage: None });
        Ok(result)
    }

    /// Adds an event for each kind of rewrite since decision `told` that has no receipt yet.
    fn report_rewrites(&mut self, context: &Context, told: Option<DecisionNo>) {
        let told = told.or_else(|| context.unsent_rewrites().last().map(|&(no, ..)| no - 1)).unwrap_or(DecisionNo::MAX);
        for (_, _, rewrite) in context.rewrites.iter().filter(|&&(no, ..)| no > told) {
            let is_reported = |event: &Event| match event.kind {
                EventType::Compaction => rewrite.cause == RewriteCause::Compaction,
                EventType::Prune => rewrite.cause == RewriteCause::Prune,
                EventType::Rewrite => event.cause == Some(rewrite.cause.into()),
            };
            if !self.events.iter().any(is_reported) {
                self.events.push(Event::of_rewrite(rewrite.cause.into()));
            }
        }
        if let Some(since) = self.since.filter(|since| self.events.is_empty() && !context.continues(since)) {
            // The log has no rewrite for a change of setup that was made while the session was empty.
            let is_other_setup = since.fixed != context.fixed.hash;
            let cause = if is_other_setup { RewriteCause::Setup } else { RewriteCause::Other };
            self.events.push(Event::of_rewrite(cause.into()));
        }
    }
}

fn asks_for_other_model(params: &AssembleParams) -> bool {
    params.model.is_some() || params.context_window.is_some()
}

/// The host has to learn that its messages were stored, whether or not a prompt could be made.
fn with_appended(outcome: Result<AssembleResult>, appended: AppendResult) -> Result<AssembleResult> {
    match outcome {
        Ok(result) => Ok(AssembleResult { appended: Some(appended), ..result }),
        Err(error) => Err(error.with("appended", appended)),
    }
}

fn too_large(context: &Context, meter: &Meter, budget: &Budget) -> Error {
    let mut error = Breakdown::new(context, meter).does_not_fit(budget, budget.ceiling);
    if !context.fixed.settings.compaction.enabled {
        error.message += " Automatic compaction is turned off.";
    }
    error
}

/// The warnings that come with every prompt for as long as their cause lasts.
pub(super) fn lasting_warnings(context: &Context, budget: &Budget) -> Vec<String> {
    let mut warnings = Vec::new();
    if budget.source == WindowSource::Error {
        let window = thousands(budget.window);
        warnings.push(format!("The provider has refused requests above {window} tokens, so this session keeps to that for a day. Stating another `contextWindow` ends it."));
    }
    if let Some(relative) = context.fixed.listed_as.as_ref().filter(|_| budget.source == WindowSource::Catalogue) {
        let model = &context.fixed.model;
        warnings.push(format!("{model} is not in the catalogue, so it is taken to have the window of {relative}. Pass `contextWindow` to state its own."));
    }
    warnings.extend(context.damaged.iter().map(|seq| {
        format!("Message #{seq} is damaged in the store, so the model sees a note in its place. `compactd check` lists all damage.")
    }));
    let last_reply = context.last_reply().map_or(0, |reply| reply.seq);
    for &(seq, part) in context.edits.range((last_reply + 1, 0)..).map(|(place, _)| place) {
        if context.message(seq).is_some_and(|message| {
            message.parsed.is_request() && !message.parts()[part].is_result() && !context.pinned.contains(&seq)
        }) {
            warnings.push(format!(
                "The user's message #{seq} is too large for the window or the provider, so the model sees only a part of it."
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
