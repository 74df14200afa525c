//! `session.import` and `session.export`, through the real binary.

mod again;
mod agents;
mod damage;
mod export;
mod following;
mod hook;
mod kinds;
mod large;
mod logs;

use serde_json::{Value, json};

use crate::support::Server;

const PI: &str = include_str!("fixtures/pi.jsonl");
const CLAUDE_CODE: &str = include_str!("fixtures/claude-code.jsonl");
const CODEX: &str = include_str!("fixtures/codex.jsonl");
const MESSAGES: &str = include_str!("fixtures/messages.json");
const REQUEST: &str = include_str!("fixtures/request.json");
const SAMPLE: &str = include_str!("../../../samples/double-charge.jsonl");
const FIXTURES: [&str; 5] = [PI, CLAUDE_CODE, CODEX, MESSAGES, REQUEST];

#[track_caller]
fn import(server: &mut Server, session: &str, content: &str) -> Value {
    server.call("session.import", json!({"sessionId": session, "content": content}))
}

#[track_caller]
fn refusal(server: &mut Server, params: Value) -> (String, String) {
    let error = server.try_call("session.import", params).unwrap_err();
    (error["data"]["kind"].as_str().unwrap().to_owned(), error["message"].as_str().unwrap().to_owned())
}

fn export(server: &mut Server, session: &str) -> String {
    server.call("session.export", json!({"sessionId": session}))["content"].as_str().unwrap().to_owned()
}

/// The messages that were not rewound.
fn history(server: &mut Server, session: &str) -> Vec<Value> {
    let page = server.call("history.get", json!({"sessionId": session, "from": 1}));
    page["messages"].as_array().unwrap().iter().map(|entry| entry["message"].clone()).collect()
}

/// The next prompt. The time is one at which no cache has expired, so nothing is pruned.
fn prompt(server: &mut Server, session: &str) -> Value {
    server.call("context.assemble", json!({"sessionId": session, "nowMs": 1}))
}

fn view(server: &mut Server, session: &str) -> Vec<Value> {
    prompt(server, session)["messages"].as_array().unwrap().clone()
}

fn status(server: &mut Server, session: &str) -> Value {
    server.call("status", json!({"sessionId": session}))
}

fn skipped_lines(result: &Value) -> Vec<u64> {
    let causes = result["skipped"].as_array().unwrap().iter();
    let mut lines: Vec<_> =
        causes.flat_map(|cause| cause["lines"].as_array().unwrap()).filter_map(Value::as_u64).collect();
    lines.sort();
    lines
}

fn first_lines(text: &str, count: usize) -> String {
    text.split_inclusive('\n').take(count).collect()
}
