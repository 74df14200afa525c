//! The settings of a session: `agents.defaults`, with the session's own on top.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

/// How a session makes room.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub preset: Preset,
    /// How long Claude caches a prompt, by any route. By default `5m`. `off` leaves all cache markers to the host.
    pub cache: Option<Cache>,
    /// Bring back what was said about the subject of a user's message, once that has left the prompt.
    pub auto_recall: bool,
    /// The most characters of one injected file.
    pub bootstrap_max_chars: usize,
    /// The most characters of all injected files.
    pub bootstrap_total_max_chars: usize,
    pub compaction: CompactionSettings,
    pub context_pruning: PruningSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            preset: Preset::Default,
            cache: None,
            auto_recall: true,
            bootstrap_max_chars: 20_000,
            bootstrap_total_max_chars: 60_000,
            compaction: CompactionSettings::default(),
            context_pruning: PruningSettings::default(),
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), String> {
        let compaction = &self.compaction;
        let problem = if compaction.threshold.is_some_and(|threshold| threshold <= 0.0) {
            "threshold: must be a share of the window up to 1, or a number of tokens"
        } else if !(compaction.timeout_seconds > 0.0 && compaction.timeout_seconds <= 86_400.0) {
            "timeoutSeconds: must be above 0 and at most 86400"
        } else if compaction.identifier_policy == IdentifierPolicy::Custom
            && compaction.identifier_instructions.is_none()
        {
            "identifierInstructions: needed when identifierPolicy is `custom`"
        } else {
            return Ok(());
        };
        Err(format!("compaction.{problem}"))
    }
}

/// `economy` compacts early, which bills less input and keeps less in sight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Preset {
    Default,
    Economy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cache {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
    #[serde(rename = "off")]
    Off,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionSettings {
    /// Compact at the threshold. Manual and overflow compaction work either way.
    pub enabled: bool,
    pub mode: SummaryMode,
    /// The summariser, as `provider/id`.
    pub model: Option<String>,
    /// Compact earlier than usual: a share of the window up to 1, or a number of tokens.
    pub threshold: Option<f64>,
    /// The recent history that a compaction keeps: by default 20,000 tokens, and less in a small window.
    pub keep_recent_tokens: Option<u64>,
    /// How long a summariser may go without output. In all it gets ten times this.
    pub timeout_seconds: f64,
    pub identifier_policy: IdentifierPolicy,
    /// What the summariser is told about identifiers when `identifierPolicy` is `custom`.
    pub identifier_instructions: Option<String>,
    /// Globs of the tools that change nothing. Any other tool is taken to, unless its name starts with a verb like `get`.
    pub read_only_tools: Vec<String>,
    pub fallback: Fallback,
    /// Prepare the summary from 85% of the threshold. By default on, unless the summariser is local.
    pub ahead: Option<bool>,
    pub memory_flush: MemoryFlushSettings,
    pub server: ServerCompactionSettings,
}

impl CompactionSettings {
    pub fn is_read_only(&self, tool: &str) -> bool {
        any_matches(&self.read_only_tools, tool)
    }
}

impl Default for CompactionSettings {
    fn default() -> Self {
        CompactionSettings {
            enabled: true,
            mode: SummaryMode::Safeguard,
            model: None,
            threshold: None,
            keep_recent_tokens: None,
            timeout_seconds: 180.0,
            identifier_policy: IdentifierPolicy::Strict,
            identifier_instructions: None,
            read_only_tools: Vec::new(),
            fallback: Fallback::Timeout,
            ahead: None,
            memory_flush: MemoryFlushSettings::default(),
            server: ServerCompactionSettings::default(),
        }
    }
}

/// `safeguard` demands the summary's headings, and retries once. `default` does neither.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SummaryMode {
    Default,
    Safeguard,
}

/// `off` leaves the identifier index out of the summary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum IdentifierPolicy {
    Strict,
    Off,
    Custom,
}

/// When an automatic compaction goes on without its summariser: after a `timeout`, or `always` when it fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Fallback {
    Timeout,
    Always,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MemoryFlushSettings {
    /// Write notes to the session's `memoryDir` before each compaction.
    pub enabled: bool,
    /// The model that writes them, if not the summariser.
    pub model: Option<String>,
    /// How far below the threshold the flush starts.
    pub soft_threshold_tokens: u64,
}

impl Default for MemoryFlushSettings {
    fn default() -> Self {
        MemoryFlushSettings { enabled: true, model: None, soft_threshold_tokens: 4000 }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerCompactionSettings {
    /// Ask the provider to compact, in the formats `openai-responses` and `anthropic`.
    pub enabled: bool,
    /// The prompt size at which it does. By default 70% of the window.
    pub threshold: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PruningSettings {
    /// By default `cache-ttl` for Anthropic's models, and `off` for others.
    pub mode: Option<PruningMode>,
    /// How long the provider's cache lives. By default what `cache` says, or five minutes.
    pub ttl: Option<Ttl>,
    pub tools: ToolFilter,
    pub hard_clear: HardClearSettings,
    /// Leave it to Anthropic to clear old tool results, which keeps signed reasoning valid.
    pub server: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PruningMode {
    Off,
    CacheTtl,
}

/// A time such as `30s`, `5m` or `1h`. A bare number is minutes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "String")]
#[schemars(with = "Value", extend("type" = ["string", "number"]))]
pub struct Ttl(pub Duration);

impl TryFrom<Value> for Ttl {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Ttl, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = if text.parse::<f64>().is_ok() { text + "m" } else { text };
        let time = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let time = time.ok().and_then(|time| time.try_into().ok());
        time.map(Ttl).ok_or("must be a time such as \"30s\", \"5m\" or \"1h\"")
    }
}

impl From<Ttl> for String {
    fn from(Ttl(time): Ttl) -> String {
        jiff::SignedDuration::try_from(time).map(|time| format!("{time:#}")).unwrap_or_default()
    }
}

/// The tools whose results may be pruned, as globs that ignore case.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolFilter {
    /// Empty allows every tool.
    pub allow: Vec<String>,
    /// Wins over `allow`.
    pub deny: Vec<String>,
}

impl ToolFilter {
    pub fn admits(&self, tool: &str) -> bool {
        (self.allow.is_empty() || any_matches(&self.allow, tool)) && !any_matches(&self.deny, tool)
    }
}

fn any_matches(globs: &[String], tool: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(tool))
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HardClearSettings {
    /// Clear old results once half the window is used. Otherwise they are only trimmed.
    pub enabled: bool,
}

impl Default for HardClearSettings {
    fn default() -> Self {
        HardClearSettings { enabled: true }
    }
}
