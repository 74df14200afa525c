//! A framework that knows nothing of compactd, and sends each whole request through `context.fit`.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::host::Outcome;
use super::provider::{Block, Model, accepts, models, read};
use super::record::tags;
use super::{listing, setting};
use crate::support::wire::{Reply, Tool, Wire};
use crate::support::{Folder, Server};

const WINDOW: u64 = 6000;
const MOST_CONVERSATIONS: usize = 4;
const SUMMARY: &str =
    "## Goal\nHelp.\n## Constraints\nNone\n## Progress\nSome.\n## Decisions\nNone\n## Next steps\nGo on.";

#[derive(Clone, Default)]
pub struct Conversation {
    messages: Vec<Value>,
    /// The tags of every message that it has had.
    tags: HashSet<usize>,
    /// The tag of the user's newest message.
    request: usize,
    /// The host keeps what it was given in place of its originals.
    keeps_output: bool,
}

/// The prompt that a reply was signed for, and whether its conversation was stored then.
struct Signed {
    system: String,
    prompt: Vec<Value>,
    was_stored: bool,
}

pub struct Framework {
    rng: Rng,
    wire: Wire,
    model: Model,
    system: String,
    last_tag: usize,
    signatures: HashMap<String, Signed>,
    pub summaries: u64,
    /// The last result, and the history in its request.
    pub result: Value,
    pub prompt: Vec<Value>,
}

impl Framework {
    pub fn new(format: &'static str, seed: u64) -> Framework {
        Framework {
            rng: Rng::with_seed(seed),
            wire: Wire(format),
            // The last model of a format is the strictest.
            model: *models(format).last().unwrap(),
            system: "Be brief.".into(),
            last_tag: 0,
            signatures: HashMap::new(),
            summaries: 0,
            result: Value::Null,
            prompt: Vec::new(),
        }
    }

    /// Asks if it is the user's turn, sends the request, and adds the reply with its results.
    pub fn turn(&mut self, server: &mut Server, conversation: &mut Conversation) -> Outcome {
        if conversation.messages.last().is_none_or(|last| read(last).role == "assistant") {
            self.ask(conversation);
        }
        self.send(server, conversation)?;
        if conversation.keeps_output {
            conversation.messages = self.prompt.clone();
        }
        let signature = format!("sig{}", self.signatures.len());
        let was_stored = self.result["sessionId"].is_string();
        self.signatures
            .insert(signature.clone(), Signed { system: self.system.clone(), prompt: self.prompt.clone(), was_stored });
        let mut calls = Vec::new();
        for _ in 0..self.rng.usize(..3) {
            let words = if self.rng.u8(..12) == 0 { 2500 } else { 200 };
            let result = self.text(conversation, words);
            calls.push((Tool::new(&format!("call_{}", self.last_tag), "read", "notes"), result));
        }
        let results: Vec<Tool> = calls.iter().map(|(call, text)| Tool::new(&call.id, "read", text)).collect();
        let calls = calls.into_iter().map(|(call, _)| call).collect();
        let reply = Reply { signature: Some(signature), text: Some(self.text(conversation, 120)), calls };
        conversation.messages.extend(self.wire.reply(&reply));
        if !results.is_empty() {
            conversation.messages.extend(self.wire.results(&results, None));
        }
        Ok(())
    }

    fn ask(&mut self, conversation: &mut Conversation) {
        let text = self.text(conversation, 20);
        conversation.messages.push(self.wire.user(&text));
        conversation.request = self.last_tag;
    }

    fn text(&mut self, conversation: &mut Conversation, most_words: usize) -> String {
        self.last_tag += 1;
        conversation.tags.insert(self.last_tag);
        format!("mk{}q {}", self.last_tag, "some words ".repeat(self.rng.usize(most_words / 4..most_words / 2)))
    }

    pub fn params(&self, conversation: &Conversation) -> Value {
        let (system, messages) = (&self.system, &conversation.messages);
        let request = match self.wire.0 {
            "anthropic" => json!({"system": system, "messages": messages}),
            "openai-responses" => json!({"instructions": system, "input": messages}),
            "gemini" => json!({"systemInstruction": {"parts": [{"text": system}]}, "contents": messages}),
            _ => json!({"messages": ([&[json!({"role": "system", "content": system})], &messages[..]].concat())}),
        };
        let settings = json!({"compaction": {"ahead": false}});
        json!({"format": self.wire.0, "model": self.model.name, "contextWindow": WINDOW, "settings": settings, "request": request})
    }

    fn send(&mut self, server: &mut Server, conversation: &Conversation) -> Outcome {
        let id = server.send("context.fit", self.params(conversation));
        self.result = loop {
            let mut message = server.receive();
            if message["method"] == "summarizer.complete" {
                self.summaries += 1;
                answer_with_summary(server, &message);
            } else if message["id"] == id {
                ensure!(message["error"].is_null(), "context.fit failed: {}", message["error"]);
                break message["result"].take();
            }
        };
        let request = &self.result["request"];
        let list = ["messages", "input", "contents"].iter().find_map(|field| request[field].as_array()).unwrap();
        self.prompt = list.iter().filter(|message| message["role"] != "system").cloned().collect();
        self.check(conversation)
    }

