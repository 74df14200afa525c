//! The windows that configured local servers have loaded, which are often far smaller than the advertised ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Engine;
use super::cache::Access;
use crate::api::Result;
use crate::models::ModelName;
use crate::provider::Endpoint;
use crate::summarize;

/// A model may be reloaded with another window at any time.
const ANSWER_LIFE: Duration = Duration::from_secs(60);
/// A server that had no answer may be just about to load the model.
const SILENCE_LIFE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct LoadedWindows(Mutex<HashMap<String, (Option<u64>, Instant)>>);

impl LoadedWindows {
    pub fn get(&self, model: &ModelName) -> Option<u64> {
        let windows = self.0.lock();
        if windows.is_empty() { None } else { windows.get(&model.to_string())?.0 }
    }

    /// An idle server unloads its model, and most likely loads it again as it was. So when it has no answer, the last one stays.
    fn set(&self, model: &ModelName, window: Option<u64>) {
        let window = window.or(self.get(model));
        self.0.lock().insert(model.to_string(), (window, Instant::now()));
    }
}

impl Engine {
    pub(super) async fn probe_session_model(self: &Arc<Self>, access: &Access) -> Result<()> {
        if !self.config.models.providers.is_empty() {
            self.probe(&self.read(access, |session| Ok(session.context.fixed.model.clone())).await?).await;
        }
        Ok(())
    }

    pub(super) async fn probe(self: &Arc<Self>, model: &ModelName) {
        self.probe_at(model, || summarize::endpoint(&self.config, model)?.ok().filter(Endpoint::can_probe)).await;
    }

    /// Waits for a model's first probe. Later ones run in the background.
    pub(super) async fn probe_at(self: &Arc<Self>, model: &ModelName, endpoint: impl FnOnce() -> Option<Endpoint>) {
        let known = self.windows.0.lock().get(&model.to_string()).copied();
        if known
            .is_some_and(|(window, asked)| asked.elapsed() < if window.is_some() { ANSWER_LIFE } else { SILENCE_LIFE })
        {
            return;
        }
        let Some(endpoint) = endpoint() else { return };
        if known.is_none() {
            return self.windows.set(model, endpoint.loaded_window().await);
        }
        self.windows.set(model, None);
        let (engine, model) = (self.clone(), model.clone());
        self.spawn(async move { engine.windows.set(&model, endpoint.loaded_window().await) });
    }
}
