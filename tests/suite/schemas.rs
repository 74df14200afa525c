//! `schemas/` is what the Rust types generate. `UPDATE_SCHEMAS=1 cargo test schemas` writes it again.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::Server;

fn check(name: &str, generated: &Value) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(&path, format!("{generated:#}\n")).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(committed == *generated, "schemas/{name} is out of date. Run: UPDATE_SCHEMAS=1 cargo test schemas");
}

#[test]
fn the_openrpc_document_is_what_the_server_serves() {
    check("openrpc.json", &Server::new().call("rpc.discover", json!({})));
}

#[test]
fn the_config_schema_matches_the_types() {
    check("config.schema.json", &compactd::testing::config_schema());
}
