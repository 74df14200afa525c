//! What every request of a session carries, whatever its history: system prompt, injected files and tools.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{breakpoints, recall_tools};
use crate::api::{Error, FileShare, Result};
use crate::config::{Cache, Config, PruningMode, Settings};
use crate::log::{InjectedFile, Setup};
use crate::message::json::{Raw, to_raw};
use crate::message::{Alternation, CacheMarker, Dialect, Part, Rules, SystemPlace, strip_cache_markers};
use crate::models::{self, Limits, MediaLimits, ModelName, Traits, Vendor};
use crate::text;
use crate::tokens::{self, Framing, Size};

/// The name in `tools` for what a vendor adds to explain tools to its model.
pub(super) const TOOL_PREAMBLE: &str = "(tool-use preamble)";

pub struct Fixed {
    pub setup: Setup,
    pub settings: Settings,
    pub model: ModelName,
    pub traits: Traits,
    /// The model's limits in the catalogue.
    pub listed: Option<Limits>,
    /// The older model whose limits those are, if the catalogue does not have this one yet.
    pub listed_as: Option<String>,
    pub media_limits: MediaLimits,
    pub framing: Framing,
    pub cache_marker: Option<CacheMarker>,
    /// The system prompt, where the format makes it a message.
    pub system_message: Option<Raw>,
    /// The messages of the setup's `opening`.
    pub opening: Vec<Raw>,
    /// The system prompt and tools, where they are fields of the request.
    pub fields: Map<String, Value>,
    pub hash: u32,
    pub system_size: Size,
    /// Their `tokens` are o200k's.
    pub files: Vec<FileShare>,
    pub tools: Vec<(String, Size)>,
    /// The size of the system prompt, the files and the tools together.
    pub size: Size,
    /// What each deferred tool takes wherever a message loads it.
    pub deferred_tools: FxHashMap<String, Size>,
}

impl Fixed {
    /// Fails if a field of the setup is not valid, and names it.
    pub fn new(setup: Setup, config: &Config) -> Result<Fixed> {
        Fixed::build(setup, config, None)
    }

    /// As [`Self::new`], for this session's next setup. Tools that stay the same are not counted again.
    pub fn changed_to(&self, setup: Setup, config: &Config) -> Result<Fixed> {
        let old = &self.setup;
        let has_same_tools = (old.format, &old.model, old.recall_tools, &old.tools)
            == (setup.format, &setup.model, setup.recall_tools, &setup.tools);
        Fixed::build(setup, config, has_same_tools.then_some(self))
    }

    fn build(setup: Setup, config: &Config, with_same_tools: Option<&Fixed>) -> Result<Fixed> {
        let settings =
            config.settings(setup.settings.as_ref()).map_err(|problem| Error::invalid_param("settings", problem))?;
        let model = ModelName::parse(&setup.model).map_err(|problem| Error::invalid_param("model", problem))?;
        let (traits, format) = (models::traits(&model), setup.format);
        let mut fixed = Fixed {
            setup,
            settings,
            media_limits: MediaLimits::of(&model),
            listed: models::limits(&model),
            listed_as: models::older_relative(&model),
            model,
            traits,
            framing: Framing::of(&traits, format),
            cache_marker: None,
            system_message: None,
            opening: Vec::new(),
            fields: Map::new(),
            hash: 0,
            system_size: Size::default(),
            files: Vec::new(),
            tools: Vec::new(),
            size: Size::default(),
            deferred_tools: FxHashMap::default(),
        };
        fixed.cache_marker = breakpoints::marker_for(&fixed);
        fixed.add_system().map_err(|problem| Error::invalid_param("system", problem))?;
        fixed.add_opening();
        fixed.add_tools(with_same_tools).map_err(|problem| Error::invalid_param("tools", problem))?;
        if fixed.strips_cache_markers() {
            fixed.fields.values_mut().for_each(strip_cache_markers);
            // The AI SDK's tools are an object by name.
            let tools_by_name = fixed.fields.get_mut("tools").and_then(Value::as_object_mut);
            tools_by_name.into_iter().flat_map(Map::values_mut).for_each(strip_cache_markers);
        }
        let mut shown = serde_json::to_vec(&(&fixed.system_message, &fixed.fields)).expect("JSON serialises");
        shown.extend(fixed.opening.iter().flat_map(|message| message.get().bytes()));
        fixed.hash = xxh3_64(&shown) as u32;
        fixed.size = fixed.system_size
            + fixed.files.iter().map(|file| Size::of_text(file.tokens)).sum()
            + fixed.tools.iter().map(|(_, size)| *size).sum();
        Ok(fixed)
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        self.setup.format.dialect()
    }

