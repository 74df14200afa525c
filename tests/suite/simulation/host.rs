//! A host that does everything that the protocol allows, in a random order.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::provider::{Model, models, read};
use super::record::{Prompt, Record, Standing};
use super::sidecar::{Script, Sidecar};
use crate::support::wire::{Reply, Tool, Wire};

pub type Outcome = Result<(), String>;
/// How often each thing happened.
pub type Counts = BTreeMap<String, u64>;
type Action = fn(&mut Host) -> Outcome;

/// With their weights.
const ACTIONS: [(&str, u32, Action); 19] = [
    ("ask", 140, Host::ask),
    ("ask about the past", 60, Host::ask_about_the_past),
    ("reply", 440, Host::reply),
    ("send", 30, Host::send),
    ("late result", 50, Host::late_result),
    ("orphan", 12, Host::orphan),
    ("odd message", 24, Host::odd_message),
    ("mark", 36, Host::mark),
    ("rewind", 18, Host::rewind),
    ("edit", 10, Host::edit),
    ("switch", 14, Host::switch),
    ("prune", 14, |host| host.make_room("prune", json!({}))),
    ("compact", 16, Host::compact),
    ("overflow", 16, Host::overflow),
    ("wait", 20, Host::wait),
    ("outage", 10, Host::outage),
    ("reset", 3, Host::reset),
    ("neighbour", 12, Host::neighbour),
    ("restart", 6, Host::restart),
];

pub struct Host {
    pub rng: Rng,
    pub wire: Wire,
    pub model: Model,
    pub sidecar: Sidecar,
    pub record: Record,
    pub counts: Counts,
    /// The last prompt, and its `tokens.total` and `budget.threshold`.
    pub prompt: Rc<Prompt>,
    pub tokens: u64,
    pub threshold: u64,
    /// Nothing has happened since that prompt was assembled.
    pub is_fresh: bool,
    /// Since then, messages have only been added in their natural order.
    pub is_calm: bool,
    /// The process that assembled it has gone.
    pub has_restarted: bool,
    /// The first entry that has not been read back yet.
    pub unverified: usize,
    /// A request whose reply has not come yet.
    in_flight: Option<(Rc<Prompt>, Model)>,
    /// The calls whose results have not come yet.
    running: Vec<Tool>,
    has_ids: bool,
}

impl Host {
    pub fn new(format: &'static str, seed: u64) -> Host {
        let mut rng = Rng::with_seed(seed);
        let ahead = seed % 8 == 7;
        let offered = ahead || rng.u8(..3) > 0;
        let script = Script { rng: rng.fork(), offered, ahead, broken: false, faults: 0, read: [].into() };
        Host {
            wire: Wire(format),
            model: rng.choice(models(format)).unwrap(),
            sidecar: Sidecar::new(script),
            record: Record::default(),
            counts: Counts::new(),
            prompt: Rc::default(),
            tokens: 0,
            threshold: 0,
            is_fresh: false,
            is_calm: true,
            has_restarted: false,
            unverified: 0,
            in_flight: None,
            running: Vec::new(),
            has_ids: !matches!(format, "gemini" | "ollama") || rng.bool(),
            rng,
        }
    }

    pub fn open(&mut self) -> Outcome {
        let fallback = if self.rng.bool() { "timeout" } else { "always" };
        let settings = json!({"compaction": {"ahead": self.sidecar.script.ahead, "fallback": fallback}});
        let mut params = self.setup();
        (params["format"], params["settings"]) = (json!(self.wire.0), settings);
        self.sidecar.call("session.open", params)?;
        let text = self.text(10);
        self.wire.system(&text).filter(|_| self.rng.bool()).map_or(Ok(()), |system| self.append(vec![system]))
    }

    /// One action or, now and then, a few with no prompt between them.
    pub fn act(&mut self) -> Outcome {
        self.sidecar.now_ms += self.rng.u64(..20_000);
        loop {
            let mut ticket = self.rng.u32(..ACTIONS.iter().map(|action| action.1).sum::<u32>());
            let drawn = ACTIONS.iter().find(|action| ticket.checked_sub(action.1).map(|rest| ticket = rest).is_none());
            let (name, _, action) = drawn.unwrap();
            self.count(name);
            action(self)?;
            if !self.chance(20) {
                return Ok(());
            }
        }
    }

