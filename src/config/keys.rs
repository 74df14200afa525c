//! Tells a key that belongs to OpenClaw from a misspelling of one of ours.

use serde_json::Value;

/// OpenClaw's keys in the sections that we share, which a host may pass on with the rest.
const OPENCLAW_KEYS: [&str; 16] = [
    "compaction.provider",
    "compaction.thinkingLevel",
    "compaction.recentTurnsPreserve",
    "compaction.qualityGuard",
    "compaction.midTurnPrecheck",
    "compaction.postIndexSync",
    "compaction.postCompactionSections",
    "compaction.maxActiveTranscriptBytes",
    "compaction.notifyUser",
    "compaction.memoryFlush.forceFlushTranscriptBytes",
    "contextPruning.hardClear.placeholder",
    "contextInjection",
    "contextLimits",
    "startupContext",
    "imageMaxDimensionPx",
    "bootstrapPromptTruncationWarning",
];

pub(super) fn is_openclaws(path: &str) -> bool {
    OPENCLAW_KEYS.contains(&path.trim_start_matches("agents.defaults."))
}

/// Removes the keys of `given` that `known` lacks, and returns their paths. An empty object in `known` takes any key.
pub(super) fn take_unused(given: &mut Value, known: &Value, prefix: &str) -> Result<Vec<String>, String> {
    let (Some(given), Some(known)) = (given.as_object_mut(), known.as_object().filter(|known| !known.is_empty()))
    else {
        return Ok(Vec::new());
    };
    let mut unused = Vec::new();
    for (key, value) in given.iter_mut() {
        let path = format!("{prefix}{key}");
        if let Some(known) = known.get(key) {
            unused.extend(take_unused(value, known, &format!("{path}."))?);
        } else if let Some(ours) = known.keys().find(|ours| is_misspelling(key, ours) && !is_openclaws(&path)) {
            return Err(format!("{path}: unknown key; did you mean `{ours}`?"));
        } else {
            unused.push(path);
        }
    }
    given.retain(|key, _| known.contains_key(key));
    Ok(unused)
}

fn is_misspelling(key: &str, ours: &str) -> bool {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], "");
    key.len() < 2 * ours.len() && strsim::damerau_levenshtein(&plain(key), &plain(ours)) <= (ours.len() / 5).max(1)
}