    /// Whether the host's own cache markers leave the view. Claude refuses a request with more than four, and those in
    /// stored messages would pile up.
    pub fn strips_cache_markers(&self) -> bool {
        self.cache_marker.is_some() && self.traits.vendor != Vendor::OpenAi
    }

    /// Whether reasoning that was signed under an `earlier` setup is still accepted. One vendor's signatures mean nothing
    /// to another, and some models accept one only after the very prompt that it was written for.
    pub fn keeps_signatures_of(&self, earlier: &Fixed) -> bool {
        !earlier.traits.binds_reasoning && !self.traits.binds_reasoning && self.traits.vendor == earlier.traits.vendor
    }

    pub fn media_tokens(&self, part: &Part) -> u64 {
        part.media.iter().map(|&media| tokens::media_tokens(media, &self.traits)).sum()
    }

    /// The format's rules, with those that the model adds whatever route leads to it.
    pub fn rules(&self) -> Rules {
        let (rules, vendor) = (self.dialect().rules(), self.traits.vendor);
        let alternation = match vendor {
            // These formats' servers join a run of one side's messages themselves.
            _ if rules.opens_with_user || rules.calls_follow_user => Alternation::Free,
            Vendor::Other if self.traits.alternates_strictly => Alternation::Strict,
            Vendor::Other => Alternation::KeptByUs,
            _ => Alternation::Free,
        };
        let longest_id = if vendor == Vendor::OpenAi { rules.longest_id } else { usize::MAX };
        let takes_one_system_message = alternation != Alternation::Free && self.traits.takes_one_system_message;
        let strict_ids = rules.strict_ids || vendor == Vendor::Anthropic;
        Rules { strict_ids, alternation, takes_one_system_message, longest_id, ..rules }
    }

    /// How long the provider keeps a prompt cached after its last use.
    pub fn cache_life(&self) -> Duration {
        let minutes = if self.settings.cache == Some(Cache::OneHour) { 60 } else { self.traits.cache_minutes() };
        self.settings.context_pruning.ttl.map_or(Duration::from_mins(minutes), |ttl| ttl.0)
    }

    pub fn prunes_automatically(&self) -> bool {
        let usual = if self.traits.vendor == Vendor::Anthropic { PruningMode::CacheTtl } else { PruningMode::Off };
        self.settings.context_pruning.mode.unwrap_or(usual) == PruningMode::CacheTtl && !self.server_clears()
    }

    pub fn server_clears(&self) -> bool {
        self.settings.context_pruning.server && self.dialect().rules().server_can_clear
    }

    pub fn server_compacts(&self) -> bool {
        self.settings.compaction.server.enabled && self.dialect().rules().least_server_threshold.is_some()
    }

