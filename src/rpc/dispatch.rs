//! Runs the handler of each message, and puts its response in the outbox.
//!
//! Every request starts on the thread that reads stdin, in the order sent. This is what keeps the changes to a session
//! in order. Most requests also finish there, and one that has to wait continues in a tokio task.

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
use jsonrpsee::types::error::{INTERNAL_ERROR_CODE, INVALID_REQUEST_CODE, METHOD_NOT_FOUND_CODE};
use jsonrpsee::types::{ErrorObjectOwned, Id, Params};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, Methods};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::task::TaskTracker;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::batch::Batches;
use super::envelope::{self, Incoming, Parsed};
use super::errors;
use super::host::HostCalls;
use super::in_flight::{InFlight, MOST_BYTES, MOST_REQUESTS};
use super::outbox::Outbox;
use crate::message::json::mend_surrogates;
use crate::text;

/// These methods change the stored history and never wait for a model. They run to their end even after the host has
/// gone, so that nothing it sent is lost.
const METHODS_THAT_MUST_FINISH: [&str; 7] = [
    "session.open",
    "session.append",
    "session.sync",
    "session.rewind",
    "session.delete",
    "session.purge",
    "history.mark",
];

/// Resolves to the JSON of a response, or to `None` for a message that gets no response.
type Answer = BoxFuture<'static, Option<String>>;

/// The params of `$/cancelRequest`, which has an `id`, and of `$/progress`, which has a `token`.
#[derive(Default, Deserialize)]
struct ControlParams<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    token: Option<String>,
}

pub struct Dispatcher {
    methods: Methods,
    outbox: Arc<Outbox>,
    host: Arc<HostCalls>,
    batches: Batches,
    is_shut_down: bool,
    pub in_flight: Arc<InFlight>,
    /// The tasks of requests that had to wait. Each task ends once its response is in the outbox.
    pub tasks: TaskTracker,
    /// Set once the host has sent `exit`.
    pub exit_code: Option<ExitCode>,
}

impl Dispatcher {
    pub fn new(methods: Methods, outbox: Arc<Outbox>, host: Arc<HostCalls>) -> Dispatcher {
        Dispatcher {
            methods,
            outbox,
            host,
            batches: Batches::default(),
            is_shut_down: false,
            in_flight: Arc::default(),
            tasks: TaskTracker::new(),
            exit_code: None,
        }
    }

    pub fn receive(&mut self, message: Vec<u8>) {
        let mut answer = self.answer(message);
        match (&mut answer).now_or_never() {
            Some(response) => response.into_iter().for_each(|response| self.outbox.hold(response)),
            None => {
                let outbox = self.outbox.clone();
                self.tasks.spawn(async move { answer.await.into_iter().for_each(|response| outbox.send(response)) });
            }
        }
    }

    fn answer(&mut self, mut message: Vec<u8>) -> Answer {
        mend_surrogates(&mut message);
        match envelope::parse(&message) {
            Parsed::Single(incoming) => self.start(incoming),
            Parsed::Batch(calls) => self.start_batch(calls),
        }
    }

    fn start_batch(&mut self, calls: Vec<Incoming>) -> Answer {
        let batch = self.batches.start();
        let mut start = |incoming: Incoming| {
            let (id, incoming) = (incoming.id().map(str::to_owned), batch.admit(incoming));
            let (answer, batch) = (self.start(incoming), batch.clone());
            let mut answer = answer.map(move |response| Some(batch.keep(&id?, response?))).boxed();
            // A call joins its session's queue when it is first polled. Polling here keeps a batch's calls in order.
            match (&mut answer).now_or_never() {
                Some(response) => ready(response).boxed(),
                None => tokio::spawn(answer).map(|response| response.ok().flatten()).boxed(),
            }
        };
        let answers: Vec<Answer> = calls.into_iter().map(&mut start).collect();
        join_all(answers).map(move |responses| batch.join(responses.into_iter().flatten())).boxed()
    }

