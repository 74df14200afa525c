//! What must hold after every step. Each message starts with the name of the promise that was broken.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use compactd::testing::{Config, Engine, ModelClient, SessionEvent};
use serde_json::{Value, json};

use super::host::{Host, Outcome};
use super::provider::{self, Block, read};
use super::record::{Prompt, Standing, tags};

const CANCELLED: i64 = -32800;
const EPHEMERAL: &str = "It is Tuesday.";

impl Host {
    pub fn assemble_and_check(&mut self) -> Outcome {
        let mut params = json!({"since": self.prompt.cursor});
        let ephemeral = Vec::from_iter(self.chance(4).then(|| self.wire.user(EPHEMERAL)));
        if !ephemeral.is_empty() {
            params["ephemeral"] = json!(ephemeral);
        }
        let result = self.assemble(&params)?;
        let (keep, new) = (result["keep"].as_u64().unwrap() as usize, result["messages"].as_array().unwrap());
        ensure!(keep <= self.prompt.lasting, "deltas: told to keep {keep} of {} messages", self.prompt.lasting);
        let marked = [&self.prompt.marked[..keep], new].concat();
        let ends_with_ephemeral = marked.last().is_some_and(|last| last.to_string().contains(EPHEMERAL));
        ensure!(ends_with_ephemeral != ephemeral.is_empty(), "deltas: the ephemeral message is not last");
        let request = result.get("request").unwrap_or(&self.prompt.request).clone();
        let text = serde_json::to_string(&(&request, &marked)).unwrap();
        let messages: Vec<Value> = marked.iter().map(provider::without_markers).collect();
        let passing = messages.iter().rev().take_while(|message| is_passing(message)).count();
        let lasting = messages.len() - if self.ends_with_joined(&messages) { 1 } else { passing };
        let prompt = Prompt { lasting, messages, marked, request, cursor: result["cursor"].clone(), text };
        let before = std::mem::replace(&mut self.prompt, Rc::new(prompt));
        (self.tokens, self.threshold) = (number(&result["tokens"]["total"]), number(&result["budget"]["threshold"]));
        self.note_crowding(self.threshold);

        let mut places: HashMap<usize, Vec<usize>> = HashMap::new();
        tags(&self.prompt.text, "mk").for_each(|(tag, at)| places.entry(tag).or_default().push(at));
        let is_whole = |tag: &usize, at: &usize| self.prompt.text[*at..].starts_with(&self.record.texts[*tag]);
        let whole =
            places.iter().filter(|(tag, all)| all.iter().any(|at| is_whole(tag, at))).map(|(tag, _)| *tag).collect();

        self.check_fits(&result)?;
        provider::accepts(self.wire.0, self.model, &self.prompt.messages)
            .map_err(|problem| format!("valid: {problem}"))?;
        self.check_reasoning(&whole)?;
        let leaked = self.record.hidden().into_iter().filter(|tag| places.contains_key(tag)).min();
        ensure!(leaked.is_none(), "hidden: the prompt has mk{}q", leaked.unwrap());
        self.check_recalled()?;
        self.check_history(self.unverified)?;
        self.check_handles(&whole)?;
        self.check_requests(&whole)?;
        self.check_growth(&before, &result)?;
        self.check_cache()?;
        self.check_rebuilt(params, &result)?;
        (self.is_fresh, self.is_calm, self.has_restarted) = (true, true, false);
        Ok(())
    }

    /// Whether the ephemeral message was joined to the last stored one.
    fn ends_with_joined(&self, messages: &[Value]) -> bool {
        messages.last().is_some_and(|last| last.to_string().contains(EPHEMERAL) && *last != self.wire.user(EPHEMERAL))
    }

    /// After an error that has its reason, the host removes the reason and tries again.
    fn assemble(&mut self, params: &Value) -> Result<Value, String> {
        for _ in 0..20 {
            let outcome = self.sidecar.try_call("context.assemble", params.clone());
            self.check_summarizer_input()?;
            let Err(error) = outcome else { return Ok(outcome.unwrap()) };
            self.check_error(&error)?;
            self.note_crowding(self.threshold);
            self.sidecar.script.broken = false;
            if error["data"]["kind"] == "summarizerFailed" {
                // A summariser that has failed is left alone for up to a quarter of an hour.
                self.sidecar.now_ms += 15 * 60_000;
            }
            if error["data"]["kind"] == "doesNotFit" {
                self.set_mark(self.record.seqs(Standing::Pinned)[0], Standing::Normal)?;
            }
        }
        Err("fits: no prompt after 20 tries".into())
    }

