//! The method table. Each row gives jsonrpsee its handler, and the OpenRPC document its entry.

use std::sync::Arc;

use jsonrpsee::RpcModule;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::errors;
use super::host::HostCalls;
use crate::api::{Error, ErrorKind, InitializeParams, InitializeResult, PROTOCOL_VERSION, Program, Result};
use crate::engine::Engine;

pub struct Services {
    pub engine: Arc<Engine>,
    pub host: Arc<HostCalls>,
}

/// Whatever is built from the table.
pub trait Table {
    fn add<P, R, F>(&mut self, name: &'static str, summary: &'static str, handler: fn(Arc<Services>, P) -> F)
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + Clone + 'static,
        F: Future<Output = Result<R>> + Send + 'static;
}

pub fn fill(table: &mut impl Table) {
    macro_rules! engine {
        ($name:literal, $operation:ident, $summary:literal) => {
            table.add($name, $summary, |services, params| async move { services.engine.$operation(params).await })
        };
    }
    table.add("initialize", "Says what the host can do. Optional.", initialize);
    engine!("session.open", open, "Creates or resumes a session, and changes its setup.");
    engine!("session.append", append, "Stores messages, all or none.");
    engine!("session.sync", sync, "Makes the stored history match the host's own list.");
    engine!("session.rewind", rewind, "Takes the messages after one out of the view.");
    engine!("session.fork", fork, "Starts a branch that shares the messages up to one.");
    engine!("session.usage", usage, "Reports the usage of the reply to a fitted request.");
    engine!("session.reset", reset, "Goes on in a new session, with a handoff note.");
    engine!("session.list", list, "Lists the stored sessions.");
    engine!("session.delete", delete, "Deletes a session and all its text.");
    engine!("session.purge", purge, "Deletes the sessions of a scope, or those that are no longer used.");
    engine!("session.import", import, "Stores an agent's transcript or an export, or what is new in it.");
    engine!("session.export", export, "Writes a session's log as JSON lines.");
    engine!("context.assemble", assemble, "Returns the next prompt, after making room if it is needed.");
    engine!("context.fit", fit, "Takes a whole request, and returns one that fits the window.");
    engine!("context.route", route, "Says whether a URL takes requests that can be fitted.");
    engine!("context.recover", recover, "Reads a provider's error, and makes room if that is the cure.");
    engine!("context.list", context_list, "Gives the prompt's size by section and by injected file.");
    engine!("context.detail", context_detail, "Shows what fills the prompt, and what to do about it.");
    engine!("context.map", context_map, "Draws what fills the prompt, as an SVG treemap.");
    engine!("compact", compact, "Replaces old history with a summary now.");
    engine!("prune", prune, "Trims or clears old tool results now.");
    engine!("status", status, "Describes a session, or the server.");
    engine!("history.get", history, "Returns stored messages as they were sent.");
    engine!("history.search", search, "Finds stored messages by plain words or an exact identifier.");
    engine!("history.mark", mark, "Keeps a message, with its call group, in the view or out of it.");
    engine!("history.tools", recall_tools, "Returns the definitions of the recall tools.");
    engine!("history.call", recall, "Answers the model's call of a recall tool.");
}

async fn initialize(services: Arc<Services>, params: InitializeParams) -> Result<InitializeResult> {
    services.host.note_capabilities(&params.capabilities.unwrap_or_default());
    tracing::debug!(client = params.client_info.map(|client| client.name), "initialized");
    let server_info = Program { name: "compactd".to_owned(), version: Some(env!("CARGO_PKG_VERSION").to_owned()) };
    Ok(InitializeResult { protocol_version: PROTOCOL_VERSION, server_info })
}

impl Table for RpcModule<Services> {
    fn add<P, R, F>(&mut self, name: &'static str, _summary: &'static str, handler: fn(Arc<Services>, P) -> F)
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + Clone + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let registered = self.register_async_method(name, move |params, services, _| {
            let params = parse_params(params.as_str().unwrap_or("{}"));
            async move { handler(services, params.map_err(errors::from_domain)?).await.map_err(errors::from_domain) }
        });
        registered.expect("each method has its own name");
    }
}

fn parse_params<P: DeserializeOwned>(json: &str) -> Result<P> {
    // Clients that have no params to send often send an empty list.
    let json = if json == "[]" { "{}" } else { json };
    if !json.starts_with('{') {
        return Err(Error::invalid_param("params", "must be an object of named params"));
    }
    // Tracking the path costs time, so it is done only to explain a failure.
    serde_json::from_str(json).map_err(|plain_error| {
        let Err(error) = serde_path_to_error::deserialize::<_, P>(&mut serde_json::Deserializer::from_str(json)) else {
            return Error::invalid_param("params", plain_error);
        };
        let problem = error.inner().to_string();
        let problem =
            crate::text::one_line(problem.rsplit_once(" at line ").map_or(&problem, |(problem, _)| problem), 400);
        let path = Some(crate::text::one_line(&error.path().to_string(), 200))
            .filter(|path| path != ".")
            .unwrap_or_else(|| "params".to_owned());
        match problem.starts_with("recursion limit") {
            true => Error::new(ErrorKind::TooLarge, format!("{path}: nested more than 127 levels deep")),
            false => Error::invalid_param(&path, problem),
        }
    })
}
