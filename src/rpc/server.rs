//! The server's loop. It answers a request on the reading thread if it can, and otherwise leaves it to tokio.
//!
//! Every request starts on that one thread, in the order sent, which is how changes to a session keep their order.

use std::io::{self, BufReader};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
use jsonrpsee::types::error::{INTERNAL_ERROR_CODE, INVALID_REQUEST_CODE, METHOD_NOT_FOUND_CODE, PARSE_ERROR_CODE};
use jsonrpsee::types::{ErrorObjectOwned, Id, Params};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, Methods, RpcModule};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::task::TaskTracker;

use super::envelope::{self, Incoming, Parsed};
use super::framing::{Frame, Framing, LARGEST_FRAME_BYTES};
use super::host::HostCalls;
use super::in_flight::{InFlight, MOST_BYTES, MOST_REQUESTS};
use super::methods::{self, Services};
use super::outbox::Outbox;
use super::{errors, openrpc};
use crate::config::Config;
use crate::engine::Engine;
use crate::message::json::mend_surrogates;
use crate::tokens;

/// Long work blocks its thread, so there are more of them than a small machine has cores.
const WORKER_THREADS: usize = 4;

/// A response, or nothing for a notification.
type Answer = BoxFuture<'static, Option<String>>;

/// Serves stdin and stdout until either ends, or the host sends `exit`.
pub fn serve(store_path: PathBuf, config: Config) -> io::Result<ExitCode> {
    tokens::preload();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    let _inside = runtime.enter();
    let mut input = BufReader::with_capacity(64 << 10, io::stdin().lock());
    let Some(framing) = Framing::detect(&mut input)? else { return Ok(ExitCode::SUCCESS) };
    let outbox = Outbox::new(framing);
    let host = HostCalls::new(outbox.clone());
    let engine = Engine::new(store_path, config, Arc::new(host.clone()));
    let mut module = RpcModule::new(Services { engine: engine.clone(), host: host.clone() });
    methods::fill(&mut module);
    module.register_async_method("rpc.discover", async |_, _, _| openrpc::document()).map_err(io::Error::other)?;
    let mut server = Server {
        methods: module.into(),
        outbox,
        host,
        in_flight: Arc::default(),
        tasks: TaskTracker::new(),
        is_shut_down: false,
        exit: None,
    };
    tracing::debug!(?framing, "serving");

    // A failed read means what the end of the input means: the host is gone.
    while server.exit.is_none()
        && let Ok(Some(frame)) = framing.read(&mut input)
    {
        server.receive(frame);
    }
    server.host.close();
    server.tasks.close();
    runtime.block_on(async {
        while tokio::time::timeout(Duration::from_millis(100), server.tasks.wait()).await.is_err() {
            if server.exit.is_some() || server.outbox.is_broken() {
                server.in_flight.cancel_all();
            }
        }
        engine.stop().await;
    });
    server.outbox.flush();
    Ok(server.exit.unwrap_or(ExitCode::SUCCESS))
}

struct Server {
    methods: Methods,
    outbox: Arc<Outbox>,
    host: Arc<HostCalls>,
    in_flight: Arc<InFlight>,
    tasks: TaskTracker,
    is_shut_down: bool,
    exit: Option<ExitCode>,
}

impl Server {
    fn receive(&mut self, frame: Frame) {
        let mut answer = match frame {
            Frame::BadHeader => refusal(
                Some("null"),
                &errors::plain(
                    PARSE_ERROR_CODE,
                    "Expected a Content-Length header, since the input did not start with `{` or `[`",
                ),
            ),
            Frame::TooLarge(start) => {
                let error = errors::too_large(format!(
                    "A message may have {} MB. This one was skipped.",
                    LARGEST_FRAME_BYTES >> 20
                ));
                refusal(Some(&envelope::id_in_start(&start)), &error)
            }
            Frame::Message(mut bytes) => {
                mend_surrogates(&mut bytes);
                match envelope::parse(&bytes) {
                    Parsed::Single(incoming) => self.start(incoming),
                    Parsed::Batch(batch) => self.start_batch(batch),
                }
            }
        };
        match (&mut answer).now_or_never() {
            Some(response) => response.into_iter().for_each(|response| self.outbox.send(response)),
            None => {
                let outbox = self.outbox.clone();
                self.tasks.spawn(async move { answer.await.into_iter().for_each(|response| outbox.send(response)) });
            }
        }
    }

