//! The integration tests. They share one binary, so that they link once.

mod cli;
mod schemas;
mod search;
mod support;
