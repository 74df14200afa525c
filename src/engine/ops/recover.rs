//! `context.recover`: reads a provider's error, learns from it, and makes room if that is the cure.

use std::sync::Arc;

use serde_json::Value;

use super::compact::Job;
use crate::api::{Error, ErrorKind, RecoverAction, RecoverParams, RecoverResult, Result};
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::engine::{Engine, step_aside};
use crate::log::{Decision, Trigger};
use crate::models::{self, ErrorClass, ModelName, Refusal};
use crate::policy::recovery::{self, Remedy};
use crate::report::Breakdown;
use crate::text::thousands;

impl Engine {
    pub async fn recover(self: &Arc<Self>, params: RecoverParams) -> Result<RecoverResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let refused_by = params
            .model
            .as_deref()
            .map(ModelName::parse)
            .transpose()
            .map_err(|problem| Error::invalid_param("model", problem))?;
        let headers: Vec<(String, String)> = params.error.headers.unwrap_or_default().into_iter().collect();
        let body = match params.error.body {
            Some(Value::String(text)) => text,
            other => other.map(|body| body.to_string()).unwrap_or_default(),
        };
        let refusal = models::classify(params.error.status, &headers, &body);
        let remedy = self.write(&access, |session| {
            let model = refused_by.unwrap_or_else(|| session.context.fixed.model.clone());
            if let Some(limit) = recovery::stated_limit(&refusal) {
                session.store.save_limit(&model.to_string(), limit, session.now_ms)?;
            }
            let remedy = if !recovery::is_about_size(refusal.class) {
                Remedy::Advise
            } else if model != session.context.fixed.model {
                Remedy::OnlyLearn
            } else {
                let (meter, budget) = session.meter_and_budget()?;
                recovery::remedy(session.context, &refusal, &budget, meter.total(session.context))
            };
            if refusal.class != ErrorClass::Unknown && !matches!(remedy, Remedy::MakeRoom(_)) {
                log_refusal(session, &model, &refusal, false)?;
            }
            Ok(remedy)
        })?;
        match remedy {
            Remedy::Advise => self.read(&access, |session| {
                let (action, exclude_seq, text) = recovery::advice(session.context, &refusal);
                Ok(RecoverResult { exclude_seq, ..answer(&refusal, action, text) })
            }),
            Remedy::OnlyLearn => {
                let text = "Another model refused the request as too large. This session is unchanged.";
                Ok(answer(&refusal, RecoverAction::Fix, text.to_owned()))
            }
            Remedy::LowerOutput(tokens) => {
                let text = format!(
                    "The prompt fits, but not together with the output allowance. Ask for at most {} output tokens, \
                     and pass that to session.open as `maxOutputTokens`.",
                    thousands(tokens)
                );
                Ok(RecoverResult {
                    max_output_tokens: Some(tokens),
                    ..answer(&refusal, RecoverAction::LowerMaxOutput, text)
                })
            }
            Remedy::MakeRoom(target) => self.shrink(&access, &refusal, target).await,
            Remedy::GiveUp => self.advise_reset(&access, &refusal),
        }
    }

    /// Only an attempt that made room counts towards the bound on attempts.
    async fn shrink(self: &Arc<Self>, access: &Access, refusal: &Refusal, target: u64) -> Result<RecoverResult> {
        step_aside().await;
        let outcome =
            self.run_compaction(access, &Job { shrink_to: Some(target), ..Job::new(Trigger::Overflow) }).await;
        let made_room = outcome.as_ref().is_ok_and(|receipt| receipt.tokens_after < receipt.tokens_before);
        self.write(access, |session| log_refusal(session, &session.context.fixed.model.clone(), refusal, made_room))?;
        match outcome {
            Ok(receipt) if made_room => {
                let (before, after) = (thousands(receipt.tokens_before), thousands(receipt.tokens_after));
                let text = format!(
                    "The prompt was too large, and has gone from {before} to {after} tokens. Assemble it again and resend."
                );
                Ok(answer(refusal, RecoverAction::Retry, text))
            }
            Err(error) if error.kind != ErrorKind::DoesNotFit => Err(error),
            _ => self.advise_reset(access, refusal),
        }
    }

    fn advise_reset(&self, access: &Access, refusal: &Refusal) -> Result<RecoverResult> {
        self.read(access, |session| {
            let (meter, budget) = session.meter_and_budget()?;
            let (dominant, finding) = Breakdown::new(session.context, &meter).obstacle(&budget);
            let text = format!(
                "The provider refuses the prompt as too large, and making more room will not help. {finding} \
                 session.reset goes on in a new session, with a handoff note."
            );
            Ok(RecoverResult { dominant: Some(dominant), ..answer(refusal, RecoverAction::Reset, text) })
        })
    }
}

fn answer(refusal: &Refusal, action: RecoverAction, text: String) -> RecoverResult {
    RecoverResult {
        class: refusal.class,
        limit: refusal.limit,
        requested: refusal.requested,
        action,
        retry_after_ms: refusal.retry_after_ms,
        max_output_tokens: None,
        exclude_seq: None,
        dominant: None,
        text,
    }
}

fn log_refusal(session: &mut Session, model: &ModelName, refusal: &Refusal, made_room: bool) -> Result<()> {
    let model = model.to_string();
    tracing::info!(session = session.name, model, class = ?refusal.class, refusal.limit, "the provider refused a request");
    session.log(Decision::Refusal { model, class: refusal.class, limit: refusal.limit, made_room })
}
