//! Plays steps against the real binary, as its host.

use std::panic::Location;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::pattern::{self, shown};
use super::script::{self, Step, first_word};
use super::values::{self, Variables, as_text};
use crate::support::{Folder, Server};

/// Only a hang takes this long, however busy the machine is.
const PATIENCE_SECONDS: u64 = 60;

type Outcome<T = ()> = Result<T, String>;

pub struct Player {
    pub folder: Folder,
    pub variables: Variables,
    /// Started by the first step that needs it, so that a `config` can come before.
    server: Option<Server>,
    /// The params that `with` adds to each request.
    common_params: Value,
    /// The last request's id, until its response is read.
    awaited: Option<Value>,
    /// The response that `<` checks.
    response: Value,
    /// The answer that `always` gives, and the params of the calls that got it.
    standing_answer: Option<Value>,
    calls: Vec<Value>,
}

impl Player {
    pub fn new() -> Player {
        Player {
            folder: Folder::new(&json!({"store": {"durability": "process"}})),
            variables: Variables::new(),
            server: None,
            common_params: json!({}),
            awaited: None,
            response: Value::Null,
            standing_answer: None,
            calls: Vec::new(),
        }
    }

    /// A player for a server that the test has started in its own way.
    pub fn of(server: Server) -> Player {
        Player { folder: server.folder.clone(), server: Some(server), ..Player::new() }
    }

    pub fn set(mut self, name: &str, value: impl Into<Value>) -> Player {
        self.variables.insert(name.to_owned(), value.into());
        self
    }

    /// Plays steps that are written in a Rust test, one a line, and panics if one fails.
    #[track_caller]
    pub fn play(&mut self, text: &str) {
        let caller = Location::caller();
        let text = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let name = format!("{caller}, step");
        if let Err(failure) = self.play_to_end(&script::steps(&name, 1, &text)) {
            panic!("{failure}");
        }
    }

    /// Also fails if the server has made a request that no step expected.
    pub fn play_to_end(&mut self, steps: &[Step]) -> Outcome {
        let last = steps.last().ok_or("there are no steps")?;
        self.play_steps(steps)?;
        let is_request = |message: &&Value| message.get("method").is_some() && message.get("id").is_some();
        match self.server.iter().flat_map(|server| &server.inbox).find(is_request) {
            Some(request) => Err(format!("{}: no step expected {}", last.place, shown(request))),
            None => Ok(()),
        }
    }

    fn play_steps(&mut self, mut steps: &[Step]) -> Outcome {
        let mut sender = None;
        let at = |step: &Step, problem: String| format!("{}: {problem}", step.place);
        while let Some((step, later)) = steps.split_first() {
            // A request that no `<` checks has to succeed.
            if !matches!(step.verb.as_str(), "<" | "answer" | "notify" | "sleep" | "let")
                && let Some(sender) = sender.take()
            {
                self.expect_success().map_err(|problem| at(sender, problem))?;
            }
            if matches!(step.verb.as_str(), ">" | "await") {
                sender = Some(step);
            }
            steps = later;
            if step.verb == "repeat" {
                let end = later.iter().position(|step| step.verb == "end").ok_or(at(step, "no `end`".into()))?;
                self.repeat(step, &later[..end])?;
                steps = &later[end + 1..];
            } else {
                self.play_step(step).map_err(|problem| at(step, problem))?;
            }
        }
        sender.map_or(Ok(()), |sender| self.expect_success().map_err(|problem| at(sender, problem)))
    }

    fn repeat(&mut self, step: &Step, body: &[Step]) -> Outcome {
        let rounds = match self.read(&step.rest) {
            Ok(Value::Array(items)) => items,
            Ok(Value::Number(count)) => (1..=count.as_u64().unwrap_or(0)).map(Value::from).collect(),
            _ => Vec::new(),
        };
        if rounds.is_empty() {
            return Err(format!("{}: `repeat` takes a count or a list", step.place));
        }
        rounds.into_iter().try_for_each(|round| {
            let note = format!("\n  in the round where i is {}", shown(&round));
            self.variables.insert("i".to_owned(), round);
            self.play_steps(body).map_err(|problem| problem + &note)
        })
    }

    fn play_step(&mut self, Step { verb, rest, .. }: &Step) -> Outcome {
        let (word, after_word) = first_word(rest);
        match verb.as_str() {
            ">" => self.awaited = Some(self.send(word, after_word)?),
            "<" if word == "error" => self.expect_response("error", after_word)?,
            "<" if word.contains(['.', '/']) && !word.starts_with(['{', '[', '"']) => {
                self.expect_call(word, after_word)?
            }
            "<" => self.expect_response("result", rest)?,
            "start" => {
                let (method, params) = first_word(after_word);
                let id = self.send(method, params)?;
                self.variables.insert(word.to_owned(), id);
            }
            "await" => self.awaited = Some(self.variable(word)?),
            "notify" => self.write(json!({"method": word, "params": self.read(after_word)?})),
            "answer" => self.write(merged(json!({"id": self.variable("call")?}), self.read_answer(rest)?)),
            "always" => self.standing_answer = (word != "off").then(|| self.read_answer(rest)).transpose()?,
            "calls" => {
                let calls = std::mem::take(&mut self.calls);
                self.check(rest, &calls.into(), "calls")?
            }
            "no" => self.expect_no_call(word, after_word)?,
            "file" => {
                let text = fs::read_to_string(self.folder.path(word)).ok();
                self.check(after_word, &text.into(), word)?
            }
            "let" => drop(self.variables.insert(word.to_owned(), self.read(after_word)?)),
            "with" => self.common_params = self.read(rest)?,
            "include" => {
                let file = format!("tests/transcripts/parts/{word}.part");
                let text = fs::read_to_string(&file).map_err(|error| format!("{file}: {error}"))?;
                self.play_steps(&script::steps(&file, 1, &text))?
            }
            "config" => {
                let config = merged(json!({"store": {"durability": "process"}}), self.read(rest)?);
                fs::write(self.folder.path("config.json"), config.to_string()).unwrap();
                self.server = None;
            }
            "raw" => self.server().send_line(rest),
            "restart" => self.server = None,
            "sleep" => thread::sleep(Duration::from_millis(word.parse().map_err(|_| "`sleep` takes milliseconds")?)),
            _ => return Err(format!("there is no step `{verb}`")),
        }
        Ok(())
    }

