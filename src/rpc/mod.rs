//! JSON-RPC over stdio: framing, the envelope, jsonrpsee's method table, and calls to the host.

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
