//! `context.fit`: takes a whole request, finds its conversation by content, and returns a request that fits.

mod conversation;
mod output;
mod refusal;
mod replicas;
mod request;

use std::sync::Arc;

use serde_json::value::{RawValue, to_raw_value};

use super::append::{QUICK_BYTES, read_usage};
use super::assemble::lasting_warnings;
use crate::api::{
    AssembleParams, AssembleResult, Error, ErrorKind, FitParams, FitResult, Result, RouteParams, RouteResult,
    UsageParams, UsageResult,
};
use crate::context::{Budget, Context, Cursor, Fixed, Meter};
use crate::engine::cache::{Access, Lender};
use crate::engine::session::Session;
use crate::engine::{Engine, clock_ms};
use crate::log::{LiveLog, Message};
use crate::message::Split;
use crate::message::json::{mend_surrogates, minify};
use crate::models;
use crate::policy::{Situation, fitting};
use crate::provider::Route;
use crate::threads::slow_if;
use crate::tokens::Usage;
use conversation::Stored;
use output::Output;
use refusal::Refusal;
use request::{Destination, Request};

/// A result whose `request` is still to be filled in, and the new body if there is one.
type Fitted = (FitResult, Option<String>);

impl Engine {
    pub async fn route(self: &Arc<Self>, params: RouteParams) -> Result<RouteResult> {
        let (format, provider) = Route::of(&params.url).map(|route| (route.format, route.provider)).unzip();
        Ok(RouteResult { format, provider })
    }

