//! Settings, their defaults and their validation. The file is JSON5, in OpenClaw's shape.

mod keys;
pub mod providers;
mod retention;
mod settings;
mod syntax;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::Regex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use providers::{ModelConfig, ProviderConfig, Secret};
pub use retention::{Retention, days_before};
pub use settings::*;

/// compactd's configuration. Keys that only OpenClaw uses are allowed, and ignored.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    pub agents: Agents,
    pub models: Models,
    pub store: StoreConfig,
    /// The keys of the file that compactd does not use.
    #[serde(skip)]
    pub unused_keys: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Agents {
    /// The settings of every session, unless its own override them.
    pub defaults: Settings,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Models {
    /// The providers that compactd may call, by the name before the `/` of a model.
    pub providers: BTreeMap<String, ProviderConfig>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StoreConfig {
    pub durability: Durability,
    /// Let an agent that uses `compactd mcp` list and read every stored session, and not only its own.
    pub mcp_reads_all_sessions: bool,
    /// A `redis://` or `rediss://` URL, at which replicas share what `context.fit` has decided. It may hold `${NAME}`.
    pub shared: Option<providers::Secret>,
    /// The memory that the images and documents of sessions in use may take, beside the cache of 64 MB.
    pub media_cache_megabytes: usize,
    pub retention: Retention,
}

impl Default for StoreConfig {
    fn default() -> StoreConfig {
        StoreConfig {
            durability: Durability::default(),
            mcp_reads_all_sessions: false,
            shared: None,
            media_cache_megabytes: 512,
            retention: Retention::default(),
        }
    }
}

/// What an acknowledged message survives: a `power` cut, or only a crash of the `process`, which is faster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Durability {
    #[default]
    Power,
    Process,
}

impl Config {
    /// Reads the file at `path`. With no path it reads the usual file, which need not exist.
    pub fn load(path: Option<&Path>) -> Result<Config, String> {
        let Some(file) = path.map(Path::to_owned).or_else(default_config_path) else { return Ok(Config::default()) };
        let decode =
            |file| io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file));
        let config = match File::open(&file).and_then(decode) {
            Ok(text) => Config::parse(&text),
            Err(error) if error.kind() == ErrorKind::NotFound && path.is_none() => Ok(Config::default()),
            Err(error) => Err(error.to_string()),
        };
        config.map_err(|problem| format!("{}: {problem}", file.display()))
    }

    pub fn parse(text: &str) -> Result<Config, String> {
        let mut value = syntax::parse(text)?;
        if !value.is_object() {
            return Err("must hold one object, in braces".into());
        }
        let unused_keys = keys::take_unused(&mut value, &known_keys(), "")?;
        let config = Config { unused_keys, ..from_value(value)? };
        config.agents.defaults.validate().map_err(|problem| format!("agents.defaults.{problem}"))?;
        config.store.retention.validate()?;
        Ok(config)
    }

    /// The whole config as it may be shown. Keys and headers hide themselves, but a URL can carry a credential too.
    pub fn without_secrets(&self) -> Value {
        let credential = Regex::new(r"(?s)^(\w+://)?.*(@)|([?#]).*").expect("the pattern is valid");
        let mut config = self.clone();
        for url in config.models.providers.values_mut().filter_map(|provider| provider.base_url.as_mut()) {
            *url = credential.replace_all(url, format!("${{1}}${{3}}{}${{2}}", Secret::PLACEHOLDER)).into_owned();
        }
        to_value(&config)
    }

    /// The defaults with a session's `overrides` on top.
    pub fn settings(&self, overrides: Option<&Value>) -> Result<Settings, String> {
        let Some(overrides) = overrides else { return Ok(self.agents.defaults.clone()) };
        let mut merged = to_value(&self.agents.defaults);
        overlay(&mut merged, overrides);
        let settings: Settings = from_value(merged)?;
        settings.validate()?;
        Ok(settings)
    }
}

/// A session's settings as they may be stored: only our own keys, so never a provider's key or endpoint.
pub fn storable_settings(mut overrides: Value) -> Result<Value, String> {
    if !overrides.is_object() {
        return Err("must be an object".into());
    }
    let unused = keys::take_unused(&mut overrides, &to_value(&Settings::default()), "")?;
    match unused.iter().find(|path| !keys::is_openclaws(path)) {
        Some(path) => Err(format!("{path}: unknown setting. Providers, keys and endpoints belong in the config file")),
        None => Ok(overrides),
    }
}

pub fn default_config_path() -> Option<PathBuf> {
    Some(folders()?.config_dir().join("config.json5"))
}

pub fn default_store_path() -> Option<PathBuf> {
    Some(folders()?.data_local_dir().join("store.db"))
}

fn folders() -> Option<directories::ProjectDirs> {
    directories::ProjectDirs::from("", "", "compactd")
}

/// A config with every key that we use.
fn known_keys() -> Value {
    let provider = ProviderConfig { models: vec![ModelConfig::default()], ..ProviderConfig::default() };
    let models = Models { providers: BTreeMap::from([(keys::ANY.to_owned(), provider)]) };
    to_value(&Config { models, ..Config::default() })
}

fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("settings always serialise")
}

/// serde's error quotes the value that it refuses, which may be an API key in the wrong place. So our error says only
/// what was expected.
fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, problem) = (error.path(), error.inner().to_string());
        let expected = match problem.rsplit_once(", expected ").map(|(_, expected)| expected) {
            Some("u64" | "usize") => "a whole number, 0 or more",
            Some("f64") => "a number",
            Some("a boolean") => "true or false",
            Some("a sequence") => "a list",
            Some("string or map") => "a string",
            Some(expected) if expected == "a map" || expected.starts_with("struct ") => "an object",
            Some(expected) => expected,
            None if problem == "invalid number" => "a whole number, 0 or more",
            None => return format!("{path}: {problem}"),
        };
        format!("{path}: must be {expected}")
    })
}

fn overlay(base: &mut Value, overrides: &Value) {
    match (base, overrides) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(overrides)) => {
            overrides.iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, value) => *base = value.clone(),
    }
}

/// The JSON Schema of the config file.
pub fn config_schema() -> Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>().to_value()
}