    fn read(&self, text: &str) -> Outcome<Value> {
        values::read(text, &self.variables)
    }

    fn variable(&self, name: &str) -> Outcome<Value> {
        self.variables.get(name).cloned().ok_or(format!("nothing is called {name}"))
    }

    fn read_answer(&self, text: &str) -> Outcome<Value> {
        Ok(match first_word(text) {
            ("error", error) => json!({"error": merged(json!({"code": 1, "message": "failed"}), self.read(error)?)}),
            _ => json!({"result": self.read(text)?}),
        })
    }

    fn check(&mut self, pattern: &str, found: &Value, path: &str) -> Outcome {
        pattern::check(&self.read(pattern)?, found, path, &mut self.variables)
    }

    fn server(&mut self) -> &mut Server {
        self.server.get_or_insert_with(|| {
            Server::from_command(&self.folder, self.folder.command().args(["--log-level", "error", "serve"]))
        })
    }

    fn write(&mut self, message: Value) {
        self.server().send_line(&merged(json!({"jsonrpc": "2.0"}), message).to_string());
    }

    fn send(&mut self, method: &str, params: &str) -> Outcome<Value> {
        let method = as_text(&self.read(&format!("{method:?}"))?);
        let params = merged(self.common_params.clone(), self.read(params)?);
        Ok(self.server().send(&method, params).into())
    }

    /// Takes the first message that is `wanted` from the inbox, and waits for one if there is none.
    fn take(&mut self, what: &str, wanted: impl Fn(&Value) -> bool) -> Outcome<Value> {
        let patience = env::var("TRANSCRIPT_PATIENCE").map_or(PATIENCE_SECONDS, |seconds| seconds.parse().unwrap());
        loop {
            let server = self.server();
            if let Some(index) = server.inbox.iter().position(&wanted) {
                return Ok(server.inbox.remove(index));
            }
            let Some(message) = server.receive_within(Duration::from_secs(patience)) else {
                return Err(format!("{what} never came; what did: {}", shown(&server.inbox.clone().into())));
            };
            match self.standing_answer.clone().filter(|_| message["method"] == "summarizer.complete") {
                Some(answer) => {
                    self.write(merged(json!({"id": message["id"]}), answer));
                    self.calls.push(message["params"].clone());
                }
                None => self.server().inbox.push(message),
            }
        }
    }

    fn expect_success(&mut self) -> Outcome {
        if self.awaited.is_some() { self.response_part("result").map(drop) } else { Ok(()) }
    }

    fn expect_response(&mut self, part: &str, pattern: &str) -> Outcome {
        let found = self.response_part(part)?;
        self.check(pattern, &found, part).map_err(|problem| format!("{problem}\n  in {}", shown(&found)))
    }

    fn response_part(&mut self, part: &str) -> Outcome<Value> {
        if let Some(id) = self.awaited.take() {
            self.response = self.take("the response", |message| message["id"] == id && message["method"].is_null())?;
        }
        self.response.get(part).cloned().ok_or_else(|| format!("expected {part}, found {}", shown(&self.response)))
    }

    fn expect_call(&mut self, method: &str, pattern: &str) -> Outcome {
        let wanted = self.read(pattern)?;
        let message = self.take(method, |message| is_call(message, method, &wanted))?;
        self.variables.extend(message.get("id").map(|id| ("call".to_owned(), id.clone())));
        self.check(pattern, &message["params"], "params")
    }

    fn expect_no_call(&mut self, method: &str, pattern: &str) -> Outcome {
        let unwanted = self.read(pattern)?;
        // After a round trip, all that the server had sent is in the inbox.
        let id = self.server().send("status", json!({}));
        self.take("the response", |message| message["id"] == id)?;
        let found = self.server().inbox.iter().find(|message| is_call(message, method, &unwanted));
        found.map_or(Ok(()), |message| Err(format!("expected no {method}, found {}", shown(message))))
    }
}

/// Work in the background sends its messages in no fixed order, so they are told apart by `type` and `purpose`.
fn is_call(message: &Value, method: &str, pattern: &Value) -> bool {
    let agrees = |key: &&str| pattern.get(key).is_none_or(|wanted| *wanted == message["params"][key]);
    message["method"] == method && ["type", "purpose"].iter().all(agrees)
}

/// The fields of `base`, and over them those of `top`, if that is an object.
fn merged(base: Value, top: Value) -> Value {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => base.into_iter().chain(top).collect(),
        (_, top) => top,
    }
}
