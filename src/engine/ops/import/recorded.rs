//! Logs what another agent recorded, so that the view is what that agent sent: nothing is capped or pruned.

use super::batches::BYTES_PER_MESSAGE;
use super::comparison::Rewind;
use crate::api::{OpenParams, Result};
use crate::compaction::{self, Origin, Plan, notes};
use crate::context::{Context, Meter, Rewriting};
use crate::engine::ops::append::store_messages;
use crate::engine::ops::{edit, open};
use crate::engine::session::Session;
use crate::log::{Compaction, Decision, Ledger, Message, Narrative, Reason, RewriteCause, Trigger};
use crate::policy;
use crate::policy::replies::AboutReply;
use crate::tokens::{self, Usage};
use crate::transcript::{RecordedCompaction, Step, Turn};

/// The agent may have had a larger window than the one we know of, so the limit below assumes at least this one.
const USUAL_WINDOW: u64 = 200_000;
/// A history that fills this many windows cannot have been sent as one prompt.
const MOST_WINDOWS: u64 = 2;
/// Neither can a history of this many bytes, which is the most that Anthropic's API takes in a request.
const MOST_BYTES: usize = 32 << 20;

pub(super) struct Recorder {
    /// The time of the last step that had one.
    pub time_ms: u64,
    pub digests: u64,
    /// The bytes stored since the last compaction.
    bytes: usize,
    /// The size of the prompt right after the last digest.
    tokens_after_digest: u64,
}

impl Recorder {
    pub fn new(time_ms: u64) -> Recorder {
        Recorder { time_ms, digests: 0, bytes: 0, tokens_after_digest: 0 }
    }

    pub fn record(&mut self, session: &mut Session, step: Step, messages: Vec<Message>) -> Result<()> {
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
                (self.bytes, self.tokens_after_digest) = (0, 0);
                let context_window = recorded.context_window.map(Some);
                update_setup(session, &OpenParams { context_window, ..OpenParams::default() })?;
                store_compaction(session, recorded, messages)
            }
            Step::Decision(_) | Step::Skipped(_) | Step::Bookmark(_) => Ok(()),
        }
    }

    fn advance(&mut self, session: &mut Session, time_ms: Option<u64>) {
        self.time_ms = time_ms.unwrap_or(self.time_ms);
        session.now_ms = self.time_ms;
    }

    /// Where the file has no compactions of its own, this keeps memory bounded and the session quick to open.
    fn digest_if_too_long(&mut self, session: &mut Session) -> Result<()> {
        let (meter, budget) = session.measures();
        let window = budget.map_or(USUAL_WINDOW, |budget| budget.window.max(USUAL_WINDOW));
        if self.has_outgrown(meter.of(session.context.size()), MOST_WINDOWS * window) || self.bytes > MOST_BYTES {
            self.digest(session)?;
        }
        Ok(())
    }

    /// A view that has been digested is no longer the agent's, so it may as well fit the window. Making it fit only at
    /// the end saves most of the digests of a long file.
    pub fn finish(&mut self, session: &mut Session) -> Result<()> {
        let (meter, budget) = session.measures();
        let threshold = budget.map_or(USUAL_WINDOW, |budget| budget.threshold);
        let has_grown = self.bytes > 0;
        if has_grown && is_digested(session.context) && self.has_outgrown(meter.of(session.context.size()), threshold) {
            self.digest(session)?;
        }
        Ok(())
    }

    /// Content that no digest can remove must not cause one digest after another, so the size has to double first.
    fn has_outgrown(&self, tokens: u64, limit: u64) -> bool {
        tokens > limit.max(2 * self.tokens_after_digest)
    }

    fn digest(&mut self, session: &mut Session) -> Result<()> {
        let (meter, budget) = session.measures();
        let threshold = budget.map_or(USUAL_WINDOW, |budget| budget.threshold);
        let plan = Plan::for_digest(session.context, &meter, threshold, None);
        if !plan.removes_nothing(session.context) {
            let origin = Origin::digest(Trigger::Threshold, Some(Reason::Import));
            commit(session, &meter, compaction::build(session.context, &meter, &plan, origin))?;
            self.digests += 1;
        }
        (self.bytes, self.tokens_after_digest) = (0, meter.of(session.context.size()));
        Ok(())
    }
}