    pub fn count(&mut self, what: &str) {
        *self.counts.entry(what.to_owned()).or_default() += 1;
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn text(&mut self, most_words: usize) -> String {
        let words = self.rng.usize(..=most_words);
        self.record.text(&mut self.rng, words)
    }

    fn request(&mut self) -> String {
        let words = if self.chance(2) { self.rng.usize(..9000) } else { self.rng.usize(..30) };
        self.record.request(&mut self.rng, words)
    }

    /// A call that may rewrite the prompt.
    fn change(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        (self.is_fresh, self.is_calm) = (false, false);
        self.sidecar.try_call(method, params)
    }

    fn append(&mut self, messages: Vec<Value>) -> Outcome {
        self.append_with(messages, json!({}))
    }

    /// Some hosts send their whole list each time.
    fn append_with(&mut self, messages: Vec<Value>, mut params: Value) -> Outcome {
        self.is_fresh = false;
        self.record.add(&messages, params["aborted"] == true);
        let syncs = params.as_object().unwrap().keys().all(|key| key == "usage") && self.chance(2);
        params["messages"] = if syncs { self.own_list() } else { messages.into() };
        let result = self.sidecar.call(if syncs { "session.sync" } else { "session.append" }, params)?;
        ensure!(result["lastSeq"] == self.record.log.len(), "nothing lost: the append gave {result}");
        Ok(())
    }

    fn own_list(&self) -> Value {
        self.record.log.iter().filter(|it| it.standing != Standing::Rewound).map(|it| it.message.clone()).collect()
    }

    fn ask(&mut self) -> Outcome {
        let text = self.request();
        let message = if self.chance(8) { self.wire.user_with_image(&text) } else { self.wire.user(&text) };
        self.append(vec![message])
    }

    fn ask_about_the_past(&mut self) -> Outcome {
        let text = self.record.question(&mut self.rng);
        self.append(vec![self.wire.user(&text)])
    }

    fn send(&mut self) -> Outcome {
        if !self.is_fresh {
            self.assemble_and_check()?;
        }
        self.in_flight = Some((self.prompt.clone(), self.model));
        Ok(())
    }

    fn reply(&mut self) -> Outcome {
        if self.in_flight.is_none() {
            self.send()?;
        }
        let (prompt, model) = self.in_flight.take().unwrap();
        let is_in_step = self.is_fresh && Rc::ptr_eq(&prompt, &self.prompt);
        let calls =
            (0..self.rng.choice([0, 0, 0, 1, 1, 1, 2, 4]).unwrap()).map(|_| self.new_call()).collect::<Vec<_>>();
        let text = match self.rng.u8(..100) {
            0..3 => None,
            3..6 => Some(" ".to_owned()),
            6..8 => Some(self.text(1500)),
            8..50 if !calls.is_empty() => None,
            _ => Some(self.text(60)),
        };
        // No provider answers an empty prompt, so nothing is signed on one.
        let is_empty = prompt.messages.iter().all(|message| message["role"] == "system");
        let signature = (self.chance(60) && !is_empty).then(|| self.record.signature(model, prompt.clone()));
        let mut params = json!({});
        if self.chance(70) {
            let output = text.as_ref().map_or(0, |text| text.len() / 4) + 30 * calls.len() + 10;
            let honest = prompt.words() * 8 / 5 + 14 * prompt.messages.len() as u64;
            let input = if self.chance(95) { honest } else { self.rng.choice([0, 5_000_000]).unwrap() };
            params["usage"] = json!({"input_tokens": input, "output_tokens": output});
        }
        if !is_in_step || self.chance(30) {
            (params["cursor"], params["model"]) = (prompt.cursor.clone(), json!(model.name));
        }
        let aborted = self.chance(5);
        if aborted {
            params["aborted"] = json!(true);
        }
        self.is_calm &= is_in_step && prompt.lasting == prompt.messages.len();
        let reply = Reply { signature, text, calls };
        self.append_with(self.wire.reply(&reply), params)?;
        if aborted && self.chance(80) { Ok(()) } else { self.run(reply.calls) }
    }

    fn new_call(&mut self) -> Tool {
        let number = self.record.texts.len();
        let id = match self.rng.u8(..100) {
            _ if !self.has_ids => String::new(),
            0..10 => "call_0".to_owned(),
            10..14 => format!("functions.read:{number}"),
            14..17 => format!("call_{number}_{}", "long".repeat(17)),
            17..19 => format!("call_{}_0", self.record.log.len() + self.rng.usize(..4)),
            _ => format!("c{number}"),
        };
        let most_words = if self.chance(3) { 1200 } else { 4 };
        self.record.tool_texts.insert(number);
        let text = format!("to{number}q {}", self.text(most_words));
        Tool::new(&id, self.rng.choice(["read", "edit", "bash"]).unwrap(), &text)
    }

    /// Answers a reply's calls: mostly all at once, and sometimes one by one, out of order, or only later.
    fn run(&mut self, mut calls: Vec<Tool>) -> Outcome {
        let is_orderly = self.chance(75);
        if !is_orderly {
            self.rng.shuffle(&mut calls);
            self.running.extend(calls.split_off(self.rng.usize(..=calls.len())));
            self.is_calm = false;
        }
        let results: Vec<Tool> = calls.iter().map(|call| self.result_of(call, is_orderly)).collect();
        for batch in results.chunks(self.rng.choice([1, 4, 4]).unwrap()) {
            let words = self.chance(8).then(|| self.request());
            self.is_calm &= words.is_none();
            self.append(self.wire.results(batch, words.as_deref()))?;
        }
        Ok(())
    }

    /// Only an orderly result can be told from its twin, where ids repeat or are missing.
    fn result_of(&mut self, call: &Tool, is_orderly: bool) -> Tool {
        let most_words =
            self.rng.choice([12_000, 1500, 1500, 1500].into_iter().chain([80; 26]).collect::<Vec<_>>()).unwrap();
        let tag = call.text.split(' ').next().filter(|_| is_orderly).unwrap_or_default();
        self.record.tool_texts.insert(self.record.texts.len());
        Tool { text: format!("{tag} {}", self.text(most_words)), image: self.chance(5), ..call.clone() }
    }

    fn late_result(&mut self) -> Outcome {
        self.rng.shuffle(&mut self.running);
        let calls = self.running.split_off(self.running.len().saturating_sub(self.rng.usize(1..3)));
        let results: Vec<Tool> = calls.iter().map(|call| self.result_of(call, false)).collect();
        if results.is_empty() {
            return Ok(());
        }
        let words = self.chance(20).then(|| self.request());
        self.is_calm = false;
        self.append(self.wire.results(&results, words.as_deref()))
    }

    fn orphan(&mut self) -> Outcome {
        let result = self.result_of(&Tool::new(if self.has_ids { "lost" } else { "" }, "gone", ""), false);
        self.append(self.wire.results(&[result], None))
    }

    fn odd_message(&mut self) -> Outcome {
        let text = self.text(20);
        let system = self.wire.system(&text).filter(|_| self.rng.bool());
        self.append(vec![system.unwrap_or_else(|| self.wire.user(""))])
    }

    /// Mostly a recent message, and sometimes any.
    fn some_seq(&mut self) -> usize {
        let last = self.record.log.len();
        let reach = if self.chance(25) { last } else { last.min(12) };
        last - self.rng.usize(..=reach)
    }

    fn mark(&mut self) -> Outcome {
        let (seq, standing) =
            (self.some_seq(), self.rng.choice([Standing::Pinned, Standing::Excluded, Standing::Normal]).unwrap());
        let marked = [self.record.seqs(Standing::Pinned), self.record.seqs(Standing::Excluded)].concat();
        let seq = self.rng.choice(marked).filter(|_| standing == Standing::Normal).unwrap_or(seq);
        if seq == 0 || self.record.log[seq - 1].standing == Standing::Rewound {
            Ok(())
        } else {
            self.set_mark(seq, standing)
        }
    }

    pub fn set_mark(&mut self, seq: usize, standing: Standing) -> Outcome {
        let seqs = match self.change("history.mark", json!({"seq": seq, "as": format!("{standing:?}").to_lowercase()}))
        {
            Ok(result) => serde_json::from_value::<Vec<usize>>(result["seqs"].clone()).unwrap(),
            Err(error) if standing == Standing::Pinned && error["data"]["kind"] == "doesNotFit" => return Ok(()),
            Err(error) => return Err(format!("history.mark failed: {error}")),
        };
        ensure!(seqs.contains(&seq), "a mark on #{seq} went to {seqs:?}");
        self.check_summarizer_input()?;
        seqs.into_iter().for_each(|seq| self.record.log[seq - 1].standing = standing);
        Ok(())
    }

    fn rewind(&mut self) -> Outcome {
        let to = self.some_seq();
        self.change("session.rewind", json!({"to": to})).map_err(|error| error.to_string())?;
        self.record.rewind(to);
        Ok(())
    }

    /// The user changes an earlier message, in a host that keeps its own list.
    fn edit(&mut self) -> Outcome {
        let (to, text) = (self.some_seq(), self.request());
        self.record.rewind(to);
        self.record.add(&[self.wire.user(&text)], false);
        let result =
            self.change("session.sync", json!({"messages": self.own_list()})).map_err(|error| error.to_string())?;
        ensure!(result["appended"] == 1, "a sync with one new message gave {result}");
        Ok(())
    }

    fn setup(&mut self) -> Value {
        let (window, style) = (self.rng.choice([6000, 8000, 12_000]), self.rng.choice(["brief", "thorough"]).unwrap());
        json!({"model": self.model.name, "contextWindow": window, "system": format!("Be {style}."), "recallTools": self.chance(20)})
    }

    fn switch(&mut self) -> Outcome {
        self.model = self.rng.choice(models(self.wire.0)).unwrap();
        let setup = self.setup();
        self.change("session.open", setup).map(drop).map_err(|error| error.to_string())
    }

    fn compact(&mut self) -> Outcome {
        let params = [
            json!({}),
            json!({"keepRecentTokens": 0}),
            json!({"summarizer": "digest"}),
            json!({"instructions": "tests"}),
        ];
        let params = self.rng.choice(params).unwrap();
        self.make_room("compact", params)
    }

    fn overflow(&mut self) -> Outcome {
        if !self.is_fresh || self.tokens < self.threshold / 2 {
            return Ok(());
        }
        self.note_crowding(self.tokens.min(self.threshold) * 4 / 5);
        let body =
            json!({"error": {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}});
        self.make_room("context.recover", json!({"error": {"status": 400, "body": body}}))
    }

    fn make_room(&mut self, method: &str, params: Value) -> Outcome {
        self.note_crowding(self.threshold);
        let outcome = self.change(method, params);
        self.check_summarizer_input()?;
        // A user may ask for a summary of so little that even a good one gains nothing.
        let gains_nothing = |error: &Value| method == "compact" && error["message"].to_string().contains("no smaller");
        outcome.map(drop).or_else(|error| if gains_nothing(&error) { Ok(()) } else { self.check_error(&error) })
    }

    /// Long enough for the provider's cache to expire.
    fn wait(&mut self) -> Outcome {
        self.sidecar.now_ms += 6 * 60_000;
        Ok(())
    }

    fn outage(&mut self) -> Outcome {
        self.sidecar.script.broken = self.rng.bool();
        Ok(())
    }

    fn reset(&mut self) -> Outcome {
        self.check_history(0)?;
        self.note_crowding(self.threshold);
        let result = self.change("session.reset", json!({})).map_err(|error| error.to_string())?;
        self.sidecar.session = result["sessionId"].as_str().unwrap().to_owned();
        self.record.reset();
        // The system messages that opened the old session open the new one.
        let copied = self.sidecar.call("history.get", json!({"from": 1}))?;
        copied["messages"].as_array().unwrap().iter().for_each(|it| self.record.inherit(&it["message"]));
        (self.prompt, self.in_flight, self.unverified) = (Rc::default(), None, 0);
        Ok(())
    }

    /// Another session of the same model is billed far too much, and is then told of a tiny window.
    fn neighbour(&mut self) -> Outcome {
        let measures = |status: Value| (status["tokens"].clone(), status["budget"].clone());
        let before = measures(self.sidecar.call("status", json!({}))?);
        let own = std::mem::replace(&mut self.sidecar.session, "neighbour".into());
        let settings = json!({"compaction": {"model": "digest"}});
        self.sidecar.call(
            "session.open",
            json!({"format": self.wire.0, "model": self.model.name, "contextWindow": 9000, "settings": settings}),
        )?;
        self.sidecar.call("session.rewind", json!({"to": 0}))?;
        for turn in 1..4 {
            let reply = self.wire.reply(&Reply { signature: None, text: Some("Yes.".into()), calls: Vec::new() });
            let messages = [vec![self.wire.user(&"word ".repeat(200))], reply].concat();
            self.sidecar.call(
                "session.append",
                json!({"messages": messages, "usage": {"input_tokens": 500 * turn, "output_tokens": 2}}),
            )?;
        }
        let error = json!({"status": 400, "body": "prompt is too long: 9000 tokens > 2000 maximum"});
        self.sidecar.call("context.recover", json!({"error": error}))?;
        self.sidecar.session = own;
        let after = measures(self.sidecar.call("status", json!({}))?);
        ensure!(before == after, "apart: another session changed {before:?} into {after:?}");
        Ok(())
    }

    fn restart(&mut self) -> Outcome {
        self.sidecar.restart();
        self.has_restarted = true;
        // Unless a reply names its cursor, a new process cannot know that it follows ephemeral messages, or that it is
        // not the rest of the reply before it.
        let follows_reply = self.record.log.last().is_some_and(|entry| read(&entry.message).role == "assistant");
        self.is_fresh &= !follows_reply && self.prompt.lasting == self.prompt.messages.len();
        self.check_history(0)
    }
}
