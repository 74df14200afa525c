//! What was asked for: an exact string, and its terms.

use std::cmp::Reverse;

use memchr::memmem::Finder;

use super::dates;
use super::terms::{Term, term};
use crate::api::{Error, Result};
use crate::text::words::each_word;

const MOST_CHARACTERS: usize = 2000;

pub struct Query {
    pub exact: String,
    pub terms: Vec<Term>,
    /// The terms of the date that it names, if any.
    pub date_terms: Vec<Term>,
    /// The pieces of `exact` that JSON writes as they are.
    plain_pieces: Vec<Finder<'static>>,
}

impl Query {
    pub fn new(text: &str) -> Result<Query> {
        let text = text.trim();
        if text.is_empty() || text.chars().nth(MOST_CHARACTERS).is_some() {
            return Err(Error::invalid_param("query", format!("must have 1 to {MOST_CHARACTERS} characters")));
        }
        // People and models put quotes around what they want exactly.
        let unquoted = ['"', '`', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
        let exact = unquoted.filter(|inner| !inner.trim().is_empty()).unwrap_or(text);
        let mut terms = Vec::new();
        each_word(exact, |_, word| terms.extend(term(word)));
        terms.sort_unstable();
        terms.dedup();
        let pieces = exact.split(|c: char| !c.is_ascii_alphanumeric() && !" _.-".contains(c));
        let plain_pieces = pieces.filter(|piece| !piece.is_empty()).map(|piece| Finder::new(piece).into_owned());
        Ok(Query {
            exact: exact.to_owned(),
            terms,
            date_terms: dates::named_in(exact),
            plain_pieces: plain_pieces.collect(),
        })
    }

    /// Whether this is a path, symbol or id, for which a near miss is of no use beside an exact match.
    pub fn is_identifier(&self) -> bool {
        let word = self.exact.trim_end_matches(['?', '!', '.']);
        let is_telling = |(at, c): (usize, char)| c.is_ascii() && (!c.is_alphabetic() || (at > 0 && c.is_uppercase()));
        !word.contains(char::is_whitespace) && word.char_indices().any(is_telling)
    }

    /// Whether a message may hold the exact string without the index knowing: inside a longer word, or as stop words.
    pub fn may_elude_index(&self) -> bool {
        self.terms.is_empty() || !self.plain_pieces.is_empty()
    }

    /// The terms by a guess at their rarity: those with digits, and then the longer, first.
    pub fn likely_rarest(&self) -> Vec<Term> {
        let mut terms = self.terms.clone();
        terms.sort_by_key(|term| Reverse((term.contains(|c: char| c.is_ascii_digit()), term.len())));
        terms
    }

    /// False if the message with this JSON cannot hold the exact string. It is far quicker than reading the message.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        self.plain_pieces.iter().all(|piece| piece.find(json).is_some())
    }
}
