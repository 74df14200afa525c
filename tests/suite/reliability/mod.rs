//! The transport and the store under stress. `COMPACTD_LONG=1` runs the sizes that docs/reliability.md reports.

mod cliffs;
mod crashes;
mod files;
mod fuzz;
mod hosts;
mod life_cycle;
mod limits;
mod load;
mod ordering;
mod privacy;
mod processes;
mod retention;
mod stored_formats;
mod transport;
mod wire;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Folder, Server, database, memory_of, wait_until};

const SUMMARY: &str = "## Goal\nTend the orchard.\n## Constraints\nNo sprays.\n## Progress\nThe rows are pruned.\n\
                       ## Decisions\nPears first.\n## Next steps\nMulch the beds.";

fn size(quick: usize, long: usize) -> usize {
    if std::env::var_os("COMPACTD_LONG").is_some() { long } else { quick }
}

fn folder() -> Folder {
    Folder::new(&json!({"store": {"durability": "process"}}))
}

fn opening(session: &str) -> Value {
    json!({"sessionId": session, "format": "openai-chat", "model": "openai/gpt-4o", "contextWindow": 8192})
}

/// Message `number` of a made-up conversation, in which the user has the even ones.
fn note(number: usize) -> Value {
    let role = ["user", "assistant"][number % 2];
    json!({"role": role, "content": format!("note {number}: {}", "the orchard needs water and light. ".repeat(12))})
}

fn notes(numbers: std::ops::Range<usize>) -> Vec<Value> {
    numbers.map(note).collect()
}

fn appending(session: &str, messages: &[Value]) -> Value {
    json!({"sessionId": session, "messages": messages})
}

fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

/// A server whose session "s" has `length` notes.
fn serving(folder: &Folder, length: usize) -> Server {
    let mut server = Server::in_folder(folder);
    server.call("session.open", opening("s"));
    if length > 0 {
        server.call("session.append", appending("s", &notes(0..length)));
    }
    server
}

fn history(server: &mut Server, session: &str) -> Vec<Value> {
    let (mut messages, mut from) = (Vec::new(), json!(1));
    while !from.is_null() {
        let mut page = server.call("history.get", json!({"sessionId": session, "from": from}));
        messages.extend(page["messages"].as_array_mut().unwrap().iter_mut().map(|entry| entry["message"].take()));
        from = page["next"].take();
    }
    messages
}

/// The first message that is `wanted`, whether it has already arrived or not.
fn wait_for(server: &mut Server, wanted: impl Fn(&Value) -> bool) -> Value {
    loop {
        if let Some(at) = server.inbox.iter().position(&wanted) {
            return server.inbox.remove(at);
        }
        let message = server.receive();
        server.inbox.push(message);
    }
}

fn response(server: &mut Server, id: impl Into<Value>) -> Value {
    let id = id.into();
    wait_for(server, |message| message["id"] == id && message.get("method").is_none())
}

fn offer_summarizer(server: &mut Server) {
    server.call("initialize", json!({"capabilities": {"summarizer": true}}));
}

fn compacting() -> Value {
    json!({"sessionId": "s", "keepRecentTokens": 200})
}

fn summarizer_call(server: &mut Server) -> Value {
    wait_for(server, |message| message["method"] == "summarizer.complete")
}

/// Leaves a compaction of "s" waiting for the host. Returns its id, and the server's call.
fn stall(server: &mut Server) -> (u64, Value) {
    offer_summarizer(server);
    (server.send("compact", compacting()), summarizer_call(server))
}

fn answer(server: &mut Server, call: &Value, text: &str) {
    server.send_line(&json!({"jsonrpc": "2.0", "id": call["id"], "result": {"text": text}}).to_string());
}

#[track_caller]
fn exit_code(process: &mut std::process::Child) -> Option<i32> {
    wait_until(|| process.try_wait().unwrap().is_some());
    process.wait().unwrap().code()
}

#[track_caller]
fn assert_intact(folder: &Folder) {
    assert_eq!(database(folder).query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

/// `compactd serve`, started by a shell that first runs `setup`.
#[cfg(unix)]
fn serve_after(folder: &Folder, setup: &str) -> std::process::Command {
    // On macOS /bin/sh is an old Bash, whose `ulimit -f` counts blocks of 1024 bytes. The tests need POSIX's 512.
    let program = if cfg!(target_os = "macos") { "/bin/dash" } else { "/bin/sh" };
    let (plain, mut shell) = (folder.command(), std::process::Command::new(program));
    shell.env_clear().env("HOME", folder.path("")).current_dir(folder.path(""));
    shell.args(["-c", &format!(r#"{setup}; exec "$0" "$@" serve"#)]).arg(plain.get_program()).args(plain.get_args());
    shell
}

#[track_caller]
fn assert_peak_under(process: &std::process::Child, megabytes: u64) {
    let peak = memory_of(process).peak_mb;
    // A server cannot run in no memory, so a zero means that the system did not measure it.
    assert!((1..megabytes).contains(&peak), "the server took {peak} MB");
}