/// Takes out the messages and recorded compactions that the file no longer has. Returns how many messages those were.
pub(super) fn rewind(session: &mut Session, Rewind { to, last_matched_decision }: Rewind) -> Result<u64> {
    let rewound = edit::rewind(session, to)?;
    // A rewind voids only the compactions that summarised a rewound message. One that the agent made on the abandoned
    // branch has to go even if it summarised only messages that stay.
    let in_force = session.context.summary.as_ref().map(|summary| summary.no);
    let mut restored = in_force;
    while let Some(no) = restored.filter(|&no| no > last_matched_decision) {
        let compaction = session.store.compaction(session.key, no)?;
        if !matches!(compaction.reason, Some(Reason::Recorded | Reason::RecordedReset)) {
            break;
        }
        restored = compaction.previous;
    }
    if restored != in_force {
        session.log(Decision::Void { restored })?;
        session.reload()?;
        session.log_rewrite(Rewriting::of(RewriteCause::Rewind))?;
    }
    Ok(rewound)
}

fn is_digested(context: &Context) -> bool {
    context.compaction().is_some_and(|compaction| compaction.reason == Some(Reason::Import))
}

pub(super) fn update_setup(session: &mut Session, params: &OpenParams) -> Result<()> {
    let setup = &session.context.fixed.setup;
    if open::updated(setup.clone(), params)? == *setup { Ok(()) } else { open::change_setup(session, params) }
}

fn store_turn(session: &mut Session, turn: Turn, mut messages: Vec<Message>) -> Result<()> {
    for message in &mut messages {
        let holds_notes = !turn.is_reply && notes::is_notes(&message.parsed.words());
        message.facts.is_repetition = turn.facts.is_repetition || holds_notes;
    }
    let (setup, model, context_window) = (&session.context.fixed.setup, turn.model, turn.context_window);
    if model.as_ref().is_some_and(|model| *model != setup.model)
        || context_window.is_some_and(|window| Some(window) != setup.context_window)
    {
        update_setup(
            session,
            &OpenParams { model, context_window: context_window.map(Some), ..OpenParams::default() },
        )?;
    }
    // The usage is for the agent's own prompt, so it says nothing about a view that we have digested.
    let usage = turn.usage.as_ref().and_then(Usage::read).filter(|_| !is_digested(session.context));
    let prompt = turn.is_reply.then(|| session.context.cursor());
    store_messages(session, messages, AboutReply { usage, prompt, recorded: true, ..AboutReply::default() }).map(drop)
}

fn store_compaction(session: &mut Session, recorded: RecordedCompaction, mut replacement: Vec<Message>) -> Result<()> {
    let (context, (meter, budget)) = (&*session.context, session.measures());
    let staying = context.messages.iter().rev().take(recorded.keep as usize).next_back();
    let first_kept = staying.map_or(context.head.last_seq + 1, |message| message.seq);
    let threshold = budget.map_or(USUAL_WINDOW, |budget| budget.threshold);
    let plan = Plan::for_digest(context, &meter, threshold, Some(0)).at(context, first_kept);
    let RecordedCompaction { trigger, is_reset, summary, .. } = recorded;
    let narrative =
        Narrative { text: summary.clone(), from: context.first_kept(), through: plan.first_kept - 1, last_read: 0 };
    // Our notes are made from the ledger, so as a narrative they would only say it twice.
    let written =
        (!summary.is_empty() && !notes::is_notes(&summary)).then(|| (narrative, "the recorded agent".to_owned()));
    let reason = Some(if is_reset { Reason::RecordedReset } else { Reason::Recorded });
    // The agent's prompt did not have our ledger, but our own next summary will build on it.
    let mut compaction = compaction::build(context, &meter, &plan, Origin { trigger, reason, written });
    if is_reset {
        (compaction.narrative, compaction.ledger) = (None, Ledger::default());
    }
    if !replacement.is_empty() {
        compaction = Compaction { kept: Vec::new(), ..compaction.with_summary(String::new()) };
    } else if is_reset || !summary.is_empty() {
        compaction = compaction.with_summary(summary);
    }
    let replacement_size = tokens::Size::of_text(replacement.iter().flat_map(|message| &message.tokens).sum());
    commit(session, &meter, Compaction { tokens_after: meter.of(replacement_size), ..compaction })?;
    if replacement.is_empty() {
        return Ok(());
    }
    replacement.iter_mut().for_each(|message| message.facts.is_repetition = true);
    store_messages(session, replacement, AboutReply { recorded: true, ..AboutReply::default() }).map(drop)
}

fn commit(session: &mut Session, meter: &Meter, compaction: Compaction) -> Result<()> {
    let compaction = policy::measure(session.context, meter, compaction);
    // The agent's next request already had this compaction, so it is logged like one that an assemble has sent.
    session.log_compaction(compaction, Rewriting::inside_assemble(RewriteCause::Compaction))
}
