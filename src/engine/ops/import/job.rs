//! The transactions of one import: finding its session, passing what that already has, and storing the rest.

use super::batches::{self, BATCH_BYTES};
use super::comparison::{self, Comparison, NOTHING_MATCHED, Rewind};
use super::hidden;
use super::recorded::{self, Recorder};
use super::resume::{Resumed, SavedPlace};
use crate::api::{Error, ErrorKind, ImportResult, OpenParams, Result, TranscriptKind};
use crate::context::Context;
use crate::engine::ops::open::{checked, create_session};
use crate::engine::session::Session;
use crate::engine::{Engine, clock_ms};
use crate::log::{Decision, Head, Message, Setup};
use crate::store::{SessionKey, Transaction};
use crate::transcript::{self, Bookmark, Progress, Step, Transcript, report};

fn disturbed() -> Error {
    Error::new(ErrorKind::Conflict, "Another process changed the session during the import. Import the file again.")
}

/// One import that is under way.
pub(super) struct Import<'a> {
    engine: &'a Engine,
    pub key: SessionKey,
    /// Where the session's log ended after the last transaction.
    head: Head,
    /// Loaded when a step first needs it. An export's entries do not.
    context: Option<Context>,
    /// Present if the transcript goes on from an earlier import's bookmark.
    resumed: Option<Resumed>,
    /// What the next transaction has to rewind before it stores anything.
    rewind: Option<Rewind>,
    /// Where the next import can go on from. It is saved with the last transaction.
    place: Option<SavedPlace>,
    recorder: Recorder,
    pub result: ImportResult,
}