    fn check(&self, conversation: &Conversation) -> Outcome {
        let (result, shown) = (&self.result, self.result["request"].to_string());
        let (tokens, threshold) = (result["tokens"]["total"].as_u64(), result["budget"]["threshold"].as_u64());
        ensure!(tokens.is_some() && tokens <= threshold, "the request does not fit: {}", result["warnings"]);
        accepts(self.wire.0, self.model, &self.prompt)?;
        ensure!(shown.matches(&self.system).count() == 1, "the system prompt is not this request's, once");
        ensure!(shown.matches("<conversation-summary").count() <= 1, "there is a summary inside a summary");
        let seen: HashSet<usize> = tags(&shown, "mk").map(|(tag, _)| tag).collect();
        ensure!(seen.contains(&conversation.request), "the user's request mk{}q is lost", conversation.request);
        ensure!(
            seen.is_subset(&conversation.tags),
            "it has another's words: {:?}",
            seen.difference(&conversation.tags)
        );
        for (index, message) in self.prompt.iter().enumerate().filter(|_| self.model.binds) {
            for block in read(message).blocks {
                let Block::Reasoning(signature) = block else { continue };
                let signed = &self.signatures[signature];
                ensure!(
                    signed.prompt == self.prompt[..index],
                    "{signature} follows other messages than it was made for"
                );
                // Before a conversation is stored, a changed system prompt is between the host and its provider.
                let is_ours = signed.was_stored && result["sessionId"].is_string();
                ensure!(!is_ours || signed.system == self.system, "{signature} was made for another system prompt");
            }
        }
        Ok(())
    }

    /// One of the things that frameworks do between requests.
    fn meddle(&mut self, server: &mut Server, conversations: &mut Vec<Conversation>) {
        let chosen = conversations[self.rng.usize(..conversations.len())].clone();
        match self.rng.u8(..100) {
            0..6 => self.system = format!("Be brief. It is minute {}.", self.last_tag),
            6..9 => *server = start(&server.folder.clone()),
            // A subagent or a regenerated reply goes on from the same messages.
            9..15 => conversations.push(chosen),
            15..20 if !chosen.keeps_output => conversations.push(self.before_an_edit(chosen)),
            20..23 => conversations.push(Conversation { keeps_output: true, ..chosen }),
            23..25 => conversations.push(Conversation::default()),
            _ => {}
        }
        if conversations.len() > MOST_CONVERSATIONS {
            conversations.remove(self.rng.usize(..MOST_CONVERSATIONS));
        }
    }

    /// The conversation as it was before one of the user's messages.
    fn before_an_edit(&mut self, mut conversation: Conversation) -> Conversation {
        let is_request = |message: &Value| {
            let turn = read(message);
            turn.role == "user" && matches!(turn.blocks[0], Block::Text(_))
        };
        let requests: Vec<usize> =
            (0..conversation.messages.len()).filter(|&at| is_request(&conversation.messages[at])).collect();
        conversation.messages.truncate(self.rng.choice(requests).unwrap_or(0));
        conversation.tags = tags(&json!(conversation.messages).to_string(), "mk").map(|(tag, _)| tag).collect();
        conversation
    }
}

pub fn answer_with_summary(server: &mut Server, call: &Value) {
    server.send_line(&json!({"jsonrpc": "2.0", "id": call["id"], "result": {"text": SUMMARY}}).to_string());
}

pub fn start(folder: &Folder) -> Server {
    let mut server = Server::in_folder(folder);
    server.call("initialize", json!({"capabilities": {"summarizer": true}}));
    server
}

#[test]
fn every_request_of_a_framework_keeps_the_promises() {
    let formats = ["anthropic", "openai-responses", "openai-chat", "gemini", "ollama"];
    for (format, seed) in formats.into_iter().zip(setting("SIMULATION_SEED", 8000)..) {
        let mut server = start(&Folder::new(&json!({"store": {"durability": "process"}})));
        let (mut framework, mut conversations) = (Framework::new(format, seed), vec![Conversation::default()]);
        for step in 1..=setting("SIMULATION_STEPS", 150) {
            framework.meddle(&mut server, &mut conversations);
            let chosen = framework.rng.usize(..conversations.len());
            if let Err(problem) = framework.turn(&mut server, &mut conversations[chosen]) {
                panic!("{format}, seed {seed}, step {step}: {problem}\n{}", listing(&json!(framework.prompt)));
            }
        }
        assert!(framework.summaries > 0, "{format} was never compacted");
    }
}

#[test]
fn processes_that_are_asked_at_once_each_answer_for_their_own_request() {
    let folder = Folder::new(&json!({"store": {"durability": "process"}}));
    let mut servers = [Server::in_folder(&folder), Server::in_folder(&folder)];
    let mut framework = Framework::new("anthropic", 8100);
    let mut shared_start = Conversation::default();
    for _ in 0..30 {
        framework.turn(&mut servers[0], &mut shared_start).unwrap();
    }
    let words = |round, subagent| format!("Round {round} is for subagent {subagent}.");
    for round in 0..20 {
        shared_start.messages.extend(framework.wire.answer("Ready."));
        for subagent in 0..6 {
            let mut own = shared_start.clone();
            own.messages.push(framework.wire.user(&words(round, subagent)));
            let request =
                json!({"jsonrpc": "2.0", "id": subagent, "method": "context.fit", "params": framework.params(&own)});
            servers[subagent % 2].send_line(&request.to_string());
        }
        for server in &mut servers {
            let answers = std::iter::repeat_with(|| server.receive()).filter(|message| message["method"].is_null());
            for answer in answers.take(3) {
                let shown = answer["result"]["request"].to_string();
                let seen: Vec<usize> = (0..6).filter(|&subagent| shown.contains(&words(round, subagent))).collect();
                assert_eq!((json!(seen), &answer["result"]["warnings"]), (json!([answer["id"]]), &json!([])));
            }
        }
        shared_start.messages.push(framework.wire.user("Go on."));
    }
}
