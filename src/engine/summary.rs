//! Gets a draft from a summariser: reads its input from the store, calls it, and logs what it wrote.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Engine;
use super::cache::Access;
use super::session::Session;
use crate::api::{Result, SessionEvent, SessionEventType};
use crate::compaction::Plan;
use crate::context::{Group, Groups};
use crate::log::{Decision, DecisionNo, Draft, Trigger};
use crate::models::Limits;
use crate::policy::Target;
use crate::store::SessionKey;
use crate::summarize::{Backlog, Occasion, Summarizer, Summarizing, SummaryInput, Unwritten, outdates};

/// A summariser's input, with the state of the log that it was taken from.
pub(super) struct PendingDraft {
    pub input: SummaryInput,
    limits: Limits,
    session: SessionKey,
    last_decision: DecisionNo,
}

/// A narrative that a summariser is to write.
pub(super) struct Assignment<'a> {
    pub summarizer: &'a Summarizer,
    pub limits: Limits,
    pub trigger: Trigger,
    pub focus: Option<&'a str>,
    /// The draft that it builds on.
    pub base: Option<&'a Draft>,
}

impl Session<'_> {
    pub fn pending_draft(&self, target: &Target, plan: &Plan, assignment: Assignment) -> Result<PendingDraft> {
        let Assignment { summarizer, limits, trigger, focus, base } = assignment;
        let context = &*self.context;
        let mut input = SummaryInput::new(context, target, plan, base, trigger, |backlog| self.load_backlog(backlog))?;
        input.focus = focus.map(str::to_owned);
        // After an overflow the prompt may be too large whatever we count. A draft leaves little to read anyway.
        if trigger != Trigger::Overflow && base.is_none() {
            let (last_prompt, now_ms) = (*self.last_prompt, self.now_ms);
            let messages_are_marked =
                context.fixed.cache_marker.is_some() && self.lender.is_none_or(|lender| lender.marks_messages);
            let occasion =
                Occasion { context, target, plan, summarizer, limits, last_prompt, messages_are_marked, now_ms };
            input.cached_turn = occasion.cached_turn(&input);
        }
        Ok(PendingDraft { input, limits, session: self.key, last_decision: self.context.head.last_decision })
    }

    fn load_backlog(&self, backlog: &Backlog) -> Result<Vec<Group>> {
        let mut newest_first = Vec::new();
        let mut tokens = 0;
        self.store.scan_back(self.key, backlog.seqs.clone(), |stored| {
            tokens += stored.tokens.iter().sum::<u64>() + 1;
            let fits = tokens <= backlog.most_tokens;
            if fits && stored.status.is_shown() {
                newest_first.push(Arc::new(stored.read(self.context.fixed.setup.format)?));
            }
            Ok(fits)
        })?;
        Ok(Groups::new(self.context.rules(), newest_first.into_iter().rev()).list)
    }

    /// Logs the draft, so that it is never paid for again, unless a message that it read has been taken back since.
    pub fn log_draft(&mut self, pending: &PendingDraft, draft: Draft) -> Result<Option<Arc<Draft>>> {
        let later = self.store.decisions_after(self.key, pending.last_decision, u64::MAX)?;
        if self.key != pending.session || later.iter().any(|logged| outdates(&logged.decision, &draft.narrative)) {
            return Ok(None);
        }
        let draft = Arc::new(draft);
        self.log(Decision::Draft(draft.clone()))?;
        Ok(Some(draft))
    }
}

impl Engine {
    pub(super) async fn write_draft(
        &self,
        access: &Access,
        summarizer: &Summarizer,
        pending: &PendingDraft,
        deadline: Option<Instant>,
    ) -> std::result::Result<Draft, Unwritten> {
        let stated_limit = Mutex::new(None);
        let progress = |text| SessionEvent::new(&access.slot.name, SessionEventType::CompactionProgress, text);
        let summarizing = Summarizing {
            summarizer,
            input: &pending.input,
            recent_notes: &self.recent_notes,
            on_progress: &|text| self.host.notify(progress(text).by(&summarizer.name)),
            on_limit: &|limit| *stated_limit.lock() = Some(limit),
        };
        let outcome = summarizing.write(pending.limits, deadline).await;
        if let Some(limit) = stated_limit.into_inner().filter(|_| !summarizer.is_host) {
            // If this fails, the next summary only has to make the same retry.
            let _ = self.write(access, |session| session.learn_limit(&summarizer.model, limit)).await;
        }
        outcome
    }
}
