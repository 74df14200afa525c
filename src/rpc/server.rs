//! The server's loop: reads frames until the input ends, and then sees the last requests out.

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

/// Slow work gets threads of its own, so the workers only pass requests along.
const WORKER_THREADS: usize = 2;
/// After the end of the input, this is how often the server looks whether anybody still reads.
const WATCH_PERIOD: Duration = Duration::from_millis(100);

/// Serves stdin and stdout until the input ends, or the host sends `exit`.
pub fn serve(store_path: PathBuf, config: Config) -> io::Result<ExitCode> {
    panics::report_without_text();
    pipes::make_blocking();
    tokens::preload();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    let _inside = runtime.enter();
    threads::reserve_for_reading();
    let Some(mut frames) = Frames::start(BufReader::with_capacity(64 << 10, io::stdin().lock()))? else {
        return Ok(ExitCode::SUCCESS);
    };
    let outbox = Outbox::new(frames.framing);
    let host = HostCalls::new(outbox.clone());
    let engine = Engine::new(store_path, config, Arc::new(host.clone()));
    let mut module = RpcModule::new(Services { engine: engine.clone(), host: host.clone() });
    methods::fill(&mut module);
    module.register_async_method("rpc.discover", async |_, _, _| openrpc::document()).map_err(io::Error::other)?;
    let mut dispatcher = Dispatcher::new(module.into(), outbox.clone(), host.clone());
    tracing::debug!(framing = ?frames.framing, "serving");

    while dispatcher.exit.is_none()
        && let Some(frame) = frames.next(|| outbox.release())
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
    outbox.release();
    // This comes first, or a draft that waits for the host would be logged as a failure of the summariser.
    engine.stop_background_work();
    host.close();
    dispatcher.tasks.close();
    runtime.block_on(async {
        while tokio::time::timeout(WATCH_PERIOD, dispatcher.tasks.wait()).await.is_err() {
            if dispatcher.exit.is_some() || outbox.is_broken() {
                dispatcher.in_flight.abandon();
            }
        }
        engine.stop().await;
    });
    outbox.flush();
    Ok(dispatcher.exit.unwrap_or(ExitCode::SUCCESS))
}

/// Refuses as soon as the request's id is known: at once, unless it follows the params.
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
