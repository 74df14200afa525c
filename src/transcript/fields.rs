//! The fields of a JSON object, each parsed only when it is asked for. A field of an unexpected type counts as absent.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::message::Format;
use crate::models::{self, ModelName, Vendor};

/// A record has few fields, so a list is quicker to build and to search than a map.
#[derive(Default)]
pub(super) struct Fields<'a>(Vec<(Key<'a>, &'a RawValue)>);

/// A field's name, which is copied only if it has an escape in it.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields::default())
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(field) = object.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

impl<'a> Fields<'a> {
    /// Anything but an object has no fields.
    pub fn of(json: &'a RawValue) -> Fields<'a> {
        serde_json::from_str(json.get()).unwrap_or_default()
    }

    /// As in JavaScript, the last of two fields with the same name counts.
    fn find(&self, key: &str) -> Option<&'a RawValue> {
        self.0.iter().rfind(|(name, _)| name.0 == key).map(|&(_, json)| json)
    }

    /// Whether the field is there, even as `null`.
    pub fn has(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    pub fn is_null(&self, key: &str) -> bool {
        self.has(key) && self.raw(key).is_none()
    }

    /// The field's JSON text, unless it is absent or `null`.
    pub fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.find(key).filter(|json| json.get() != "null")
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

/// Builds a model's name as `provider/id`. If the file names no provider, the model's maker is taken to be it.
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
