//! `context.recover`: reads a provider's error, learns from it, and makes room if that is the cure.

use std::sync::Arc;

use crate::api::{Error, ErrorKind, RecoverAction, RecoverParams, RecoverResult, Result};
use crate::context::{Rewriting, SignedReasoning};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::compaction::CompactionJob;
use crate::engine::session::Session;
use crate::log::{Decision, RewriteCause, Trigger};
use crate::models::{Diagnosis, ErrorClass, ModelName};
use crate::policy::recovery::{self, Remedy};
use crate::policy::retries::{self, Source};
use crate::report::Breakdown;
use crate::text::thousands;
use crate::threads::slow;

impl Engine {
    pub async fn recover(self: &Arc<Self>, params: RecoverParams) -> Result<RecoverResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let refused_by = params
            .model
            .as_deref()
            .map(ModelName::parse)
            .transpose()
            .map_err(|problem| Error::invalid_param("model", problem))?;
        let (diagnosis, source) = retries::diagnose(&params.error);
        // An exception may merely quote a reply that speaks of limits, so only a response teaches one.
        let limit = recovery::stated_limit(&diagnosis).filter(|_| source == Source::Response);
        let advice = self.advise(&access, &diagnosis, limit, refused_by).await?;
        let next = params.retries.map(|retries| retries::next(&advice, &params.error, source, &retries));
        Ok(RecoverResult { next, ..advice })
    }

    /// Learns `limit`, makes room if that is the cure, and says what the host should do.
    pub(super) async fn advise(
        self: &Arc<Self>,
        access: &Access,
        diagnosis: &Diagnosis,
        limit: Option<u64>,
        refused_by: Option<ModelName>,
    ) -> Result<RecoverResult> {
        let decide = |session: &mut Session| {
            let model = refused_by.unwrap_or_else(|| session.context.fixed.model.clone());
            if let Some(limit) = limit {
                session.learn_limit(&model, limit)?;
            }
            let remedy = choose_remedy(session, diagnosis, &model)?;
            let remedy = apply_if_quick(session, remedy)?;
            if diagnosis.class != ErrorClass::Unknown && !matches!(remedy, Remedy::MakeRoom(_)) {
                let is_cured = matches!(remedy, Remedy::TrimMedia(_) | Remedy::DropSignatures);
                log_provider_error(session, &model, diagnosis, is_cured)?;
            }
            Ok(remedy)
        };
        match slow(self.write(access, decide)).await? {
            Remedy::TrimMedia(_) => {
                let text = "The request had more or larger media than the provider takes, and some has given way to a note. Assemble it again and resend.";
                Ok(answer(diagnosis, RecoverAction::Retry, text.to_owned()))
            }
            Remedy::DropSignatures => {
                let text = "The provider refused a signature, so the signed reasoning has left the prompt. Assemble it again and resend.";
                Ok(answer(diagnosis, RecoverAction::Retry, text.to_owned()))
            }
            Remedy::Advise => {
                self.read(access, |session| {
                    let (action, exclude_seq, text) = recovery::advice(session.context, diagnosis);
                    Ok(RecoverResult { exclude_seq, ..answer(diagnosis, action, text) })
                })
                .await
            }
            Remedy::OnlyLearn => {
                let text = "Another model refused the request as too large. This session is unchanged.";
                Ok(answer(diagnosis, RecoverAction::Fix, text.to_owned()))
            }
            Remedy::LowerOutput(tokens) => {
                let text = format!(
                    "The prompt fits, but not together with the output allowance. Ask for at most {} output tokens, \
                     and pass that to session.open as `maxOutputTokens`.",
                    thousands(tokens)
                );
                Ok(RecoverResult {
                    max_output_tokens: Some(tokens),
                    ..answer(diagnosis, RecoverAction::LowerMaxOutput, text)
                })
            }
            Remedy::MakeRoom(target) => self.shrink(access, diagnosis, target).await,
            Remedy::GiveUp => self.advise_reset(access, diagnosis).await,
        }
    }

    /// Only an attempt that made room counts towards the bound on attempts.
    async fn shrink(self: &Arc<Self>, access: &Access, diagnosis: &Diagnosis, target: u64) -> Result<RecoverResult> {
        let outcome = self
            .run_compaction(access, &CompactionJob { shrink_to: Some(target), ..CompactionJob::new(Trigger::Overflow) })
            .await;
        let made_room = outcome.as_ref().is_ok_and(|receipt| receipt.tokens_after < receipt.tokens_before);
        self.write(access, |session| {
            log_provider_error(session, &session.context.fixed.model.clone(), diagnosis, made_room)
        })
        .await?;
        match outcome {
            Ok(receipt) if made_room => {
                let (before, after) = (thousands(receipt.tokens_before), thousands(receipt.tokens_after));
                let text = format!(
                    "The prompt was too large, and has gone from {before} to {after} tokens. Assemble it again and resend."
                );
                Ok(answer(diagnosis, RecoverAction::Retry, text))
            }
            Err(error) if error.kind != ErrorKind::DoesNotFit => Err(error),
            _ => self.advise_reset(access, diagnosis).await,
        }
    }

    async fn advise_reset(&self, access: &Access, diagnosis: &Diagnosis) -> Result<RecoverResult> {
        self.read(access, |session| {
            let (meter, budget) = session.meter_and_budget()?;
            let (dominant, finding) = Breakdown::new(session.context, &meter).obstacle(&budget);
            let text = format!(
                "The provider refuses the prompt as too large, and making more room will not help. {finding} \
                 session.reset goes on in a new session, with a handoff note."
            );
            Ok(RecoverResult { dominant: Some(dominant), ..answer(diagnosis, RecoverAction::Reset, text) })
        })
        .await
    }
}

