//! Chooses the model that writes a session's narratives.

use super::session::Session;
use crate::log::{Failure, FailureCause};
use crate::models::{Limits, ModelName};
use crate::summarize::summarizer::Writer;

pub(super) const DIGEST: &str = "digest";
const CLIENT: &str = "client";

impl Session<'_> {
    /// The summariser that is `wanted`, or else the one that the settings give. None means the digest.
    pub fn writer(&self, wanted: Option<&str>) -> Result<Option<Writer>, Failure> {
        let own = &self.context.fixed.model;
        let unusable = |summarizer: &str, message: String| Failure {
            summarizer: summarizer.to_owned(),
            cause: FailureCause::NotConfigured,
            message,
            background: false,
        };
        match wanted.or(self.context.fixed.settings.compaction.model.as_deref()) {
            None => Ok(self.host_writer(None).or_else(|| self.provider_writer(own).ok())),
            Some(DIGEST) => Ok(None),
            Some(CLIENT) => match self.host_writer(None) {
                None => Err(unusable(
                    CLIENT,
                    "the host did not declare `capabilities.summarizer` in `initialize`".to_owned(),
                )),
                writer => Ok(writer),
            },
            // A model that we cannot reach, or an alias that we cannot read, may be one that the host knows.
            Some(name) => ModelName::parse(name)
                .and_then(|model| self.provider_writer(&model))
                .or_else(|problem| self.host_writer(Some(name)).ok_or_else(|| unusable(name, problem)))
                .map(Some),
        }
    }

    /// A summariser's own limits. A host whose model we do not know is taken to have the session's.
    pub fn limits_of(&self, writer: &Writer) -> Result<Limits, Failure> {
        let own = |error| if writer.is_host { self.window_of(&self.context.fixed.model) } else { Err(error) };
        let window = self.window_of(&writer.model).or_else(own);
        window.map(|window| window.limits).map_err(|error| writer.failure(FailureCause::NotConfigured, error.message))
    }

    fn host_writer(&self, asked: Option<&str>) -> Option<Writer> {
        let summarizer = self.engine.host.summarizer(self.name, asked)?;
        let model =
            asked.and_then(|name| ModelName::parse(name).ok()).unwrap_or_else(|| self.context.fixed.model.clone());
        Some(Writer { name: CLIENT.to_owned(), is_local: model.is_local_server(), model, summarizer, is_host: true })
    }

    fn provider_writer(&self, model: &ModelName) -> Result<Writer, String> {
        let not_named = || {
            format!(
                "the config does not name the provider `{}` under `models.providers`, so nothing is sent to it",
                model.provider
            )
        };
        let endpoint = self.engine.endpoint(model).ok_or_else(not_named)??;
        Ok(Writer {
            name: model.to_string(),
            model: model.clone(),
            is_local: endpoint.is_local(),
            summarizer: Box::new(endpoint),
            is_host: false,
        })
    }
}
