//! Calls to a summariser, and probes of a local server's window. This is the only module that speaks HTTP.

mod answer;
mod body;
mod call;
mod endpoint;
mod probe;
mod redact;
mod relay;
mod route;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::message::Format;
use crate::models::Diagnosis;
pub use crate::models::Purpose;
pub use endpoint::Endpoint;
pub use relay::{RawResponse, ReadyRequest, Relay, Sender};
pub use route::Route;
pub use wire::{can_answer_in_prose, output_allowance};

/// The top-level fields of a request's body.
pub type Fields = Map<String, Value>;

/// A model that answers one prompt with text.
pub trait ModelClient: Send + Sync {
    /// Calls `progress` whenever output (text or thinking, not a keep-alive) arrives. Dropping the future cancels the
    /// call. The caller owns the deadlines.
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<Completion, CallError>>;

    /// Whether it can send a [`Conversation`] in this format.
    fn speaks(&self, _format: Format) -> bool {
        false
    }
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
    /// If present, this is sent in place of `system` and `text`.
    pub conversation: Option<Arc<Conversation>>,
}

/// A whole request in a session's own format, apart from the model's name and the limit on its output.
#[derive(Debug)]
pub struct Conversation {
    pub body: Fields,
    pub headers: BTreeMap<String, String>,
}

/// What a summariser answered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// The answer. It still has any thinking that the server did not tell apart from it.
    pub text: String,
    /// The model was stopped before it had finished, or stopped to call a tool.
    pub cut_off: bool,
    /// The model, or a filter in front of it, declined to answer.
    pub refused: bool,
    /// The whole prompt, cached or not.
    pub input_tokens: Option<u64>,
    /// The part of the prompt that the provider read from its cache.
    pub cached_tokens: Option<u64>,
    /// The whole output, thinking included.
    pub output_tokens: Option<u64>,
}

/// Why there is no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    /// The HTTP status, if that is how the provider refused.
    pub status: Option<u16>,
    pub diagnosis: Box<Diagnosis>,
    /// One short line that names the provider. It never holds a key.
    pub message: String,
}
