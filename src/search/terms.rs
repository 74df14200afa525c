//! Turns text into terms, the same way for a message and for a query.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::{answers, dates};
use crate::log::{Message, day_of};
use crate::message::{Kind, Role};
use crate::text::words::{LONGEST_WORD, each_word, is_unspaced};

/// A word without its case, accents and English ending; or one or two characters of a script without spaces.
pub type Term = String;

/// English words that say nothing about a subject. Those of other languages count for little because they are common.
const STOP_WORDS: &str = "a about also am an and any are as at be because been being but by can could d did do does \
    doing for from had has have having he her him his how i if in into is it its just ll m me my of on or our re s she \
    should so some t than that the their them then there these they this those to us ve was we were what when where \
    which while who whom whose why will with would you your";
/// So many different words of one message are indexed, and as many numbers. This bounds the memory and the write.
pub(super) const MOST_WORDS: usize = 100_000;

/// A message as the index knows it.
pub struct Document {
    pub terms: FxHashSet<Term>,
    pub shape: Shape,
}

/// Four bits that the index keeps with each message: whether the user or the assistant speaks in it, and its size.
#[derive(Debug, Clone, Copy)]
pub struct Shape(pub u8);

impl Shape {
    const SPOKEN: u8 = 8;

    /// Each size has four times the words of the one before.
    fn new(is_spoken: bool, words: usize) -> Shape {
        Shape((words.ilog2() / 2).min(7) as u8 | if is_spoken { Shape::SPOKEN } else { 0 })
    }

    pub fn is_spoken(self) -> bool {
        self.0 & Shape::SPOKEN != 0
    }

    pub fn words(self) -> u32 {
        2 << (2 * (self.0 & !Shape::SPOKEN))
    }
}

impl Document {
    pub fn of(message: &Message) -> Document {
        let text = &answers::searchable(&message.parsed);
        // Numbers are collected apart from words, so that a log's endless numbers cannot use up the limit on its words.
        let (mut words, mut numbers, mut count) = (FxHashSet::default(), FxHashSet::default(), 1_usize);
        each_word(text, |_, word| {
            let distinct = if word.bytes().any(|byte| byte.is_ascii_digit()) { &mut numbers } else { &mut words };
            if distinct.len() < MOST_WORDS {
                distinct.insert(word);
            }
            count += 1;
        });
        let mut terms: FxHashSet<Term> = words.into_iter().chain(numbers).filter_map(term).collect();
        let has_words = message.parts().iter().any(|part| part.kind == Kind::Text && !part.is_blank_text());
        let is_spoken = has_words && matches!(message.role(), Role::User | Role::Assistant);
        if is_spoken {
            terms.extend(dates::terms_of(day_of(message.time_ms)));
        }
        Document { terms, shape: Shape::new(is_spoken, count) }
    }
}

/// A word's term. A stop word has none.
pub(super) fn term(word: &str) -> Option<Term> {
    /// Stemming is most of the work of indexing, and a conversation uses the same words again and again.
    static REMEMBERED: LazyLock<Mutex<FxHashMap<String, Option<Term>>>> = LazyLock::new(Mutex::default);
    const MOST_REMEMBERED: usize = 7000;
    if !has_english_form(word) {
        return derive_term(word);
    }
    let mut remembered = REMEMBERED.lock();
    if let Some(term) = remembered.get(word) {
        return term.clone();
    }
    if remembered.len() == MOST_REMEMBERED {
        remembered.clear();
    }
    remembered.entry(word.to_owned()).or_insert(derive_term(word)).clone()
}

fn has_english_form(word: &str) -> bool {
    word.len() <= LONGEST_WORD && word.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn derive_term(word: &str) -> Option<Term> {
    static STOP: LazyLock<FxHashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    if word.starts_with(is_unspaced) {
        // A single kana is a particle or an ending, and says as little as a stop word.
        let is_kana = |term: &Term| term.chars().count() == 1 && term.starts_with(|c| matches!(c, 'ぁ'..='ヿ'));
        return Some(word.nfkc().collect()).filter(|term| !is_kana(term));
    }
    let folded = if word.is_ascii() {
        word.to_ascii_lowercase()
    } else {
        deunicode::deunicode(&word.to_lowercase().nfkd().collect::<String>()).to_ascii_lowercase()
    };
    if folded.is_empty() || STOP.contains(folded.as_str()) {
        return None;
    }
    Some(if has_english_form(&folded) {
        Stemmer::create(Algorithm::English).stem(&folded).into_owned()
    } else {
        folded
    })
}
