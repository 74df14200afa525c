//! Chooses the part of a message that shows why it was found.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Query;
use super::terms::{MOST_WORDS, term};
use crate::text::words::each_word;
use crate::text::{head, tail};

const CHARACTERS: usize = 300;
/// How much of that comes before the match.
const LEAD_CHARACTERS: usize = 80;
/// Matches within this many bytes show in one snippet.
const SPAN_BYTES: usize = 200;
/// A cut moves at most this many bytes to fall between words.
const SLACK_BYTES: usize = 30;

/// A piece of a text, unchanged.
pub struct Snippet {
    pub text: String,
    /// Where it starts, in characters.
    pub offset: u64,
}

impl Snippet {
    /// Around the exact string, if the text holds it.
    pub fn exact(text: &str, query: &Query) -> Option<Snippet> {
        text.find(&query.exact).map(|start| Snippet::around(text, start, start + query.exact.len()))
    }

    /// Around the place where the most telling terms come together. `weights` has one for each of the query's terms.
    pub fn best(text: &str, query: &Query, weights: &[f32]) -> Snippet {
        let mut known = FxHashMap::default();
        let mut window: VecDeque<(usize, usize)> = VecDeque::new();
        let (mut best_weight, mut best_start) = (0.0, 0);
        each_word(text, |at, word| {
            if known.len() == MOST_WORDS {
                known.clear();
            }
            let index = known.entry(word).or_insert_with(|| query.terms.binary_search(&term(word)?).ok());
            let Some(index) = *index else { return };
            window.retain(|&(earlier, other)| other != index && earlier + SPAN_BYTES >= at);
            window.push_back((at, index));
            let weight: f32 = window.iter().map(|&(_, index)| weights[index]).sum();
            if weight > best_weight {
                (best_weight, best_start) = (weight, window[0].0);
            }
        });
        Snippet::around(text, best_start, best_start)
    }

    /// Holds at least the bytes from `from` to `to`.
    fn around(text: &str, from: usize, to: usize) -> Snippet {
        let is_short = head(text, CHARACTERS).len() == text.len();
        let mut start = if is_short { 0 } else { from - tail(&text[..from], LEAD_CHARACTERS).len() };
        if start > 0 {
            start += text[start..from].find([' ', '\n']).filter(|&at| at < SLACK_BYTES).map_or(0, |at| at + 1);
        }
        start = from - text[start..from].trim_start().len();
        let mut end = to.max(start + head(&text[start..], CHARACTERS).len());
        if end < text.len() {
            end = text[to..end].rfind([' ', '\n']).map(|at| to + at).filter(|at| end - at < SLACK_BYTES).unwrap_or(end);
        }
        Snippet { text: text[start..end].trim_end().to_owned(), offset: text[..start].chars().count() as u64 }
    }
}
