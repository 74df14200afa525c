//! The integration tests. They share one binary, so that they link once.

mod cli;
mod import;
mod schemas;
mod search;
mod support;
