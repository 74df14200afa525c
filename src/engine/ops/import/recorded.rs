//! Logs what another agent recorded, so that the view is what that agent sent: nothing is capped or pruned.

use super::BYTES_PER_MESSAGE;
use crate::api::{OpenParams, Result};
use crate::compaction::{self, Origin, Plan};
use crate::context::{Context, Meter, Rewriting};
use crate::engine::ops::append::store_messages;
use crate::engine::ops::{edit, open};
use crate::engine::session::Session;
use crate::log::{Compaction, Ledger, Message, Narrative, Reason, RewriteCause, Seq, SummarySource, Trigger};
use crate::policy;
use crate::policy::replies::AboutReply;
use crate::tokens::{self, Usage};
use crate::transcript::{RecordedCompaction, Step, Turn};

/// A recording may well come from a larger window than the one that we know of, so none counts as smaller than this.
const USUAL_WINDOW: u64 = 200_000;
/// A history of this many windows was never one prompt.
const MOST_WINDOWS: u64 = 2;
/// Nor was one of this many bytes, which is all that Anthropic's API takes in a request.
const MOST_BYTES: usize = 32 << 20;

pub(super) struct Recorder {
    /// The time of the last step that had one.
    pub time_ms: u64,
    /// The last message to keep, before the next step.
    pub rewind_to: Option<Seq>,
    pub digests: u64,
    /// The bytes stored since the last compaction.
    bytes: usize,
    /// The tokens that the last digest left.
    left: u64,
}

impl Recorder {
    pub fn new(time_ms: u64) -> Recorder {
        Recorder { time_ms, rewind_to: None, digests: 0, bytes: 0, left: 0 }
    }

    pub fn record(&mut self, session: &mut Session, step: Step, messages: Vec<Message>) -> Result<()> {
        if let Some(seq) = self.rewind_to.take() {
            edit::rewind(session, seq)?;
        }
        match step {
            Step::Turn(turn) => {
                self.advance(session, turn.time_ms);
                self.bytes +=
                    messages.iter().map(|message| message.json.get().len() + BYTES_PER_MESSAGE).sum::<usize>();
                store_turn(session, turn, messages)?;
                self.digest_if_too_long(session)
            }
            Step::Compaction(recorded) => {
                self.advance(session, recorded.time_ms);
                (self.bytes, self.left) = (0, 0);
                store_compaction(session, recorded, messages)
            }
            Step::Decision(_) | Step::Skipped(_) => Ok(()),
        }
    }

    fn advance(&mut self, session: &mut Session, time_ms: Option<u64>) {
        self.time_ms = time_ms.unwrap_or(self.time_ms);
        session.now_ms = self.time_ms;
    }

    /// Keeps memory bounded, and the session quick to open, where the file has no compactions of its own.
    fn digest_if_too_long(&mut self, session: &mut Session) -> Result<()> {
        let (meter, budget) = session.measures();
        let (window, threshold) =
            budget.map_or((USUAL_WINDOW, USUAL_WINDOW), |budget| (budget.window, budget.threshold));
        // After the first digest, the view is not the agent's any more, and may as well fit.
        let most = if is_digested(session.context) { threshold } else { MOST_WINDOWS * window.max(USUAL_WINDOW) };
        // What no digest can remove must not set off one after another.
        if meter.of(session.context.size()) <= most.max(2 * self.left) && self.bytes <= MOST_BYTES {
            return Ok(());
        }
        let plan = Plan::for_digest(session.context, &meter, threshold, None);
        if !plan.removes_nothing(session.context) {
            let origin = Origin::digest(Trigger::Threshold, Some(Reason::Import));
            commit(session, &meter, compaction::build(session.context, &meter, &plan, origin))?;
            self.digests += 1;
        }
        (self.bytes, self.left) = (0, meter.of(session.context.size()));
        Ok(())
    }
}

fn is_digested(context: &Context) -> bool {
    context.compaction().is_some_and(|compaction| compaction.reason == Some(Reason::Import))
}

pub(super) fn update_setup(session: &mut Session, params: &OpenParams) -> Result<()> {
    let setup = &session.context.fixed.setup;
    if open::updated(setup.clone(), params)? == *setup { Ok(()) } else { open::change_setup(session, params) }
}

fn store_turn(session: &mut Session, turn: Turn, messages: Vec<Message>) -> Result<()> {
    let (setup, Turn { model, context_window, .. }) = (&session.context.fixed.setup, turn.clone());
    if model.as_ref().is_some_and(|model| *model != setup.model)
        || context_window.is_some_and(|window| Some(window) != setup.context_window)
    {
        update_setup(
            session,
            &OpenParams { model, context_window: context_window.map(Some), ..OpenParams::default() },
        )?;
    }
    // The agent was billed for its own prompt, which a digest of ours is not.
    let usage = turn.usage.as_ref().and_then(Usage::read).filter(|_| !is_digested(session.context));
    let prompt = turn.is_reply.then(|| session.context.cursor());
    store_messages(session, messages, AboutReply { usage, prompt, recorded: true, ..AboutReply::default() }).map(drop)
}

fn store_compaction(session: &mut Session, recorded: RecordedCompaction, replacement: Vec<Message>) -> Result<()> {
    let (context, (meter, budget)) = (&*session.context, session.measures());
    let staying = context.messages.iter().rev().take(recorded.keep as usize).next_back();
    let first_kept = staying.map_or(context.head.last_seq + 1, |message| message.seq);
    let threshold = budget.map_or(USUAL_WINDOW, |budget| budget.threshold);
    let plan = Plan::for_digest(context, &meter, threshold, Some(0)).at(context, first_kept);
    let RecordedCompaction { trigger, is_reset, summary, .. } = recorded;
    let narrative =
        Narrative { text: summary.clone(), from: context.first_kept(), through: plan.first_kept - 1, last_read: 0 };
    let written = (!summary.is_empty()).then(|| (narrative, "the recorded agent".to_owned()));
    let reason = Some(if is_reset { Reason::RecordedReset } else { Reason::Recorded });
    // The ledger is kept up for our own next summary, although the agent's prompt did not have it.
    let mut compaction = compaction::build(context, &meter, &plan, Origin { trigger, reason, written });
    if is_reset {
        (compaction.narrative, compaction.ledger) = (None, Ledger::default());
    }
    if !replacement.is_empty() {
        compaction = Compaction { kept: Vec::new(), ..compaction.with_summary(String::new()) };
    } else if is_reset || compaction.source == SummarySource::Model {
        compaction = compaction.with_summary(summary);
    }
    let replacement_size = tokens::Size::of_text(replacement.iter().flat_map(|message| &message.tokens).sum());
    commit(session, &meter, Compaction { tokens_after: meter.of(replacement_size), ..compaction })?;
    if replacement.is_empty() {
        return Ok(());
    }
    store_messages(session, replacement, AboutReply { recorded: true, ..AboutReply::default() }).map(drop)
}

fn commit(session: &mut Session, meter: &Meter, compaction: Compaction) -> Result<()> {
    let compaction = policy::measure(session.context, meter, compaction);
    // The recorded agent's next request already had it.
    session.log_compaction(compaction, Rewriting::inside_assemble(RewriteCause::Compaction))
}
