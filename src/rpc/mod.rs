//! The JSON-RPC server on stdin and stdout. The program that started it, and sends it requests, is called the host.
//!
//! `server` runs the loop. `framing` splits the input into messages, `envelope` tells what kind each is, `dispatch`
//! runs its handler from `methods`, and `outbox` writes the response. `host` sends requests in the other direction.

mod batch;
mod dispatch;
mod envelope;
mod errors;
mod framing;
mod host;
mod in_flight;
mod methods;
mod openrpc;
mod outbox;
mod panics;
mod pipes;
mod server;

pub use pipes::LossyStderr;
pub use server::serve;