    /// The usage waits in memory for its reply, which comes with the next request.
    pub async fn usage(self: &Arc<Self>, params: UsageParams) -> Result<UsageResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let usage = read_usage(params.usage.as_ref())?.or_else(|| Usage::find_in(params.response.as_deref()?));
        self.read(&access, |session| {
            let prompt =
                session.last_prompt.as_mut().filter(|prompt| Some(prompt.cursor) == Cursor::parse(&params.cursor));
            let recorded = prompt.zip(usage).map(|(prompt, usage)| prompt.usage = Some(usage)).is_some();
            Ok(UsageResult { recorded })
        })
        .await
    }

    pub async fn fit(self: &Arc<Self>, params: FitParams) -> Result<FitResult> {
        let (result, body) = slow_if(params.request.bytes() > QUICK_BYTES, self.fit_or_pass(&params)).await?;
        let as_text = params.as_text == Some(true);
        let request = match body {
            None if as_text => None,
            None => to_raw_value(&params.request).ok().map(minify),
            Some(body) if as_text || params.request.as_text().is_some() => to_raw_value(&body).ok().map(Into::into),
            Some(body) => RawValue::from_string(body).ok().map(minify),
        };
        Ok(FitResult { request, ..result })
    }

    /// A request that we cannot help goes out as it is, since the provider's error is more honest than a silent cut.
    async fn fit_or_pass(self: &Arc<Self>, params: &FitParams) -> Result<Fitted> {
        let destination = Destination::of(params, self)?;
        let refusal = params.error.as_ref().map(Refusal::read).transpose()?;
        let parsed = params.request.as_text().and_then(parse_text);
        let json = parsed.as_ref().unwrap_or(&params.request);
        let fitted = match Request::read(params, json, &destination, self) {
            Ok(request) => self.fit_request(&request, &destination, refusal.as_ref()).await,
            Err(_) if refusal.is_none() && json.has_single_text(destination.format.dialect().rules().field) => {
                return Ok(Fitted::default());
            }
            Err(error) => Err(error),
        };
        match fitted {
            Err(error) if refusal.is_none() && error.kind != ErrorKind::StoreFailed => {
                let warnings = vec![format!("The request is unchanged. {}", error.message)];
                Ok((FitResult { warnings, ..FitResult::default() }, None))
            }
            fitted => fitted,
        }
    }

    async fn fit_request(
        self: &Arc<Self>,
        request: &Request<'_>,
        to: &Destination,
        refusal: Option<&Refusal>,
    ) -> Result<Fitted> {
        if let Some(route) = &to.route
            && request.setup.context_window.is_none()
            && models::limits(&request.model).is_none()
        {
            self.probe_at(&request.model, || route.local_server(&request.model)).await;
        }
        self.probe(&request.model).await;
        // Each new round means that another request has gone on with the conversation, and then this one branches.
        loop {
            let (stored, found) = match self.queue_for(request).await? {
                Some((access, found)) => {
                    let new = request.read_from(found.common.length)?;
                    (self.place_in(request, access, &found).await?.map(|place| (place, new)), Some(found))
                }
                None => (None, None),
            };
            let stored = match stored {
                Some((place, new)) => self.store_at(place, request, new).await?,
                None => {
                    let now_ms = request.params.now_ms.unwrap_or_else(clock_ms);
                    let context = self.context_in_memory(request, now_ms)?;
                    if refusal.is_none()
                        && let Some(fitted) = self.fit_without_storing(request, &context, now_ms)?
                    {
                        if let Some(&hash) = request.prefixes.last() {
                            self.unstored.keep(hash, context);
                        }
                        return Ok(fitted);
                    }
                    let messages = context.messages.iter().map(|message| Message::clone(message)).collect();
                    // Subagents that start together queue here, so that only one stores and summarises what they share.
                    let opening = format!("opening {:x}", request.prefixes.first().unwrap_or(&0));
                    let _first_in_queue = self.for_change(&opening, None).await;
                    if self.store.read(|store| conversation::find(store, request)).await? != found {
                        continue;
                    }
                    self.store_at(self.new_place(request).await?, request, messages).await?
                }
            };
            if let Some(stored) = stored
                && let Some(fitted) = self.fit_stored(stored, request, refusal).await?
            {
                return Ok(fitted);
            }
        }
    }

    /// The request as a context that has no log behind it.
    fn context_in_memory(&self, request: &Request, now_ms: u64) -> Result<Context> {
        let setup = request.setup.clone();
        let mut context = match self.unstored.take(&request.prefixes) {
            Some(context) if context.fixed.setup == setup => context,
            Some(mut context) => {
                context.set_fixed(Arc::new(context.fixed.changed_to(setup, &self.config)?));
                context
            }
            None => Context::new(Arc::new(Fixed::new(setup.clone(), &self.config)?), LiveLog::empty(setup)),
        };
        let numbered = request.read_from(context.messages.len())?.into_iter().zip(context.head.last_seq + 1..);
        context.extend(numbered.map(|(message, seq)| Arc::new(Message { seq, time_ms: now_ms, ..message })));
        Ok(context)
    }

    /// Answers a request that continues nothing, unless it has to be stored.
    fn fit_without_storing(&self, request: &Request, context: &Context, now_ms: u64) -> Result<Option<Fitted>> {
        let meter = Meter::new(context);
        let budget = Budget::new(self.window_of(context, &request.model, now_ms)?, &context.fixed);
        let budget = budget.with_threshold(threshold_for_newest(context, &meter, &budget)?);
        let contents = self.content_hashes.of(context.history_items().iter().map(|item| &*item.json));
        // A repair may void the signatures after it, and only a log can record that.
        let voids_signatures = fitting::last_signed(&context.messages)
            .is_some_and(|last| !contents.starts_with(&request.contents[..=last]));
        let situation = Situation { context, meter: &meter, budget: &budget, now_ms, has_summarizer: false };
        if voids_signatures || fitting::is_worth_storing(&situation) {
            return Ok(None);
        }
        let Output { body, headers } = output::write(request, context, &contents, &budget);
        let result = FitResult {
            headers,
            tokens: Some(meter.tokens(context)),
            budget: Some(budget.into()),
            warnings: lasting_warnings(context, &budget),
            ..FitResult::default()
        };
        Ok(Some((result, body)))
    }

    /// Returns nothing if another process has added to the session since it was at `head`.
    async fn fit_stored(
        self: &Arc<Self>,
        Stored { mut access, head, mut replicas }: Stored<'_>,
        request: &Request<'_>,
        refusal: Option<&Refusal>,
    ) -> Result<Option<Fitted>> {
        let access = &mut access;
        let lend = |id: &String| Lender {
            id: id.clone(),
            fields: request.fields_to_lend(),
            marks_messages: request.marks_messages(),
        };
        access.lender = request.params.summarizer_id.as_ref().map(lend);
        replicas.claim_if_due(access, refusal.is_some()).await?;
        let prompt = replicas.with_claim_renewed(self.prompt_after(access, refusal)).await;
        replicas.publish(access).await?;
        let mut prompt = prompt?;
        prompt.warnings.extend(replicas.warning);
        let cursor = Cursor::parse(&prompt.cursor).unwrap_or(Cursor::UNKNOWN);
        let write = |session: &mut Session| {
            let is_undisturbed = session.context.head.last_seq == head.last_seq && session.context.continues(&cursor);
            if is_undisturbed && fitting::cuts_newest(session.context) {
                return Err(newest_is_too_large());
            }
            let budget = session.meter_and_budget()?.1;
            let output =
                is_undisturbed.then(|| output::write(request, session.context, &session.output_contents(), &budget));
            Ok((output, session.context.head != head))
        };
        let (Some(Output { body, headers }), was_rewritten) = self.read(access, write).await? else { return Ok(None) };
        if was_rewritten {
            self.write(access, |session| session.remember_output(&request.owner)).await?;
        }
        let result = FitResult {
            request: None,
            headers,
            tokens: Some(prompt.tokens),
            budget: Some(prompt.budget),
            events: prompt.events,
            warnings: prompt.warnings,
            session_id: Some(access.slot.name.clone()),
            cursor: Some(prompt.cursor),
        };
        Ok(Some((result, body)))
    }

    /// Assembles the prompt. After a refusal it has to differ from the one that was refused.
    async fn prompt_after(self: &Arc<Self>, access: &mut Access, refusal: Option<&Refusal>) -> Result<AssembleResult> {
        let advice = match refusal {
            Some(refusal) => Some(refusal.cure(self, access).await?),
            None => None,
        };
        let params = self.read(access, |session| assemble_params(session)).await?;
        let prompt = self.assemble_for(access, &params, None).await?;
        let is_same =
            |refused: &Cursor| Cursor::parse(&prompt.cursor).is_some_and(|cursor| cursor.chain == refused.chain);
        advice.filter(|(refused, _)| is_same(refused)).map_or(Ok(prompt), |(_, error)| Err(error))
    }
}

/// Reads a body that was given as a string, unless it is not JSON.
fn parse_text(text: &str) -> Option<Split> {
    let mut bytes = text.as_bytes().to_vec();
    mend_surrogates(&mut bytes);
    serde_json::from_slice(&bytes).ok()
}

fn assemble_params(session: &Session) -> Result<AssembleParams> {
    let (meter, budget) = session.meter_and_budget()?;
    let threshold = threshold_for_newest(session.context, &meter, &budget)?;
    Ok(AssembleParams {
        // The request is written from the view, so the answer need not repeat what the last one had.
        since: session.last_prompt.map(|prompt| prompt.cursor.to_string()),
        token_budget: (threshold != budget.threshold).then_some(threshold),
        ..AssembleParams::default()
    })
}

fn threshold_for_newest(context: &Context, meter: &Meter, budget: &Budget) -> Result<u64> {
    fitting::threshold_for_newest(context, meter, budget).ok_or_else(newest_is_too_large)
}

fn newest_is_too_large() -> Error {
    let problem = "The user's newest message, with the system prompt and the tools, is too large for the window.";
    Error::new(ErrorKind::DoesNotFit, problem)
}