    /// Only pins may keep a prompt from fitting, and only a summariser that failed may be blamed.
    pub fn check_error(&mut self, error: &Value) -> Outcome {
        let kind =
            if error["code"] == CANCELLED { "cancelled" } else { error["data"]["kind"].as_str().unwrap_or_default() };
        let has_reason = match kind {
            "cancelled" | "summarizerFailed" => self.sidecar.script.faults > 0,
            "doesNotFit" => !self.record.seqs(Standing::Pinned).is_empty(),
            _ => false,
        };
        ensure!(has_reason, "fits: an error with no reason: {error}");
        self.count(&format!("error: {kind}"));
        Ok(())
    }

    fn check_fits(&self, result: &Value) -> Outcome {
        let (tokens, window, words) = (self.tokens, number(&result["budget"]["window"]), self.prompt.words());
        ensure!(self.threshold <= window - window / 4, "fits: the threshold is {} of {window}", self.threshold);
        ensure!(tokens <= self.threshold || result["warnings"][0].is_string(), "fits: {tokens} tokens, and no warning");
        ensure!(tokens <= window - window / 8, "fits: {tokens} tokens of {window} leave no room for the output");
        ensure!(words * 3 / 4 <= tokens, "fits: {words} words were counted as {tokens} tokens");
        let has_excuse = self.sidecar.script.faults > 0
            || !self.record.seqs(Standing::Pinned).is_empty()
            || self.blames_unfinished_calls(&result["warnings"][0]);
        ensure!(tokens <= self.threshold || has_excuse, "fits: {tokens} tokens, although room could have been made");
        Ok(())
    }

    /// The arguments of a call are shortened only once it has a result, so a large one that is still running has to stay.
    fn blames_unfinished_calls(&self, warning: &Value) -> bool {
        let has_calls = |message| read(message).blocks.iter().any(|block| matches!(block, Block::Call(_)));
        let is_blamed = warning.to_string().contains(&format!("One message, #{},", self.record.log.len()));
        is_blamed && self.record.log.last().is_some_and(|newest| has_calls(&newest.message))
    }

    fn check_reasoning(&mut self, present: &HashSet<usize>) -> Outcome {
        let prompt = &self.prompt;
        for (index, message) in prompt.messages.iter().enumerate() {
            for block in read(message).blocks {
                let Block::Reasoning(signature) = block else { continue };
                let (tag, _) = tags(signature, "mk").next().ok_or("valid: a signature was damaged")?;
                let signed = &self.record.signatures[&tag];
                ensure!(signed.model.vendor == self.model.vendor, "valid: {signature} is another vendor's signature");
                let made_on = &signed.made_on;
                let same_fields = ["system", "instructions", "systemPrompt", "tools"]
                    .iter()
                    .all(|key| made_on.request[key] == prompt.request[key]);
                // Where the provider demands a user's turn first, an empty prompt could never have been sent.
                let stands = made_on.lasting == 0 || (same_fields && made_on.messages == prompt.messages[..index]);
                ensure!(
                    !self.model.binds || stands,
                    "valid: signature {signature} is not on the prefix that it was made on"
                );
            }
        }
        for entry in self.record.log.iter().filter(|entry| entry.is_shown() && !entry.aborted) {
            let (signatures, texts): (Vec<usize>, Vec<usize>) =
                entry.tags.iter().partition(|tag| self.record.texts[**tag].is_empty());
            let is_live = |tag: &usize| {
                present.contains(tag)
                    && prompt
                        .messages
                        .iter()
                        .any(|it| it["role"] == "model" && it.to_string().contains(&self.record.texts[*tag]))
            };
            if let Some(tag) = signatures.first().filter(|tag| self.wire.0 == "gemini" && !present.contains(tag)) {
                ensure!(!texts.first().is_some_and(is_live), "valid: Gemini's signature mk{tag}q is gone");
            }
        }
        Ok(())
    }

    fn check_recalled(&mut self) -> Outcome {
        let prompt = self.prompt.clone();
        for rest in prompt.text.split("<recalled>").skip(1) {
            let (passages, _) = rest.split_once("</recalled>").ok_or("recall: the passages are not closed")?;
            let from_tool = tags(passages, "mk").map(|(tag, _)| tag).find(|tag| self.record.tool_texts.contains(tag));
            ensure!(from_tool.is_none(), "recall: mk{}q is a call or a result", from_tool.unwrap());
            self.count("recalled passages in a prompt");
        }
        Ok(())
    }

