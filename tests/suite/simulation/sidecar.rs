//! The real binary, with a fake clock and a summariser that follows a script.

use std::collections::HashSet;
use std::process::Stdio;

use fastrand::Rng;
use serde_json::{Value, json};

use super::record::tags;
use crate::support::{Folder, Server};

pub struct Sidecar {
    server: Server,
    pub session: String,
    pub now_ms: u64,
    pub script: Script,
    /// Each call with its outcome, for the report of a failure.
    pub trace: Vec<String>,
    /// When a request last failed because of the summariser, unless something has cleared that since.
    failed_at_ms: Option<u64>,
    pub was_asked_too_soon: bool,
}

pub struct Script {
    pub rng: Rng,
    /// The host offers a summariser.
    pub offered: bool,
    /// Summaries are written in the background, so one may be asked for at any time.
    pub ahead: bool,
    /// The summariser fails until this is false again.
    pub broken: bool,
    pub faults: u64,
    /// The tags that it has been given to read.
    pub read: HashSet<usize>,
}

impl Sidecar {
    pub fn new(script: Script) -> Sidecar {
        let server = start(&Folder::new(&json!({"store": {"durability": "process"}})), script.offered);
        Sidecar {
            server,
            session: "s".into(),
            now_ms: 1_800_000_000_000,
            script,
            trace: Vec::new(),
            failed_at_ms: None,
            was_asked_too_soon: false,
        }
    }

    pub fn folder(&self) -> &Folder {
        &self.server.folder
    }

    /// A process that is killed while it writes a summary holds up the next for seconds, so that one is asked to go.
    pub fn restart(&mut self) {
        self.trace.push("restart".into());
        if self.script.ahead {
            drop(self.server.process.stdin.take());
        } else {
            self.server.process.kill().unwrap();
        }
        self.server.process.wait().unwrap();
        self.server = start(&self.folder().clone(), self.script.offered);
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.try_call(method, params).map_err(|error| format!("{method} failed: {error}"))
    }

    pub fn try_call(&mut self, method: &str, mut params: Value) -> Result<Value, Value> {
        self.trace.push(format!("→ {method} {}", brief(&params)));
        (params["sessionId"], params["nowMs"]) = (json!(self.session), json!(self.now_ms));
        let id = self.server.send(method, params);
        let faults_before = self.script.faults;
        let is_automatic = ["context.assemble", "context.recover"].contains(&method);
        // The user may compact at any time. A new setup or session, or a summary that is void, starts afresh.
        if !is_automatic && !["session.append", "status", "history.get"].contains(&method) {
            self.failed_at_ms = None;
        }
        loop {
            let mut message = self.server.receive();
            if message["method"] == "summarizer.complete" {
                self.was_asked_too_soon |=
                    !self.script.ahead && self.failed_at_ms.is_some_and(|time| self.now_ms < time + 30_000);
                self.summarize(&message, id);
            } else if message["id"] == id {
                let outcome = message.get_mut("result").map(Value::take).ok_or_else(|| message["error"].take());
                self.trace.push(format!(
                    "  ← {}",
                    brief(outcome.as_ref().map_or_else(|error| error, |it| it.get("events").unwrap_or(it)))
                ));
                let says_it_failed =
                    |text: &Value| text.as_str().is_some_and(|text| text.starts_with("The summariser"));
                let has_failed = outcome.as_ref().map_or_else(
                    |error| says_it_failed(&error["message"]),
                    |result| says_it_failed(&result["warnings"][0]),
                );
                if is_automatic && has_failed && self.script.faults > faults_before {
                    self.failed_at_ms = Some(self.now_ms);
                }
                return outcome;
            }
        }
    }

    /// A good summary repeats the newest tags that it read, as a real one would repeat facts.
    fn summarize(&mut self, call: &Value, waiting_request: u64) {
        let script = &mut self.script;
        let read: Vec<usize> = tags(call["params"]["prompt"].as_str().unwrap(), "mk").map(|(tag, _)| tag).collect();
        script.read.extend(&read);
        let facts: Vec<String> = read.iter().rev().take(6).chain(read.first()).map(|tag| format!("mk{tag}q")).collect();
        let headings = call["params"]["system"].as_str().unwrap().lines().filter(|line| line.starts_with("## "));
        let text = format!("{}\nThe work dealt with {}.", headings.collect::<Vec<_>>().join("\n"), facts.join(", "));
        let error =
            |status: u16| ("error", json!({"code": 1, "message": "no", "data": {"status": status, "body": "no"}}));
        let fault = (script.broken || script.rng.u8(..100) < 8).then(|| script.rng.u8(u8::from(script.ahead)..8));
        script.faults += u64::from(fault.is_some());
        self.trace.push(format!("  summariser: fault {fault:?}"));
        let (key, body) = match fault {
            None => ("result", json!({"text": text})),
            Some(0) => {
                let cancel = json!({"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": waiting_request}});
                return self.server.send_line(&cancel.to_string());
            }
            Some(1) => error(504),
            Some(2) => error(401),
            Some(3) => ("result", json!({"text": ""})),
            Some(4) => ("result", json!({"text": text, "stopReason": "length"})),
            Some(5) => ("result", json!({"text": "I'm sorry, I cannot help with that."})),
            Some(6) => ("result", json!({"text": text + &" and more".repeat(3000)})),
            Some(_) => ("result", json!({"txt": 1})),
        };
        self.server.send_line(&json!({"jsonrpc": "2.0", "id": call["id"], key: body}).to_string());
    }
}

fn start(folder: &Folder, offers_summarizer: bool) -> Server {
    let mut server = Server::from_command(folder, folder.command().arg("serve").stderr(Stdio::null()));
    server.call("initialize", json!({"capabilities": {"summarizer": offers_summarizer}}));
    server
}

/// JSON with its long strings cut.
pub fn brief(value: &Value) -> String {
    let joined = |pieces: Vec<String>| pieces.join(",");
    match value {
        Value::String(text) if text.len() > 70 => format!("{:?}…{}", &text[..text.floor_char_boundary(40)], text.len()),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(brief).collect())),
        Value::Object(fields) => {
            format!("{{{}}}", joined(fields.iter().map(|(key, it)| format!("{key}:{}", brief(it))).collect()))
        }
        other => other.to_string(),
    }
}
