//! Turns text into terms, the same way for a message and for a query.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::FxHashSet;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A word without its case, accents and English ending; or one or two characters of a script without spaces.
pub type Term = String;

/// English words that say nothing about a subject. Those of other languages count for little because they are common.
const STOP_WORDS: &str = "a about also am an and any are as at be because been being but by can could d did do does \
    doing for from had has have having he her him his how i if in into is it its just ll m me my of on or our re s she \
    should so some t than that the their them then there these they this those to us ve was we were what when where \
    which while who whom whose why will with would you your";
/// Anything longer is an id, which has no ending to remove.
const LONGEST_WORD: usize = 40;
/// So many different words of one message are indexed, and as many numbers. This bounds the memory and the write.
pub(super) const MOST_WORDS: usize = 100_000;

/// A message as the index knows it.
pub struct Document {
    pub terms: FxHashSet<Term>,
    /// The binary logarithm of its number of words, at most 15.
    pub size: u8,
}

impl Document {
    pub fn of(text: &str) -> Document {
        // Apart, so that a log's endless numbers cannot use up the room of its words.
        let (mut words, mut numbers, mut count) = (FxHashSet::default(), FxHashSet::default(), 1_usize);
        each_word(text, |_, word| {
            let distinct = if word.bytes().any(|byte| byte.is_ascii_digit()) { &mut numbers } else { &mut words };
            if distinct.len() < MOST_WORDS {
                distinct.insert(word);
            }
            count += 1;
        });
        let terms = words.into_iter().chain(numbers).filter_map(term).collect();
        Document { terms, size: count.ilog2().min(15) as u8 }
    }
}

pub(super) fn term(word: &str) -> Option<Term> {
    static STOP: LazyLock<FxHashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    if word.starts_with(is_unspaced) {
        // A single kana is a particle or an ending, as empty as a stop word.
        let is_kana = |term: &Term| term.chars().count() == 1 && term.starts_with(|c| matches!(c, 'ぁ'..='ヿ'));
        return Some(word.nfkc().collect()).filter(|term| !is_kana(term));
    }
    let folded = deunicode::deunicode(&word.to_lowercase().nfkd().collect::<String>()).to_ascii_lowercase();
    if folded.is_empty() || STOP.contains(folded.as_str()) {
        return None;
    }
    let has_ending = folded.len() <= LONGEST_WORD && folded.bytes().all(|byte| byte.is_ascii_lowercase());
    Some(if has_ending { Stemmer::create(Algorithm::English).stem(&folded).into_owned() } else { folded })
}

/// Passes each word to `visit`, with its byte offset. Words overlap: `readFile` is also `read` and `File`.
pub(super) fn each_word<'a>(text: &'a str, mut visit: impl FnMut(usize, &'a str)) {
    let mut start = 0;
    while let Some((skipped, first)) = text[start..].char_indices().find(|(_, c)| c.is_alphanumeric()) {
        start += skipped;
        let (rest, unspaced) = (&text[start..], is_unspaced(first));
        let belongs = |c: char| (c.is_alphanumeric() && is_unspaced(c) == unspaced) || is_mark(c);
        let run = &rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())];
        let visit_in_run = |at, word| visit(start + at, word);
        if unspaced {
            each_pair(run, visit_in_run)
        } else {
            each_hump(run, visit_in_run)
        }
        start += run.len();
    }
}

/// A word, and its parts if it is in camel case.
fn each_hump<'a>(word: &'a str, mut visit: impl FnMut(usize, &'a str)) {
    visit(0, word);
    let bytes = word.as_bytes();
    if bytes.len() > LONGEST_WORD || !bytes.iter().all(u8::is_ascii_alphabetic) {
        return;
    }
    let mut start = 0;
    for at in (1..bytes.len()).filter(|&at| bytes[at - 1].is_ascii_lowercase() && bytes[at].is_ascii_uppercase()) {
        visit(start, &word[start..at]);
        start = at;
    }
    if start > 0 {
        visit(start, &word[start..]);
    }
}

/// Where no space shows the words, each character may be one, and so may each pair of neighbours.
fn each_pair<'a>(run: &'a str, mut visit: impl FnMut(usize, &'a str)) {
    let ends = run.char_indices().skip(1).filter(|&(_, c)| !is_mark(c)).map(|(at, _)| at).chain([run.len()]);
    let (mut previous, mut start) = (None, 0);
    for end in ends {
        if let Some(previous) = previous {
            visit(previous, &run[previous..end]);
        }
        visit(start, &run[start..end]);
        (previous, start) = (Some(start), end);
    }
}

/// Part of the character before it. Half-width katakana has voicing marks that Unicode counts as letters.
fn is_mark(c: char) -> bool {
    !c.is_ascii() && (is_combining_mark(c) || matches!(c, '\u{FF9E}' | '\u{FF9F}'))
}

/// Chinese, Thai, Lao, Burmese, Khmer and Japanese; and Korean, which joins particles to its words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
        || matches!(c, '\u{0E00}'..='\u{0EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}')
        || matches!(c, '\u{3005}'..='\u{30FF}' | '\u{FF66}'..='\u{FF9F}' | '\u{AC00}'..='\u{D7AF}')
}
