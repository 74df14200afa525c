//! Reads a whole request into a setup and a history.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::{Error, ErrorKind, FitParams, OpenParams, Result};
use crate::engine::Engine;
use crate::engine::matching::is_opening;
use crate::engine::ops::append::read_messages;
use crate::engine::ops::open::{LONGEST_ID_BYTES, updated};
use crate::log::{Message, Setup};
use crate::message::json::{Raw, minify, reparse, to_raw};
use crate::message::{
    Body, BodyShape, ContentHash, Format, Split, may_have_cache_marker, prefix_hashes, strip_cache_markers,
};
use crate::models::{self, ModelName};
use crate::provider::Route;

/// Hosts put their cache markers on the fixed content and near the end, so no more messages are searched for one.
const MESSAGES_WITH_MARKERS: usize = 8;

/// All of the params but the body, checked. A fault here is the caller's, and is an error.
pub struct Destination {
    pub format: Format,
    pub route: Option<Route>,
    shape: BodyShape,
    settings: Value,
}

pub struct Request<'a> {
    pub params: &'a FitParams,
    pub body: Body<'a>,
    pub model: ModelName,
    pub setup: Setup,
    /// How many of the body's messages are part of the setup.
    pub opening: usize,
    /// For each message of the history, the hash of its content, and that of the history up to and with it.
    pub contents: Vec<ContentHash>,
    pub prefixes: Vec<u128>,
    /// What all prefix hashes of this scope and format start from.
    pub owner: String,
}

impl Destination {
    pub fn of(params: &FitParams, engine: &Engine) -> Result<Destination> {
        let route = params.url.as_deref().and_then(Route::of);
        let format = params.format.or(route.as_ref().map(|route| route.format));
        let format =
            format.ok_or_else(|| Error::invalid_param("format", "is needed, unless `url` is a model's API"))?;
        let shape = format.body_shape();
        let shape =
            shape.ok_or_else(|| Error::invalid_param("format", format!("no request has the format {format}")))?;
        match &params.model {
            Some(model) => drop(ModelName::parse(model).map_err(|problem| Error::invalid_param("model", problem))?),
            None if route.is_none() => return Err(Error::invalid_param("model", "is needed, unless `url` is given")),
            None => {}
        }
        if params.scope.as_ref().is_some_and(|scope| scope.len() > LONGEST_ID_BYTES) {
            return Err(Error::invalid_param("scope", format!("may have {LONGEST_ID_BYTES} bytes")));
        }
        let stated = OpenParams {
            context_window: Some(params.context_window),
            settings: Some(params.settings.clone()),
            ..OpenParams::default()
        };
        let settings = updated(Setup::new(format, String::new()), &stated)?.settings;
        engine.config.settings(settings.as_ref()).map_err(|problem| Error::invalid_param("settings", problem))?;
        let mut settings = settings.unwrap_or_else(|| json!({}));
        // Drafts are not shared, so each replica would pay for its own.
        if engine.shared.is_some() {
            settings["compaction"]["ahead"] = false.into();
        }
        Ok(Destination { format, route, shape, settings })
    }
}

impl<'a> Request<'a> {
    /// Fails if the body is not one that we can help with, and says why.
    pub fn read(params: &'a FitParams, json: &'a Split, to: &Destination, engine: &Engine) -> Result<Request<'a>> {
        let (format, shape) = (to.format, to.shape);
        let unusable = |problem: String| {
            Error::new(
                ErrorKind::InvalidMessage,
                format!("The body is not a request of the format {format}: {problem}."),
            )
        };
        let body = Body::of(json, format.dialect().rules().field).map_err(unusable)?;
        if let Some((field, _)) = shape.held_history.iter().find(|&&place| body.at(place).is_some()) {
            let problem = format!(
                "The provider holds this conversation's history (`{field}`), so it cannot be shortened here. Have the SDK send all messages, without `{field}`."
            );
            return Err(Error::new(ErrorKind::InvalidMessage, problem));
        }
        let model = model_of(params, &body, to).map_err(unusable)?;
        let opening = body.messages.iter().take_while(|message| is_opening(format, message)).count();

