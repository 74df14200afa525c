//! Tells a key that belongs to OpenClaw from a misspelling of one of ours.

use indexmap::IndexSet;
use serde_json::Value;

/// The known key that stands for any name that the user chooses.
pub(super) const ANY: &str = "*";

/// OpenClaw's keys in the sections that we share, which a host may pass on with the rest.
const OPENCLAW_KEYS: &[&str] = &[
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
    // These are the keys of OpenClaw's earlier versions.
    "compaction.reserveTokens",
    "compaction.reserveTokensFloor",
    "compaction.maxHistoryShare",
    "compaction.customInstructions",
    "compaction.memoryFlush.prompt",
    "compaction.memoryFlush.systemPrompt",
    "contextPruning.keepLastAssistants",
    "contextPruning.softTrim",
    "contextPruning.softTrimRatio",
    "contextPruning.hardClearRatio",
    "contextPruning.minPrunableToolChars",
];

pub(super) fn is_openclaws(path: &str) -> bool {
    OPENCLAW_KEYS.contains(&path.trim_start_matches("agents.defaults."))
}

/// Removes the keys of `given` that `known` lacks, and returns their paths. An empty object in `known` takes any key,
/// and the first item of a list stands for all.
pub(super) fn take_unused(given: &mut Value, known: &Value, path: &str) -> Result<Vec<String>, String> {
    let mut unused = IndexSet::new();
    match (given, known) {
        (Value::Array(items), Value::Array(_)) => {
            for item in items {
                unused.extend(take_unused(item, &known[0], &format!("{path}[]"))?);
            }
        }
        (Value::Array(_), Value::Object(_)) => return Err(format!("{path}: must be an object")),
        (Value::Object(given), Value::Object(known)) if !known.is_empty() => {
            let known_as = |key: &str| known.get(key).or(known.get(ANY));
            for (key, value) in given.iter_mut() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                if let Some(known) = known_as(key) {
                    unused.extend(take_unused(value, known, &path)?);
                } else if let Some(ours) = known.keys().find(|ours| is_misspelling(key, ours) && !is_openclaws(&path)) {
                    return Err(format!("{path}: unknown key; did you mean `{ours}`?"));
                } else {
                    unused.insert(path);
                }
            }
            given.retain(|key, _| known_as(key).is_some());
        }
        _ => {}
    }
    Ok(unused.into_iter().collect())
}

fn is_misspelling(key: &str, ours: &str) -> bool {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], "");
    key.len() < 2 * ours.len() && strsim::damerau_levenshtein(&plain(key), &plain(ours)) <= (ours.len() / 5).max(1)
}
