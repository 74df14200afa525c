//! Compares a transcript with the session that it was imported into before, to find where its new part starts.

use serde_json::Value;

use crate::api::{Error, ErrorKind, Result, TranscriptKind};
use crate::log::{Decision, Head, Logged, Seq};
use crate::message::json::{Raw, reparse};
use crate::message::{Format, Part, same_message};
use crate::store::{SessionKey, Status, Stored, Transaction};
use crate::transcript::{Step, Turn, export};

pub(super) struct Known {
    name: String,
    key: SessionKey,
    kind: TranscriptKind,
    head: Head,
    /// The last entries that the file has matched.
    matched: Head,
    /// The last import saw only the start of a reply, which follows this message and gives way to the whole one.
    pub rewind_to: Option<Seq>,
}

pub(super) fn conflict(name: &str, difference: &str) -> Error {
    let advice = "Import the file under another `sessionId` (--session), or delete that session first";
    Error::new(ErrorKind::Conflict, format!("The session {name:?} exists, with {difference}. {advice}."))
}

impl Known {
    pub fn new(name: String, key: SessionKey, head: Head, kind: TranscriptKind) -> Known {
        Known { name, key, kind, head, matched: Head { last_seq: 0, last_decision: 1 }, rewind_to: None }
    }

    /// What the session lacks of the next step. Once there is such a part, all later steps are new too.
    pub fn new_part(&mut self, store: &Transaction, step: Step) -> Result<Option<Step>> {
        let stored = self.count_stored(store, step.messages())?;
        let new = match step {
            Step::Turn(turn) if stored == 0 => Some(Step::Turn(turn)),
            // The usage is that of the whole reply.
            Step::Turn(turn) => (stored < turn.messages.len())
                .then(|| Step::Turn(Turn { messages: turn.messages[stored..].to_vec(), usage: None, ..turn })),
            Step::Compaction(_) if stored > 0 || self.next_stored(store)?.is_some() => None,
            Step::Compaction(recorded) => {
                let newest = store.newest_compaction_time(self.key)?;
                newest.is_none_or(|time_ms| recorded.time_ms > Some(time_ms)).then_some(Step::Compaction(recorded))
            }
            Step::Decision(logged) => (!self.has_decision(store, &logged)?).then_some(Step::Decision(logged)),
            Step::Skipped(_) => None,
        };
        if new.is_some() && self.kind == TranscriptKind::Export && self.matched != self.head {
            return Err(conflict(&self.name, "entries that the file lacks"));
        }
        Ok(new)
    }

    /// How many of the messages, from the first, come next in the session.
    fn count_stored(&mut self, store: &Transaction, messages: &[Raw]) -> Result<usize> {
        for (index, message) in messages.iter().enumerate() {
            match self.next_stored(store)? {
                Some(stored) if same_message(&stored.json, message) => self.matched.last_seq = stored.seq,
                Some(stored) if self.was_unfinished(store, &stored, message)? => {
                    self.rewind_to = Some(stored.seq - 1);
                    return Ok(index);
                }
                Some(Stored { seq, .. }) => {
                    return Err(conflict(&self.name, &format!("other messages from #{seq} on")).with("seq", seq));
                }
                None => return Ok(index),
            }
        }
        Ok(messages.len())
    }

    /// Only an export has the messages that were rewound.
    fn next_stored(&self, store: &Transaction) -> Result<Option<Stored>> {
        let mut next = None;
        store.scan(self.key, self.matched.last_seq + 1..=self.head.last_seq, |stored| {
            next =
                Some(stored).filter(|stored| self.kind == TranscriptKind::Export || stored.status != Status::Rewound);
            Ok(next.is_none())
        })?;
        Ok(next)
    }

    /// Whether `stored` is the start of `reply`, with nothing but results after it, as in a file that was being written.
    fn was_unfinished(&self, store: &Transaction, stored: &Stored, reply: &Raw) -> Result<bool> {
        let (start, whole) = (reparse(&stored.json), reparse(reply));
        let mut is_unfinished = self.kind == TranscriptKind::ClaudeCode
            && start["role"] == "assistant"
            && start["content"]
                .as_array()
                .zip(whole["content"].as_array())
                .is_some_and(|(start, whole)| whole.starts_with(start));
        store.scan(self.key, stored.seq + 1..=self.head.last_seq, |later| {
            is_unfinished = is_unfinished && later.read(Format::Anthropic)?.parts().iter().any(Part::is_result);
            Ok(is_unfinished)
        })?;
        Ok(is_unfinished)
    }

    fn has_decision(&mut self, store: &Transaction, logged: &Logged) -> Result<bool> {
        let Some(mut stored) = store.decisions_after(self.key, logged.no - 1, 1)?.pop() else { return Ok(false) };
        if let Decision::Setup(setup) = &mut stored.decision {
            export::disarm(setup);
        }
        let json = |logged| serde_json::to_value(logged).unwrap_or(Value::Null);
        if json(&stored) != json(logged) {
            return Err(conflict(&self.name, &format!("another log after message #{}", logged.after_seq)));
        }
        self.matched.last_decision = logged.no;
        Ok(true)
    }
}