    /// The tags that the summariser has read since the last check.
    pub fn check_summarizer_input(&mut self) -> Outcome {
        ensure!(!self.sidecar.was_asked_too_soon, "thrifty: the summariser was asked again right after it had failed");
        let read = std::mem::take(&mut self.sidecar.script.read);
        // A call from the background may have been on its way before the message was hidden.
        if read.is_empty() || self.sidecar.script.ahead {
            return Ok(());
        }
        let leaked = self.record.hidden().intersection(&read).min().copied();
        ensure!(leaked.is_none(), "hidden: the summariser read mk{}q", leaked.unwrap());
        Ok(())
    }

    /// The log from entry `first` on is what was sent, byte for byte.
    pub fn check_history(&mut self, mut first: usize) -> Outcome {
        while first < self.record.log.len() {
            let page = self.peek("history.get", json!({"from": first + 1, "includeRewound": true}))?;
            ensure!(page["messages"][0].is_object(), "nothing lost: the log ends before #{}", first + 1);
            for stored in page["messages"].as_array().unwrap() {
                let entry = &mut self.record.log[first];
                first += 1;
                // A late result is pinned with its call.
                if stored["state"] == "pinned" && entry.standing == Standing::Normal {
                    entry.standing = Standing::Pinned;
                }
                let (sent, kept) = (entry.message.to_string(), stored["message"].to_string());
                ensure!(stored["seq"] == first && sent == kept, "nothing lost: #{first} has changed");
                let is_hidden = stored["state"] == "rewound" || stored["state"] == "excluded";
                ensure!(is_hidden != entry.is_shown(), "nothing lost: #{first} is {}", stored["state"]);
            }
        }
        self.unverified = first;
        Ok(())
    }

    /// Each text is in the prompt whole, has a handle there, or is behind the summary. What is behind it is let go.
    fn check_handles(&mut self, whole: &HashSet<usize>) -> Outcome {
        let handle = |after: &str| after[..after.bytes().take_while(u8::is_ascii_digit).count()].parse::<usize>().ok();
        let handles: HashSet<usize> = self.prompt.text.split('#').skip(1).filter_map(handle).collect();
        let mut newest_missing = 0;
        for (entry, seq) in self.record.log.iter().zip(1..).filter(|(entry, _)| entry.is_shown() && !entry.aborted) {
            if entry.tags.iter().any(|tag| !self.record.texts[*tag].is_empty() && !whole.contains(tag)) {
                ensure!(
                    entry.standing != Standing::Pinned,
                    "nothing lost: #{seq} is pinned, and not in the prompt whole"
                );
                newest_missing = if handles.contains(&seq) { newest_missing } else { seq };
            }
        }
        if newest_missing > 0 {
            let stored = self.peek("history.get", json!({"from": newest_missing, "to": newest_missing}))?;
            let is_summarised =
                stored["messages"][0]["state"] == "compacted" && self.prompt.text.contains("<conversation-summary");
            ensure!(is_summarised, "nothing lost: #{newest_missing} left the prompt, and has no handle");
        }
        let may_be_live = self.record.log.iter().zip(1..).filter(|&(entry, seq)| {
            entry.is_shown()
                && (seq > newest_missing
                    || entry.standing != Standing::Normal
                    || entry.message["role"] != "assistant" && entry.tags.iter().any(|tag| whole.contains(tag)))
        });
        let (most, live) = (may_be_live.count() as u64 + 8, number(&self.peek("status", json!({}))?["liveMessages"]));
        ensure!(live <= most, "flat: {live} messages are live, and the prompt accounts for {most}");
        Ok(())
    }

    /// Open requests have a third of the room below `threshold`. This errs on the side of crowding.
    pub fn note_crowding(&mut self, threshold: u64) {
        let record = &mut self.record;
        let tokens = |tag: &usize| record.texts[*tag].len() as u64 / 2 + 40;
        let pins = record.log.iter().filter(|entry| entry.standing == Standing::Pinned);
        let pinned: u64 = pins
            .map(|entry| entry.message.to_string())
            .map(|it| it.len() as u64 / 2 + if it.contains("iVBOR") { 1200 } else { 0 })
            .sum();
        let open = record.open_requests();
        if open.iter().map(tokens).sum::<u64>() > threshold.min(4500).saturating_sub(pinned + 1200) / 3 {
            record.crowded.extend(open);
        }
    }

    fn check_requests(&mut self, whole: &HashSet<usize>) -> Outcome {
        for tag in self.record.open_requests() {
            ensure!(
                whole.contains(&tag) || self.record.crowded.contains(&tag),
                "work goes on: request mk{tag}q is not whole"
            );
            self.count(if whole.contains(&tag) { "open request: whole" } else { "open request: crowded" });
        }
        Ok(())
    }

