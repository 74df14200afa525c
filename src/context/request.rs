//! The request's options: the prompt cache, and the compaction and clearing that a provider does itself.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{Budget, Fixed};
use crate::config::Cache;
use crate::message::json::{Raw, to_raw};
use crate::message::{Clearing, RequestOptions, ServerEdits};

#[derive(Debug)]
pub struct Options {
    fields: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
}

impl Options {
    pub fn new(fixed: &Fixed, budget: &Budget) -> Options {
        let clear = fixed.server_clears().then(|| {
            let may_be_pruned = &fixed.settings.context_pruning.tools;
            let names =
                fixed.tools.iter().map(|(name, _)| name.as_str()).filter(|name| *name != super::fixed::TOOL_PREAMBLE);
            Clearing {
                trigger: budget.window * 3 / 10,
                // Each clearing costs the provider's cache, so it has to free enough to be worth that.
                at_least: budget.window / 20,
                spared_tools: names.filter(|name| !may_be_pruned.admits(name)).collect(),
            }
        });
        let RequestOptions { fields: edits, headers } =
            fixed.dialect().ask_for(&ServerEdits { compact_at: budget.server_threshold, clear });
        let mut fields = Map::new();
        match fixed.cache() {
            Cache::FiveMinutes => fields.insert("cache_control".to_owned(), json!({"type": "ephemeral"})),
            Cache::OneHour => fields.insert("cache_control".to_owned(), json!({"type": "ephemeral", "ttl": "1h"})),
            Cache::Off => None,
        };
        fields.extend(edits);
        Options { fields, headers }
    }

    pub fn hash(&self) -> u32 {
        xxh3_64(&serde_json::to_vec(&self.fields).expect("JSON serialises")) as u32
    }

    /// Every context field of the request but its messages.
    pub fn request(&self, fixed: &Fixed) -> Raw {
        to_raw(&Value::Object(fixed.fields.clone().into_iter().chain(self.fields.clone()).collect()))
    }
}
