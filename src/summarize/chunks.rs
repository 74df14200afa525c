//! Lays out what a summariser has to read as plain text, in chunks that fit its window.

use std::borrow::Cow;

use crate::compaction::quoting::{clip, defuse};
use crate::context::{Context, Group};
use crate::log::{Message, Seq};
use crate::message::{Kind, Part, Role, arguments};
use crate::text;
use crate::tokens;

/// A piece of a summariser's input that is best read in one go: a call group, or an earlier summary.
#[derive(Debug, Clone)]
pub struct Block {
    pub text: String,
    /// In o200k's.
    pub tokens: u64,
    pub first_seq: Seq,
}

impl Block {
    fn new(text: String, first_seq: Seq) -> Block {
        Block { tokens: tokens::count(&text) + 1, text, first_seq }
    }

    pub fn earlier_summary(narrative: &str) -> Block {
        Block::new(format!("<earlier-summary>\n{}\n</earlier-summary>", defuse(narrative)), 0)
    }

    /// A group as text, without its reasoning or media. What was capped or pruned is as short as in the prompt, and no
    /// part is longer than `longest_part` tokens.
    fn of_group(context: &Context, group: &Group, longest_part: u64) -> Block {
        let is_pinned = context.is_pinned(group);
        let turn = |message: &Message, index: usize, speaker: String| {
            let part = &message.parts()[index];
            let words = match context.edits.get(&(message.seq, index)).filter(|_| !is_pinned) {
                Some(edit) => edit.apply(&part.text).into(),
                None if part.is_call() => arguments::with_keys(&part.text).into(),
                None => Cow::from(&part.text),
            };
            let attachments: String = part.media.iter().map(|media| format!("\n[{media}]")).collect();
            format!(
                "<turn at=\"#{}\" by=\"{speaker}\">\n{}{attachments}\n</turn>",
                message.seq,
                defuse(&clip(&words, longest_part))
            )
        };
        let name = |tool: &str| text::one_line(&tool.replace(['"', '<', '>'], ""), 64);
        let spoken = |message: &Message, index: usize, part: &Part| match &part.kind {
            Kind::Reasoning(_) => None,
            Kind::Call { name: tool, .. } => Some(turn(message, index, format!("assistant, calling {}", name(tool)))),
            Kind::Result { .. } if message.seq != group.first_seq() || !group.orphans.contains(&index) => None,
            Kind::Result { .. } => Some(turn(message, index, "tool".to_owned())),
            Kind::HostedResult { tool } => Some(turn(message, index, format!("tool {}", name(tool)))),
            _ if part.is_blank_text() => None,
            _ if message.role() == Role::Note => Some(turn(message, index, "tool".to_owned())),
            _ => Some(turn(message, index, message.role().name().to_owned())),
        };
        let speech = |message: &std::sync::Arc<Message>| -> Vec<String> {
            message.parts().iter().enumerate().filter_map(|(index, part)| spoken(message, index, part)).collect()
        };
        let mut turns: Vec<String> = group.lead.iter().flat_map(speech).collect();
        for (call, (message, index)) in group.calls.iter().filter_map(|call| Some((call, call.result.as_ref()?))) {
            let has_failed = matches!(message.parts()[*index].kind, Kind::Result { failed: true, .. });
            let failing = if has_failed { ", failing" } else { "" };
            turns.push(turn(message, *index, format!("tool {}{failing}", name(call.tool()))));
        }
        turns.extend(group.speeches().skip(group.lead.len()).flat_map(speech));
        Block::new(turns.join("\n"), group.first_seq())
    }
}

/// The newest groups that fit in `most` tokens, as blocks in their order.
pub fn newest_within(context: &Context, groups: &[Group], longest_part: u64, most: u64) -> Vec<Block> {
    let mut total = 0_u64;
    let blocks = groups.iter().rev().map(|group| Block::of_group(context, group, longest_part));
    let mut kept: Vec<Block> = blocks
        .take_while(|block| {
            let is_first = total == 0;
            total += block.tokens;
            is_first || total <= most
        })
        .collect();
    kept.reverse();
    kept
}

/// Packs whole blocks into chunks of at most `capacity` tokens. Only a block that fits in none is split.
pub fn pack(blocks: &[Block], capacity: u64) -> Vec<String> {
    const CONTINUED: &str = "<turn by=\"the same speaker, continued\">\n";
    let mut chunks: Vec<String> = Vec::new();
    let mut room = 0;
    for block in blocks {
        if let Some(chunk) = chunks.last_mut().filter(|_| block.tokens <= room) {
            chunk.extend(["\n", &block.text]);
            room -= block.tokens;
        } else if block.tokens <= capacity {
            chunks.push(block.text.clone());
            room = capacity - block.tokens;
        } else {
            let (mut rest, mut opening) = (block.text.as_str(), "");
            while !rest.is_empty() {
                let piece = Some(tokens::head_within(rest, capacity.saturating_sub(16)))
                    .filter(|piece| !piece.is_empty())
                    .unwrap_or(text::head(rest, 16));
                chunks.push(format!("{opening}{piece}"));
                (rest, opening) = (&rest[piece.len()..], CONTINUED);
            }
            room = capacity.saturating_sub(chunks.last().map_or(0, |chunk| tokens::count(chunk)));
        }
    }
    chunks
}
