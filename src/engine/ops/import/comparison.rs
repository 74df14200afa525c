//! Compares a transcript with the session that it was imported into before, to find where its new part starts.

use serde_json::Value;

use crate::api::{Error, ErrorKind, Result, TranscriptKind};
use crate::log::{Decision, DecisionNo, Head, Logged, Message, Reason, Seq};
use crate::message::json::{Raw, reparse};
use crate::message::{Format, Part, Role, same_message};
use crate::store::{SessionKey, Status, Stored, Transaction};
use crate::transcript::{RecordedCompaction, Skipped, Step, Turn, export};

/// Where the comparison with a whole file starts: after the setup that the session was created with.
pub(super) const NOTHING_MATCHED: Head = Head { last_seq: 0, last_decision: 1 };

pub(super) struct Comparison {
    name: String,
    key: SessionKey,
    kind: TranscriptKind,
    /// Whether a difference is settled in the file's favour. Otherwise it is a conflict.
    may_rewind: bool,
    head: Head,
    /// The last message and the last decision of the session that the file has matched.
    pub matched: Head,
    /// Whether the session's next message is one that the file no longer has in that form.
    has_diverged: bool,
    /// Whether lines that the user took back have come since the last message that matched.
    follows_taken_back: bool,
    /// The attachments since the last message that matched, which the session lacks.
    missing_attachments: Vec<Step>,
}

/// What has to be taken out of the session before the file's new part is stored.
#[derive(Clone, Copy)]
pub(super) struct Rewind {
    /// The last message that stays.
    pub to: Seq,
    /// The recorded compactions that were logged after this decision are not on the file's active branch.
    pub last_matched_decision: DecisionNo,
}

pub(super) fn conflict(name: &str, difference: &str) -> Error {
    let advice = "Import the file under another `sessionId` (--session), or delete that session first";
    Error::new(ErrorKind::Conflict, format!("The session {name:?} exists, with {difference}. {advice}."))
}

impl Comparison {
    pub fn new(
        name: String,
        key: SessionKey,
        kind: TranscriptKind,
        may_rewind: bool,
        head: Head,
        matched: Head,
    ) -> Self {
        Comparison {
            name,
            key,
            kind,
            // An export numbers its messages, so it cannot go on after a rewind that is not in it.
            may_rewind: may_rewind && kind != TranscriptKind::Export,
            head,
            matched,
            has_diverged: false,
            follows_taken_back: false,
            missing_attachments: Vec::new(),
        }
    }

    /// The steps that the session lacks, given the file's next step. Once there are any, all later steps are new too.
    pub fn new_steps(&mut self, store: &Transaction, step: Step) -> Result<Vec<Step>> {
        let new = match step {
            Step::Turn(turn) => self.new_part_of_turn(store, turn)?.map(Step::Turn),
            Step::Compaction(recorded) => {
                (!self.has_compaction(store, &recorded)?).then_some(Step::Compaction(recorded))
            }
            Step::Decision(logged) => (!self.has_decision(store, &logged)?).then_some(Step::Decision(logged)),
            Step::Skipped(skipped) => self.note_skipped(store, &skipped).map(|()| None)?,
            Step::Bookmark(_) => None,
        };
        let Some(new) = new else { return Ok(Vec::new()) };
        if self.kind == TranscriptKind::Export && self.matched != self.head {
            return Err(conflict(&self.name, "entries that the file lacks"));
        }
        Ok(self.missing_attachments.drain(..).chain([new]).collect())
    }

    /// What has to be rewound, once the comparison has found new steps or the end of the file. A file that merely ends
    /// early rewinds nothing, since another process may have imported a longer one meanwhile.
    pub fn rewind(&self, has_new_steps: bool) -> Option<Rewind> {
        let follows_file = self.may_rewind && (has_new_steps || self.follows_taken_back);
        let rewind = Rewind { to: self.matched.last_seq, last_matched_decision: self.matched.last_decision };
        (self.has_diverged || follows_file).then_some(rewind)
    }

    fn new_part_of_turn(&mut self, store: &Transaction, turn: Turn) -> Result<Option<Turn>> {
        // A session that an earlier version imported has no attachments, and that is no conflict.
        if turn.is_attachment
            && self.next_stored(store)?.is_some_and(|stored| !same_message(&stored.json, &turn.messages[0]))
        {
            self.missing_attachments.push(Step::Turn(turn));
            return Ok(None);
        }
        Ok(match self.match_messages(store, &turn.messages)? {
            0 => Some(turn),
            matched if matched == turn.messages.len() => None,
            // The usage is that of the whole reply, so it does not fit the remaining part.
            matched => Some(Turn { messages: turn.messages[matched..].to_vec(), usage: None, ..turn }),
        })
    }

