//! The server's loop: reads messages until the input ends, and then waits for the requests that are still running.

use std::io::{self, BufReader};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::RpcModule;
use jsonrpsee::types::error::PARSE_ERROR_CODE;

use super::dispatch::Dispatcher;
use super::framing::{Frame, Frames, LARGEST_FRAME_BYTES};
use super::host::HostCalls;
use super::methods::{self, Services};
use super::outbox::Outbox;
use super::{envelope, errors, openrpc, panics, pipes};
use crate::config::Config;
use crate::engine::Engine;
use crate::{threads, tokens};

/// Two tokio workers are enough, because `threads::slow` moves all slow work off them.
const WORKER_THREADS: usize = 2;
/// While the last requests run after the end of the input, the server checks this often that the host still reads.
const HOST_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Serves stdin and stdout until the input ends, or the host sends `exit`.
pub fn serve(store_path: PathBuf, config: Config) -> io::Result<ExitCode> {
    panics::report_without_text();
    pipes::make_blocking();
    tokens::preload();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    let _runtime_guard = runtime.enter();
    threads::reserve_for_reading();
    let Some(mut frames) = Frames::start(BufReader::with_capacity(64 << 10, io::stdin().lock()))? else {
        return Ok(ExitCode::SUCCESS);
    };
    let outbox = Outbox::new(frames.framing);
    let host = HostCalls::new(outbox.clone());
    let engine = Engine::new(store_path, config, Arc::new(host.clone()));
    engine.start_expiry();
    let mut module = RpcModule::new(Services { engine: engine.clone(), host: host.clone() });
    methods::fill(&mut module);
    module.register_async_method("rpc.discover", async |_, _, _| openrpc::document()).map_err(io::Error::other)?;
    let mut dispatcher = Dispatcher::new(module.into(), outbox.clone(), host.clone());
    tracing::debug!(framing = ?frames.framing, "serving");

    // Responses are held back while more input is ready, and are written before the server waits for the host.
    while dispatcher.exit_code.is_none()
        && let Some(frame) = frames.next(|| outbox.send_held())
    {
        match frame {
            Frame::Message(bytes) => dispatcher.receive(bytes),
            Frame::TooLarge(start) => refuse_too_large(&start, &outbox, || frames.skip_rest()),
            Frame::BadHeader => {
                let problem = "Expected a Content-Length header, since the input did not start with `{` or `[`";
                outbox.hold(envelope::failure("null", &errors::plain(PARSE_ERROR_CODE, problem)));
            }
        }
    }
    outbox.send_held();
    // This comes first, or a draft that waits for the host would be logged as a failure of the summariser.
    engine.stop_background_work();
    host.close();
    dispatcher.tasks.close();
    runtime.block_on(async {
        while tokio::time::timeout(HOST_CHECK_INTERVAL, dispatcher.tasks.wait()).await.is_err() {
            if dispatcher.exit_code.is_some() || outbox.is_closed() {
                dispatcher.in_flight.cancel_unless_must_finish();
            }
        }
        engine.stop().await;
    });
    outbox.flush();
    Ok(dispatcher.exit_code.unwrap_or(ExitCode::SUCCESS))
}

/// Answers a message that is too large with an error, and skips the rest of it.
///
/// The error needs the request's id. If the id is not in the message's first bytes, we look for it in the last ones.
fn refuse_too_large(start: &[u8], outbox: &Outbox, skip_rest: impl FnOnce() -> Vec<u8>) {
    let error =
        errors::too_large(format!("A message may have {} MB. This one was skipped.", LARGEST_FRAME_BYTES >> 20));
    if let Some(id) = envelope::id_in_start(start) {
        outbox.send(envelope::failure(id, &error));
        skip_rest();
    } else {
        outbox.send(envelope::failure(envelope::id_in_end(&skip_rest()).unwrap_or("null"), &error));
    }
}
