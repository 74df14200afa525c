//! The rules of search: which terms a text has, how messages rank, and what is quoted of them.

pub mod answers;
mod dates;
mod passages;
mod query;
mod ranking;
mod snippet;
mod strategy;
mod terms;

pub use passages::passages_for;
pub use query::Query;
pub use ranking::{Posting, Ranking};
pub use snippet::Snippet;
pub use terms::{Document, Shape, Term};

pub use strategy::{Corpus, Found, find};
