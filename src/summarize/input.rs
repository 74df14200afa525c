//! What a summariser is given to read.

use super::cached_turn::CachedTurn;
use super::chunks::{self, Block};
use crate::compaction::Plan;
use crate::config::CompactionSettings;
use crate::context::{Context, Group};
use crate::log::{Decision, Draft, Mark, Narrative, Seq, SummarizerUsage, Trigger};
use crate::policy::Target;

pub struct SummaryInput {
    pub blocks: Vec<Block>,
    /// A cheaper way to ask, which is tried before the blocks are sent.
    pub cached_turn: Option<CachedTurn>,
    /// Later messages will follow the summary in the prompt.
    pub has_tail: bool,
    pub focus: Option<String>,
    pub settings: CompactionSettings,
    /// The o200k tokens that the conversation has room for.
    pub most_tokens: u64,
    /// The messages that the narrative will cover. Its text is still empty.
    pub coverage: Narrative,
    /// What the draft that it builds on has cost.
    pub usage: Option<SummarizerUsage>,
}

/// The messages that an earlier compaction removed without a model reading them. Only the store still has them.
pub struct Backlog {
    pub seqs: std::ops::RangeInclusive<Seq>,
    /// Only the newest so many tokens of them are wanted.
    pub most_tokens: u64,
}

impl SummaryInput {
    /// The input is the narrative so far, and then all that `plan` removes and no narrative has read yet.
    pub fn new<E>(
        context: &Context,
        target: &Target,
        plan: &Plan,
        base: Option<&Draft>,
        trigger: Trigger,
        load_backlog: impl FnOnce(&Backlog) -> Result<Vec<Group>, E>,
    ) -> Result<SummaryInput, E> {
        let committed = context.compaction().and_then(|compaction| compaction.narrative.as_ref());
        let earlier = base.map(|draft| &draft.narrative).or(committed);
        let first_unread = earlier.map_or(1, |narrative| narrative.through + 1);
        let most = target.meter.scale.text_within(2 * target.budget.window);
        // A summariser reads no more of one result than the conversation's own model could have seen.
        let longest_part = target.meter.scale.text_within(target.budget.threshold);

        let covered = plan.covered(context);
        let unread = &covered[covered.partition_point(|group| group.last_seq() < first_unread)..];
        let live = chunks::newest_within(
            context,
            unread,
            longest_part,
            if trigger == Trigger::Manual { u64::MAX } else { most },
        );
        let live_tokens = live.iter().map(|block| block.tokens).sum();
        let room = if live.len() == unread.len() { most.saturating_sub(live_tokens) } else { 0 };
        let backlog = load_backlog(&Backlog { seqs: first_unread..=context.first_kept() - 1, most_tokens: room })?;
        let mut blocks = chunks::newest_within(context, &backlog, longest_part, room);
        blocks.extend(live);

        let first_block = blocks.first().map(|block| block.first_seq);
        let from = base.map(|draft| draft.narrative.from).or(first_block).unwrap_or(first_unread);
        let through = plan.first_kept.max(first_unread) - 1;
        let read = unread.iter().map(Group::last_seq).chain(earlier.map(Narrative::rests_on));
        blocks.splice(..0, earlier.map(|narrative| Block::earlier_summary(&narrative.text)));
        Ok(SummaryInput {
            blocks,
            cached_turn: None,
            has_tail: trigger != Trigger::Manual || plan.cut < context.groups().len(),
            focus: None,
            settings: context.fixed.settings.compaction.clone(),
            most_tokens: plan.allowance.narrative,
            coverage: Narrative { text: String::new(), from, through, last_read: read.fold(through, Seq::max) },
            usage: base.and_then(|draft| draft.usage),
        })
    }
}

/// Whether a later decision takes back, or lets back in, a message that the writer of a narrative has read.
pub fn outdates(decision: &Decision, narrative: &Narrative) -> bool {
    let last_read = narrative.last_read;
    match decision {
        Decision::Mark { seqs, mark } => *mark != Mark::Pinned && seqs.iter().any(|&seq| seq <= last_read),
        Decision::Rewind { to } => *to < last_read,
        Decision::Compaction(compaction) => compaction.is_handoff(),
        _ => false,
    }
}
