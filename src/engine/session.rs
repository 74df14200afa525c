//! A session inside a transaction: its live context, brought up to date with the store.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use super::cache::{Access, Cached, Lender};
use crate::api::{Error, Result};
use crate::context::{Budget, Context, Cursor, Fixed, Group, Meter, Rewriting, Window};
use crate::log::{Compaction, Decision, Failure, FailureCause, Head, LiveLog, Seq, Setup};
use crate::message::json::Raw;
use crate::models::{self, Limits, ModelName};
use crate::policy::Situation;
use crate::policy::replies::LastPrompt;
use crate::provider::{Fields, Relay};
use crate::store::{SessionKey, Transaction};
use crate::summarize::{self, HostModel, Summarizer};
use crate::threads::{slow, slow_if};

pub(super) struct Session<'a> {
    pub engine: &'a Engine,
    pub store: &'a Transaction<'a>,
    pub name: &'a str,
    pub key: SessionKey,
    pub context: &'a mut Context,
    pub last_prompt: &'a mut Option<LastPrompt>,
    pub lender: Option<&'a Lender>,
    pub now_ms: u64,
}

/// A write that is committed. This process's other writers wait until it is dropped.
pub(super) struct Written<'a> {
    transaction: Transaction<'a>,
    cached: tokio::sync::MutexGuard<'a, Option<Cached>>,
}

/// A context that is further behind the store than this is loaded again, on a thread that holds up no other request.
const MOST_MESSAGES_BEHIND: u64 = 256;
const MOST_DECISIONS_BEHIND: u64 = 64;

impl Engine {
    /// Runs `work` on the session as it is stored now. Like [`Self::write`], it waits for locks without blocking.
    pub(super) async fn read<T>(&self, access: &Access, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut cached = access.slot.cached.lock().await;
        let transaction = self.store.begin_reading().await?;
        let is_current = transaction.step(|store| self.catch_up(store, access, &mut cached))?;
        let run = move || transaction.run(|store| self.with_session(store, access, &mut cached, is_current, work));
        slow_if(!is_current, async { run() }).await
    }

    /// As [`Self::write`], for a change that takes long to work out. `prepare` runs while others can still write, and
    /// again under the lock only if another process has changed the session in between.
    pub(super) async fn write_prepared<P, T>(
        &self,
        access: &Access,
        prepare: impl Fn(&Session) -> Result<P>,
        commit: impl FnOnce(&mut Session, P) -> Result<T>,
    ) -> Result<T> {
        let state_of = |session: &Session| (session.key, session.context.head);
        slow(async move {
            let (state, prepared) = self.read(access, |session| Ok((state_of(session), prepare(session)?))).await?;
            self.write(access, |session| {
                let prepared = if state_of(session) == state { prepared } else { prepare(session)? };
                commit(session, prepared)
            })
            .await
        })
        .await
    }

    /// Runs `work` as the store's only writer. All that it logs is kept or, if it fails, none.
    pub(super) async fn write<T>(&self, access: &Access, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        Ok(self.write_and_hold(access, work).await?.0)
    }