    fn add_system(&mut self) -> std::result::Result<(), String> {
        let files = self.inject_files();
        let own = self.setup.system.clone().unwrap_or_else(|| "".into());
        let own_tokens = system_tokens(&own);
        let prompt = self.dialect().extend_system(own, &files)?;
        self.system_size = Size::of_text(own_tokens) + Size::of_framing(self.framing.request);
        let is_empty = prompt == "";
        self.system_size.framing += if is_empty { 0 } else { self.framing.message };
        match self.dialect().system(prompt) {
            // An empty prompt comes back only as the host gave it. Wrapped in a block or a message, it may be refused.
            SystemPlace::Field(name, value) if !is_empty || self.setup.system.as_ref() == Some(&value) => {
                self.fields.insert(name.to_owned(), value);
            }
            SystemPlace::Message(mut message) if !is_empty => {
                if self.strips_cache_markers() {
                    strip_cache_markers(&mut message);
                }
                self.system_message = Some(to_raw(&message));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_opening(&mut self) {
        for mut message in self.setup.opening.clone().unwrap_or_default() {
            if self.strips_cache_markers() {
                strip_cache_markers(&mut message);
            }
            self.system_size += Size::of_text(system_tokens(&message)) + Size::of_framing(self.framing.message);
            self.opening.push(to_raw(&message));
        }
    }

    fn inject_files(&mut self) -> String {
        let mut room = self.settings.bootstrap_total_max_chars;
        let mut sections = Vec::new();
        for file in &self.setup.files {
            let raw_chars = file.content.chars().count();
            let injected_chars = raw_chars.min(room).min(self.settings.bootstrap_max_chars);
            room -= injected_chars;
            let section = file_section(file, raw_chars, injected_chars);
            self.files.push(FileShare {
                name: file.name.clone(),
                raw_chars: raw_chars as u64,
                injected_chars: injected_chars as u64,
                truncated: injected_chars < raw_chars,
                tokens: tokens::count(&section),
            });
            sections.push(section);
        }
        sections.join("\n\n")
    }

    fn add_tools(&mut self, with_same_tools: Option<&Fixed>) -> std::result::Result<(), String> {
        let dialect = self.dialect();
        let mut definitions = self.setup.tools.clone();
        let mut tools = definitions.as_ref().map_or(Ok(Vec::new()), |tools| dialect.read_tools(tools))?;
        if self.setup.recall_tools {
            let mut ours = recall_tools::definitions();
            ours.retain(|our| tools.iter().all(|tool| tool.name != our.name));
            definitions = Some(dialect.add_tools(definitions, &ours));
            tools.extend(ours);
        }
        // Several providers refuse an empty list of tools.
        if let Some(definitions) = definitions.filter(|list| list.as_array().is_none_or(|list| !list.is_empty())) {
            self.fields.insert("tools".to_owned(), definitions);
        }
        if let Some(earlier) = with_same_tools {
            (self.tools, self.deferred_tools) = (earlier.tools.clone(), earlier.deferred_tools.clone());
            return Ok(());
        }
        for tool in &tools {
            let mut size = tokens::tool_size(tool, self.traits.vendor);
            if tool.is_deferred {
                self.deferred_tools.insert(tool.name.clone(), std::mem::take(&mut size));
            }
            self.tools.push((tool.name.clone(), size));
        }
        if !tools.is_empty() {
            self.tools.push((TOOL_PREAMBLE.to_owned(), Size::of_framing(self.framing.toolset)));
        }
        Ok(())
    }
}

/// A file keeps its start and its end, where the rules usually are.
fn file_section(file: &InjectedFile, raw_chars: usize, kept: usize) -> String {
    let name = text::one_line(&file.name, 200);
    if kept == raw_chars {
        return format!("## {name}\n{}", file.content);
    }
    let (head, tail) = (text::head(&file.content, kept - kept / 4), text::tail(&file.content, kept / 4));
    let left_out = raw_chars - kept;
    format!(
        "## {name}\n{head}\n[truncated: {left_out} of this file's {raw_chars} characters are left out here]\n{tail}"
    )
}

fn system_tokens(prompt: &Value) -> u64 {
    match prompt {
        Value::String(text) => tokens::count(text),
        Value::Array(blocks) => blocks.iter().map(system_tokens).sum(),
        other => ["text", "parts", "content"].iter().find_map(|key| other.get(key)).map_or(0, system_tokens),
    }
}
