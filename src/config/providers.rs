//! The entries of `models.providers`: where a provider is, how it is spoken to, and its key.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A provider that compactd may call for summaries. Other keys of OpenClaw's entry are ignored.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderConfig {
    /// The API's root, such as `http://127.0.0.1:8080/v1`. Well-known providers have a default.
    pub base_url: Option<String>,
    /// The key, or `${NAME}` to read it from the environment.
    pub api_key: Option<Secret>,
    /// The wire API: `openai-completions`, `openai-responses`, `anthropic-messages`, `google-generative-ai` or
    /// `ollama`. The default is the provider's own, else `openai-completions`.
    pub api: Option<String>,
    /// Extra HTTP headers for each call. Values may hold `${NAME}`.
    pub headers: BTreeMap<String, Secret>,
    /// Limits for this provider's models, which override the catalogue's.
    pub models: Vec<ModelConfig>,
}

impl ProviderConfig {
    /// The entry of `models` with this id.
    pub fn model(&self, id: &str) -> Option<&ModelConfig> {
        self.models.iter().find(|model| model.id == id)
    }
}

/// The limits of one model.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelConfig {
    /// The model's id at its provider, without the `provider/` in front.
    pub id: String,
    /// The model's context window, in tokens.
    pub context_window: Option<u64>,
    /// How many tokens of that window to use.
    pub context_tokens: Option<u64>,
    /// The most tokens that the model writes in one reply.
    pub max_tokens: Option<u64>,
}

/// A key or a header's value. It prints and serialises as a placeholder; only [`Secret::reveal`] gives the text.
///
/// Any JSON loads, so that a form which only OpenClaw can resolve fails when it is used, and not the whole config.
#[derive(Clone)]
pub struct Secret(Value);

impl Secret {
    /// What stands in a secret's place in all output.
    pub const PLACEHOLDER: &str = "[redacted]";

    /// The text, with its references to the environment resolved. An error never quotes the secret.
    pub fn reveal(&self) -> Result<String, String> {
        match (&self.0, self.0["source"].as_str(), self.0["id"].as_str()) {
            (Value::String(text), ..) => expand_variables(text),
            (Value::Number(number), ..) => Ok(number.to_string()),
            (_, Some("env"), Some(name)) => variable(name),
            _ => Err("it is in a form that compactd cannot resolve; write the value itself, or \"${NAME}\"".into()),
        }
    }
}

/// Replaces each `${NAME}` by that environment variable.
pub fn expand_variables(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, reference)) = text.split_once("${") {
        let (name, after) = reference
            .split_once('}')
            .filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
            .ok_or("it has a \"${\" that does not start a reference of the form \"${NAME}\"")?;
        expanded.push_str(before);
        expanded.push_str(&variable(name)?);
        text = after;
    }
    Ok(expanded + text)
}

fn variable(name: &str) -> Result<String, String> {
    let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    value.ok_or_else(|| format!("the environment variable {name} is not set"))
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::PLACEHOLDER)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::PLACEHOLDER)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self)
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A value that is never shown: text, `${NAME}`, or `{source: \"env\", id: \"NAME\"}`.",
            "type": ["string", "number", "object"],
        })
    }
}
