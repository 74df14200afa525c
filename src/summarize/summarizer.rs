//! Chooses the model that writes a session's narratives.

use crate::config::Config;
use crate::context::Fixed;
use crate::log::{Failure, FailureCause};
use crate::models::ModelName;
use crate::provider::{Endpoint, Fields, ModelClient};

/// The names that stand for no model, and for the host's own.
pub const DIGEST: &str = "digest";
pub const CLIENT: &str = "client";

pub struct Summarizer {
    /// `client`, or the model.
    pub name: String,
    /// For the host, the model that it is asked to use, or else the session's.
    pub model: ModelName,
    pub client: Box<dyn ModelClient>,
    pub is_host: bool,
    /// It runs on the user's own hardware, where it competes with the conversation's model.
    pub is_local: bool,
    /// It is at another provider than the conversation, which has not seen the credentials in it.
    pub is_elsewhere: bool,
    /// The fields of the host's request, if the host has lent its model for only as long as it waits for that request.
    pub lent_fields: Option<Fields>,
}

/// A model that the host offers.
pub struct HostModel {
    pub client: Box<dyn ModelClient>,
    pub lent_fields: Option<Fields>,
}

impl Summarizer {
    pub fn failure(&self, cause: FailureCause, message: impl Into<String>) -> Failure {
        Failure { summarizer: self.name.clone(), cause, message: message.into(), background: false }
    }
}

/// Asks the host for its own model, or for the one that is named. Gives nothing if the host has not offered any.
type FromHost<'a> = &'a dyn Fn(Option<&str>) -> Option<HostModel>;

/// The summariser that is `wanted`, or else the one that the settings give. None means the digest.
pub fn choose(
    fixed: &Fixed,
    config: &Config,
    wanted: Option<&str>,
    from_host: FromHost,
) -> Result<Option<Summarizer>, Failure> {
    let hosts = |asked: Option<&str>| {
        let HostModel { client, lent_fields } = from_host(asked)?;
        let model = asked.and_then(|name| ModelName::parse(name).ok()).unwrap_or_else(|| fixed.model.clone());
        // An alias that only the host can read may stand for a model anywhere.
        let is_alias = asked.is_some_and(|name| ModelName::parse(name).is_err());
        let is_elsewhere = is_alias || model.provider != fixed.model.provider;
        Some(Summarizer {
            name: CLIENT.to_owned(),
            is_local: model.is_local_server(),
            is_elsewhere,
            model,
            client,
            is_host: true,
            lent_fields,
        })
    };
    let unusable = |name: &str, message: String| Failure {
        summarizer: name.to_owned(),
        cause: FailureCause::NotConfigured,
        message,
        background: false,
    };
    match wanted.or(fixed.settings.compaction.model.as_deref()) {
        None => {
            Ok(hosts(None).or_else(|| Some(at_endpoint(fixed, &fixed.model, endpoint(config, &fixed.model)?.ok()?))))
        }
        Some(DIGEST) => Ok(None),
        Some(CLIENT) => {
            let problem = "the host did not declare `capabilities.summarizer` in `initialize`";
            hosts(None).map(Some).ok_or_else(|| unusable(CLIENT, problem.to_owned()))
        }
        // The host may know a model that we cannot reach, or an alias that we cannot read.
        Some(name) => match configured(fixed, config, name) {
            Ok(summarizer) => Ok(Some(summarizer)),
            Err(problem) => hosts(Some(name)).map(Some).ok_or_else(|| unusable(name, problem)),
        },
    }
}

/// Whether a compaction would try to ask a model. Every turn needs to know, so unlike [`choose`] this builds no client.
pub fn is_expected(fixed: &Fixed, config: &Config, host_offers: bool) -> bool {
    match fixed.settings.compaction.model.as_deref() {
        Some(name) => name != DIGEST,
        None => host_offers || config.models.providers.contains_key(&fixed.model.provider),
    }
}

fn configured(fixed: &Fixed, config: &Config, name: &str) -> Result<Summarizer, String> {
    let model = ModelName::parse(name)?;
    let provider = &model.provider;
    let endpoint = endpoint(config, &model).ok_or_else(|| {
        format!("the config does not name the provider `{provider}` under `models.providers`, so nothing is sent to it")
    })?;
    Ok(at_endpoint(fixed, &model, endpoint?))
}

fn at_endpoint(fixed: &Fixed, model: &ModelName, endpoint: Endpoint) -> Summarizer {
    let is_local = endpoint.is_local();
    Summarizer {
        name: model.to_string(),
        model: model.clone(),
        is_local,
        is_elsewhere: model.provider != fixed.model.provider,
        client: Box::new(endpoint),
        is_host: false,
        lent_fields: None,
    }
}

/// The way to a model, if the config names its provider: under `models.providers`, or in one of its own models.
pub fn endpoint(config: &Config, model: &ModelName) -> Option<Result<Endpoint, String>> {
    if let Some(provider) = config.models.providers.get(&model.provider) {
        return Some(Endpoint::new(model, provider));
    }
    let compaction = &config.agents.defaults.compaction;
    let mut named = [&compaction.model, &compaction.memory_flush.model].into_iter().flatten();
    named.any(|name| ModelName::parse(name).as_ref() == Ok(model)).then(|| Endpoint::new(model, &Default::default()))
}
