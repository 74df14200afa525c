//! What a summariser is given to read, and whether that still stands when it has finished.

use std::sync::Arc;

use super::commit::Target;
use super::session::Session;
use crate::api::Result;
use crate::compaction::Plan;
use crate::config::CompactionSettings;
use crate::context::{Group, Groups};
use crate::log::{Decision, DecisionNo, Draft, Mark, Narrative, Seq, SummarizerUsage};
use crate::models::Limits;
use crate::store::SessionKey;
use crate::summarize::chunks::{self, Block};

/// What a model is to read.
pub(super) struct SummaryInput {
    pub blocks: Vec<Block>,
    pub focus: Option<String>,
    pub settings: CompactionSettings,
    pub limits: Limits,
    /// The o200k tokens that the conversation has room for.
    pub most_tokens: u64,
    pub from: Seq,
    pub through: Seq,
    pub last_read: Seq,
    pub session: SessionKey,
    /// The log's last decision when this was drawn up.
    pub drawn_at: DecisionNo,
    /// What the draft that it builds on has cost.
    pub usage: Option<SummarizerUsage>,
}

impl SummaryInput {
    /// All that `plan` removes and no narrative has read yet, after that narrative.
    pub fn new(
        session: &Session,
        target: &Target,
        plan: &Plan,
        limits: Limits,
        draft: Option<&Draft>,
        is_manual: bool,
    ) -> Result<SummaryInput> {
        let context = &*session.context;
        let earlier = draft
            .map(|draft| &draft.narrative)
            .or(context.compaction().and_then(|compaction| compaction.narrative.as_ref()));
        let first_unread = earlier.map_or(1, |narrative| narrative.through + 1);
        let most = target.meter.scale.text_within(2 * target.budget.window);
        // A model reads no more of one result than the conversation's own could have seen.
        let longest_part = target.meter.scale.text_within(target.budget.threshold);
        let covered = plan.covered(context);
        let unread = &covered[covered.partition_point(|group| group.last_seq() < first_unread)..];
        let live = chunks::newest_within(unread, longest_part, if is_manual { u64::MAX } else { most });
        let room = if live.len() == unread.len() {
            most.saturating_sub(live.iter().map(|block| block.tokens).sum())
        } else {
            0
        };
        let mut blocks = chunks::newest_within(&skipped_groups(session, first_unread, room)?.list, longest_part, room);
        blocks.extend(live);
        let from = draft
            .map(|draft| draft.narrative.from)
            .or(blocks.first().map(|block| block.first_seq))
            .unwrap_or(first_unread);
        blocks.splice(..0, earlier.map(|narrative| Block::earlier_summary(&narrative.text)));
        let through = plan.first_kept.max(first_unread) - 1;
        Ok(SummaryInput {
            blocks,
            focus: None,
            settings: context.fixed.settings.compaction.clone(),
            limits,
            most_tokens: plan.allowance.narrative,
            from,
            through,
            last_read: unread
                .iter()
                .map(Group::last_seq)
                .chain(earlier.map(Narrative::rests_on))
                .fold(through, Seq::max),
            session: session.key,
            drawn_at: context.head.last_decision,
            usage: draft.and_then(|draft| draft.usage),
        })
    }

    /// Logs the draft, so that it is never paid for again, unless a message that it read has been taken back since.
    pub fn log_if_still_valid(&self, session: &mut Session, draft: Draft) -> Result<Option<Arc<Draft>>> {
        let undermines = |decision: &Decision| match decision {
            Decision::Mark { seqs, mark } => *mark != Mark::Pinned && seqs.iter().any(|&seq| seq <= self.last_read),
            Decision::Rewind { to } => *to < self.last_read,
            _ => false,
        };
        if session.key != self.session
            || session
                .store
                .decisions_after(session.key, self.drawn_at, u64::MAX)?
                .iter()
                .any(|logged| undermines(&logged.decision))
        {
            return Ok(None);
        }
        let draft = Arc::new(draft);
        session.log(Decision::Draft(draft.clone()))?;
        Ok(Some(draft))
    }
}

/// The newest `most` tokens of the messages that an earlier compaction removed without a model reading them.
fn skipped_groups(session: &Session, first_unread: Seq, most: u64) -> Result<Groups> {
    let (mut messages, mut total) = (Vec::new(), 0);
    session.store.scan_back(session.key, first_unread..=session.context.first_kept() - 1, |stored| {
        total += stored.tokens.iter().sum::<u64>() + 1;
        if total <= most && stored.status.is_shown() {
            messages.push(stored.read(session.context.fixed.setup.format)?);
        }
        Ok(total <= most)
    })?;
    Ok(Groups::new(session.context.rules(), messages.into_iter().rev().map(Arc::new)))
}