    fn start_batch(&mut self, batch: Vec<Incoming>) -> Answer {
        // Each call gets its first poll here, in order, so that it takes its place in its session's queue.
        let mut first_poll = |incoming| {
            let mut answer = self.start(incoming);
            (&mut answer).now_or_never().map_or(answer, |response| ready(response).boxed())
        };
        let answers: Vec<Answer> = batch.into_iter().map(&mut first_poll).collect();
        join_all(answers)
            .map(|responses| {
                let responses: Vec<String> = responses.into_iter().flatten().collect();
                (!responses.is_empty()).then(|| format!("[{}]", responses.join(",")))
            })
            .boxed()
    }

    fn start(&mut self, incoming: Incoming) -> Answer {
        let (id, method, params) = match incoming {
            Incoming::Call { id, method, params } => (id.map(RawValue::get), method, params),
            Incoming::Invalid { id, error } => return refusal(Some(id.get()), &error),
            Incoming::Reply { id, outcome } => {
                self.host.answer(id, outcome);
                return ready(None).boxed();
            }
        };
        let field = |name: &str| {
            params
                .and_then(|params| serde_json::from_str::<Value>(params.get()).ok()?.get(name).cloned())
                .unwrap_or_default()
        };
        match method.as_str() {
            "$/cancelRequest" => self.in_flight.cancel(&field("id").to_string()),
            "$/progress" => self.host.progress(field("token").as_str().unwrap_or_default()),
            "exit" => self.exit = Some(if self.is_shut_down { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
            _ if self.is_shut_down => {
                return refusal(
                    id,
                    &errors::plain(INVALID_REQUEST_CODE, "The server has shut down, and takes only `exit`"),
                );
            }
            "shutdown" => return self.shut_down(id),
            _ => return self.call(id, &method, params),
        }
        ready(id.map(null_result)).boxed()
    }

    /// Answers once every earlier request is answered, so that the host may then end the process.
    fn shut_down(&mut self, id: Option<&str>) -> Answer {
        self.is_shut_down = true;
        let (earlier, response) = (self.in_flight.clone(), id.map(null_result));
        async move {
            while !earlier.is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            response
        }
        .boxed()
    }

    fn call(&self, id: Option<&str>, method: &str, params: Option<&RawValue>) -> Answer {
        let Some((method, MethodCallback::Async(handler))) = self.methods.method_with_name(method) else {
            let name = crate::message::text::head(method, 100);
            return refusal(
                id,
                &errors::plain(METHOD_NOT_FOUND_CODE, format!("There is no method {name:?}. rpc.discover lists them.")),
            );
        };
        let params = params.map(RawValue::get);
        let Some(ticket) = self.in_flight.admit(id, params.map_or(0, str::len)) else {
            let limit = format!("{MOST_REQUESTS} requests or {} MB", MOST_BYTES >> 20);
            return refusal(
                id,
                &errors::too_large(format!(
                    "At most {limit} may be in flight. Wait for some answers, and send this again."
                )),
            );
        };
        tracing::debug!(method, id, "request");
        let work = handler(Id::Null, Params::new(params).into_owned(), ConnectionId(0), usize::MAX, Extensions::new());
        let id = id.map(str::to_owned);
        async move {
            // The engine changes the store only in whole transactions, so dropping its work at any await is safe.
            let error = match ticket.cancelled.run_until_cancelled(AssertUnwindSafe(work).catch_unwind()).await {
                Some(Ok(response)) => {
                    if let (None, Some(code)) = (&id, response.as_error_code()) {
                        tracing::warn!(method, code, "a notification failed");
                    }
                    return id.map(|id| envelope::with_id(response.as_json(), &id));
                }
                Some(Err(_)) => errors::plain(
                    INTERNAL_ERROR_CODE,
                    format!("compactd hit a bug of its own in {method}. Nothing was half stored; please report it."),
                ),
                None => errors::plain(errors::CANCELLED_CODE, "The request was cancelled"),
            };
            id.map(|id| envelope::failure(&id, &error))
        }
        .boxed()
    }
}

fn null_result(id: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":null}}"#)
}

fn refusal(id: Option<&str>, error: &ErrorObjectOwned) -> Answer {
    ready(id.map(|id| envelope::failure(id, error))).boxed()
}
