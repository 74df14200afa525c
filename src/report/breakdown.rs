//! What fills a prompt, in shares that add up to its total.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::api::{Dominant, Error, ErrorKind, FileShare, MessageShare, Share, Tokens};
use crate::context::{Budget, Call, Context, Meter, Topic};
use crate::log::Seq;
use crate::message::arguments;
use crate::text::{one_line, thousands};
use crate::tokens::Size;

/// The smallest share: one file, one tool's definition, or one part of a message.
#[derive(Debug, Clone)]
pub struct Leaf {
    pub section: Section,
    /// The file, the tool's definition, or the role.
    pub name: String,
    pub tool: Option<String>,
    pub seq: Option<Seq>,
    /// Its place among the parts of message `seq`.
    pub part: usize,
    pub tokens: u64,
}

pub struct Breakdown<'a> {
    context: &'a Context,
    pub tokens: Tokens,
    pub leaves: Vec<Leaf>,
}

const PREVIEW_CHARACTERS: usize = 80;

/// The parts of a request, in the order in which reports list them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    System,
    Files,
    Tools,
    Summary,
    History,
    /// What the provider bills and we are not shown.
    Unseen,
}

impl Section {
    const ALL: [Section; 6] = [Self::System, Self::Files, Self::Tools, Self::Summary, Self::History, Self::Unseen];

    pub fn name(self) -> &'static str {
        match self {
            Section::System => "system",
            Section::Files => "files",
            Section::Tools => "tools",
            Section::Summary => "summary",
            Section::History => "history",
            Section::Unseen => "unseen",
        }
    }
}