impl<'a> Import<'a> {
    pub fn start(
        engine: &'a Engine,
        store: &Transaction,
        name: String,
        transcript: &Transcript,
        resumed: Option<Resumed>,
        setup: Setup,
        time_ms: u64,
    ) -> Result<Import<'a>> {
        let (existing, format) = (store.find_session(&name)?, setup.format);
        if let Some(resumed) = &resumed
            && !resumed.still_applies(store, existing)?
        {
            return Err(disturbed());
        }
        let key = match existing {
            Some(key) if store.setup(key)?.format != format => {
                return Err(comparison::conflict(&name, "another format"));
            }
            Some(key) => key,
            None => {
                let setup = if transcript.kind == TranscriptKind::Export { transcript.setup.clone() } else { setup };
                let key = create_session(store, None, setup, time_ms)?;
                hidden::hold(store, key, clock_ms()).map(|()| key)?
            }
        };
        let result = ImportResult {
            kind: transcript.kind,
            format,
            model: String::new(),
            created: existing.is_none(),
            added: 0,
            last_seq: 0,
            compactions: 0,
            skipped: resumed.as_ref().map_or(Vec::new(), |resumed| resumed.skipped.clone()),
            warnings: transcript.warnings.clone(),
            text: String::new(),
            session_id: name,
        };
        let (head, recorder) = (store.head(key)?, Recorder::new(time_ms));
        Ok(Import { engine, key, head, context: None, resumed, rewind: None, place: None, recorder, result })
    }

    /// Reads past the steps that the session already has. Returns the new steps that were read in finding their end.
    pub async fn pass_stored_steps(
        &mut self,
        transcript: &mut Transcript,
        may_rewind: bool,
        progress: &mut impl FnMut(Progress),
    ) -> Result<Vec<Step>> {
        if self.result.created {
            return Ok(Vec::new());
        }
        let matched = self.resumed.as_ref().map_or(NOTHING_MATCHED, |resumed| resumed.matched);
        let name = self.result.session_id.clone();
        let mut comparison = Comparison::new(name, self.key, self.result.kind, may_rewind, self.head, matched);
        let (mut new_steps, mut bytes) = (Vec::new(), 0);
        while new_steps.is_empty()
            && let Some(step) = transcript.next().transpose()?
        {
            bytes += batches::weight(&step);
            match step {
                Step::Bookmark(bookmark) => self.note_bookmark(*bookmark, comparison.matched),
                step => {
                    if let Step::Skipped(skipped) = &step {
                        report::note_skipped(&mut self.result.skipped, skipped.clone());
                    }
                    new_steps = self.engine.store.read(|store| comparison.new_steps(store, step)).await?;
                }
            }
            if bytes >= BATCH_BYTES {
                bytes = 0;
                progress(transcript.progress());
                // This lets a cancellation through.
                tokio::task::yield_now().await;
            }
        }
        self.rewind = comparison.rewind(!new_steps.is_empty());
        Ok(new_steps)
    }

    /// An import of a file that has not grown writes nothing, not even the same bookmark again.
    fn note_bookmark(&mut self, bookmark: Bookmark, matched: Head) {
        if self.resumed.as_ref().is_none_or(|resumed| resumed.length != bookmark.length()) {
            self.place = Some(SavedPlace::new(bookmark, matched, self.result.skipped.clone()));
        }
    }

    pub fn write_batch(&mut self, store: &Transaction, steps: Vec<(Step, Vec<Message>)>) -> Result<()> {
        self.begin_transaction(store)?;
        for (step, messages) in steps {
            self.result.added += messages.len() as u64;
            self.result.compactions += u64::from(step.is_compaction());
            match step {
                Step::Skipped(skipped) => report::note_skipped(&mut self.result.skipped, skipped),
                Step::Bookmark(bookmark) => self.note_bookmark(*bookmark, store.head(self.key)?),
                step if self.result.kind == TranscriptKind::Export => self.restore(store, step, messages)?,
                step => self.with_session(store, |session, recorder| recorder.record(session, step, messages))?,
            }
        }
        store.head(self.key).map(|head| self.head = head)
    }

    /// Checks that nobody else has written to the session, renews the claim on a new one, and rewinds if due.
    fn begin_transaction(&mut self, store: &Transaction) -> Result<()> {
        if store.head(self.key)? != self.head {
            return Err(disturbed());
        }
        if self.result.created {
            hidden::hold(store, self.key, clock_ms())?;
        }
        if let Some(rewind) = self.rewind.take() {
            let rewound = self.with_session(store, |session, _| recorded::rewind(session, rewind))?;
            self.result.warnings.extend((rewound > 0).then(|| report::describe_rewind(rewound, rewind.to)));
        }
        Ok(())
    }

    /// Stores an export's entry as it is.
    fn restore(&mut self, store: &Transaction, step: Step, mut messages: Vec<Message>) -> Result<()> {
        match (step, messages.pop()) {
            (Step::Turn(turn), Some(message)) => {
                self.head.last_seq += 1;
                let (seq, time_ms) = (self.head.last_seq, turn.time_ms.unwrap_or(0));
                self.recorder.time_ms = time_ms;
                store.insert_message(self.key, &Message { seq, time_ms, facts: turn.facts, ..message })
            }
            (Step::Decision(logged), _) => {
                if let Decision::Setup(setup) = &logged.decision {
                    checked(Setup::clone(setup), &self.engine.config)?;
                }
                store.insert_decision(self.key, &logged)
            }
            _ => Ok(()),
        }
    }

    fn with_session<T>(
        &mut self,
        store: &Transaction,
        work: impl FnOnce(&mut Session, &mut Recorder) -> Result<T>,
    ) -> Result<T> {
        let context = match &mut self.context {
            Some(context) => context,
            unloaded => unloaded.insert(self.engine.load(store, self.key, None)?),
        };
        let (engine, name, key, now_ms) = (self.engine, &self.result.session_id, self.key, self.recorder.time_ms);
        work(
            &mut Session { engine, store, name, key, context, last_prompt: &mut None, lender: None, now_ms },
            &mut self.recorder,
        )
    }

    /// Makes the last changes to the session, and gives a new one its name. Loading it proves that it opens.
    pub fn finish(
        mut self,
        store: &Transaction,
        last_setup: &OpenParams,
        first_line_hash: u64,
    ) -> Result<ImportResult> {
        self.begin_transaction(store)?;
        let head_before = store.head(self.key)?;
        self.with_session(store, |session, _| recorded::update_setup(session, last_setup))?;
        let is_setup_updated = store.head(self.key)? != head_before;
        let (model, last_seq, has_window) = self.with_session(store, |session, recorder| {
            recorder.finish(session)?;
            Ok((session.context.fixed.setup.model.clone(), session.context.head.last_seq, session.measures().1.is_ok()))
        })?;
        if let Some(place) = &self.place {
            store.save_bookmark(self.key, first_line_hash, place)?;
        }
        let mut result = ImportResult { model, last_seq, ..self.result };
        if let Some(skipped) = result.skipped.first().filter(|_| last_seq == 0) {
            return Err(transcript::unusable(format!(
                "No message could be read. {}",
                report::describe_skipped(skipped)
            )));
        }
        if result.created {
            hidden::reveal(store, self.key, &result.session_id)?;
        } else if is_setup_updated {
            result.warnings.push("The session's setup (model, window, system prompt or tools) was updated.".to_owned());
        }
        if self.recorder.digests > 0 {
            let warning = "The history is longer than any prompt could have been, so its older part was digested";
            result.warnings.push(format!("{warning}. Every message is stored."));
        }
        if !has_window {
            let advice = "Import again with `contextWindow` (--window) to see how full it is";
            result.warnings.push(format!("The model's window is not known. {advice}."));
        }
        Ok(ImportResult { text: report::describe(&result), ..result })
    }
}
