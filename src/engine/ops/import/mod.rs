//! `session.import`: stores a transcript, or what has been added to it since it was last imported.
//!
//! Steps are read and counted outside the store's lock, and written in short transactions. A new session gets its
//! name last, so nobody sees half of it.

mod hidden;
mod known;
mod recorded;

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
use crate::transcript::{self, Overrides, Progress, Source, Step, Transcript, report};
use known::Known;
use recorded::Recorder;

/// One transaction writes about this much.
const BATCH_BYTES: usize = 1 << 20;
/// About what a message takes in memory beside its JSON.
const BYTES_PER_MESSAGE: usize = 1024;

/// A step with its messages read and counted.
type Counted = (Step, Vec<Message>);

impl Engine {
    pub async fn import(self: &Arc<Self>, mut params: ImportParams) -> Result<ImportResult> {
        match (params.path.take(), params.content.take()) {
            // A pipe may never end, and the server's stdin is one.
            (Some(path), None) if path.metadata().is_ok_and(|file| !file.is_file()) => {
                Err(Error::invalid_param("path", format!("{} is not a file", path.display())))
            }
            (Some(path), None) => self.import_from(transcript::open_file(&path)?, params, |_| {}).await,
            (None, Some(content)) => self.import_from(Cursor::new(content), params, |_| {}).await,
            _ => Err(Error::invalid_param("path", "give either `path` or `content`")),
        }
    }

    /// Imports `source`, in place of the params' `path` or `content`.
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
        let ImportParams { session_id, format, model, context_window, now_ms, .. } = params;
        let overrides = Overrides { format, model, context_window };
        let transcript = Transcript::read(source, &overrides)?;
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
        let mut job = self.store.write(|store| Import::start(self, store, name, transcript, setup, time_ms)).await?;
        let cleanup = scopeguard::guard((job.key, job.result.created), |(key, is_hidden)| {
            if is_hidden {
                self.clean_up(self.clone().abandon_import(key));
            }
        });
        while let Some(batch) = job.read_batch().await? {
            self.store.write(|store| job.write_batch(store, batch)).await?;
            progress(job.transcript.progress());
            // This lets a cancellation through.
            tokio::task::yield_now().await;
        }
        let result = self.store.write(|store| job.finish(store, &last_setup)).await?;
        ScopeGuard::into_inner(cleanup);
        tracing::info!(session = result.session_id, result.added, "imported");
        Ok(result)
    }
}

/// What holds after the last step: the user's overrides, and the system prompt and tools of a newer request body.
fn last_setup(transcript: &Transcript, overrides: &Overrides) -> OpenParams {
    let body = Some(&transcript.setup).filter(|_| transcript.kind == TranscriptKind::Request);
    OpenParams {
        model: overrides.model.clone().or(body.map(|setup| setup.model.clone())),
        context_window: overrides.context_window.map(Some),
        max_output_tokens: body.map(|setup| setup.max_output_tokens),
        system: body.map(|setup| setup.system.clone()),
        tools: body.map(|setup| setup.tools.clone()),
        ..OpenParams::default()
    }
}

/// One import that is under way.
struct Import<'a> {
    engine: &'a Engine,
    transcript: Transcript,
    key: SessionKey,
    /// Where the log stood after the last transaction.
    head: Head,
    /// Loaded when a step first needs it. An export's entries do not.
    context: Option<Context>,
    /// Present until the file goes past what the session has.
    known: Option<Known>,
    recorder: Recorder,
    result: ImportResult,
}

impl<'a> Import<'a> {
    fn start(
        engine: &'a Engine,
        store: &Transaction,
        name: String,
        transcript: Transcript,
        setup: Setup,
        time_ms: u64,
    ) -> Result<Import<'a>> {
        let (existing, format, is_export) =
            (store.find_session(&name)?, setup.format, transcript.kind == TranscriptKind::Export);
        let recorder = Recorder::new(time_ms);
        let key = match existing {
            Some(key) if store.setup(key)?.format != format => return Err(known::conflict(&name, "another format")),
            Some(key) => key,
            None => {
                let setup = if is_export { transcript.setup.clone() } else { setup };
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
            skipped: Vec::new(),
            warnings: transcript.warnings.clone(),
            text: String::new(),
            session_id: name.clone(),
        };
        let head = store.head(key)?;
        let known = existing.map(|key| Known::new(name, key, head, transcript.kind));
        Ok(Import { engine, transcript, key, head, context: None, known, recorder, result })
    }

    /// The new steps in the next piece of the file, or nothing at its end.
    async fn read_batch(&mut self) -> Result<Option<Vec<Counted>>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES {
            let Some(step) = self.transcript.next().transpose()? else { break };
            bytes += BYTES_PER_MESSAGE + step.messages().iter().map(|json| json.get().len()).sum::<usize>();
            let step = match (step, &mut self.known) {
                (Step::Skipped(skipped), _) => {
                    report::note_skipped(&mut self.result.skipped, skipped);
                    continue;
                }
                (step, Some(known)) => self.engine.store.read(|store| known.new_part(store, step)).await?,
                (step, None) => Some(step),
            };
            let Some(step) = step else { continue };
            if let Some(known) = self.known.take() {
                self.recorder.rewind_to = known.rewind_to;
            }
            let read =
                |json: &_| Message::read(self.result.format, Arc::clone(json), None).map_err(transcript::unusable);
            let messages = step.messages().iter().map(read).collect::<Result<_>>()?;
            batch.push((step, messages));
        }
        Ok((bytes > 0).then_some(batch))
    }

    fn write_batch(&mut self, store: &Transaction, batch: Vec<Counted>) -> Result<()> {
        self.check_undisturbed(store)?;
        for (step, messages) in batch {
            self.result.added += messages.len() as u64;
            self.result.compactions += u64::from(step.is_compaction());
            match self.transcript.kind {
                TranscriptKind::Export => self.restore(store, step, messages)?,
                _ => self.with_session(store, |session, recorder| recorder.record(session, step, messages))?,
            }
        }
        store.head(self.key).map(|head| self.head = head)
    }

    fn check_undisturbed(&self, store: &Transaction) -> Result<()> {
        if store.head(self.key)? != self.head {
            let message = "Another process changed the session during the import. Import the file again.";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if self.result.created { hidden::hold(store, self.key, clock_ms()) } else { Ok(()) }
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

    /// Loads the session, which shows that it can be opened, and gives it its name.
    fn finish(mut self, store: &Transaction, last_setup: &OpenParams) -> Result<ImportResult> {
        self.check_undisturbed(store)?;
        let (model, last_seq, has_window) = self.with_session(store, |session, _| {
            recorded::update_setup(session, last_setup)?;
            Ok((session.context.fixed.setup.model.clone(), session.context.head.last_seq, session.measures().1.is_ok()))
        })?;
        let mut result = ImportResult { model, last_seq, ..self.result };
        if let Some(skipped) = result.skipped.first().filter(|_| last_seq == 0) {
            return Err(transcript::unusable(format!(
                "No message could be read. {}",
                report::describe_skipped(skipped)
            )));
        }
        if result.created {
            hidden::reveal(store, self.key, &result.session_id)?;
        } else if store.head(self.key)? != self.head {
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
