//! The OpenRPC document, generated from the method table and the Rust types.

use std::sync::Arc;

use schemars::generate::{Contract, SchemaSettings};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::errors::CODES;
use super::methods::{self, Services, Table};
use crate::api::{
    self, ErrorKind, PROTOCOL_VERSION, SessionEvent, SummarizerParams, SummarizerResult, SummarizerSendParams,
    SummarizerSendResult,
};

const DEFINITIONS: &str = "/components/schemas";

/// Builds the document that `rpc.discover` returns, and that `schemas/openrpc.json` holds.
pub fn document() -> Value {
    let mut document = Document {
        methods: Vec::new(),
        from_host: generator(Contract::Deserialize),
        to_host: generator(Contract::Serialize),
    };
    methods::fill(&mut document);
    let Document { mut methods, mut from_host, mut to_host } = document;
    let null_result = json!({"name": "result", "schema": {"type": "null"}});
    let cancel_params = json!([{"name": "id", "required": true, "schema": {"type": ["string", "number"]}}]);
    let progress_params =
        json!([{"name": "token", "required": true, "schema": {"type": "string"}}, {"name": "value", "schema": {}}]);
    // The dispatcher handles these itself, so they are not in the method table.
    methods.extend([
        json!({"name": "shutdown", "summary": "Refuses all later requests.", "params": [], "result": null_result}),
        json!({"name": "exit", "summary": "Ends the process.", "params": []}),
        json!({"name": "$/cancelRequest", "summary": "Cancels a request that is still waiting.", "params": cancel_params}),
        json!({"name": "$/progress", "summary": "Renews the deadline of a summarizer.complete or summarizer.send.", "params": progress_params}),
    ]);
    let host_methods = json!([
        {"name": "summarizer.complete", "x-params": to_host.subschema_for::<SummarizerParams>(), "result": from_host.subschema_for::<SummarizerResult>()},
        {"name": "summarizer.send", "x-params": to_host.subschema_for::<SummarizerSendParams>(), "result": from_host.subschema_for::<SummarizerSendResult>()},
        {"name": "session.event", "x-params": to_host.subschema_for::<SessionEvent>()},
    ]);
    // No params or result mention `ErrorKind`. Asking for its schema adds it to the definitions, for the clients.
    to_host.subschema_for::<ErrorKind>();
    let mut schemas: Map<String, Value> =
        from_host.take_definitions(true).into_iter().chain(to_host.take_definitions(true)).collect();
    schemas.sort_keys();
    let errors: Map<String, Value> = CODES
        .iter()
        .map(|(kind, code)| (json!(kind), code))
        .map(|(kind, code)| {
            (
                kind.as_str().unwrap_or_default().to_owned(),
                json!({"code": code, "message": kind, "data": {"kind": kind}}),
            )
        })
        .collect();
    json!({
        "openrpc": "1.3.2",
        "info": {"title": "compactd", "version": PROTOCOL_VERSION.to_string(), "license": {"name": "MIT"}},
        "methods": methods,
        "x-host-methods": host_methods,
        "components": {"schemas": schemas, "errors": errors},
    })
}

struct Document {
    methods: Vec<Value>,
    /// There is a generator for each direction, because a field with a default is optional only in what we read.
    from_host: SchemaGenerator,
    to_host: SchemaGenerator,
}

fn generator(contract: Contract) -> SchemaGenerator {
    SchemaSettings::draft07()
        .with(|settings| (settings.definitions_path, settings.contract) = (DEFINITIONS.into(), contract))
        .into_generator()
}

impl Table for Document {
    fn add<P: JsonSchema, R: JsonSchema, F: Future<Output = api::Result<R>>>(
        &mut self,
        name: &'static str,
        summary: &'static str,
        _: fn(Arc<Services>, P) -> F,
    ) {
        let params_type = self.from_host.subschema_for::<P>();
        let result_type = self.to_host.subschema_for::<R>();
        let schema = &self.from_host.definitions()[P::schema_name().as_ref()];
        let is_required = |name: &str| {
            schema["required"].as_array().is_some_and(|required| required.iter().any(|entry| entry == name))
        };
        let param =
            |(name, schema): (&String, &Value)| json!({"name": name, "required": is_required(name), "schema": schema});
        let mut params: Vec<Value> = schema["properties"].as_object().into_iter().flatten().map(param).collect();
        // OpenRPC wants the required params first.
        params.sort_by_key(|param| param["required"] == false);
        let result = json!({"name": "result", "schema": result_type});
        self.methods.push(json!({"name": name, "summary": summary, "paramStructure": "by-name", "params": params, "x-params": params_type, "result": result}));
    }
}
