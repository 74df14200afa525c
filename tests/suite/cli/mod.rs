//! The commands for people, through the real binary.

mod agents;
mod changes;
mod config;
mod docs;
mod habits;
mod maintenance;
mod reports;
mod transcripts;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Folder, Server};

/// 2026-01-01 00:00 UTC.
const START_MS: u64 = 1_767_225_600_000;

struct Run {
    code: Option<i32>,
    out: String,
    err: String,
}

fn finish(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

/// What a command that succeeds prints.
#[track_caller]
fn ok(folder: &Folder, args: &[&str]) -> String {
    let run = finish(folder.command().args(args));
    assert_eq!(run.code, Some(0), "{args:?}: {}", run.err);
    run.out
}

#[track_caller]
fn json_of(folder: &Folder, args: &[&str]) -> Value {
    serde_json::from_str(&ok(folder, &[args, &["--json"]].concat())).unwrap()
}

/// What a command that fails says.
#[track_caller]
fn refused(folder: &Folder, args: &[&str]) -> String {
    let run = finish(folder.command().args(args));
    assert_eq!((run.code, run.out.as_str()), (Some(1), ""), "{args:?}: {}", run.err);
    run.err
}

/// Sends what Ctrl-C sends, and returns the exit status.
#[cfg(unix)]
fn interrupt(process: &mut std::process::Child) -> Option<i32> {
    finish(Command::new("sh").args(["-c", &format!("kill -INT {}", process.id())]));
    process.wait().unwrap().code()
}

/// For a snapshot that should not change with each word of a summary.
fn without_sizes(text: &str) -> String {
    regex::Regex::new(r"\d+(,\d{3})+|\d+%").unwrap().replace_all(text, "N").into_owned()
}

fn open(server: &mut Server, id: &str) {
    let tool = |name| json!({"name": name, "description": "Does one job well.", "input_schema": {"type": "object"}});
    server.call(
        "session.open",
        json!({
            "sessionId": id, "format": "anthropic", "model": "anthropic/claude-sonnet-4-5", "contextWindow": 16_000,
            "system": "You maintain a shop's billing service.", "tools": [tool("read"), tool("bash")],
            "files": [{"name": "AGENTS.md", "content": "Run the tests before each commit.\n".repeat(100)}],
            "settings": {"bootstrapMaxChars": 3000}, "nowMs": START_MS,
        }),
    );
}

/// A request, and `steps` calls with their results, of which the second is the largest.
fn work(server: &mut Server, id: &str, steps: usize) {
    let mut messages = vec![json!({"role": "user", "content": "Find out why invoices are rounded twice."})];
    for step in 0..steps {
        let (id, path) = (format!("call_{step}"), format!("src/invoice_{step}.py"));
        let name = if step % 3 == 2 { "bash" } else { "read" };
        let lines = [80, 250].get(step).unwrap_or(if steps > 100 { &1 } else { &30 });
        let content: String = (0..*lines).map(|line| format!("total_{step} = round(price * {line})\n")).collect();
        let call = json!({"type": "tool_use", "id": id, "name": name, "input": {"path": path}});
        messages.push(json!({"role": "assistant", "content": [{"type": "text", "text": "Next file."}, call]}));
        messages
            .push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": content}]}));
    }
    server.call("session.append", json!({"sessionId": id, "messages": messages, "nowMs": START_MS + 60_000}));
}

/// A running server whose store has the session `billing`.
fn billing(config: &Value) -> (Folder, Server) {
    let folder = Folder::new(config);
    let mut server = Server::from_command(&folder, folder.command().args(["serve", "--log-level", "off"]));
    open(&mut server, "billing");
    work(&mut server, "billing", 8);
    (server.folder.clone(), server)
}
