//! `session.import`: stores a transcript, or what has been added to it since it was last imported.
//!
//! Steps are read and counted outside the store's lock, and written in short transactions. A new session gets its
//! name last, so nobody sees half of it.

mod batches;
mod comparison;
mod hidden;
mod recorded;
mod resume;

use std::io::Cursor;
use std::sync::Arc;

use scopeguard::ScopeGuard;

use crate::api::{Error, ErrorKind, ImportParams, ImportResult, OpenParams, Result, TranscriptKind};
use crate::context::Context;
use crate::engine::cache::Access;
use crate::engine::ops::open::{check_id, checked, create_session, updated};
use crate::engine::session::Session;
use crate::engine::{Engine, clock_ms};
use crate::log::{Decision, Head, Message, Setup};
use crate::store::{SessionKey, Transaction};
use crate::threads::slow;
use crate::transcript::{self, Bookmark, Input, Overrides, Progress, Source, Step, Transcript, report};
use batches::{BATCH_BYTES, Batches};
use comparison::{Comparison, NOTHING_MATCHED, Rewind};
use recorded::Recorder;
use resume::{Resumed, SavedPlace};

impl Engine {
    pub async fn import(self: &Arc<Self>, mut params: ImportParams) -> Result<ImportResult> {
        match (params.path.clone(), params.content.take()) {
            // A pipe may never end, and the server's stdin is one.
            (Some(path), None) if path.metadata().is_ok_and(|file| !file.is_file()) => {
                Err(Error::invalid_param("path", format!("{} is not a file", path.display())))
            }
            (Some(path), None) => self.import_from(transcript::open_file(&path)?, params, |_| {}).await,
            (None, Some(content)) => self.import_from(Cursor::new(content), params, |_| {}).await,
            _ => Err(Error::invalid_param("path", "give either `path` or `content`")),
        }
    }

    /// Imports `source`. The params' `content` is ignored, and their `path` only says where the source was opened, so
    /// that the rollout which a Codex fork continues can be found.
    pub async fn import_from(
        self: &Arc<Self>,
        source: impl Source,
        params: ImportParams,
        progress: impl FnMut(Progress),
    ) -> Result<ImportResult> {
        // Requests that were sent after this one find the session that it names.
        let access = match &params.session_id {
            Some(session_id) => Some(self.for_change(session_id, params.now_ms).await),
            None => None,
        };
        slow(self.run_import(access, source, params, progress)).await
    }

    async fn run_import(
        self: &Arc<Self>,
        access: Option<Access>,
        source: impl Source,
        params: ImportParams,
        mut progress: impl FnMut(Progress),
    ) -> Result<ImportResult> {
        let ImportParams { path, session_id, format, model, context_window, rewind, now_ms, .. } = params;
        let (input, overrides) = (Input::new(source)?, Overrides { format, model, context_window });
        let (mut transcript, resumed) =
            self.open_transcript(&input, path.as_deref(), session_id.as_deref(), &overrides).await?;
        let name = session_id.unwrap_or_else(|| transcript.id.clone());
        check_id("sessionId", &name)?;
        let access = match access {
            Some(access) => access,
            None => self.for_change(&name, now_ms).await,
        };
        let last_setup = last_setup(&transcript, &overrides);
        let setup = checked(updated(transcript.setup.clone(), &last_setup)?, &self.config)?;
        self.sweep_imports().await?;

        let time_ms = transcript.started_ms.unwrap_or_else(|| access.now_ms());
        let start = |store: &Transaction| Import::start(self, store, name, &transcript, resumed, setup, time_ms);
        let mut job = self.store.write(start).await?;
        let cleanup = scopeguard::guard((job.key, job.result.created), |(key, is_hidden)| {
            if is_hidden {
                self.clean_up(self.clone().abandon_import(key));
            }
        });
        let first_new = job.pass_stored_steps(&mut transcript, rewind == Some(true), &mut progress).await?;
        let mut batches = Batches::start(first_new, transcript);
        while let Some(batch) = batches.next().await? {
            self.store.write(|store| job.write_batch(store, batch.steps)).await?;
            progress(batch.progress);
            // This lets a cancellation through.
            tokio::task::yield_now().await;
        }
        let first_line_hash = transcript::hash_first_line(&input)?;
        let result = self.store.write(|store| job.finish(store, &last_setup, first_line_hash)).await?;
        ScopeGuard::into_inner(cleanup);
        tracing::info!(session = result.session_id, result.added, "imported");
        Ok(result)
    }
}

/// The changes to the setup that are made after the last step: the user's overrides, and the system prompt and tools
/// of a request body, which may be newer than those that the session has.
fn last_setup(transcript: &Transcript, overrides: &Overrides) -> OpenParams {
    let body = Some(&transcript.setup).filter(|_| transcript.kind == TranscriptKind::Request);
    let without_system = transcript.has_system_in_messages.then_some(None);
    OpenParams {
        model: overrides.model.clone().or(body.map(|setup| setup.model.clone())),
        context_window: overrides.context_window.map(Some),
        max_output_tokens: body.map(|setup| setup.max_output_tokens),
        system: body.map(|setup| setup.system.clone()).or(without_system),
        tools: body.map(|setup| setup.tools.clone()),
        ..OpenParams::default()
    }
}

fn disturbed() -> Error {
    Error::new(ErrorKind::Conflict, "Another process changed the session during the import. Import the file again.")
}

/// One import that is under way.
struct Import<'a> {
    engine: &'a Engine,
    key: SessionKey,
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
    result: ImportResult,
}

impl<'a> Import<'a> {
    fn start(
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
    async fn pass_stored_steps(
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

    fn write_batch(&mut self, store: &Transaction, steps: Vec<(Step, Vec<Message>)>) -> Result<()> {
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

    /// Checks that nobody else has written to the session, renews the claim on a new one, and makes a rewind that is due.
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
        work(&mut Session { engine, store, name, key, context, last_prompt: &mut None, now_ms }, &mut self.recorder)
    }

    /// Makes the last changes to the session, and gives a new one its name. Loading it here shows that it can be opened.
    fn finish(mut self, store: &Transaction, last_setup: &OpenParams, first_line_hash: u64) -> Result<ImportResult> {
        self.begin_transaction(store)?;
        let head_before = store.head(self.key)?;
        self.with_session(store, |session, _| recorded::update_setup(session, last_setup))?;
        let is_setup_updated = store.head(self.key)? != head_before;
        let (model, last_seq, has_window) = self.with_session(store, |session, recorder| {
            recorder.finish(session)?;
            Ok((
                session.context.fixed.setup.model.clone(),
                session.context.head.last_seq,
                session.measures()?.1.is_ok(),
            ))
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