        let without_markers = |mut value: Value| {
            strip_cache_markers(&mut value);
            value
        };
        let fixed_field = |names: &[&str]| -> Result<Option<Value>> {
            let found = names.iter().find_map(|name| body.field(name).transpose()).transpose();
            Ok(found.map_err(unusable)?.map(without_markers))
        };
        let within_limits = |tokens: u64| tokens.min(u32::MAX.into());
        let windows = [params.context_window, body.number(shape.window).map(within_limits)];
        let beta_window = || models::window_with_betas(&model, beta_header(params)?);
        let setup = Setup {
            context_window: windows.into_iter().flatten().min().or_else(beta_window),
            max_output_tokens: body.number(shape.output_allowance).map(within_limits),
            system: fixed_field(shape.system)?,
            tools: fixed_field(&["tools"])?.or(fixed_field(&["functions"])?),
            opening: (opening > 0)
                .then(|| body.messages[..opening].iter().map(|json| without_markers(reparse(json))).collect()),
            settings: Some(with_defaults(to.settings.clone(), &body, opening)),
            ..Setup::new(format, model.to_string())
        };
        let owner = format!("{format} {}", params.scope.as_deref().unwrap_or_default());
        let contents = engine.content_hashes.of(body.messages[opening..].iter().copied());
        Ok(Request { params, prefixes: prefix_hashes(&owner, &contents), body, model, setup, opening, contents, owner })
    }

    pub fn history(&self) -> &[&'a RawValue] {
        &self.body.messages[self.opening..]
    }

    /// The fields that a request for a summary may copy. It must not join or start a history that the provider holds.
    pub fn fields_to_lend(&self) -> IndexMap<String, Raw> {
        let held = self.setup.format.body_shape().map_or(&[][..], |shape| shape.held_history);
        let fields = self.body.fields().filter(|(name, _)| held.iter().all(|(field, _)| field != name));
        fields.map(|(name, json)| (name.to_owned(), minify(json.to_owned()))).collect()
    }

    /// Whether a cache marker covers the history. One on the request itself stands for its last block.
    pub fn marks_messages(&self) -> bool {
        let mut newest = self.history().iter().rev().take(MESSAGES_WITH_MARKERS);
        self.body.fields().any(|(name, _)| name == "cache_control")
            || newest.any(|json| may_have_cache_marker(json.get()))
    }

    /// Whether the host has kept a summary of ours in place of its own older messages.
    pub fn opens_with_summary(&self) -> bool {
        self.history().first().is_some_and(|first| first.get().contains("<conversation-summary"))
    }

    pub fn scope(&self) -> &str {
        self.params.scope.as_deref().unwrap_or_default()
    }

    /// Reads and counts the history from its message `first` on. Cache markers are not content, and are left out.
    pub fn read_from(&self, first: usize) -> Result<Vec<Message>> {
        let numbered = self.body.messages.iter().enumerate().skip(self.opening + first);
        let numbered = numbered.map(|(index, json)| (index, as_stored(json)));
        read_messages(self.setup.format, self.setup.format.dialect().rules().field, numbered)
    }
}

fn as_stored(json: &RawValue) -> Raw {
    match may_have_cache_marker(json.get()).then(|| serde_json::from_str::<Value>(json.get())) {
        Some(Ok(mut message)) => {
            strip_cache_markers(&mut message);
            to_raw(&message)
        }
        _ => minify(json.to_owned()),
    }
}

pub fn beta_header(params: &FitParams) -> Option<&str> {
    let mut headers = params.headers.iter().flatten();
    headers.find(|(name, _)| name.eq_ignore_ascii_case("anthropic-beta")).map(|(_, value)| value.as_str())
}

fn model_of(params: &FitParams, body: &Body, to: &Destination) -> std::result::Result<ModelName, String> {
    let (None, Some(route)) = (&params.model, &to.route) else {
        return ModelName::parse(params.model.as_deref().unwrap_or_default());
    };
    let in_body = body.field("model")?.and_then(|model| model.as_str().map(str::to_owned));
    let id = in_body.or(route.model_id.clone()).ok_or("it names no model")?;
    ModelName::parse(&format!("{}/{id}", params.provider.as_ref().unwrap_or(&route.provider)))
}

/// The host cannot answer a summariser's failure, so a digest stands in. Its own markers tell how long the cache lasts.
fn with_defaults(mut settings: Value, body: &Body, opening: usize) -> Value {
    let newest = body.messages.iter().rev().take(MESSAGES_WITH_MARKERS);
    let places = body.fields().map(|(_, json)| json).chain(body.messages[..opening].iter().chain(newest).copied());
    let marked: Vec<&str> = places.map(RawValue::get).filter(|json| may_have_cache_marker(json)).collect();
    let on_request = body.fields().find(|(name, _)| *name == "cache_control").map(|(_, json)| json.get());
    if settings["cache"].is_null() {
        if marked.iter().chain(&on_request).any(|json| json.contains("\"1h\"")) {
            settings["cache"] = "1h".into();
        } else if marked.is_empty() && on_request.is_none() {
            settings["cache"] = "off".into();
        }
    }
    if settings["compaction"]["fallback"].is_null() {
        settings["compaction"]["fallback"] = "always".into();
    }
    settings
}
