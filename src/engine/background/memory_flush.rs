//! The memory flush: before a compaction, a silent call writes durable notes to the session's `memoryDir`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::api::{Result, SessionEvent, SessionEventType};
use crate::context::{Context, FlushState};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::log::{Decision, Failure};
use crate::summarize::{Summarizer, take_memory_notes};
use crate::threads::slow;

/// A memory flush that is ready to run. It has its own copy of the context, since a compaction may follow at once.
pub(in crate::engine) struct MemoryFlush {
    access: Access,
    summarizer: Summarizer,
    context: Context,
    folder: PathBuf,
}

impl Drop for MemoryFlush {
    fn drop(&mut self) {
        self.access.slot.flushing.store(false, Relaxed);
    }
}

impl Engine {
    /// Starts the flush in the background, if the session has not had one since its last compaction.
    pub(in crate::engine) fn start_memory_flush(self: &Arc<Self>, access: &Access, session: &Session) {
        if session.context.since_compaction.flush == FlushState::NotStarted
            && self.is_likely_to_stay(access)
            && let Some(flush) = MemoryFlush::new(access, session)
        {
            self.spawn(self.clone().run_memory_flush(flush));
        }
    }

    /// The flush that the request has to wait for, because this process may end before one in the background would.
    pub(in crate::engine) fn overdue_memory_flush(&self, access: &Access, session: &Session) -> Option<MemoryFlush> {
        let is_overdue =
            session.context.since_compaction.flush != FlushState::Finished && !self.is_likely_to_stay(access);
        is_overdue.then(|| MemoryFlush::new(access, session)).flatten()
    }

    pub(in crate::engine) async fn run_memory_flush(self: Arc<Self>, flush: MemoryFlush) {
        match slow(self.flush(&flush)).await {
            Ok(None) => {}
            Ok(Some(event)) => self.host.notify(event),
            Err(error) => self.host.notify(flush.event(format!("⚠️ The memory flush failed: {error}"))),
        }
    }

    /// Returns what to tell the host, or nothing if another process has started this flush meanwhile.
    async fn flush(self: &Arc<Self>, flush: &MemoryFlush) -> Result<Option<SessionEvent>> {
        let MemoryFlush { access, summarizer, context, folder } = flush;
        self.probe(&summarizer.model).await;
        let cycle = context.summary.as_ref().map(|summary| summary.no);
        let entry = |is_unfinished| Decision::Flush { model: summarizer.name.clone(), cycle, is_unfinished };
        let start = |session: &mut Session| {
            let later = session.store.decisions_after(session.key, context.head.last_decision, u64::MAX)?;
            if later
                .iter()
                .any(|logged| matches!(logged.decision, Decision::Flush { cycle: other, .. } if other == cycle))
            {
                return Ok(None);
            }
            session.log(entry(true))?;
            Ok(Some((session.window_of(&context.fixed.model)?.limits.input, session.limits_of(summarizer))))
        };
        let Some((window, limits)) = self.write(access, start).await? else { return Ok(None) };
        let (notes, usage) = match limits {
            Ok(limits) => take_memory_notes(summarizer, limits, context, window).await,
            Err(failure) => (Err(failure), None),
        };
        let cause = notes.as_ref().err().map(|failure| failure.cause.into());
        let text = match notes {
            Err(Failure { summarizer, cause, message, .. }) => {
                format!("⚠️ The memory flush by {summarizer} failed ({}): {message}", cause.describe())
            }
            Ok(notes) if notes.is_empty() => "💾 The memory flush found nothing to keep".to_owned(),
            Ok(notes) => match append_notes(folder, access.now_ms(), &notes) {
                Ok(file) => format!("💾 Notes saved to {}", file.display()),
                Err(error) => format!("⚠️ The memory flush could not write in {}: {error}", folder.display()),
            },
        };
        self.write(access, |session| session.log(entry(false))).await?;
        Ok(Some(SessionEvent { cause, ..flush.event(text).costing(usage) }))
    }
}

impl MemoryFlush {
    fn event(&self, text: String) -> SessionEvent {
        SessionEvent::new(&self.access.slot.name, SessionEventType::MemoryFlush, text).by(&self.summarizer.name)
    }

    /// Nothing if the session takes no notes, or this process is taking them already.
    fn new(access: &Access, session: &Session) -> Option<MemoryFlush> {
        let fixed = &session.context.fixed;
        let settings = &fixed.settings.compaction.memory_flush;
        let folder = fixed.setup.memory_dir.clone().filter(|_| settings.enabled)?;
        let summarizer = session.summarizer(settings.model.as_deref()).ok()??;
        // A model that is lent for one call cannot be reached once that call has returned.
        if summarizer.lent_fields.is_some() {
            return None;
        }
        let is_running = access.slot.flushing.swap(true, Relaxed);
        (!is_running).then(|| MemoryFlush {
            access: access.detached(),
            summarizer,
            context: session.context.clone(),
            folder,
        })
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
