//! When the `economy` preset compacts, and what it keeps.
//!
//! Each request pays a little for all the cached history, and a compaction pays in full, once, for what it leaves. The
//! bill is lowest when the history is cut after growing by a small multiple of what is left. On a cold cache the whole
//! prompt is paid in full anyway, so nearly any cut gains.

use crate::config::Preset;
use crate::context::{Context, Meter};
use crate::tokens::Size;

/// The ledger is large for so small a prompt, since it holds more of what is needed later than a tail of its size.
pub const LEDGER_TOKENS: u64 = 6000;
/// The identifier index gets this share of it, since the tool traffic that names them leaves the prompt so early.
pub const INDEX_PERCENT: u64 = 70;
/// Recalled passages are paid for until the next compaction, so they get less room than usual.
pub const RECALL_TOKENS: u64 = 600;
const LEAST_TAIL_TOKENS: u64 = 6000;
/// The newest groups always stay, since the model is about to use what it has just read.
const PROTECTED_GROUPS: usize = 3;
const WARM_GROWTH_TOKENS: u64 = 22_000;
const COLD_GROWTH_TOKENS: u64 = 4000;
/// A model is paid to read all that it summarises, so it is asked this many times less often.
const MODEL_PATIENCE: u64 = 3;

pub fn is_on(context: &Context) -> bool {
    context.fixed.settings.preset == Preset::Economy
}

pub fn tail_tokens(context: &Context, meter: &Meter) -> u64 {
    let newest = (0..context.groups().len()).rev().take(PROTECTED_GROUPS);
    meter.of(newest.map(|group| context.group_size(group)).sum()).max(LEAST_TAIL_TOKENS)
}

/// The prompt size from which the preset compacts, if it is on.
pub fn threshold(context: &Context, meter: &Meter, now_ms: u64, by_model: bool) -> Option<u64> {
    is_on(context).then(|| {
        let tail = context.fixed.settings.compaction.keep_recent_tokens.unwrap_or_else(|| tail_tokens(context, meter));
        let summary = context.compaction().map_or(0, |compaction| meter.of(Size::of_text(compaction.summary_tokens)));
        let growth = if context.cache_is_cold(now_ms) { COLD_GROWTH_TOKENS } else { WARM_GROWTH_TOKENS };
        let growth = if by_model { growth * MODEL_PATIENCE } else { growth };
        (meter.irreducible(context) + summary.max(LEDGER_TOKENS) + growth).saturating_add(tail)
    })
}