    /// As [`Self::write`], for a caller that wants one more look at the session.
    pub(super) async fn write_and_hold<'a, T>(
        &'a self,
        access: &'a Access,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<(T, Written<'a>)> {
        let mut has_loaded = false;
        let (transaction, mut in_cache, is_current) = loop {
            let (transaction, mut cached) = self.lock_store_and_cache(access).await?;
            let is_current = transaction.step(|store| self.catch_up(store, access, &mut cached))?;
            if is_current || has_loaded {
                break (transaction, cached, is_current);
            }
            // Loading a session takes long, so it happens while other writers are not locked out.
            drop((transaction, cached));
            self.read(access, |_| Ok(())).await?;
            has_loaded = true;
        };
        // The context is out of the cache while it changes, so that a panic cannot leave it ahead of the store.
        let mut cached = in_cache.take();
        let mut head_before = None;
        let outcome = transaction.commit(|store| {
            self.with_session(store, access, &mut cached, is_current, |session| {
                head_before = Some(session.context.head);
                work(session)
            })
        });
        if let Some(Cached { key, context, last_prompt, .. }) = &cached {
            self.upkeep.note_write(*key, context.head.last_seq);
            let first_new = head_before.map_or(Seq::MAX, |head| head.last_seq + 1);
            // A process that was started for one turn may first catch up with the last turn's reply. So only a reply
            // to one of its own prompts counts.
            if last_prompt.is_some()
                && context
                    .groups()
                    .iter()
                    .rev()
                    .take_while(|group| group.first_seq() >= first_new)
                    .any(Group::ends_turn)
            {
                access.slot.saw_turn_end.store(true, Relaxed);
            }
        }
        // After a failure the store has rolled back, so the context is still right only if nothing was logged.
        *in_cache = cached.filter(|cached| outcome.is_ok() || Some(cached.context.head) == head_before);
        Ok((outcome?, Written { transaction, cached: in_cache }))
    }

    /// Runs `work` on the session as a write has just left it. That spares a turn its second transaction.
    pub(super) fn read_written<T>(
        &self,
        access: &Access,
        mut written: Written,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        written.transaction.step(|store| self.with_session(store, access, &mut written.cached, true, work))
    }

    /// Never holds one lock while it waits for the other. So a read of this session does not wait for another
    /// process's write, and other sessions' writes do not wait for a long read of this one.
    async fn lock_store_and_cache<'a>(
        &'a self,
        access: &'a Access,
    ) -> Result<(Transaction<'a>, tokio::sync::MutexGuard<'a, Option<Cached>>)> {
        loop {
            let transaction = self.store.begin_writing().await?;
            if let Ok(cached) = access.slot.cached.try_lock() {
                return Ok((transaction, cached));
            }
            drop(transaction);
            drop(access.slot.cached.lock().await);
        }
    }

    /// Loads the context first, unless [`Self::catch_up`] has found in this transaction that it `is_current`.
    fn with_session<T>(
        &self,
        store: &Transaction,
        access: &Access,
        cached: &mut Option<Cached>,
        is_current: bool,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let name = &access.slot.name;
        let current = match cached.take() {
            Some(cached) if is_current => cached,
            Some(cached) => Cached { context: self.reload(store, cached.key, &cached.context)?, ..cached },
            None => {
                let key = store.find_session(name)?.ok_or_else(|| Error::session_not_found(name))?;
                let (store_failures, context) = (self.store.failures(), self.load(store, key, None)?);
                Cached { key, store_failures, context, last_prompt: None }
            }
        };
        let Cached { key, context, last_prompt, .. } = cached.insert(current);
        // What is logged for another model leaves the cached context behind, and the next operation catches up.
        let mut for_other_model = access.other_model.clone().map(|fixed| context.for_model(fixed));
        let seen = for_other_model.as_mut().unwrap_or(context);
        let outcome = work(&mut Session {
            engine: self,
            store,
            name,
            key: *key,
            context: seen,
            last_prompt,
            lender: access.lender.as_ref(),
            now_ms: access.now_ms(),
        });
        self.slots.weigh(&access.slot, Some(context));
        outcome
    }

    /// Adds what other processes have logged to the cached context, if that is quick. Returns whether the context is
    /// now up to date. One that belongs to a deleted session, or to a store that was replaced, leaves the cache.
    fn catch_up(&self, store: &Transaction, access: &Access, in_cache: &mut Option<Cached>) -> Result<bool> {
        // The context is out of the cache while it changes, so that a failure cannot leave it half updated.
        let Some(mut cached) = in_cache.take() else { return Ok(false) };
        if store.find_session(&access.slot.name)? != Some(cached.key) || self.store.failures() != cached.store_failures
        {
            self.slots.weigh(&access.slot, None);
            return Ok(false);
        }
        let (known, head) = (cached.context.head, store.head(cached.key)?);
        let is_near = (known.last_seq..=known.last_seq + MOST_MESSAGES_BEHIND).contains(&head.last_seq)
            && (known.last_decision..=known.last_decision + MOST_DECISIONS_BEHIND).contains(&head.last_decision);
        if is_near && known != head {
            self.replay_new_entries(store, cached.key, &mut cached.context, head)?;
        }
        Ok(!in_cache.insert(cached).context.is_outdated() && is_near)
    }

    /// Applies the entries up to `head` in the order in which they were logged, as the process that wrote them did.
    fn replay_new_entries(
        &self,
        store: &Transaction,
        key: SessionKey,
        context: &mut Context,
        head: Head,
    ) -> Result<()> {
        let known = context.head;
        let messages = store.shown_messages(key, context.fixed.setup.format, known.last_seq + 1..=head.last_seq)?;
        let mut messages = messages.into_iter().map(Arc::new).peekable();
        for logged in store.decisions_after(key, known.last_decision, head.last_decision - known.last_decision)? {
            context.extend(std::iter::from_fn(|| messages.next_if(|message| message.seq <= logged.after_seq)));
            if let Decision::Setup(setup) = &logged.decision {
                context.set_fixed(Arc::new(context.fixed.changed_to(Setup::clone(setup), &self.config)?));
            }
            context.apply(logged);
        }
        context.extend(messages);
        // The last messages may be hidden, and then they were not read.
        context.head = head;
        Ok(())
    }

    /// Reads the live context. What its setup has in common with `known` is not counted again.
    pub(super) fn load(&self, store: &Transaction, key: SessionKey, known: Option<&Arc<Fixed>>) -> Result<Context> {
        self.context_of(store.live_log(key, &[])?, known)
    }

    /// As [`Self::load`], but the messages that an `earlier` context of the session has are not read and parsed again.
    fn reload(&self, store: &Transaction, key: SessionKey, earlier: &Context) -> Result<Context> {
        self.context_of(store.live_log(key, &earlier.messages)?, Some(&earlier.fixed))
    }

    fn context_of(&self, log: LiveLog, known: Option<&Arc<Fixed>>) -> Result<Context> {
        let fixed = match known {
            Some(fixed) if fixed.setup == log.setup => fixed.clone(),
            Some(fixed) => Arc::new(fixed.changed_to(log.setup.clone(), &self.config)?),
            None => Arc::new(Fixed::new(log.setup.clone(), &self.config)?),
        };
        Ok(Context::new(fixed, log))
    }

    /// The window that a model has for a conversation.
    pub(super) fn window_of(&self, context: &Context, model: &ModelName, now_ms: u64) -> Result<Window> {
        let fixed = &context.fixed;
        let (listed, stated) = if *model == fixed.model {
            (fixed.listed, fixed.setup.context_window)
        } else {
            (models::limits(model), None)
        };
        let learned = context.learned_limit(model, now_ms);
        Window::resolve(model, listed, &self.config, stated, self.windows.get(model), learned)
    }
}

