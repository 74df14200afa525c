//! `session.open`: creates a session, or resumes one and changes its setup.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::api::{Error, ErrorKind, OpenParams, OpenResult, Result};
use crate::config::{self, Config};
use crate::context::{Fixed, Rewriting, SignedReasoning};
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::{Decision, Logged, RewriteCause, Setup};
use crate::models::ModelName;
use crate::store::{SessionKey, Transaction};

pub const LONGEST_ID_BYTES: usize = 1024;
const LARGEST_WINDOW: u64 = u32::MAX as u64;

impl Engine {
    pub async fn open(self: &Arc<Self>, params: OpenParams) -> Result<OpenResult> {
        let session_id = params.session_id.clone().unwrap_or_else(new_session_id);
        check_id("sessionId", &session_id)?;
        let access = self.for_change(&session_id, params.now_ms).await;
        let create = |store: &Transaction| {
            if store.find_session(&session_id)?.is_some() {
                return Ok(false);
            }
            let (Some(format), Some(model)) = (params.format, params.model.as_deref().map(plain_name)) else {
                return Err(Error::session_not_found(&session_id));
            };
            let setup = checked(updated(Setup::new(format, model), &params)?, &self.config)?;
            create_session(store, Some(&session_id), setup, access.now_ms()).map(|_| true)
        };
        let exists = self.store.read(|store| store.find_session(&session_id)).await?.is_some();
        let created = !exists && self.store.write(create).await?;
        access.slot.created_here.fetch_or(created, Relaxed);
        let describe = |session: &mut Session| {
            let (context, setup) = (&session.context, &session.context.fixed.setup);
            let (format, model) = (setup.format, setup.model.clone());
            Ok(OpenResult {
                session_id: session_id.clone(),
                created,
                format,
                model,
                last_seq: context.head.last_seq,
                pending: context.pending(),
            })
        };
        // A plain resume writes nothing.
        let unchanged = self
            .read(&access, |session| if is_current(session, &params)? { describe(session).map(Some) } else { Ok(None) })
            .await?;
        let result = match unchanged {
            Some(result) => result,
            None => {
                self.write(&access, |session| change_setup(session, &params).and_then(|()| describe(session))).await?
            }
        };
        self.probe_session_model(&access).await?;
        Ok(result)
    }
}

/// A model's name without white space around its two parts. One that cannot be read is refused later.
fn plain_name(model: &str) -> String {
    ModelName::parse(model).map_or_else(|_| model.to_owned(), |name| name.to_string())
}

pub fn new_session_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn check_id(param: &str, id: &str) -> Result<()> {
    if (1..=LONGEST_ID_BYTES).contains(&id.len()) {
        Ok(())
    } else {
        Err(Error::invalid_param(param, format!("must have 1 to {LONGEST_ID_BYTES} bytes")))
    }
}

pub fn create_session(store: &Transaction, name: Option<&str>, setup: Setup, now_ms: u64) -> Result<SessionKey> {
    let key = store.create_session(name, now_ms)?;
    store.insert_decision(
        key,
        &Logged { no: 1, after_seq: 0, time_ms: now_ms, decision: Decision::Setup(Box::new(setup)) },
    )?;
    Ok(key)
}

/// A setup that is known to be valid, with its hash.
pub fn checked(setup: Setup, config: &Config) -> Result<Setup> {
    let fixed = Fixed::new(setup, config)?;
    Ok(Setup { fixed_hash: fixed.hash, ..fixed.setup })
}

fn is_current(session: &Session, params: &OpenParams) -> Result<bool> {
    let fixed = &session.context.fixed;
    Ok(fixed.hash == fixed.setup.fixed_hash && updated(fixed.setup.clone(), params)? == fixed.setup)
}

pub fn change_setup(session: &mut Session, params: &OpenParams) -> Result<()> {
    replace_setup(session, updated(session.context.fixed.setup.clone(), params)?)
}

/// As [`replace_setup`], unless the session already has this setup.
pub fn ensure_setup(session: &mut Session, setup: Setup) -> Result<()> {
    let fixed = &session.context.fixed;
    let setup = Setup { fixed_hash: fixed.hash, ..setup };
    if setup == fixed.setup { Ok(()) } else { replace_setup(session, setup) }
}

/// Logs a setup, and the rewrite that it makes.
fn replace_setup(session: &mut Session, setup: Setup) -> Result<()> {
    let (old, before) = (session.context.fixed.clone(), session.context.cursor());
    session.log_setup(setup)?;
    // A host that states another window knows better than an earlier error did.
    let new = session.context.fixed.clone();
    let states_other_window = new.model == old.model && new.setup.context_window != old.setup.context_window;
    if states_other_window && session.context.learned_limit(&new.model, session.now_ms).is_some() {
        session.log(session.context.with_limit(&new.model, None, session.now_ms))?;
    }
    let (context, new) = (&session.context, &session.context.fixed);
    let is_other_model = new.model != old.model;
    let is_other_prompt = !context.continues(&before) || new.hash != old.setup.fixed_hash;
    let is_new = context.head.last_seq == 0 && context.summary.is_none();
    if is_new || !(is_other_model || is_other_prompt) {
        return Ok(());
    }
    let reasoning = if new.keeps_signatures_of(&old) { SignedReasoning::Keep } else { SignedReasoning::Drop };
    session.log_rewrite(Rewriting::of(RewriteCause::Setup).with(reasoning))
}

pub fn updated(mut setup: Setup, params: &OpenParams) -> Result<Setup> {
    if let Some(format) = params.format.filter(|&format| format != setup.format) {
        let message = format!(
            "This session's format is {}, and cannot become {format}. Open a new session for it.",
            setup.format
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    if let Some(model) = params.model.as_deref().map(plain_name).filter(|model| *model != plain_name(&setup.model)) {
        setup = Setup { model, context_window: None, max_output_tokens: None, ..setup };
    }
    for (name, tokens) in [("contextWindow", params.context_window), ("maxOutputTokens", params.max_output_tokens)] {
        if tokens.flatten().is_some_and(|tokens| !(1..=LARGEST_WINDOW).contains(&tokens)) {
            return Err(Error::invalid_param(name, format!("must be from 1 to {LARGEST_WINDOW}")));
        }
    }
    let settings = params.settings.clone().map(|settings| settings.map(config::storable_settings).transpose());
    // Other processes resume the session from other folders.
    let memory_dir = params.memory_dir.clone().map(|folder| folder.map(std::path::absolute).transpose());
    Ok(Setup {
        context_window: params.context_window.unwrap_or(setup.context_window),
        max_output_tokens: params.max_output_tokens.unwrap_or(setup.max_output_tokens),
        // JSON that differs only in key order is equal, and keeping the stored bytes keeps the provider's cache.
        system: params.system.clone().filter(|system| *system != setup.system).unwrap_or(setup.system),
        tools: params.tools.clone().filter(|tools| *tools != setup.tools).unwrap_or(setup.tools),
        files: params.files.clone().map_or(setup.files, |files| files.into_iter().flatten().map(Into::into).collect()),
        recall_tools: params.recall_tools.map_or(setup.recall_tools, Option::unwrap_or_default),
        memory_dir: memory_dir
            .unwrap_or(Ok(setup.memory_dir))
            .map_err(|problem| Error::invalid_param("memoryDir", problem))?,
        settings: settings
            .unwrap_or(Ok(setup.settings))
            .map_err(|problem| Error::invalid_param("settings", problem))?,
        ..setup
    })
}
