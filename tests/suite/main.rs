//! The integration tests. They share one binary, so that they link once.

mod cli;
mod deadlines;
mod digest;
mod formats;
mod import;
mod layers;
mod mcp;
mod mock_provider;
mod overflow_story;
mod providers;
mod reliability;
mod repairs;
mod schemas;
mod search;
mod simulation;
mod summarizers;
mod support;
mod transcript;
