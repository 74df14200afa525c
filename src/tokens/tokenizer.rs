//! Counts text with tiktoken-rs's o200k vocabulary, pattern and merges.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::{Anchored, Input};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tiktoken_rs::{O200K_BASE_PAT_STR, Rank, byte_pair_split};
use xxhash_rust::xxh3::xxh3_64;

/// The pattern splits a text into pieces, such as words, and each piece is then merged into tokens. Merging takes time
/// quadratic in a piece's length, so a longer piece than this is counted in parts. No token is longer.
const LONGEST_PIECE_BYTES: usize = 128;
const MEMO_SLOTS: usize = 1 << 16;

/// The vocabulary. `build.rs` writes each token as three bytes of rank, one of length, and then its own bytes.
static RANKS: LazyLock<FxHashMap<Vec<u8>, Rank>> = LazyLock::new(|| {
    let mut rest: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/o200k.bin"));
    let mut ranks = HashMap::with_capacity_and_hasher(200_000, FxBuildHasher);
    while let Some((&[low, middle, high, length], entries)) = rest.split_first_chunk() {
        let (token, following) = entries.split_at(length.into());
        ranks.insert(token.to_vec(), Rank::from_le_bytes([low, middle, high, 0]));
        rest = following;
    }
    ranks
});

/// A DFA cannot look ahead, so [`piece_end`] does the work of the pattern's one look-ahead.
static PATTERN: LazyLock<DFA> =
    LazyLock::new(|| DFA::new(&O200K_BASE_PAT_STR.replace(r"\s+(?!\S)|", "")).expect("the o200k pattern compiles"));

struct Scratch {
    states: Cache,
    /// The hashes of recent pieces, each with its count of tokens in the low byte. Words repeat, and looking one up here
    /// is faster than in the vocabulary, which is too large for the processor's cache.
    memo: Vec<u64>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch { states: PATTERN.create_cache(), memo: vec![0; MEMO_SLOTS] });
}

/// Loads the tokenizer in the background, so that the first message need not wait for it.
pub fn preload() {
    std::thread::spawn(|| {
        LazyLock::force(&RANKS);
        LazyLock::force(&PATTERN);
    });
}

/// The o200k tokens of a text. Special tokens such as `<|endoftext|>` are ordinary text.
pub fn count(text: &str) -> u64 {
    measure_start(text, u64::MAX).1
}

/// The longest start of a text that has at most `tokens`.
pub fn head_within(text: &str, tokens: u64) -> &str {
    &text[..measure_start(text, tokens).0]
}

/// The end of a text that has at most `tokens`. It may be a little shorter than the longest such end.
pub fn tail_within(text: &str, tokens: u64) -> &str {
    let mut bytes = text.len().min(tokens.saturating_mul(6) as usize);
    loop {
        let tail = &text[text.ceil_char_boundary(text.len() - bytes)..];
        match count(tail) {
            counted if counted <= tokens => return tail,
            counted => bytes = (tail.len() as u64 * tokens / counted) as usize,
        }
    }
}

/// Returns the bytes and the tokens of the longest run of whole pieces, from the start, that fits in `most` tokens.
fn measure_start(text: &str, most: u64) -> (usize, u64) {
    if text.is_empty() {
        return (0, 0);
    }
    SCRATCH.with_borrow_mut(|scratch| {
        let (mut start, mut tokens) = (0, 0);
        while start < text.len() {
            let end = piece_end(text, start, &mut scratch.states);
            let piece = piece_tokens(&text.as_bytes()[start..end], &mut scratch.memo);
            if piece > most - tokens {
                break;
            }
            (start, tokens) = (end, tokens + piece);
        }
        (start, tokens)
    })
}

fn piece_end(text: &str, start: usize, states: &mut Cache) -> usize {
    let limit = text.floor_char_boundary(start + LONGEST_PIECE_BYTES);
    let input = Input::new(text).range(start..limit).anchored(Anchored::Yes);
    let end = PATTERN.try_search_fwd(states, &input).ok().flatten().map_or(limit, |found| found.offset());
    // A run of spaces leaves its last one to the word that follows.
    match text[start..end].char_indices().next_back() {
        Some((at @ 1.., last)) if end < limit && last.is_whitespace() && !matches!(last, '\r' | '\n') => start + at,
        _ => end,
    }
}

fn piece_tokens(piece: &[u8], memo: &mut [u64]) -> u64 {
    const COUNT_BITS: u64 = 0xFF;
    if piece.len() == 1 {
        return 1;
    }
    let hash = xxh3_64(piece) & !COUNT_BITS;
    let slot = &mut memo[(hash >> 8) as usize % MEMO_SLOTS];
    if *slot & !COUNT_BITS != hash {
        *slot = hash | if RANKS.contains_key(piece) { 1 } else { byte_pair_split(piece, &RANKS).len() as u64 };
    }
    *slot & COUNT_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_what_the_whole_encoder_counts() {
        let encoding = tiktoken_rs::o200k_base().unwrap();
        let atoms = [
            " ",
            "  ",
            "\t",
            "\n",
            "\r\n",
            "\u{a0}",
            "word",
            "Word",
            "HTTP",
            "'s",
            "'LL",
            "12345",
            "/",
            "::",
            "{\"",
            "é",
            "上下文",
            "ウィンドウ",
            "🙂",
            "<|endoftext|>",
            "snake_case",
            "\u{301}",
            "\0",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..9)).map(|_| atoms[random.usize(..atoms.len())]).collect();
            assert_eq!(count(&text), encoding.encode_ordinary(&text).len() as u64, "{text:?}");
        }
    }

    #[test]
    fn cuts_stay_within_their_tokens() {
        let text = "上下文 window 🙂 0123456789abcdef ".repeat(200);
        for tokens in [0, 1, 7, 500] {
            let (head, tail) = (head_within(&text, tokens), tail_within(&text, tokens));
            assert!(text.starts_with(head) && (tokens * 3 / 5..=tokens).contains(&count(head)));
            assert!(text.ends_with(tail) && (tokens * 3 / 5..=tokens).contains(&count(tail)));
        }
    }
}
