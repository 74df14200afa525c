//! compactd keeps an LLM conversation inside its model's context window.
//!
//! This library exists for the `compactd` binary and its tests, and exports only what they need, so that the compiler
//! finds dead code. Programs use the protocol instead. `docs/architecture.md` maps the modules.

mod api;
mod cli;
mod compaction;
mod config;
mod context;
mod engine;
mod log;
mod mcp;
mod message;
mod models;
mod policy;
mod provider;
mod report;
mod rpc;
mod search;
mod store;
mod summarize;
#[cfg(test)]
mod test_support;
mod text;
mod threads;
mod tokens;
mod transcript;

pub use cli::main;

/// What the integration tests use beside the binary.
#[doc(hidden)]
pub mod testing {
    pub use crate::api::SessionEvent;
    pub use crate::config::providers::ProviderConfig;
    pub use crate::config::{Config, config_schema};
    pub use crate::engine::{Engine, Host};
    pub use crate::models::{ErrorClass, ModelName};
    pub use crate::provider::{CallError, Completion, Endpoint, ModelClient, Prompt, Purpose};
    pub use crate::tokens::count as count_tokens;
}
