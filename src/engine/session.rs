//! A session inside a transaction: its live context, brought up to date with the store.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use super::cache::{Access, Cached, Lender};
use crate::api::{Error, Result};
use crate::context::{Budget, Context, Cursor, Fixed, Group, Meter, Rewriting, Window};
use crate::log::{Compaction, Decision, Failure, FailureCause, Seq};
use crate::message::json::Raw;
use crate::models::{self, Limits, ModelName};
use crate::policy::Situation;
use crate::policy::replies::LastPrompt;
use crate::provider::{Fields, Relay};
use crate::store::{SessionKey, Transaction};
use crate::summarize::{self, HostModel, Summarizer};
use crate::threads::slow_if;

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

impl Engine {
    /// Runs `work` on the session as it is stored now. Like [`Self::write`], it waits for locks without blocking.
    pub(super) async fn read<T>(&self, access: &Access, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut cached = access.slot.cached.lock().await;
        let has_to_load = cached.is_none();
        slow_if(has_to_load, self.store.read(|store| self.with_session(store, access, &mut cached, work))).await
    }

    /// Runs `work` as the store's only writer. All that it logs is kept or, if it fails, none.
    pub(super) async fn write<T>(&self, access: &Access, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        // Loading a session takes long, so it happens before other writers are locked out.
        if access.slot.cached.lock().await.is_none() {
            self.read(access, |_| Ok(())).await?;
        }
        let (transaction, mut in_cache) = self.lock_store_and_cache(access).await?;
        // The context is out of the cache while it changes, so that a panic cannot leave it ahead of the store.
        let mut cached = in_cache.take();
        let mut head_before = None;
        let outcome = transaction.run(|store| {
            self.with_session(store, access, &mut cached, |session| {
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
        outcome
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

    fn with_session<T>(
        &self,
        store: &Transaction,
        access: &Access,
        cached: &mut Option<Cached>,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let name = &access.slot.name;
        let earlier = cached.take();
        let key = store.find_session(name)?.ok_or_else(|| Error::session_not_found(name))?;
        let Cached { context, last_prompt, .. } = cached.insert(self.catch_up(store, key, earlier)?);
        // What is logged for another model leaves the cached context behind, and the next operation catches up.
        let mut for_other_model = access.other_model.clone().map(|fixed| context.for_model(fixed));
        let seen = for_other_model.as_mut().unwrap_or(context);
        let outcome = work(&mut Session {
            engine: self,
            store,
            name,
            key,
            context: seen,
            last_prompt,
            lender: access.lender.as_ref(),
            now_ms: access.now_ms(),
        });
        self.slots.weigh(&access.slot, Some(context));
        outcome
    }

    /// Takes in what other processes have written.
    fn catch_up(&self, store: &Transaction, key: SessionKey, cached: Option<Cached>) -> Result<Cached> {
        let store_failures = self.store.failures();
        let Some(mut cached) = cached.filter(|cached| (cached.key, cached.store_failures) == (key, store_failures))
        else {
            return Ok(Cached { key, store_failures, context: self.load(store, key, None)?, last_prompt: None });
        };
        let (known, head) = (cached.context.head, store.head(key)?);
        if known.last_decision != head.last_decision {
            cached.context = self.load(store, key, Some(&cached.context.fixed))?;
        } else if known.last_seq != head.last_seq {
            let messages =
                store.shown_messages(key, cached.context.fixed.setup.format, known.last_seq + 1..=head.last_seq)?;
            cached.context.extend(messages.into_iter().map(Arc::new));
        }
        Ok(cached)
    }

    /// Reads the live context. If the setup is still that of `known`, its system prompt and tools are not counted again.
    pub(super) fn load(&self, store: &Transaction, key: SessionKey, known: Option<&Arc<Fixed>>) -> Result<Context> {
        let log = store.live_log(key)?;
        let fixed = match known.filter(|fixed| fixed.setup == log.setup) {
            Some(fixed) => fixed.clone(),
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

    /// Reads the context again, after a decision that changed the setup or which messages are live.
    pub fn reload(&mut self) -> Result<()> {
        *self.context = self.engine.load(self.store, self.key, Some(&self.context.fixed))?;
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