    /// Matches as many of the messages as come next in the session, and returns how many those are.
    fn match_messages(&mut self, store: &Transaction, messages: &[Raw]) -> Result<usize> {
        for (index, message) in messages.iter().enumerate() {
            let Some(stored) = self.next_stored(store)? else { return Ok(index) };
            if !same_message(&stored.json, message) {
                if !self.may_rewind && !self.was_unfinished(store, &stored, message)? {
                    return Err(self.other_messages_from(stored.seq));
                }
                self.has_diverged = true;
                return Ok(index);
            }
            self.matched.last_seq = stored.seq;
            self.follows_taken_back = false;
            self.missing_attachments.clear();
        }
        Ok(messages.len())
    }

    fn other_messages_from(&self, seq: Seq) -> Error {
        let mut error = conflict(&self.name, &format!("other messages from #{seq} on")).with("seq", seq);
        if self.kind != TranscriptKind::Export {
            error.message += " If the agent went back and took another branch, `rewind` (--rewind) follows it.";
        }
        error
    }

    /// The first message that has not been matched. Only an export has the messages that were rewound.
    fn next_stored(&self, store: &Transaction) -> Result<Option<Stored>> {
        let mut next = None;
        if !self.has_diverged {
            store.scan(self.key, self.matched.last_seq + 1..=self.head.last_seq, |stored| {
                next = Some(stored).filter(|it| self.kind == TranscriptKind::Export || it.status != Status::Rewound);
                Ok(next.is_none())
            })?;
        }
        Ok(next)
    }

    /// Whether `stored` is the start of `reply`, as an import stores it while Claude Code is still writing the reply.
    /// Only results and attachments can have come after it.
    fn was_unfinished(&self, store: &Transaction, stored: &Stored, reply: &Raw) -> Result<bool> {
        let (start, whole) = (reparse(&stored.json), reparse(reply));
        let blocks = start["content"].as_array().zip(whole["content"].as_array());
        let mut is_unfinished = self.kind == TranscriptKind::ClaudeCode
            && start["role"] == "assistant"
            && blocks.is_some_and(|(start, whole)| whole.starts_with(start));
        let may_follow = |message: Message| {
            let is_attachment = message.role() == Role::User && message.parsed.words().starts_with("<system-reminder>");
            is_attachment || message.parts().iter().any(Part::is_result)
        };
        store.scan(self.key, stored.seq + 1..=self.head.last_seq, |later| {
            is_unfinished =
                is_unfinished && (later.status == Status::Rewound || may_follow(later.read(Format::Anthropic)?));
            Ok(is_unfinished)
        })?;
        Ok(is_unfinished)
    }

    fn note_skipped(&mut self, store: &Transaction, skipped: &Skipped) -> Result<()> {
        self.follows_taken_back |= skipped.is_taken_back;
        if !skipped.earlier_versions.is_empty()
            && let Some(stored) = self.next_stored(store)?
        {
            // The file itself says that the agent edited this message, so the difference is no conflict.
            self.has_diverged = skipped.earlier_versions.iter().any(|version| same_message(&stored.json, version));
        }
        Ok(())
    }

    fn has_compaction(&mut self, store: &Transaction, recorded: &RecordedCompaction) -> Result<bool> {
        let (before, next) = (self.matched, self.next_stored(store)?);
        let is_same = |logged: &Logged| {
            let Decision::Compaction(compaction) = &logged.decision else { return false };
            matches!(compaction.reason, Some(Reason::Recorded | Reason::RecordedReset))
                && recorded.time_ms.is_none_or(|time_ms| time_ms == logged.time_ms)
        };
        let place = before.last_seq..=next.as_ref().map_or(self.head.last_seq, |stored| stored.seq - 1);
        let logged = store.compactions_at(self.key, place, before.last_decision)?.into_iter().find(is_same);
        match logged.filter(|_| !self.has_diverged) {
            Some(logged) => self.matched.last_decision = logged.no,
            None if next.is_none() => return Ok(false),
            None if self.may_rewind => {
                self.has_diverged = true;
                return Ok(false);
            }
            // The session went on without this compaction, and it cannot be inserted now.
            None => {}
        }
        if self.match_messages(store, &recorded.replacement)? < recorded.replacement.len() {
            (self.matched, self.has_diverged) = (before, true);
        }
        Ok(!self.has_diverged)
    }

    fn has_decision(&mut self, store: &Transaction, logged: &Logged) -> Result<bool> {
        let Some(mut stored) = store.decisions_after(self.key, logged.no - 1, 1)?.pop() else { return Ok(false) };
        if let Decision::Setup(setup) = &mut stored.decision {
            export::remove_unsafe_settings(setup);
        }
        let json = |logged| serde_json::to_value(logged).unwrap_or(Value::Null);
        if json(&stored) != json(logged) {
            return Err(conflict(&self.name, &format!("another log after message #{}", logged.after_seq)));
        }
        self.matched.last_decision = logged.no;
        Ok(true)
    }
}
