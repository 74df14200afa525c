//! `session.import`: stores a transcript, or what has been added to it since it was last imported.
//!
//! Steps are read and counted outside the store's lock, and written in short transactions. A new session gets its
//! name last, so nobody sees half of it.

mod batches;
mod comparison;
mod hidden;
mod job;
mod recorded;
mod resume;

use std::io::Cursor;
use std::sync::Arc;

use scopeguard::ScopeGuard;

use crate::api::{Error, ImportParams, ImportResult, OpenParams, Result, TranscriptKind};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::ops::open::{check_id, checked, updated};
use crate::store::Transaction;
use crate::threads::slow;
use crate::transcript::{self, Input, Overrides, Progress, Source, Transcript};
use batches::Batches;
use job::Import;

impl Engine {
    pub async fn import(self: &Arc<Self>, mut params: ImportParams) -> Result<ImportResult> {
        match (params.path.clone(), params.content.take()) {
            // Only regular files are read. A pipe may never end, and it could be the server's own stdin.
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
        // Taking the session's place in the queue at once makes later requests for it wait until it has been imported.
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
        self.erase_abandoned().await?;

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
    let body = (transcript.kind == TranscriptKind::Request).then_some(&transcript.setup);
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
