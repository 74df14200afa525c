//! The host as the engine sees it: a summariser, and a listener for events.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use super::envelope;
use super::outbox::Outbox;
use crate::api::{
    Capabilities, SessionEvent, StopReason, SummarizerParams, SummarizerResult, SummarizerSendParams,
    SummarizerSendResult,
};
use crate::engine::Host;
use crate::models;
use crate::provider::{CallError, Completion, ModelClient, Prompt, RawResponse, ReadyRequest, Sender};

type Outcome = Result<Box<RawValue>, Box<RawValue>>;

struct OpenCall {
    answer: oneshot::Sender<Outcome>,
    progress: Arc<Notify>,
}

/// Our requests to the host. Each one's id is also its progress token.
pub struct HostCalls {
    outbox: Arc<Outbox>,
    can_complete: AtomicBool,
    can_send: AtomicBool,
    made: AtomicU64,
    /// None once the host can no longer answer.
    open: Mutex<Option<HashMap<String, OpenCall>>>,
}

impl HostCalls {
    pub fn new(outbox: Arc<Outbox>) -> Arc<HostCalls> {
        Arc::new(HostCalls {
            outbox,
            can_complete: false.into(),
            can_send: false.into(),
            made: 0.into(),
            open: Mutex::new(Some(HashMap::new())),
        })
    }

    pub fn note_capabilities(&self, offered: &Capabilities) {
        self.can_complete.store(offered.summarizer == Some(true), Relaxed);
        self.can_send.store(offered.summarizer_send == Some(true), Relaxed);
    }

    /// A second answer, or one to a call that we gave up on, is ignored.
    pub fn answer(&self, id: &RawValue, outcome: Result<&RawValue, &RawValue>) {
        if let Some(call) = serde_json::from_str::<String>(id.get()).ok().and_then(|id| self.take(&id)) {
            let _ = call.answer.send(outcome.map(ToOwned::to_owned).map_err(ToOwned::to_owned));
        }
    }

    pub fn progress(&self, token: &str) {
        if let Some(call) = self.open.lock().as_ref().and_then(|open| open.get(token)) {
            call.progress.notify_one();
        }
    }

    /// Fails every call that waits on the host, and every later one.
    pub fn close(&self) {
        self.open.lock().take();
    }

    fn take(&self, id: &str) -> Option<OpenCall> {
        self.open.lock().as_mut()?.remove(id)
    }

    /// Calls a method of the host. `shape` describes its result, for the error about an answer that is something else.
    async fn call<P: Serialize, R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl FnOnce(String) -> P,
        shape: &str,
        on_progress: &(dyn Fn() + Send + Sync),
    ) -> Result<R, CallError> {
        let unexplained =
            |message| CallError { status: None, diagnosis: models::classify(None, &[], "").into(), message };
        match self.request(method, params, on_progress).await {
            None => Err(unexplained("the host closed the connection".to_owned())),
            Some(Err(error)) => Err(providers_error(&error)),
            Some(Ok(result)) => {
                serde_json::from_str(result.get()).map_err(|_| unexplained(format!("the host's answer is not {shape}")))
            }
        }
    }

    async fn request<P: Serialize>(
        &self,
        method: &str,
        params: impl FnOnce(String) -> P,
        on_progress: &(dyn Fn() + Send + Sync),
    ) -> Option<Outcome> {
        let id = format!("summarizer-{}", self.made.fetch_add(1, Relaxed) + 1);
        let ((answer, mut answered), progress) = (oneshot::channel(), Arc::new(Notify::new()));
        self.open.lock().as_mut()?.insert(id.clone(), OpenCall { answer, progress: progress.clone() });
        let _cancel_if_given_up = scopeguard::guard((), |()| {
            if self.take(&id).is_some() {
                self.outbox.send(envelope::call(None, "$/cancelRequest", &json!({"id": id})));
            }
        });
        self.outbox.send(envelope::call(Some(&id), method, &params(id.clone())));
        loop {
            tokio::select! {
                outcome = &mut answered => return outcome.ok(),
                () = progress.notified() => on_progress(),
            }
        }
    }
}

impl Host for Arc<HostCalls> {
    fn summarizer(&self, session_id: &str, model: Option<&str>) -> Option<Box<dyn ModelClient>> {
        let summarizer = || HostSummarizer {
            calls: self.clone(),
            session_id: session_id.to_owned(),
            model: model.map(str::to_owned),
        };
        self.can_complete.load(Relaxed).then(|| Box::new(summarizer()) as _)
    }

    fn sender(&self, session_id: &str, summarizer_id: Option<&str>) -> Option<Box<dyn Sender>> {
        let sender = || HostSender {
            calls: self.clone(),
            session_id: session_id.to_owned(),
            summarizer_id: summarizer_id.map(str::to_owned),
        };
        (summarizer_id.is_some() || self.can_send.load(Relaxed)).then(|| Box::new(sender()) as _)
    }

    fn notify(&self, event: SessionEvent) {
        self.outbox.send(envelope::call(None, "session.event", &event));
    }
}

struct HostSummarizer {
    calls: Arc<HostCalls>,
    session_id: String,
    model: Option<String>,
}

impl ModelClient for HostSummarizer {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<Completion, CallError>> {
        let params = |progress_token| SummarizerParams {
            session_id: self.session_id.clone(),
            purpose: prompt.purpose,
            model: self.model.clone(),
            system: prompt.system.clone(),
            prompt: prompt.text.clone(),
            max_tokens: prompt.max_tokens,
            progress_token,
        };
        Box::pin(async move {
            let shape = r#"{text, stopReason?: "stop" | "length"}"#;
            let result: SummarizerResult = self.calls.call("summarizer.complete", params, shape, progress).await?;
            Ok(Completion {
                text: result.text,
                cut_off: result.stop_reason == Some(StopReason::Length),
                ..Completion::default()
            })
        })
    }
}

struct HostSender {
    calls: Arc<HostCalls>,
    session_id: String,
    summarizer_id: Option<String>,
}

impl Sender for HostSender {
    fn send<'a>(
        &'a self,
        request: ReadyRequest,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<RawResponse, CallError>> {
        let params = move |progress_token| SummarizerSendParams {
            session_id: self.session_id.clone(),
            summarizer_id: self.summarizer_id.clone(),
            purpose: request.purpose,
            format: request.format,
            request: request.body,
            headers: Some(request.headers).filter(|headers| !headers.is_empty()),
            progress_token,
        };
        Box::pin(async move {
            let shape = "{status, body}, with the body as a string";
            let SummarizerSendResult { status, body } =
                self.calls.call("summarizer.send", params, shape, progress).await?;
            Ok(RawResponse { status, body })
        })
    }
}

/// Reads the provider's failure from a host's error, whose `data` is `{status, body}`.
fn providers_error(error: &RawValue) -> CallError {
    let error: Value = serde_json::from_str(error.get()).unwrap_or_default();
    let status = error["data"]["status"].as_u64().and_then(|status| status.try_into().ok());
    let said = error["message"].as_str().unwrap_or("no message");
    let body = match &error["data"]["body"] {
        Value::Null => said.to_owned(),
        Value::String(body) => body.clone(),
        body => body.to_string(),
    };
    let status_text = status.map(|status| format!(" with HTTP {status}")).unwrap_or_default();
    // The message is stored, and a provider's error may repeat the host's key.
    let message =
        format!("the host answered{status_text}: {}", crate::text::secrets::redact(crate::text::head(said, 1000)));
    CallError { status, diagnosis: models::classify(status, &[], &body).into(), message }
}