impl<'a> Breakdown<'a> {
    pub fn new(context: &'a Context, meter: &Meter) -> Breakdown<'a> {
        let fixed = &context.fixed;
        let leaf = |section, name: &str, size| Leaf {
            section,
            name: name.to_owned(),
            tool: None,
            seq: None,
            part: 0,
            tokens: meter.of(size),
        };
        // `system_size` includes the few tokens that wrap every request. With no system prompt they would show as one,
        // so they are spread over the other shares instead.
        let system = if fixed.system_size.text == 0 { Size::default() } else { fixed.system_size };
        let mut leaves = vec![leaf(Section::System, "system prompt", system)];
        leaves.extend(fixed.files.iter().map(|file| leaf(Section::Files, &file.name, Size::of_text(file.tokens))));
        leaves.extend(fixed.tools.iter().map(|(name, size)| leaf(Section::Tools, name, *size)));
        let reasoning_start = context.view().reasoning_start();
        for (index, item) in context.view().items().iter().enumerate() {
            for portion in &item.portions {
                let size = if index < reasoning_start { Size { reasoning: 0, ..portion.size } } else { portion.size };
                let (section, name, tool) = match &portion.topic {
                    Topic::Summary => (Section::Summary, "summary", None),
                    Topic::Words(role) => (Section::History, role.name(), None),
                    Topic::Reasoning => (Section::History, "reasoning", None),
                    Topic::Call(tool) => (Section::History, "tool calls", Some(tool.clone())),
                    Topic::Result(tool) => (Section::History, "tool results", Some(tool.clone())),
                };
                let (seq, part) = portion.source.unzip();
                leaves.push(Leaf { tool, seq, part: part.unwrap_or(0), ..leaf(section, name, size) });
            }
        }
        let tokens = meter.tokens(context);
        let unseen = (meter.unseen + meter.ephemeral).min(tokens.total);
        spread(&mut leaves, tokens.total - unseen);
        leaves.push(Leaf { tokens: unseen, ..leaf(Section::Unseen, "billed, not in transcript", Size::default()) });
        Breakdown { context, tokens, leaves }
    }

    pub fn section(&self, section: Section) -> u64 {
        self.leaves.iter().filter(|leaf| leaf.section == section).map(|leaf| leaf.tokens).sum()
    }

    pub fn sections(&self) -> Vec<Share> {
        Section::ALL.map(|section| Share { name: section.name().to_owned(), tokens: self.section(section) }).into()
    }

    pub fn files(&self) -> Vec<FileShare> {
        let leaves = self.leaves.iter().filter(|leaf| leaf.section == Section::Files);
        self.context
            .fixed
            .files
            .iter()
            .zip(leaves)
            .map(|(file, leaf)| FileShare { tokens: leaf.tokens, ..file.clone() })
            .collect()
    }

    /// One section's shares by name, largest first.
    pub fn within(&self, section: Section) -> Vec<Share> {
        self.sum_by(|leaf| (leaf.section == section).then_some(leaf.name.as_str()))
    }

    pub fn tools(&self) -> Vec<Share> {
        self.sum_by(|leaf| leaf.tool.as_deref())
    }

    fn sum_by(&self, key: impl Fn(&Leaf) -> Option<&str>) -> Vec<Share> {
        let mut sums: BTreeMap<&str, u64> = BTreeMap::new();
        for (name, leaf) in self.leaves.iter().filter_map(|leaf| Some((key(leaf)?, leaf))) {
            *sums.entry(name).or_default() += leaf.tokens;
        }
        let mut shares: Vec<Share> =
            sums.into_iter().map(|(name, tokens)| Share { name: name.to_owned(), tokens }).collect();
        shares.sort_by_key(|share| Reverse(share.tokens));
        shares
    }

    /// Each message is described by its largest part.
    pub fn largest(&self, count: usize) -> Vec<MessageShare> {
        let mut sums: BTreeMap<Seq, (u64, &Leaf)> = BTreeMap::new();
        for (seq, leaf) in self.leaves.iter().filter_map(|leaf| Some((leaf.seq?, leaf))) {
            let (tokens, largest) = sums.entry(seq).or_insert((0, leaf));
            (*tokens, *largest) = (*tokens + leaf.tokens, if leaf.tokens > largest.tokens { leaf } else { *largest });
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|&(_, (tokens, _))| Reverse(tokens));
        let share = |(seq, (tokens, leaf)): (Seq, (u64, &Leaf))| {
            let role = self.context.message(seq)?.parsed.speaker().name();
            Some(MessageShare { seq, role, tool: leaf.tool.clone(), tokens, preview: self.preview(leaf) })
        };
        sums.into_iter().take(count).filter_map(share).collect()
    }

    /// A line that tells a part of a message from the others. A result is best known by the call that it answers.
    pub fn preview(&self, leaf: &Leaf) -> String {
        let mut calls = self.context.groups().iter().flat_map(|group| &group.calls);
        let call = calls.find(|call| {
            call.result.as_ref().is_some_and(|(message, part)| (Some(message.seq), *part) == (leaf.seq, leaf.part))
        });
        let own = leaf.seq.and_then(|seq| self.context.message(seq)?.parts().get(leaf.part));
        let text = match call.map(Call::part).or(own) {
            Some(part) if part.is_call() => arguments::values(&part.text),
            Some(part) => part.media.first().map_or_else(|| part.text.clone(), |media| format!("[{media}]")),
            None => String::new(),
        };
        one_line(&text, PREVIEW_CHARACTERS)
    }

    fn fixed(&self) -> u64 {
        let permanent = self.context.permanent_groups().into_iter().zip(self.context.groups());
        let leading: Vec<Seq> = permanent
            .filter(|&(is_permanent, group)| is_permanent && !self.context.is_pinned(group))
            .map(|(_, group)| group.first_seq())
            .collect();
        let is_fixed = |leaf: &&Leaf| {
            !matches!(leaf.section, Section::History | Section::Summary)
                || leaf.seq.is_some_and(|seq| leading.binary_search(&seq).is_ok())
        };
        self.leaves.iter().filter(is_fixed).map(|leaf| leaf.tokens).sum()
    }

    fn pinned(&self) -> u64 {
        self.leaves
            .iter()
            .filter(|leaf| leaf.seq.is_some_and(|seq| self.context.pinned.contains(&seq)))
            .map(|leaf| leaf.tokens)
            .sum()
    }

    /// What takes the most room, and a sentence on what to do about it.
    pub fn dominant(&self, budget: Option<&Budget>) -> (Dominant, String) {
        let (dominant, finding, advice) = self.analyse(budget);
        let is_crowded = budget.is_none_or(|budget| self.tokens.total * 2 > budget.threshold);
        (dominant, format!("{finding}. {}.", if is_crowded { advice } else { "There is plenty of room" }))
    }

    /// As [`Self::dominant`], for a prompt that is known to be too large.
    pub fn obstacle(&self, budget: &Budget) -> (Dominant, String) {
        let (dominant, finding, advice) = self.analyse(Some(budget));
        (dominant, format!("{finding}. {advice}."))
    }

    fn analyse(&self, budget: Option<&Budget>) -> (Dominant, String, &'static str) {
        let (total, fixed, pinned) = (self.tokens.total, self.fixed(), self.pinned());
        let largest = self.largest(1).pop().filter(|message| message.tokens * 3 >= total && message.tokens >= fixed);
        match (largest, budget) {
            (_, Some(budget)) if budget.threshold < 1024 && total > budget.threshold => (
                Dominant::Window,
                format!(
                    "The window of {} tokens, less {} for the output, is too small",
                    thousands(budget.window),
                    thousands(budget.reserve)
                ),
                "Lower the output allowance, or use a model with a larger window",
            ),
            _ if pinned * 2 >= total && pinned > 0 => (
                Dominant::Pinned,
                format!("Pinned messages take {} tokens", thousands(pinned)),
                "Unpin some with history.mark",
            ),
            (Some(MessageShare { seq, role: "tool", tokens, .. }), _) => (
                Dominant::ToolResult,
                format!("One tool result, #{seq}, takes {} tokens", thousands(tokens)),
                "Have the tool return less, or exclude the result with history.mark",
            ),
            (Some(MessageShare { seq, tokens, .. }), _) => (
                Dominant::Message,
                format!("One message, #{seq}, takes {} tokens", thousands(tokens)),
                "Shorten it, or exclude it with history.mark",
            ),
            _ if fixed * 2 >= total => (
                Dominant::FixedInstructions,
                format!("The fixed instructions (system prompt, files and tools) take {} tokens", thousands(fixed)),
                "No compaction shrinks them: send fewer tools or shorter files, or use a larger window",
            ),
            _ => (
                Dominant::History,
                format!("The history takes {} tokens", thousands(total - fixed)),
                "Compact it, or reset the session",
            ),
        }
    }

    /// The error for a prompt that cannot be made to fit.
    pub fn does_not_fit(&self, budget: &Budget, limit: u64) -> Error {
        let (dominant, advice) = self.obstacle(budget);
        let (total, fixed, pinned) = (self.tokens.total, self.fixed(), self.pinned());
        let [shown_total, shown_limit, window, shown_fixed, shown_pinned] =
            [total, limit, budget.window, fixed, pinned].map(thousands);
        let message = format!(
            "The prompt needs {shown_total} tokens ({shown_fixed} fixed, {shown_pinned} pinned), but only {shown_limit} of the {window}-token window can be used. {advice}"
        );
        let error = Error::new(ErrorKind::DoesNotFit, message).with("dominant", dominant).with("tokens", total);
        error.with("fixed", fixed).with("pinned", pinned).with("limit", limit).with("window", budget.window)
    }
}

/// Scales estimates so that they add up to a total that the provider has measured.
fn spread(leaves: &mut [Leaf], total: u64) {
    let estimated: u64 = leaves.iter().map(|leaf| leaf.tokens).sum();
    let (mut seen, mut given) = (0, 0);
    for leaf in leaves.iter_mut() {
        seen += leaf.tokens;
        let due = (u128::from(seen) * u128::from(total)).checked_div(estimated.into()).map_or(total, |due| due as u64);
        (leaf.tokens, given) = (due - given, due);
    }
}
