//! The request's options: Anthropic's cache, and the compaction and clearing that a provider does itself.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{Budget, Fixed};
use crate::config::Cache;
use crate::message::Format;
use crate::message::json::{Raw, to_raw};

#[derive(Debug, Default)]
pub struct Options {
    fields: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
}

impl Options {
    pub fn new(fixed: &Fixed, budget: &Budget) -> Options {
        let mut options = Options::default();
        match fixed.cache() {
            Cache::FiveMinutes => options.set("cache_control", json!({"type": "ephemeral"})),
            Cache::OneHour => options.set("cache_control", json!({"type": "ephemeral", "ttl": "1h"})),
            Cache::Off => {}
        }
        if fixed.setup.format == Format::Anthropic {
            options.add_anthropic_edits(fixed, budget.window, budget.server_threshold);
        } else if let Some(tokens) = budget.server_threshold {
            options.set("store", true.into());
            options.set("context_management", json!([{"type": "compaction", "compact_threshold": tokens}]));
        }
        options
    }

    pub fn hash(&self) -> u32 {
        xxh3_64(&serde_json::to_vec(&self.fields).expect("JSON serialises")) as u32
    }

    /// Every context field of the request but its messages.
    pub fn request(&self, fixed: &Fixed) -> Raw {
        to_raw(&Value::Object(fixed.fields.clone().into_iter().chain(self.fields.clone()).collect()))
    }

    fn set(&mut self, field: &str, value: Value) {
        self.fields.insert(field.to_owned(), value);
    }

    fn add_anthropic_edits(&mut self, fixed: &Fixed, window: u64, compact_at: Option<u64>) {
        let input_tokens = |tokens: u64| json!({"type": "input_tokens", "value": tokens});
        let (mut edits, mut betas) = (Vec::new(), Vec::new());
        if fixed.server_clears() {
            let filter = &fixed.settings.context_pruning.tools;
            let tools =
                fixed.dialect().read_tools(&fixed.fields.get("tools").cloned().unwrap_or_default()).unwrap_or_default();
            let spared: Vec<&str> =
                tools.iter().map(|tool| tool.name.as_str()).filter(|name| !filter.admits(name)).collect();
            betas.push("context-management-2025-06-27");
            edits.push(json!({
                "type": "clear_tool_uses_20250919",
                "trigger": input_tokens(window * 3 / 10),
                "keep": {"type": "tool_uses", "value": 3},
                // Each clearing costs the cache, so it has to be worth it.
                "clear_at_least": input_tokens(window / 20),
                "exclude_tools": spared,
            }));
        }
        if let Some(tokens) = compact_at {
            betas.push("compact-2026-01-12");
            edits.push(json!({"type": "compact_20260112", "trigger": input_tokens(tokens)}));
        }
        if !edits.is_empty() {
            self.set("context_management", json!({"edits": edits}));
            self.headers.insert("anthropic-beta".to_owned(), betas.join(","));
        }
    }
}