    fn start(&mut self, incoming: Incoming) -> Answer {
        let (id, method, params) = match incoming {
            Incoming::Call { id, method, params } => (id, method, params),
            Incoming::Invalid { id, error } => return error_answer(id, &error),
            Incoming::Reply { id, outcome } => {
                self.host.answer(id, outcome);
                return ready(None).boxed();
            }
        };
        let control_params =
            || params.and_then(|params| serde_json::from_str::<ControlParams>(params).ok()).unwrap_or_default();
        match method.as_str() {
            "$/cancelRequest" => control_params().id.into_iter().for_each(|id| self.in_flight.cancel(id.get())),
            "$/progress" => self.host.progress(&control_params().token.unwrap_or_default()),
            "exit" => self.exit_code = Some(if self.is_shut_down { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
            _ if self.is_shut_down => {
                let problem = "The server has shut down, and takes only `exit`";
                return error_answer(id, &errors::plain(INVALID_REQUEST_CODE, problem));
            }
            "shutdown" => return self.shut_down(id),
            _ => return self.call(id, &method, params),
        }
        ready(id.map(null_result)).boxed()
    }

    /// Responds only after every earlier request has its response, so that the host can then safely end the process.
    fn shut_down(&mut self, id: Option<&str>) -> Answer {
        self.is_shut_down = true;
        let (earlier, response) = (std::mem::take(&mut self.tasks), id.map(null_result));
        earlier.close();
        async move { earlier.wait().map(|()| response).await }.boxed()
    }

    fn call(&self, id: Option<&str>, method: &str, params: Option<&str>) -> Answer {
        let Some((method, MethodCallback::Async(handler))) = self.methods.method_with_name(method) else {
            let problem = format!("There is no method {:?}. rpc.discover lists them.", text::head(method, 100));
            return error_answer(id, &errors::plain(METHOD_NOT_FOUND_CODE, problem));
        };
        let Some(ticket) = self.in_flight.admit(id, params, METHODS_THAT_MUST_FINISH.contains(&method)) else {
            let limit = format!("{MOST_REQUESTS} requests or {} MB", MOST_BYTES >> 20);
            let problem = format!("At most {limit} may be in flight. Wait for some answers, and send this again.");
            return error_answer(id, &errors::too_large(problem));
        };
        let span = tracing::debug_span!("request", method, id, session = Empty, duration_us = Empty);
        let started = Instant::now();
        let (handler, params) = (handler.clone(), Params::new(params).into_owned());
        let typed_id = id.and_then(envelope::typed_id);
        let handler_has_real_id = typed_id.is_some();
        let id = id.map(str::to_owned);
        let work = async move {
            handler(typed_id.unwrap_or(Id::Null), params, ConnectionId(0), usize::MAX, Extensions::new()).await
        };
        let answer = async move {
            // The engine changes the store only in whole transactions, so dropping its work at any await is safe.
            let outcome = ticket.cancelled.run_until_cancelled(AssertUnwindSafe(work).catch_unwind()).await;
            Span::current().record("duration_us", started.elapsed().as_micros());
            tracing::debug!("answered");
            match (outcome, id) {
                (Some(Ok(response)), None) => {
                    if let Some(code) = response.as_error_code() {
                        tracing::warn!(method, code, "a notification failed");
                    }
                    None
                }
                (Some(Ok(response)), Some(_)) if handler_has_real_id => {
                    Some(Box::<str>::from(response.into_json()).into())
                }
                (Some(Ok(response)), Some(id)) => Some(envelope::with_other_id(response.as_json(), &id)),
                (Some(Err(_panic)), id) => {
                    let problem = format!(
                        "compactd hit a bug of its own in {method}. Nothing was half stored; please report it."
                    );
                    id.map(|id| envelope::failure(&id, &errors::plain(INTERNAL_ERROR_CODE, problem)))
                }
                (None, id) => id.map(|id| {
                    envelope::failure(&id, &errors::plain(errors::CANCELLED_CODE, "The request was cancelled"))
                }),
            }
        };
        answer.instrument(span).boxed()
    }
}

fn null_result(id: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":null}}"#)
}

fn error_answer(id: Option<&str>, error: &ErrorObjectOwned) -> Answer {
    ready(id.map(|id| envelope::failure(id, error))).boxed()
}

#[cfg(test)]
mod tests {
    use jsonrpsee::RpcModule;
    use serde_json::{Value, json};

    use super::super::framing::Framing;
    use super::*;

    #[tokio::test]
    async fn a_panic_costs_one_request() {
        async fn panic_later() -> bool {
            tokio::task::yield_now().await;
            panic!("later")
        }
        let mut module = RpcModule::new(());
        module.register_async_method("early", |_, _, _| -> std::future::Ready<bool> { panic!("at once") }).unwrap();
        module.register_async_method("late", |_, _, _| panic_later()).unwrap();
        module.register_async_method("sound", async |_, _, _| true).unwrap();
        let outbox = Outbox::new(Framing::Lines);
        let mut dispatcher = Dispatcher::new(module.into(), outbox.clone(), HostCalls::new(outbox));
        let mut ask = async |message: Value| {
            serde_json::from_str::<Value>(&dispatcher.answer(message.to_string().into()).await.unwrap()).unwrap()
        };
        let request = |method| json!({"jsonrpc": "2.0", "id": method, "method": method});
        for method in ["early", "late"] {
            let alone = ask(request(method)).await;
            assert_eq!((&alone["id"], &alone["error"]["code"]), (&json!(method), &json!(-32603)));
            let together = ask(json!([request(method), request("sound")])).await;
            assert_eq!(together, json!([alone, {"jsonrpc": "2.0", "id": "sound", "result": true}]));
        }
    }
}
