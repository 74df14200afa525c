//! Where to cut the history, and how much room the summary gets.

use crate::context::{Context, Group, Meter};
use crate::log::{Seq, SummarySource};
use crate::message::Role;
use crate::tokens::{self, Size};

use super::economy;

const KEEP_RECENT_TOKENS: u64 = 20_000;
/// The ledger gets this many tokens or a tenth of the threshold, whichever is more, but at most a quarter of the room.
const LEDGER_TOKENS: u64 = 5500;
/// The share of those tokens that the identifier index may take. It does not grow with the window.
const INDEX_PERCENT: u64 = 40;
const NARRATIVE_TOKENS: u64 = 4000;
/// A model cannot fill the summary's headings in fewer tokens than this.
const LEAST_NARRATIVE_TOKENS: u64 = 100;
/// What the summary's own headings and notices take.
const FRAME_TOKENS: u64 = 200;

/// The o200k tokens that each part of a summary may take.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    pub ledger: u64,
    /// The part of that which the identifier index may take.
    pub index: u64,
    /// Whether the index gets all of that, however much dialogue there is.
    pub index_comes_first: bool,
    pub narrative: u64,
    /// The room for the unanswered requests. The newest one alone may take twice this.
    pub requests: u64,
    /// Room that the tail could not use because the next group was too large. The ledger gets it.
    pub spare: u64,
}

impl Allowance {
    /// The shares of the `room` that is left between the fixed content and the threshold.
    pub fn within(room: u64, threshold: u64, context: &Context, meter: &Meter) -> Allowance {
        let is_economy = economy::is_on(context);
        let usual = if is_economy { economy::LEDGER_TOKENS } else { LEDGER_TOKENS }.min(room / 4);
        let grown = if is_economy { 0 } else { (threshold / 10).min(room / 4) };
        let within = |tokens| meter.scale.text_within(tokens);
        Allowance {
            ledger: within(usual.max(grown)),
            index: within(usual * index_percent(is_economy) / 100),
            index_comes_first: is_economy,
            narrative: within(NARRATIVE_TOKENS.min(room / 8)),
            requests: within(room / 3),
            spare: 0,
        }
    }

    /// The same with a ledger of at most `tokens`.
    pub fn with_ledger_of(self, tokens: u64) -> Allowance {
        let ledger = self.ledger.min(tokens);
        Allowance { ledger, index: self.index.min(ledger * index_percent(self.index_comes_first) / 100), ..self }
    }

    pub fn holds_a_narrative(&self) -> bool {
        self.narrative >= LEAST_NARRATIVE_TOKENS
    }
}

fn index_percent(is_economy: bool) -> u64 {
    if is_economy { economy::INDEX_PERCENT } else { INDEX_PERCENT }
}

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// The first group that stays.
    pub cut: usize,
    pub first_kept: Seq,
    pub allowance: Allowance,
    keep: u64,
}

impl Plan {
    /// The plan for a summary without a new narrative.
    pub fn for_digest(context: &Context, meter: &Meter, threshold: u64, keep_recent: Option<u64>) -> Plan {
        Plan::new(context, meter, threshold, keep_recent, SummarySource::Deterministic)
    }

    /// The plan for a summary that leaves room for a new narrative.
    pub fn for_model(context: &Context, meter: &Meter, threshold: u64, keep_recent: Option<u64>) -> Plan {
        Plan::new(context, meter, threshold, keep_recent, SummarySource::Model)
    }

