//! JSON-RPC over stdio: framing, the envelope, jsonrpsee's method table, and calls to the host.

mod envelope;
mod errors;
mod framing;
mod host;
mod in_flight;
mod methods;
pub mod openrpc;
mod outbox;
mod server;

pub use server::serve;
