//! A record's fields, each parsed only when it is asked for. One of an unexpected type counts as absent.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::message::Format;
use crate::models::{self, ModelName, Vendor};

#[derive(Default, Deserialize)]
pub(super) struct Fields<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    pub fn of(json: &'a RawValue) -> Fields<'a> {
        serde_json::from_str(json.get()).unwrap_or_default()
    }

    /// Whether the field is there, even as `null`.
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn is_null(&self, key: &str) -> bool {
        self.has(key) && self.raw(key).is_none()
    }

    pub fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.0.get(key).copied().filter(|json| json.get() != "null")
    }

    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.raw(key)?.get()).ok()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)
    }

    /// A short name, such as a type or a role. Empty if there is none.
    pub fn name(&self, key: &str) -> &'a str {
        self.get(key).unwrap_or_default()
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key) == Some(true)
    }

    pub fn object(&self, key: &str) -> Fields<'a> {
        self.get(key).unwrap_or_default()
    }

    pub fn list(&self, key: &str) -> Vec<&'a RawValue> {
        self.get(key).unwrap_or_default()
    }

    /// The `timestamp`: an ISO date, or milliseconds since 1970.
    pub fn time_ms(&self) -> Option<u64> {
        let date = || self.name("timestamp").parse::<jiff::Timestamp>().ok();
        let time = self.get("timestamp").and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()).or_else(date)?;
        time.as_millisecond().try_into().ok()
    }
}

/// `provider/id`. Where the file names no provider, it is the model's maker.
pub(super) fn model_name(provider: Option<String>, id: Option<String>, format: Format) -> Option<String> {
    let id = id?.trim_start_matches("models/").to_owned();
    let maker = match models::traits(&ModelName { provider: String::new(), id: id.clone() }).vendor {
        _ if format == Format::Ollama => "ollama",
        Vendor::Anthropic => "anthropic",
        Vendor::OpenAi => "openai",
        Vendor::Google => "google",
        Vendor::Other => "unknown",
    };
    let name = match provider {
        None if id.contains('/') => id,
        provider => format!("{}/{id}", provider.as_deref().unwrap_or(maker)),
    };
    ModelName::parse(&name).is_ok().then_some(name)
}