    /// The tail is `keep_recent` tokens, or what the settings say. It is shorter if the prompt would otherwise fill more
    /// than half of the room below the threshold, and so be compacted again soon.
    fn new(context: &Context, meter: &Meter, threshold: u64, keep_recent: Option<u64>, source: SummarySource) -> Plan {
        let settings = &context.fixed.settings;
        let room = threshold.saturating_sub(meter.irreducible(context));
        let allowance =
            Allowance::within(room.min(room_beside_newest(context, meter, room)), threshold, context, meter);
        let carried = context.compaction().and_then(|compaction| compaction.narrative.as_ref());
        let narrative = if source == SummarySource::Model {
            allowance.narrative
        } else {
            carried.map_or(0, |old| tokens::count(&old.text).min(allowance.narrative))
        };
        let requests = unanswered_tokens(context).min(allowance.requests);
        let landing_tail =
            (room / 2).saturating_sub(meter.of(Size::of_text(allowance.ledger + narrative + requests + FRAME_TOKENS)));
        let usual = if economy::is_on(context) { economy::tail_tokens(context, meter) } else { KEEP_RECENT_TOKENS };
        let keep = keep_recent.or(settings.compaction.keep_recent_tokens).unwrap_or(usual).min(landing_tail);
        let plan = Plan { cut: 0, first_kept: 0, allowance, keep };
        plan.keeping(context, meter, keep)
    }

    /// The plan for a summary written now and committed after the prompt has grown by about `growth`.
    pub fn ahead(self, context: &Context, meter: &Meter, growth: u64) -> Plan {
        self.keeping(context, meter, self.keep.saturating_sub(growth * 5 / 4))
    }

    /// Cuts before the group that holds message `seq`.
    pub fn at(self, context: &Context, seq: Seq) -> Plan {
        let starts_by = context.groups().partition_point(|group| group.first_seq() <= seq);
        let holds_it = |index: &usize| context.groups()[*index].lead.iter().any(|message| message.seq == seq);
        self.at_group(context, starts_by.checked_sub(1).filter(holds_it).unwrap_or(starts_by))
    }

    fn keeping(self, context: &Context, meter: &Meter, tail_tokens: u64) -> Plan {
        let (groups, permanent) = (context.groups(), context.permanent_groups());
        // The last group always stays if the model has yet to answer it.
        let mut cut = groups.len() - usize::from(groups.last().is_some_and(|last| !last.ends_turn()));
        let size = |group: usize| if permanent[group] { Size::default() } else { context.group_size(group) };
        let mut tail: Size = (cut..groups.len()).map(size).sum();
        while cut > 0 && meter.of(tail + size(cut - 1)) <= tail_tokens {
            cut -= 1;
            tail += size(cut);
        }
        let spare = meter.scale.text_within(tail_tokens.saturating_sub(meter.of(tail))).min(2 * self.allowance.index);
        Plan { allowance: Allowance { spare, ..self.allowance }, ..self }.at_group(context, cut)
    }

    fn at_group(self, context: &Context, cut: usize) -> Plan {
        let groups = context.groups();
        let cut = cut.max(groups.partition_point(|group| group.first_seq() < context.first_kept()));
        Plan { cut, first_kept: groups.get(cut).map_or(context.head.last_seq + 1, Group::first_seq), ..self }
    }

    /// The groups that the summary takes in. Pinned ones are among them, in case they are unpinned later.
    pub fn covered<'a>(&self, context: &'a Context) -> &'a [Group] {
        let groups = &context.groups()[..self.cut];
        &groups[groups.partition_point(|group| group.first_seq() < context.first_kept())..]
    }

    /// The open requests before the cut that have attachments, as far as they fit. They stay as messages, since a
    /// summary cannot hold an image.
    pub fn requests_with_media(&self, context: &Context) -> Vec<usize> {
        let groups = context.groups();
        let open = groups.iter().rposition(Group::ends_turn).map_or(0, |answer| answer + 1)..self.cut;
        let has_media = |&group: &usize| {
            groups[group].role() == Role::User
                && groups[group].orphans.is_empty()
                && context.group_size(group).media > 0
        };
        let mut room = self.allowance.requests;
        let fits = |&group: &usize| {
            let size = context.group_size(group);
            room.checked_sub(size.text + size.media).map(|left| room = left).is_some()
        };
        open.rev().filter(has_media).filter(fits).collect()
    }

    /// For each group before the cut, whether it stays in the prompt.
    pub fn staying(&self, context: &Context) -> Vec<bool> {
        let mut stays = context.needed_groups(self.cut);
        self.requests_with_media(context).into_iter().for_each(|group| stays[group] = true);
        stays
    }

    /// What leaves the prompt.
    pub fn removed(&self, context: &Context) -> Size {
        let stays = self.staying(context);
        (0..self.cut).filter(|&group| !stays[group]).map(|group| context.group_size(group)).sum()
    }

    pub fn removes_nothing(&self, context: &Context) -> bool {
        self.removed(context) == Size::default()
    }
}

