//! compactd keeps an LLM conversation inside its model's context window.
//!
//! `docs/architecture.md` maps the modules and says which may import which.

pub mod api;
pub mod cli;
pub mod compaction;
pub mod config;
pub mod context;
pub mod engine;
pub mod log;
pub mod message;
pub mod models;
pub mod policy;
pub mod provider;
pub mod report;
pub mod rpc;
pub mod search;
pub mod store;
pub mod summarize;
pub mod text;
pub mod tokens;
pub mod transcript;
