//! The `error` of `context.fit`: the provider has refused the last request for this body.

use std::sync::Arc;

use crate::api::{Error, ErrorKind, ProviderError, RecoverAction, Result};
use crate::context::Cursor;
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::models::Diagnosis;
use crate::policy::recovery;
use crate::policy::retries::{self, Source};

/// A provider's error that a change to the prompt may cure.
pub struct Refusal {
    diagnosis: Diagnosis,
    limit: Option<u64>,
}

impl Refusal {
    /// Any other error, such as a wrong key, is no reason to store the conversation.
    pub fn read(error: &ProviderError) -> Result<Refusal> {
        let (diagnosis, source) = retries::diagnose(error);
        if !recovery::is_about_size(diagnosis.class) && diagnosis.flaw.is_none() {
            let message = "The provider refused the request for a reason that no change to the prompt can cure.";
            return Err(Error::new(ErrorKind::ProviderRefused, message).with("class", diagnosis.class));
        }
        Ok(Refusal { limit: recovery::stated_limit(&diagnosis).filter(|_| source == Source::Response), diagnosis })
    }

    /// Returns the prompt that was refused, and the error to give if the next one turns out to be the same.
    pub(in crate::engine) async fn cure(&self, engine: &Arc<Engine>, access: &Access) -> Result<(Cursor, Error)> {
        let refused = engine.read(access, |session| Ok(session.context.cursor())).await?;
        let advice = engine.advise(access, &self.diagnosis, self.limit, None).await?;
        let error =
            Error::new(ErrorKind::ProviderRefused, &advice.text).with("class", advice.class).with("advice", &advice);
        // The output allowance is the host's, so the limit that was just learned has to make the room for it.
        match advice.action {
            RecoverAction::Retry | RecoverAction::LowerMaxOutput => Ok((refused, error)),
            _ => Err(error),
        }
    }
}
