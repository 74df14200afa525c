//! The memory flush: before a compaction, a silent call writes durable notes to the session's `memoryDir`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::api::{Result, SessionEventType};
use crate::context::Context;
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::log::Decision;
use crate::summarize::{Summarizer, take_memory_notes};

impl Engine {
    /// Starts this cycle's flush in the background, if the session has one and has not had it yet.
    pub(in crate::engine) fn start_memory_flush(self: &Arc<Self>, access: &Access, session: &Session) {
        let (context, settings) = (&session.context, &session.context.fixed.settings.compaction.memory_flush);
        let Some(folder) =
            context.fixed.setup.memory_dir.clone().filter(|_| settings.enabled && !context.since_compaction.flushed)
        else {
            return;
        };
        let Ok(Some(summarizer)) = session.summarizer(settings.model.as_deref()) else { return };
        // A compaction may follow at once, so the flush reads a copy.
        let (engine, access, context) = (self.clone(), access.detached(), Context::clone(context));
        self.spawn(async move {
            let text = match engine.flush(&access, &summarizer, &context, folder).await {
                Ok(None) => return,
                Ok(Some(text)) => text,
                Err(error) => format!("⚠️ The memory flush failed: {error}"),
            };
            engine.notify(&access.slot.name, SessionEventType::MemoryFlush, text);
        });
    }

    /// Returns what to tell the host, or nothing if another task has this cycle's flush.
    async fn flush(
        self: &Arc<Self>,
        access: &Access,
        summarizer: &Summarizer,
        context: &Context,
        folder: PathBuf,
    ) -> Result<Option<String>> {
        self.probe(&summarizer.model).await;
        let cycle = context.summary.as_ref().map(|summary| summary.no);
        let started = self
            .write(access, |session| {
                if session.store.has_flushed(session.key, cycle)? {
                    return Ok(None);
                }
                session.log(Decision::Flush { model: summarizer.name.clone(), cycle })?;
                Ok(Some((session.window_of(&context.fixed.model)?.limits.input, session.limits_of(summarizer))))
            })
            .await?;
        let Some((window, limits)) = started else { return Ok(None) };
        let notes = match limits {
            Ok(limits) => take_memory_notes(summarizer, limits, context, window).await,
            Err(failure) => Err(failure),
        };
        Ok(Some(match notes {
            Err(failure) => format!(
                "⚠️ The memory flush by {} failed ({}): {}",
                failure.summarizer,
                failure.cause.describe(),
                failure.message
            ),
            Ok(notes) if notes.is_empty() => "💾 The memory flush found nothing to keep".to_owned(),
            Ok(notes) => match append_notes(&folder, access.now_ms(), &notes) {
                Ok(file) => format!("💾 Notes saved to {}", file.display()),
                Err(error) => format!("⚠️ The memory flush could not write in {}: {error}", folder.display()),
            },
        }))
    }
}

fn append_notes(folder: &Path, now_ms: u64, notes: &str) -> io::Result<PathBuf> {
    let now = jiff::Timestamp::from_millisecond(now_ms.try_into().unwrap_or(i64::MAX)).map_err(io::Error::other)?;
    let path = folder.join(format!("{}.md", now.strftime("%Y-%m-%d")));
    fs::create_dir_all(folder)?;
    // A link, as a cloned repository may hold, would lead out of the folder.
    let existing = fs::symlink_metadata(&path).ok();
    if existing.as_ref().is_some_and(|file| !file.is_file()) {
        return Err(io::Error::other("today's file is not a regular file"));
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let separator = if existing.is_some_and(|file| file.len() > 0) { "\n" } else { "" };
    options
        .append(true)
        .create(true)
        .open(&path)?
        .write_all(format!("{separator}{}\n", notes.trim_end()).as_bytes())?;
    Ok(path)
}