/// The room that a summary's shares are taken from, if it has to leave the user's long newest message whole. The shares add
/// up to less than the room. A message that is too large in any case gets no such care.
fn room_beside_newest(context: &Context, meter: &Meter, room: u64) -> u64 {
    let newest = context.groups().iter().enumerate().next_back().filter(|(_, group)| group.role() == Role::User);
    let tokens = newest.map_or(0, |(group, _)| meter.of(context.group_size(group)));
    if tokens > room / 2 { room.checked_sub(tokens + 2 * FRAME_TOKENS).unwrap_or(room) } else { room }
}

/// The tokens of the requests that a summary may have to hold whole.
fn unanswered_tokens(context: &Context) -> u64 {
    let groups = context.groups();
    let last_answer = groups.iter().rposition(|group| group.ends_turn() && group.first_seq() >= context.first_kept());
    let carried = context
        .compaction()
        .filter(|_| last_answer.is_none())
        .into_iter()
        .flat_map(|compaction| &compaction.ledger.unanswered);
    let open = &groups[last_answer.unwrap_or(0).min(groups.len().saturating_sub(1))..groups.len().saturating_sub(1)];
    let requests = open.iter().flat_map(Group::speeches).filter(|message| message.role() == Role::User);
    let words =
        requests.flat_map(|message| message.parts().iter().zip(&message.tokens)).filter(|(part, _)| !part.is_result());
    let with_media = words.map(|(part, tokens)| tokens + context.fixed.media_tokens(part));
    carried.map(|quote| tokens::count(&quote.text)).sum::<u64>() + with_media.sum::<u64>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::*;

    #[test]
    fn the_cut_falls_between_groups_and_spares_what_is_unanswered() {
        let chat = || vec![user(&words(500)), assistant(&words(500)), user(&words(500)), assistant(&words(500))];
        for (messages, keep_recent, first_kept) in [
            (chat(), 0, 5),
            (chat(), 600, 4),
            (chat(), 1100, 3),
            (chat(), 9000, 1),
            (chat()[..3].to_vec(), 0, 3),
            // The calls are the messages 2, 4 and 6.
            (tool_loop(3, 500), 0, 6),
            (tool_loop(3, 500), 1000, 6),
            (tool_loop(3, 500), 1100, 4),
        ] {
            let context = context(setup(GPT, 100_000), messages);
            let (meter, budget) = measures(&context);
            let plan = Plan::for_digest(&context, &meter, budget.threshold, Some(keep_recent));
            assert_eq!(plan.first_kept, first_kept, "keeping {keep_recent} of {} messages", context.messages.len());
        }
    }

    #[test]
    fn the_tail_leaves_half_of_the_room_free() {
        for window in [4000, 16_000, 32_000, 200_000] {
            let context = context(setup(GPT, window), tool_loop(window as usize / 100, 100));
            let (meter, budget) = measures(&context);
            let plan = Plan::for_model(&context, &meter, budget.threshold, None);
            let tail = meter.total(&context) - meter.of(plan.removed(&context));
            assert!(tail + plan.allowance.ledger + plan.allowance.narrative <= budget.threshold / 2, "in {window}");
            assert!(tail > 0 && tail <= KEEP_RECENT_TOKENS + 10, "{tail} in {window}");
        }
    }
}
