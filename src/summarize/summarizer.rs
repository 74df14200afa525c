//! The model that writes a session's narratives.

use crate::log::{Failure, FailureCause};
use crate::models::ModelName;
use crate::provider::ModelClient;

pub struct Summarizer {
    /// `client`, or the model.
    pub name: String,
    /// For the host, the model that it is asked to use, or else the session's.
    pub model: ModelName,
    pub client: Box<dyn ModelClient>,
    pub is_host: bool,
    /// It runs on the user's own hardware, where it competes with the conversation's model.
    pub is_local: bool,
}

impl Summarizer {
    pub fn failure(&self, cause: FailureCause, message: impl Into<String>) -> Failure {
        Failure { summarizer: self.name.clone(), cause, message: message.into(), background: false }
    }
}
