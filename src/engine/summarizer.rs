//! Chooses the model that writes a session's narratives.

use super::session::Session;
use crate::log::{Failure, FailureCause};
use crate::models::{Limits, ModelName};
use crate::summarize::summarizer::Summarizer;

pub(super) const DIGEST: &str = "digest";
const CLIENT: &str = "client";

impl Session<'_> {
    /// The summariser that is `wanted`, or else the one that the settings give. None means the digest.
    pub fn summarizer(&self, wanted: Option<&str>) -> Result<Option<Summarizer>, Failure> {
        let own = &self.context.fixed.model;
        let unusable = |summarizer: &str, message: String| Failure {
            summarizer: summarizer.to_owned(),
            cause: FailureCause::NotConfigured,
            message,
            background: false,
        };
        match wanted.or(self.context.fixed.settings.compaction.model.as_deref()) {
            None => Ok(self.host_summarizer(None).or_else(|| self.provider_summarizer(own).ok())),
            Some(DIGEST) => Ok(None),
            Some(CLIENT) => match self.host_summarizer(None) {
                None => Err(unusable(
                    CLIENT,
                    "the host did not declare `capabilities.summarizer` in `initialize`".to_owned(),
                )),
                summarizer => Ok(summarizer),
            },
            // A model that we cannot reach, or an alias that we cannot read, may be one that the host knows.
            Some(name) => ModelName::parse(name)
                .and_then(|model| self.provider_summarizer(&model))
                .or_else(|problem| self.host_summarizer(Some(name)).ok_or_else(|| unusable(name, problem)))
                .map(Some),
        }
    }

    /// A summariser's own limits. A host whose model we do not know is taken to have the session's.
    pub fn limits_of(&self, summarizer: &Summarizer) -> Result<Limits, Failure> {
        let own = |error| if summarizer.is_host { self.window_of(&self.context.fixed.model) } else { Err(error) };
        let window = self.window_of(&summarizer.model).or_else(own);
        window
            .map(|window| window.limits)
            .map_err(|error| summarizer.failure(FailureCause::NotConfigured, error.message))
    }

    fn host_summarizer(&self, asked: Option<&str>) -> Option<Summarizer> {
        let client = self.engine.host.summarizer(self.name, asked)?;
        let model =
            asked.and_then(|name| ModelName::parse(name).ok()).unwrap_or_else(|| self.context.fixed.model.clone());
        Some(Summarizer { name: CLIENT.to_owned(), is_local: model.is_local_server(), model, client, is_host: true })
    }

    fn provider_summarizer(&self, model: &ModelName) -> Result<Summarizer, String> {
        let not_named = || {
            format!(
                "the config does not name the provider `{}` under `models.providers`, so nothing is sent to it",
                model.provider
            )
        };
        let endpoint = self.engine.endpoint(model).ok_or_else(not_named)??;
        Ok(Summarizer {
            name: model.to_string(),
            model: model.clone(),
            is_local: endpoint.is_local(),
            client: Box::new(endpoint),
            is_host: false,
        })
    }
}
