//! One side of a replay: a scratch session, driven as a host would drive it.

use std::sync::Arc;

use super::bill::Sent;
use crate::api::{
    AppendParams, AssembleParams, AssembleResult, CompactParams, GetParams, MarkParams, OpenParams, ResetParams,
    Result, RewindParams, StatusParams,
};
use crate::cli::app::App;
use crate::engine::Engine;
use crate::log::{Decision, Seq, Setup};
use crate::message::Format;
use crate::message::json::{Raw, to_raw};
use crate::transcript::RecordedCompaction;

/// A run that nothing shortens is counted in stretches of this size, which bounds its memory.
const STRETCH_TOKENS: u64 = 400_000;

pub struct Track<'a> {
    engine: &'a Arc<Engine>,
    session_id: String,
    format: Format,
    last_seq: Seq,
    /// The system prompt and tools, which stay cached when the messages are rewritten.
    fixed_tokens: u64,
    last_prompt: Option<Prompt>,
    /// The tokens of the earlier stretches.
    carried: u64,
}

struct Prompt {
    cursor: String,
    tokens: u64,
}

impl Track<'_> {
    pub async fn open(app: &App, setup: Setup) -> Result<Track<'_>> {
        let (engine, format) = (&app.engine, setup.format);
        let params = OpenParams {
            format: Some(format),
            model: Some(setup.model.clone()),
            context_window: Some(setup.context_window),
            max_output_tokens: Some(setup.max_output_tokens),
            ..fixed_content(setup)
        };
        let session_id = engine.open(params).await?.session_id;
        let status = engine.status(StatusParams { session_id: Some(session_id.clone()), now_ms: None }).await?;
        let fixed_tokens = status.tokens.map_or(0, |tokens| tokens.total);
        Ok(Track { engine, session_id, format, last_seq: 0, fixed_tokens, last_prompt: None, carried: 0 })
    }

    pub async fn append(&mut self, messages: &[Raw], now_ms: u64) -> Result<()> {
        if !messages.is_empty() {
            let (session_id, messages) =
                (self.session_id.clone(), messages.iter().map(|json| (**json).to_owned()).collect());
            let params = AppendParams { session_id, messages, now_ms: Some(now_ms), ..AppendParams::default() };
            self.last_seq = self.engine.append(params).await?.last_seq;
        }
        Ok(())
    }

    /// Assembles the next prompt.
    pub async fn request(&mut self, now_ms: u64) -> Result<(Sent, AssembleResult)> {
        let (session_id, since) = (self.session_id.clone(), self.last_prompt.as_ref().map(|last| last.cursor.clone()));
        let params = AssembleParams { session_id, since, now_ms: Some(now_ms), ..AssembleParams::default() };
        let prompt = self.engine.assemble(params).await?;
        let tokens = self.carried + prompt.tokens.total;
        let unchanged = match &self.last_prompt {
            // A cache marker that has moved shortens `keep`, so only the events tell whether the prompt was rewritten.
            Some(last) if prompt.events.is_empty() => last.tokens,
            Some(_) => self.fixed_tokens,
            None => 0,
        };
        self.last_prompt = Some(Prompt { cursor: prompt.cursor.clone(), tokens });
        Ok((Sent { tokens, unchanged: unchanged.min(tokens) }, prompt))
    }

    /// The next prompt of a run that nothing shortens.
    pub async fn count(&mut self, now_ms: u64) -> Result<Sent> {
        let (sent, prompt) = self.request(now_ms).await?;
        if prompt.tokens.total > STRETCH_TOKENS {
            let params = CompactParams { session_id: self.session_id.clone(), ..CompactParams::default() };
            let receipt = self.engine.compact(params).await?;
            self.carried += receipt.tokens_before.saturating_sub(receipt.tokens_after);
            // The next prompt continues this one, although it is never billed.
            self.request(now_ms).await?;
        }
        Ok(sent)
    }

    /// Goes on from what the recorded agent kept.
    pub async fn follow(&mut self, recorded: &RecordedCompaction, now_ms: u64) -> Result<()> {
        let has_summary = !recorded.summary.is_empty() && recorded.replacement.is_empty();
        let mut messages =
            Vec::from_iter(has_summary.then(|| to_raw(&self.format.dialect().user_message(&recorded.summary))));
        let mut next = Some(self.last_seq.saturating_sub(recorded.keep) + 1);
        while let Some(from) = next {
            let params = GetParams { session_id: self.session_id.clone(), from, ..GetParams::default() };
            let page = self.engine.history(params).await?;
            messages.extend(page.messages.into_iter().map(|stored| stored.message));
            next = page.next;
        }
        messages.extend(recorded.replacement.iter().cloned());
        let params = ResetParams { session_id: self.session_id.clone(), handoff: Some(false), now_ms: Some(now_ms) };
        (self.session_id, self.last_seq, self.carried) = (self.engine.reset(params).await?.session_id, 0, 0);
        self.append(&messages, now_ms).await
    }

    /// Repeats those of an export's decisions that were the host's, and not compactd's own.
    pub async fn repeat(&mut self, decision: &Decision, now_ms: u64) -> Result<()> {
        let (session_id, now_ms) = (self.session_id.clone(), Some(now_ms));
        match decision {
            Decision::Setup(setup) => {
                let params = OpenParams { session_id: Some(session_id), now_ms, ..fixed_content(Setup::clone(setup)) };
                self.engine.open(params).await.map(drop)
            }
            Decision::Rewind { to } => self.engine.rewind(RewindParams { session_id, to: *to, now_ms }).await.map(drop),
            Decision::Mark { seqs, mark } if !seqs.is_empty() => {
                self.engine.mark(MarkParams { session_id, seq: seqs[0], mark: (*mark).into(), now_ms }).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// A file's own settings and memory folder are left out: they could name a model to call, or a place to write.
fn fixed_content(setup: Setup) -> OpenParams {
    OpenParams {
        system: Some(setup.system),
        tools: Some(setup.tools),
        files: Some(Some(setup.files.into_iter().map(Into::into).collect())),
        recall_tools: Some(Some(setup.recall_tools)),
        ..OpenParams::default()
    }
}
