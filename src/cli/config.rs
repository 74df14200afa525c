//! `config file|get|schema|validate`. None of them opens the store or calls a provider.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::{Value, json};

use super::screen::{self, Outcome, Stop};
use crate::config::config_schema;
use crate::config::{self, Config};
use crate::models::ModelName;
use crate::provider::Endpoint;
use crate::summarize::{CLIENT, DIGEST};
use crate::text::one_line;

#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  compactd config get compaction.timeoutSeconds
  compactd config validate --config ~/.openclaw/openclaw.json")]
pub enum Command {
    /// Print the config file's path
    File,
    /// Print the settings in force, with keys hidden
    Get {
        /// One setting or section, such as compaction.model or models.providers
        path: Option<String>,
    },
    /// Print the config's JSON Schema
    Schema,
    /// Check the config file, and list what compactd does not use
    Validate,
}

impl Command {
    pub fn run(self, given: Option<&Path>, json: bool) -> Outcome {
        match self {
            Command::File => {
                let path = file(given)?.display().to_string();
                if json { screen::json(&json!({"path": path})) } else { screen::line(&path) }
            }
            Command::Get { path } => get(&Config::load(given)?, path.as_deref().unwrap_or(""), json),
            Command::Schema => screen::json(&config_schema()),
            Command::Validate => validate(&Config::load(given)?, &file(given)?, json),
        }
    }
}

fn file(given: Option<&Path>) -> Outcome<PathBuf> {
    let path = given.map(Path::to_owned).or_else(config::default_config_path);
    path.ok_or_else(|| Stop::failed("There is no home folder for the config. Pass --config."))
}

fn get(config: &Config, path: &str, json: bool) -> Outcome {
    let shown = config.without_secrets();
    match find(&shown, path).or_else(|| find(&shown["agents"]["defaults"], path)) {
        Some(Value::String(text)) if !json => screen::line(text),
        Some(value) => screen::json(value),
        None => Err(format!("compactd has no setting {path:?}. `compactd config get` prints them all.").into()),
    }
}

/// Finds the value at a dotted path. A provider's name may hold dots itself,
/// so each key is tried against the start of the path.
fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let within = |key: &str, value: &'a Value| match path.strip_prefix(key)? {
        "" => Some(value),
        rest => find(value, rest.strip_prefix('.')?),
    };
    match value {
        _ if path.is_empty() => Some(value),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| within(key, value)),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| within(&index.to_string(), item)),
        _ => None,
    }
}

fn validate(config: &Config, file: &Path, json: bool) -> Outcome {
    let (path, warnings) = (file.display().to_string(), warnings(config));
    if json {
        return screen::json(&json!({"path": path, "unusedKeys": config.unused_keys, "warnings": warnings}));
    }
    let verdict = if file.exists() { "is valid" } else { "does not exist, so the defaults apply" };
    let mut paragraphs = vec![format!("{path} {verdict}.")];
    for (title, items) in [("Not used by compactd", &config.unused_keys), ("Warnings", &warnings)] {
        let items: String = items.iter().map(|item| format!("\n  {}", one_line(item, 400))).collect();
        paragraphs.extend((!items.is_empty()).then(|| format!("{title}{items}")));
    }
    screen::report(&paragraphs.join("\n\n"))
}

/// A summariser that cannot be called from here gets only a warning. A host may be able to call it, or the server's
/// environment may hold its key.
fn warnings(config: &Config) -> Vec<String> {
    let compaction = &config.agents.defaults.compaction;
    let problem = |(setting, name): (&str, &Option<String>)| {
        let endpoint = ModelName::parse(name.as_ref().filter(|name| ![DIGEST, CLIENT].contains(&name.as_str()))?)
            .and_then(|model| {
                Endpoint::new(&model, &config.models.providers.get(&model.provider).cloned().unwrap_or_default())
            });
        Some(format!("compactd cannot call {setting} itself: {}", endpoint.err()?))
    };
    let models = [("compaction.model", &compaction.model), ("memoryFlush.model", &compaction.memory_flush.model)];
    models.into_iter().filter_map(problem).collect()
}