    fn check_growth(&mut self, before: &Prompt, result: &Value) -> Outcome {
        let events = result["events"].as_array().unwrap();
        let unmarked = |prompt: &Prompt| provider::without_markers(&prompt.request);
        let first_marked = [before, &self.prompt].map(|prompt| prompt.marked.iter().position(provider::has_marker));
        let is_joined = self.ends_with_joined(&self.prompt.messages);
        let lasting = before.lasting.min(if is_joined { self.prompt.lasting } else { usize::MAX });
        let may_resend_from = first_marked.into_iter().flatten().fold(lasting, usize::min);
        let grew = number(&result["keep"]) as usize >= may_resend_from
            && self.prompt.messages.starts_with(&before.messages[..lasting])
            && unmarked(before) == unmarked(&self.prompt);
        ensure!(
            grew || !events.is_empty() || before.cursor.is_null() || self.record.log.is_empty(),
            "stable: the prompt changed, and no event says so"
        );
        for event in events {
            let cause = event.get("cause").unwrap_or(&event["type"]).as_str().unwrap();
            let makes_room = ["compaction", "prune", "cap"].contains(&cause);
            // A new process knows neither that a result is late for the last prompt, nor that a reply answers it.
            let is_excused = match cause {
                "other" => self.has_restarted && !self.is_calm,
                "staleReply" => self.has_restarted || !self.is_calm,
                _ => !self.is_calm,
            };
            ensure!(makes_room || is_excused, "stable: nothing explains the rewrite {cause:?}");
            self.count(&format!("event: {cause}"));
        }
        Ok(())
    }

    /// Claude caches only up to a marker, so one has to be on the last message that will be sent again.
    fn check_cache(&self) -> Outcome {
        let prompt = &self.prompt;
        let markers = provider::MARKERS.iter().map(|key| prompt.text.matches(key).count()).sum::<usize>();
        ensure!(markers <= 4, "valid: {markers} cache markers");
        let carries_markers = ["anthropic", "openai-chat", "ai-sdk"].contains(&self.wire.0);
        let Some(last) =
            prompt.marked[..prompt.lasting].last().filter(|_| self.model.vendor == "anthropic" && carries_markers)
        else {
            return Ok(());
        };
        let says_something = |block: &Block| {
            matches!(block, Block::Result(_)) || matches!(block, Block::Text(text) if !text.trim().is_empty())
        };
        let could_carry =
            last["role"] != "system" && read(&provider::without_markers(last)).blocks.iter().any(says_something);
        let is_last = prompt.lasting == prompt.messages.len();
        let is_cached = provider::has_marker(last) || (prompt.request["cache_control"].is_object() && is_last);
        ensure!(is_cached || !could_carry, "thrifty: the end of the prompt is not cached");
        Ok(())
    }

    /// A new engine, which has only the log, gives the prompt that the deltas added up to.
    fn check_rebuilt(&self, mut params: Value, result: &Value) -> Outcome {
        // It must only look: no threshold makes it compact, and at time 0 no cache has expired.
        params["sessionId"] = json!(self.sidecar.session);
        (params["since"], params["tokenBudget"], params["nowMs"]) = (Value::Null, json!(u32::MAX), json!(0));
        let engine = Engine::new(self.sidecar.folder().path("store.db"), Config::default(), Arc::new(NoHost));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let rebuilt = runtime.block_on(engine.assemble(serde_json::from_str(&params.to_string()).unwrap()));
        let rebuilt = rebuilt.map_err(|error| format!("rebuilt: {}", error.message))?;
        let text = serde_json::to_string(&(&rebuilt.request, &rebuilt.messages)).unwrap();
        ensure!(
            text == self.prompt.text,
            "rebuilt: the log gives another prompt:\n{}",
            super::listing(&serde_json::from_str::<Value>(&text).unwrap()[1])
        );
        ensure!(
            json!(rebuilt.tokens) == result["tokens"],
            "rebuilt: the log gives {:?}, not {}",
            rebuilt.tokens,
            result["tokens"]
        );
        Ok(())
    }

    /// A call that changes nothing, and so stays out of the trace.
    fn peek(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let length = self.sidecar.trace.len();
        let result = self.sidecar.call(method, params)?;
        self.sidecar.trace.truncate(length);
        Ok(result)
    }
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

struct NoHost;

impl compactd::testing::Host for NoHost {
    fn summarizer(&self, _session_id: &str, _model: Option<&str>) -> Option<Box<dyn ModelClient>> {
        None
    }

    fn notify(&self, _event: SessionEvent) {}
}

/// Whether a message at the end of a prompt is for that request only: an ephemeral one, or a turn that compactd wrote.
fn is_passing(message: &Value) -> bool {
    [EPHEMERAL, "(noted)", "(continue)"].iter().any(|text| message.to_string().contains(text))
}
