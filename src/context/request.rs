//! The request's options: the prompt cache, and the compaction and clearing that a provider does itself.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use serde_json::{Map, Value};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Breakpoints, Budget, Fixed};
use crate::message::json::{Raw, to_raw};
use crate::message::{CacheMarker, Clearing, RequestOptions, ServerEdits};

#[derive(Debug)]
pub struct Options {
    fields: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
    /// The marker that goes on the system prompt or the tools.
    fixed_marker: Option<CacheMarker>,
    /// The kind of marker that messages get. The host has to replace its marked ones when that changes.
    marker: Option<CacheMarker>,
}

impl Options {
    pub fn new(fixed: &Fixed, budget: &Budget, breakpoints: &Breakpoints) -> Options {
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
        let marker = breakpoints.on_request.map(CacheMarker::field).map(|(key, value)| (key.to_owned(), value));
        Options {
            fields: marker.into_iter().chain(edits).collect(),
            headers,
            fixed_marker: breakpoints.on_fields,
            marker: fixed.cache_marker,
        }
    }

    pub fn hash(&self) -> u32 {
        let mut hasher = Xxh3Default::new();
        (serde_json::to_vec(&self.fields).expect("JSON serialises"), self.fixed_marker, self.marker).hash(&mut hasher);
        hasher.finish() as u32
    }

    /// The fields that ask the provider to compact or clear on its side.
    pub fn server_edits(fixed: &Fixed, budget: &Budget) -> RequestOptions {
        let Options { fields, headers, .. } = Options::new(fixed, budget, &Breakpoints::default());
        RequestOptions { fields, headers }
    }

    /// Every context field of the request but its messages.
    pub fn request(&self, fixed: &Fixed) -> Raw {
        to_raw(&Value::Object(self.added_to(fixed.fields.clone(), fixed)))
    }

    /// Adds these options to the fields of a request that hold its system prompt and tools.
    pub fn added_to(&self, mut fields: Map<String, Value>, fixed: &Fixed) -> Map<String, Value> {
        if let Some(marker) = self.fixed_marker {
            fixed.dialect().mark_fields(&mut fields, marker);
        }
        fields.extend(self.fields.clone());
        fields
    }
}
