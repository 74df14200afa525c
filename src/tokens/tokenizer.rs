//! Counts text in the o200k encoding, with the tables that `build.rs` makes from tiktoken-rs.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex_automata::Anchored;
use regex_automata::dfa::Automaton;
use regex_automata::dfa::dense::DFA;
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::util::wire::AlignAs;
use xxhash_rust::xxh3::xxh3_64;

use super::vocabulary;

/// The pattern splits a text into pieces, such as words, and each piece is then merged into tokens. Merging takes time
/// quadratic in a piece's length, so a longer piece than this is counted in parts. No token is longer.
const LONGEST_PIECE_BYTES: usize = 128;
const MEMO_SLOTS: usize = 1 << 15;

static RANKS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/o200k.ranks"));
static PATTERN_BYTES: &AlignAs<[u8], u32> =
    &AlignAs { _align: [], bytes: *include_bytes!(concat!(env!("OUT_DIR"), "/o200k.pattern")) };
static PATTERN: LazyLock<Pattern> = LazyLock::new(Pattern::load);

thread_local! {
    /// The hashes of recent pieces, each with its count of tokens in the low byte. Words repeat, and finding one here is
    /// faster than merging it again, or than the vocabulary, which is too large for the processor's cache.
    static MEMO: RefCell<Vec<u64>> = RefCell::new(vec![0; MEMO_SLOTS]);
}

/// Checks the pattern's table in the background, so that the first message need not wait for that.
pub fn preload() {
    std::thread::spawn(|| LazyLock::force(&PATTERN));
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
    let pattern = &*PATTERN;
    MEMO.with_borrow_mut(|memo| {
        let (mut start, mut tokens) = (0, 0);
        while start < text.len() {
            let end = pattern.piece_end(text, start);
            let piece = piece_tokens(&text.as_bytes()[start..end], memo);
            if piece > most - tokens {
                break;
            }
            (start, tokens) = (end, tokens + piece);
        }
        (start, tokens)
    })
}

struct Pattern {
    automaton: DFA<&'static [u32]>,
    start: StateID,
}

impl Pattern {
    fn load() -> Pattern {
        let (automaton, _) = DFA::from_bytes(&PATTERN_BYTES.bytes).expect("build.rs wrote a valid automaton");
        let start = automaton.start_state(&start::Config::new().anchored(Anchored::Yes)).expect("it is anchored");
        Pattern { automaton, start }
    }

    fn piece_end(&self, text: &str, start: usize) -> usize {
        let limit = text.floor_char_boundary(start + LONGEST_PIECE_BYTES);
        let end = start + self.match_length(&text.as_bytes()[start..limit]);
        // Most pieces end in a letter, a digit or a mark, and so need no closer look.
        if text.as_bytes()[end - 1].is_ascii_graphic() {
            return end;
        }
        // This is the pattern's look-ahead: a run of spaces leaves its last one to the word that follows.
        match text[start..end].char_indices().next_back() {
            Some((at @ 1.., last)) if end < limit && last.is_whitespace() && !matches!(last, '\r' | '\n') => start + at,
            _ => end,
        }
    }

    /// Steps through the automaton by hand, since setting up one of its own searches takes longer than a short word.
    fn match_length(&self, bytes: &[u8]) -> usize {
        let (mut state, mut length) = (self.start, bytes.len());
        for (index, &byte) in bytes.iter().enumerate() {
            state = self.automaton.next_state(state, byte);
            // The automaton reports a match one byte after its end.
            if self.automaton.is_match_state(state) {
                length = index;
            } else if self.automaton.is_dead_state(state) {
                return length;
            }
        }
        if self.automaton.is_match_state(self.automaton.next_eoi_state(state)) { bytes.len() } else { length }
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
        *slot = hash | if rank(piece).is_some() { 1 } else { tokens_after_merging(piece) };
    }
    *slot & COUNT_BITS
}

fn rank(bytes: &[u8]) -> Option<u32> {
    vocabulary::look_up(RANKS.as_chunks().0, bytes).1
}

/// Byte-pair encoding: each byte starts as a token, and the two neighbours that make the token of the lowest rank are
/// joined, until no two make a token. tiktoken-rs can do this only on a vocabulary that is built at run time.
fn tokens_after_merging(piece: &[u8]) -> u64 {
    let mut starts: Vec<usize> = (0..=piece.len()).collect();
    // For each token but the last, the rank of what it makes with the next one.
    let mut pair_ranks: Vec<Option<u32>> = piece.windows(2).map(rank).collect();
    while let Some((_, pair)) = pair_ranks.iter().enumerate().filter_map(|(pair, rank)| Some(((*rank)?, pair))).min() {
        starts.remove(pair + 1);
        pair_ranks.remove(pair);
        for changed in pair.saturating_sub(1)..pair_ranks.len().min(pair + 1) {
            pair_ranks[changed] = rank(&piece[starts[changed]..starts[changed + 2]]);
        }
    }
    pair_ranks.len() as u64 + 1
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
    fn merges_rare_words_as_the_whole_encoder_does() {
        let encoding = tiktoken_rs::o200k_base().unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        for letters in ['a'..='z', 'a'..='c', '!'..='/', 'а'..='я', '一'..='龥', '가'..='힣', '😀'..='🙏'] {
            for _ in 0..500 {
                let word: String = (0..random.usize(1..30)).map(|_| random.char(letters.clone())).collect();
                assert_eq!(count(&word), encoding.encode_ordinary(&word).len() as u64, "{word:?}");
            }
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
