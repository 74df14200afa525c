//! The operations: a file for each method, or family of methods.

mod append;
mod assemble;
mod auto_recall;
mod catalog;
mod compact;
mod delete;
mod edit;
mod export;
mod fit;
mod fork;
mod history;
mod import;
mod notes;
mod open;
mod prune;
mod recall;
mod recover;
mod reports;
mod reset;
mod search;
mod sync;