fn choose_remedy(session: &Session, diagnosis: &Diagnosis, refused_by: &ModelName) -> Result<Remedy> {
    let context = &*session.context;
    let is_own_model = *refused_by == context.fixed.model;
    Ok(match (recovery::is_about_size(diagnosis.class), diagnosis.flaw) {
        (true, _) if is_own_model => {
            let (meter, budget) = session.meter_and_budget()?;
            recovery::remedy(context, diagnosis, &budget, meter.total(context))
        }
        (true, _) => Remedy::OnlyLearn,
        (false, Some(flaw)) if is_own_model => recovery::remedy_for_flaw(context, &session.measures().0, flaw),
        (false, _) => Remedy::Advise,
    })
}

/// Applies a remedy that needs no compaction. One that leaves the prompt as it was is none, and gives way to advice.
fn apply_if_quick(session: &mut Session, remedy: Remedy) -> Result<Remedy> {
    let before = session.context.cursor();
    match &remedy {
        Remedy::TrimMedia(trim) => session.log_change(trim.clone(), Rewriting::of(RewriteCause::Cap))?,
        Remedy::DropSignatures => {
            session.log_rewrite(Rewriting::of(RewriteCause::Other).with(SignedReasoning::Refused))?
        }
        _ => return Ok(remedy),
    }
    Ok(if session.context.continues(&before) { Remedy::Advise } else { remedy })
}

fn answer(diagnosis: &Diagnosis, action: RecoverAction, text: String) -> RecoverResult {
    RecoverResult {
        class: diagnosis.class,
        limit: diagnosis.limit,
        requested: diagnosis.requested,
        action,
        retry_after_ms: diagnosis.retry_after_ms,
        max_output_tokens: None,
        exclude_seq: None,
        dominant: None,
        next: None,
        text,
    }
}

fn log_provider_error(session: &mut Session, model: &ModelName, diagnosis: &Diagnosis, made_room: bool) -> Result<()> {
    let model = model.to_string();
    tracing::info!(session = session.name, model, class = ?diagnosis.class, diagnosis.limit, "the provider refused a request");
    session.log(Decision::ProviderError { model, class: diagnosis.class, limit: diagnosis.limit, made_room })
}
