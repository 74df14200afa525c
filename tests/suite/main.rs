//! The integration tests. They share one binary, so that they link once.

mod cli;
mod deadlines;
mod import;
mod mock_provider;
mod overflow_story;
mod providers;
mod schemas;
mod search;
mod summarizers;
mod support;
mod transcript;
