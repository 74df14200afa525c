//! The windows that configured local servers have loaded, which are often far smaller than the advertised ones.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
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
pub(super) struct LoadedWindows {
    /// Each model's last answer, and when it was asked.
    answers: Mutex<HashMap<ModelName, (Option<u64>, Instant)>>,
    /// Whether the config names any provider that may be a local server.
    has_local_provider: OnceLock<bool>,
}

impl LoadedWindows {
    pub fn get(&self, model: &ModelName) -> Option<u64> {
        self.answers.lock().get(model)?.0
    }

    /// An idle server unloads its model, and most likely loads it again as it was. So when it has no answer, the last one stays.
    fn set(&self, model: &ModelName, window: Option<u64>) {
        let window = window.or(self.get(model));
        self.answers.lock().insert(model.clone(), (window, Instant::now()));
    }
}

impl Engine {
    pub(super) async fn probe_session_model(self: &Arc<Self>, access: &Access) -> Result<()> {
        if self.has_local_provider() {
            self.probe(&self.read(access, |session| Ok(session.context.fixed.model.clone())).await?).await;
        }
        Ok(())
    }

    /// Every turn asks this, so that one with only hosted providers does not pay for looking up the session's model.
    fn has_local_provider(&self) -> bool {
        let can_probe = |(provider, config): (&String, _)| {
            let any_model = ModelName { provider: provider.clone(), id: String::new() };
            Endpoint::new(&any_model, config).is_ok_and(|endpoint| endpoint.can_probe())
        };
        *self.windows.has_local_provider.get_or_init(|| self.config.models.providers.iter().any(can_probe))
    }

    pub(super) async fn probe(self: &Arc<Self>, model: &ModelName) {
        self.probe_at(model, || summarize::endpoint(&self.config, model)?.ok().filter(Endpoint::can_probe)).await;
    }

    /// Waits for a model's first probe. Later ones run in the background.
    pub(super) async fn probe_at(self: &Arc<Self>, model: &ModelName, endpoint: impl FnOnce() -> Option<Endpoint>) {
        let known = self.windows.answers.lock().get(model).copied();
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
