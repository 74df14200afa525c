//! When the `economy` preset compacts.
//!
//! Each request pays a little for all the cached history, and a compaction pays in full, once, for what it leaves. The
//! bill is lowest when the history is cut after growing by a small multiple of what is left. On a cold cache the whole
//! prompt is paid in full anyway, so nearly any cut gains.

use crate::config::Preset;
use crate::context::{Context, Meter};

pub const KEEP_RECENT_TOKENS: u64 = 8000;
const WARM_HISTORY_TOKENS: u64 = 36_000;
const COLD_HISTORY_TOKENS: u64 = 18_000;
/// A model is paid to read all that it summarises, so it is asked this many times less often.
const MODEL_PATIENCE: u64 = 2;

/// The prompt size from which the preset compacts, if it is on.
pub fn threshold(context: &Context, meter: &Meter, now_ms: u64, by_model: impl Fn() -> bool) -> Option<u64> {
    let settings = &context.fixed.settings;
    (settings.preset == Preset::Economy).then(|| {
        let history = if context.cache_is_cold(now_ms) { COLD_HISTORY_TOKENS } else { WARM_HISTORY_TOKENS };
        let longer_tail =
            settings.compaction.keep_recent_tokens.map_or(0, |keep| keep.saturating_sub(KEEP_RECENT_TOKENS));
        // What the last compaction had to leave, such as a long request, cannot be cut again.
        let summary = context.compaction().map_or(0, |compaction| compaction.summary_tokens.saturating_sub(4000) * 2);
        (meter.irreducible(context) + summary + history * if by_model() { MODEL_PATIENCE } else { 1 })
            .saturating_add(longer_tail)
    })
}
