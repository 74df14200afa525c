//! `context.recover`: reads a provider's error, learns from it, and makes room if that is the cure.

use std::sync::Arc;

use serde_json::Value;

use super::compact::Job;
use super::session::Session;
use super::{Engine, step_aside};
use crate::api::{Error, ErrorKind, RecoverAction, RecoverParams, RecoverResult, Result};
use crate::context::breakdown::Breakdown;
use crate::context::recovery::{self, Remedy};
use crate::log::{Decision, Trigger};
use crate::message::text::thousands;
use crate::models::{self, ErrorClass, ModelName, Refusal};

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
        let answer = |action, text: String| RecoverResult {
            class: refusal.class,
            limit: refusal.limit,
            requested: refusal.requested,
            action,
            retry_after_ms: refusal.retry_after_ms,
            max_output_tokens: None,
            exclude_seq: None,
            dominant: None,
            text,
        };
        if !recovery::is_about_size(refusal.class) {
            return self.write(&access, |session| {
                if refusal.class != ErrorClass::Unknown {
                    log_refusal(session, refused_by.as_ref(), &refusal, false)?;
                }
                let (action, exclude_seq, text) = recovery::advice(session.context, &refusal);
                Ok(RecoverResult { exclude_seq, ..answer(action, text) })
            });
        }

        let remedy = self.write(&access, |session| {
            let model = refused_by.clone().unwrap_or_else(|| session.context.fixed.model.clone());
            if let Some(limit) = recovery::stated_limit(&refusal) {
                session.store.save_limit(&model.to_string(), limit, session.now_ms)?;
            }
            let remedy = (model == session.context.fixed.model).then(|| session.meter_and_budget()).transpose()?;
            let remedy = remedy.map(|(meter, budget)| {
                recovery::remedy(session.context, &refusal, &budget, meter.total(session.context))
            });
            log_refusal(session, Some(&model), &refusal, matches!(remedy, Some(Remedy::MakeRoom(_))))?;
            Ok(remedy)
        })?;
        let target = match remedy {
            None => return Ok(answer(
                RecoverAction::Fix,
                "Another model refused the request as too large. Its limit is noted, and this session is unchanged."
                    .into(),
            )),
            Some(Remedy::LowerOutput(tokens)) => {
                let text = format!(
                    "The prompt fits, but not together with the output allowance. Ask for at most {} output tokens.",
                    thousands(tokens)
                );
                return Ok(RecoverResult {
                    max_output_tokens: Some(tokens),
                    ..answer(RecoverAction::LowerMaxOutput, text)
                });
            }
            Some(Remedy::MakeRoom(target)) => Some(target),
            Some(Remedy::GiveUp) => None,
        };
        if target.is_some() {
            step_aside().await;
            match self.run_compaction(&access, &Job { shrink_to: target, ..Job::new(Trigger::Overflow) }).await {
                Ok(receipt) if receipt.tokens_after < receipt.tokens_before => {
                    let (before, after) = (thousands(receipt.tokens_before), thousands(receipt.tokens_after));
                    return Ok(answer(
                        RecoverAction::Retry,
                        format!(
                            "The prompt was too large, and has gone from {before} to {after} tokens. Assemble it again and resend."
                        ),
                    ));
                }
                Err(error) if error.kind != ErrorKind::DoesNotFit => return Err(error),
                _ => {}
            }
        }
        self.read(&access, |session| {
            let (meter, budget) = session.meter_and_budget()?;
            let (dominant, finding) = Breakdown::new(session.context, &meter).obstacle(&budget);
            let text = format!("The provider refuses the prompt as too large, and making more room will not help. {finding} session.reset goes on in a new session, with a handoff note.");
            Ok(RecoverResult { dominant: Some(dominant), ..answer(RecoverAction::Reset, text) })
        })
    }
}

fn log_refusal(session: &mut Session, model: Option<&ModelName>, refusal: &Refusal, made_room: bool) -> Result<()> {
    let model = model.unwrap_or(&session.context.fixed.model).to_string();
    tracing::info!(session = session.name, model, class = ?refusal.class, refusal.limit, "the provider refused a request");
    session.log(Decision::Refusal { model, class: refusal.class, limit: refusal.limit, made_room })
}
