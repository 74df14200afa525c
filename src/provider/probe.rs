//! Asks a local server with which window it has loaded a model. That is often far less than the model's own.

use std::time::Duration;

use serde_json::Value;

use super::wire::Api;
use super::{Endpoint, body};

const PATIENCE: Duration = Duration::from_secs(2);

/// A page of a server that states the loaded window. Asking for it never makes the server load a model.
struct Probe {
    server: &'static str,
    path: &'static str,
    window: fn(page: &Value, model: &str) -> Option<u64>,
}

const PROBES: &[Probe] = &[
    Probe { server: "llamacpp", path: "props", window: llama_cpp_slot },
    Probe { server: "llamacpp", path: "v1/models", window: llama_cpp_router },
    Probe { server: "vllm", path: "v1/models", window: vllm },
    Probe { server: "lmstudio", path: "api/v1/models", window: lm_studio },
    Probe { server: "lmstudio", path: "api/v0/models", window: older_lm_studio },
    Probe { server: "ollama", path: "api/ps", window: ollama },
];

impl Endpoint {
    /// The window of the loaded model. None if it is not loaded, or the server does not tell within two seconds.
    pub async fn loaded_window(&self) -> Option<u64> {
        if !self.can_probe() {
            return None;
        }
        tokio::time::timeout(PATIENCE, self.probe()).await.ok()?
    }

    async fn probe(&self) -> Option<u64> {
        let server = if self.api == Api::Ollama { "ollama".into() } else { self.model.canonical_provider() };
        // If the user has given the provider another name, it may be any of these servers, so each is tried.
        let is_known = PROBES.iter().any(|probe| probe.server == server);
        let client = self.client().await.ok()?;
        for probe in PROBES.iter().filter(|probe| !is_known || probe.server == server) {
            let response = client.get(self.root_url(probe.path)).headers(self.headers()).send().await.ok()?;
            let page = serde_json::from_slice(&body::start_of(response, body::MOST_EVENT_BYTES).await);
            if let Some(window) = (probe.window)(&page.unwrap_or_default(), &self.model.id).filter(|&size| size > 0) {
                return Some(window);
            }
        }
        None
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn listed<'a>(page: &'a Value, model: &str) -> Option<&'a Value> {
    items(&page["data"]).find(|entry| entry["id"] == model)
}

/// llama.cpp divides its window among slots, and a request gets one slot.
fn llama_cpp_slot(page: &Value, _model: &str) -> Option<u64> {
    page["default_generation_settings"]["n_ctx"].as_u64()
}

fn llama_cpp_router(page: &Value, model: &str) -> Option<u64> {
    listed(page, model)?["meta"]["n_ctx"].as_u64()
}

/// A LoRA adapter states no window of its own, so that of its parent model is used.
fn vllm(page: &Value, model: &str) -> Option<u64> {
    let entry = listed(page, model)?;
    entry["max_model_len"].as_u64().or_else(|| listed(page, entry["parent"].as_str()?)?["max_model_len"].as_u64())
}

/// Uses the loaded instance of that name. Otherwise it uses the model's smallest instance, since any of them may get
/// the request.
fn lm_studio(page: &Value, model: &str) -> Option<u64> {
    let window = |instance: &Value| instance["config"]["context_length"].as_u64();
    let mut instances = items(&page["models"]).flat_map(|entry| items(&entry["loaded_instances"]));
    instances.find(|instance| instance["id"] == model).and_then(window).or_else(|| {
        let entry = items(&page["models"]).find(|entry| entry["key"] == model)?;
        items(&entry["loaded_instances"]).filter_map(window).min()
    })
}

fn older_lm_studio(page: &Value, model: &str) -> Option<u64> {
    listed(page, model)?["loaded_context_length"].as_u64()
}

fn ollama(page: &Value, model: &str) -> Option<u64> {
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let is_model = |entry: &&Value| entry["name"].as_str().is_some_and(|name| untagged(name) == untagged(model));
    items(&page["models"]).find(is_model)?["context_length"].as_u64()
}
