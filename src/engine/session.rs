//! A session inside a transaction: its live context, brought up to date with the store.

use std::sync::Arc;

use super::cache::{Access, Cached, LastPrompt};
use super::{Engine, step_aside};
use crate::api::{Error, Result};
use crate::context::{Budget, Context, Cursor, Fixed, Meter, Window};
use crate::log::{Decision, RewriteCause};
use crate::models::{self, ModelName};
use crate::store::{SessionKey, Transaction};

pub(super) struct Session<'a> {
    pub engine: &'a Engine,
    pub store: &'a Transaction<'a>,
    pub name: &'a str,
    pub key: SessionKey,
    pub context: &'a mut Context,
    pub last_prompt: &'a mut Option<LastPrompt>,
    pub now_ms: u64,
}

impl Engine {
    pub(super) fn read<T>(&self, access: &Access, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut cached = access.slot.cached.lock();
        self.store.read(|store| self.with_session(store, access, &mut cached, work))
    }

    /// Keeps all that `work` logs or, if it fails, none.
    pub(super) fn write<T>(&self, access: &Access, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.change(access, |change| self.store.write(change), work)
    }

    /// As [`Self::write`], but leaves the thread that reads requests before it waits for another writer.
    pub(super) async fn write_in_turn<T>(
        &self,
        access: &Access,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let mut work = Some(work);
        let mut once = |session: &mut Session| work.take().expect("only one attempt gets the lock")(session);
        if let Some(outcome) = self.change(access, |change| self.store.write_if_free(change), &mut once)? {
            return Ok(outcome);
        }
        step_aside().await;
        self.write(access, once)
    }

    /// Runs `work` in the transaction that `transact` begins, and keeps the cache in step with its outcome.
    fn change<T, U>(
        &self,
        access: &Access,
        transact: impl FnOnce(Box<dyn FnOnce(&Transaction) -> Result<T> + '_>) -> Result<U>,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<U> {
        let (mut slot, mut cached, mut head) = (None, None, None);
        let outcome = transact(Box::new(|store| {
            // The cache is locked only now, so that no read waits while this waits for another writer.
            // The context is out of it while it changes, so a panic cannot leave it ahead of the store.
            cached = slot.insert(access.slot.cached.lock()).take();
            self.with_session(store, access, &mut cached, |session| {
                head = Some(session.context.head);
                work(session)
            })
        }));
        if let Some(Cached { key, context, .. }) = &cached {
            self.upkeep.note_write(*key, context.head.last_seq);
        }
        if let Some(mut slot) = slot {
            *slot = cached.filter(|cached| outcome.is_ok() || Some(cached.context.head) == head);
        }
        outcome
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
        let outcome =
            work(&mut Session { engine: self, store, name, key, context, last_prompt, now_ms: access.now_ms() });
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

    /// `known` spares counting the system prompt and tools again, if they are unchanged.
    pub(super) fn load(&self, store: &Transaction, key: SessionKey, known: Option<&Arc<Fixed>>) -> Result<Context> {
        let log = store.live_log(key)?;
        let fixed = match known.filter(|fixed| fixed.setup == log.setup) {
            Some(fixed) => fixed.clone(),
            None => Arc::new(Fixed::new(log.setup.clone(), &self.config)?),
        };
        Ok(Context::new(fixed, log))
    }
}

impl Session<'_> {
    pub fn log(&mut self, decision: Decision) -> Result<()> {
        let logged = self.context.next_entry(decision, self.now_ms);
        self.store.insert_decision(self.key, &logged)?;
        self.context.apply(logged);
        Ok(())
    }

    /// Reads the context again, after a decision that changed the setup or which messages are live.
    pub fn reload(&mut self) -> Result<()> {
        *self.context = self.engine.load(self.store, self.key, Some(&self.context.fixed))?;
        Ok(())
    }

    /// Logs a rewrite if the request no longer starts as it did at `before`.
    pub fn log_rewrite(&mut self, before: &Cursor, cause: RewriteCause, assembled: bool) -> Result<()> {
        if self.context.continues(before) {
            return Ok(());
        }
        self.log(self.context.rewrite(cause, assembled, self.context.fixed.traits.binds_reasoning))
    }

    /// Logs a decision, and the rewrite that it makes.
    pub fn log_change(&mut self, decision: Decision, cause: RewriteCause, assembled: bool) -> Result<()> {
        let before = self.context.cursor();
        self.log(decision)?;
        self.log_rewrite(&before, cause, assembled)
    }

    /// How the session is counted, and how large it may be. The budget fails if the window is unknown.
    pub fn measures(&self) -> Result<(Meter, Result<Budget>)> {
        let fixed = &self.context.fixed;
        let knowledge = self.store.knowledge(&fixed.setup.model, self.now_ms)?;
        let loaded = self.engine.windows.get(&fixed.model);
        let stated = fixed.setup.context_window;
        let window = Window::resolve(&fixed.model, fixed.listed, &self.engine.config, stated, loaded, knowledge.limit);
        Ok((Meter::new(self.context, &knowledge.calibration), window.map(|window| Budget::new(window, fixed))))
    }

    pub fn meter_and_budget(&self) -> Result<(Meter, Budget)> {
        let (meter, budget) = self.measures()?;
        Ok((meter, budget?))
    }

    /// The window of any model, such as a summariser.
    pub fn window_of(&self, model: &ModelName) -> Result<Window> {
        let fixed = &self.context.fixed;
        let stated = fixed.setup.context_window.filter(|_| *model == fixed.model);
        let learned = self.store.knowledge(&model.to_string(), self.now_ms)?.limit;
        Window::resolve(
            model,
            models::limits(model),
            &self.engine.config,
            stated,
            self.engine.windows.get(model),
            learned,
        )
    }
}