impl Session<'_> {
    pub fn log(&mut self, decision: Decision) -> Result<()> {
        let logged = self.context.next_entry(decision, self.now_ms);
        self.store.insert_decision(self.key, &logged)?;
        self.context.apply(logged);
        Ok(())
    }

    /// Runs `work` on another session in the same transaction. That session's cache finds the change in the store.
    pub fn with_other<T>(&self, key: SessionKey, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let context = &mut self.engine.load(self.store, key, Some(&self.context.fixed))?;
        work(&mut Session { key, context, last_prompt: &mut None, ..*self })
    }

    /// Reads the context again.
    pub fn reload(&mut self) -> Result<()> {
        *self.context = self.engine.reload(self.store, self.key, self.context)?;
        Ok(())
    }

    /// Reads the context again if a decision has brought back messages that it does not hold.
    pub fn reload_if_outdated(&mut self) -> Result<()> {
        if self.context.is_outdated() { self.reload() } else { Ok(()) }
    }

    /// Logs a new setup, and keeps the context's messages. Fails if a field of the setup is not valid.
    pub fn log_setup(&mut self, setup: Setup) -> Result<()> {
        let mut fixed = self.context.fixed.changed_to(setup, &self.engine.config)?;
        fixed.setup.fixed_hash = fixed.hash;
        self.log(Decision::Setup(Box::new(fixed.setup.clone())))?;
        self.context.set_fixed(Arc::new(fixed));
        Ok(())
    }

    /// Logs a rewrite, unless the request still starts as it did at `before`.
    pub fn log_rewrite_since(&mut self, before: &Cursor, rewriting: Rewriting) -> Result<()> {
        if self.context.continues(before) { Ok(()) } else { self.log_rewrite(rewriting) }
    }

    pub fn log_rewrite(&mut self, rewriting: Rewriting) -> Result<()> {
        self.log(self.context.rewrite(rewriting))
    }

    /// Logs a decision, and the rewrite that it makes.
    pub fn log_change(&mut self, decision: Decision, rewriting: Rewriting) -> Result<()> {
        let before = self.context.cursor();
        self.log(decision)?;
        self.log_rewrite_since(&before, rewriting)
    }

    pub fn log_compaction(&mut self, compaction: Arc<Compaction>, rewriting: Rewriting) -> Result<()> {
        let Compaction { trigger, reason, tokens_before, tokens_after, .. } = *compaction;
        tracing::info!(session = self.name, ?trigger, tokens_before, tokens_after, ?reason, "compacted");
        self.log_change(Decision::Compaction(compaction), rewriting)
    }

    /// The summariser that is `wanted`, or else the one that the settings give. None means the digest.
    pub fn summarizer(&self, wanted: Option<&str>) -> std::result::Result<Option<Summarizer>, Failure> {
        summarize::choose(&self.context.fixed, &self.engine.config, wanted, &|model| self.host_model(model))
    }

    /// The model that the host offers. A host that only sends our requests can reach no model but the session's own.
    fn host_model(&self, asked: Option<&str>) -> Option<HostModel> {
        let is_own = asked.is_none_or(|name| ModelName::parse(name).as_ref() == Ok(&self.context.fixed.model));
        let completing =
            || Some(HostModel { client: self.engine.host.summarizer(self.name, asked)?, lent_fields: None });
        is_own.then(|| self.relayed_model()).flatten().or_else(completing)
    }

    fn relayed_model(&self) -> Option<HostModel> {
        let fixed = &self.context.fixed;
        let sender = self.engine.host.sender(self.name, self.lender.map(|lender| lender.id.as_str()))?;
        // The host's JSON has only been checked for its syntax. A field that is nested too deeply to parse is left out.
        let parse = |(name, json): (&String, &Raw)| Some((name.clone(), serde_json::from_str(json.get()).ok()?));
        let lent_fields: Option<Fields> = self.lender.map(|lender| lender.fields.iter().filter_map(parse).collect());
        let relay = Relay::new(sender, fixed.setup.format, fixed.model.clone(), lent_fields.clone())?;
        Some(HostModel { client: Box::new(relay), lent_fields })
    }

    pub fn situation<'a>(&'a self, meter: &'a Meter, budget: &'a Budget) -> Situation<'a> {
        let (host, fixed) = (&self.engine.host, &self.context.fixed);
        let can_send =
            fixed.setup.format.api_name().is_some() && (self.lender.is_some() || host.sender("", None).is_some());
        let host_offers = can_send || host.summarizer("", None).is_some();
        let has_summarizer = summarize::is_expected(fixed, &self.engine.config, host_offers);
        Situation { context: self.context, meter, budget, now_ms: self.now_ms, has_summarizer }
    }

    /// A summariser's own limits. A host whose model we do not know is taken to have the session's.
    pub fn limits_of(&self, summarizer: &Summarizer) -> std::result::Result<Limits, Failure> {
        let window = match self.window_of(&summarizer.model) {
            Err(_) if summarizer.is_host => self.window_of(&self.context.fixed.model),
            window => window,
        };
        let unknown = |error: Error| summarizer.failure(FailureCause::NotConfigured, error.message);
        window.map(|window| window.limits).map_err(unknown)
    }

    /// How the session is counted, and how large it may be. The budget fails if the window is unknown.
    pub fn measures(&self) -> (Meter, Result<Budget>) {
        let fixed = &self.context.fixed;
        (Meter::new(self.context), self.window_of(&fixed.model).map(|window| Budget::new(window, fixed)))
    }

    pub fn meter_and_budget(&self) -> Result<(Meter, Budget)> {
        let (meter, budget) = self.measures();
        Ok((meter, budget?))
    }

    /// The window of any model, such as a summariser.
    pub fn window_of(&self, model: &ModelName) -> Result<Window> {
        self.engine.window_of(self.context, model, self.now_ms)
    }

    pub fn learn_limit(&mut self, model: &ModelName, tokens: u64) -> Result<()> {
        self.log(self.context.with_limit(model, Some(tokens), self.now_ms))
    }
}
