//! Calls to a summariser, and probes of a local server's window. This is the only module that speaks HTTP.

mod body;
mod call;
mod endpoint;
mod probe;
mod redact;
mod wire;

use futures_util::future::BoxFuture;

use crate::models::Diagnosis;
pub use crate::models::Purpose;
pub use endpoint::Endpoint;

/// A model that answers one prompt with text.
pub trait ModelClient: Send + Sync {
    /// Calls `progress` whenever output (text or thinking, not a keep-alive) arrives. Dropping the future cancels the
    /// call. The caller owns the deadlines.
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<Completion, CallError>>;
}

/// What a summariser is asked.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub purpose: Purpose,
    pub system: String,
    pub text: String,
    /// The most that it may write, thinking included.
    pub max_tokens: u64,
    /// The window that the text was sized for. Ollama loads the model with it.
    pub window: u64,
}

/// What a summariser answered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// The answer. It still has any thinking that the server did not tell apart from it.
    pub text: String,
    /// The model was stopped before it had finished.
    pub cut_off: bool,
    /// The model, or a filter in front of it, declined to answer.
    pub refused: bool,
    /// The whole prompt, cached or not.
    pub input_tokens: Option<u64>,
    /// The whole output, thinking included.
    pub output_tokens: Option<u64>,
}

/// Why there is no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    /// The HTTP status, if that is how the provider refused.
    pub status: Option<u16>,
    pub diagnosis: Diagnosis,
    /// One short line that names the provider. It never holds a key.
    pub message: String,
}
