//! Judges what each sentence of the dialogue is worth to a model that has to carry on.
//!
//! A sentence's worth is that of its speaker, times its age, times how telling it is, and it falls with all that is kept
//! of the same message before it. So long messages shrink first, and a short one goes only when its whole kind does.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use super::rarity::Rarity;
use crate::log::{Entry, Voice};
use crate::text::log_lines::template;
use crate::text::sentences;

/// A message of the user's up to this long is kept whole or not at all.
const SHORT_BYTES: usize = 600;
/// A longer one keeps at least this much of its start, if it keeps anything.
const OPENING_BYTES: usize = 80;
/// Of a huge message, only the two ends are judged.
const JUDGED_BYTES: usize = 128 << 10;
/// What the user has written in sentences is never worth less, so it outlasts the assistant's remarks.
const USERS_LEAST_WORTH: f32 = 1.6;
/// What is left of an entry's worth for each newer one that differs only in its numbers.
const NEAR_REPEAT_SHARE: f32 = 0.6;
/// What a user's message that only asks is worth beside one that states something, which may be a rule or a fact.
const QUESTION_SHARE: f32 = 0.8;
/// What a line of code or data is worth beside a sentence.
const CODE_SHARE: f32 = 0.2;
/// So many of the user's newest messages hold the task at hand.
const CURRENT_MESSAGES: usize = 3;

/// Rarity works in any language. These lists add to it, for rules and findings that are put in common words.
const LASTING_RULES: &str = r"\b(?:never|always|from now on|going forward|remember|under no circumstances|at all times|nunca|siempre|sempre|jamais|toujours|niemals|nie|immer)\b|никогда|всегда|запомни|永远|绝不|绝对|千万|禁止|记住|以后|始终|絶対|必ず|常に|今後|覚えて|절대|항상";
const RULES_AND_FACTS: &str = r"\b(?:don.?t|do not|must|only|avoid|prefer|instead|no more|not allowed|make sure|my \w+ (?:is|are)|i am|i.m|we use|we are|nicht|kein\w*|no debes|não|ne \w+ pas)\b|нельзя|不要|不能|不准|必须|只能|别|我是|我叫|ないで|なければ|だめ|私は|하지 마";
const FINDINGS: &str = r"\b(?:because|cause[ds]?|reason|bug|issue|problem|found|turns out|decided?|chose|instead|failed|fails|fixed|remain(?:s|ing)|next|not yet)\b|原因|因为|问题|决定|失败|理由|問題|失敗";

static CUES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    // Word boundaries that know all of Unicode would send all other scripts to a far slower engine.
    let ascii = |pattern: &str| pattern.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[a-z]");
    [LASTING_RULES, RULES_AND_FACTS, FINDINGS]
        .map(|cues| Regex::new(&format!("(?i){}", ascii(cues))).expect("it compiles"))
});

/// A part of an entry's text that stays or goes as one.
pub struct Piece {
    pub entry: usize,
    pub range: Range<usize>,
    pub worth: f32,
}

/// The pieces of all entries, the most valuable first.
pub fn ranked_pieces(entries: &[Entry]) -> Vec<Piece> {
    let texts = |of_user: bool| {
        entries
            .iter()
            .filter(move |entry| (entry.voice == Voice::User) == of_user)
            .map(|entry| judged_start(&entry.text))
    };
    // A routine request is one that is like the user's other messages, whatever the assistant has made of it.
    let (users, others) = (Rarity::among(texts(true)), Rarity::among(texts(false)));
    let mut pieces = Vec::new();
    for (index, (entry, worth)) in entries.iter().zip(entry_worths(entries, &users)).enumerate() {
        let rarity = if entry.voice == Voice::User { &users } else { &others };
        let mut bytes_before = 0.0;
        for (range, telling) in best_first(entry, rarity) {
            let falling = worth * telling / (1.0 + bytes_before / halving_bytes(entry.voice));
            let least = if entry.voice == Voice::User && is_prose(&entry.text[range.clone()]) {
                USERS_LEAST_WORTH
            } else {
                0.0
            };
            bytes_before += range.len() as f32;
            pieces.push(Piece { entry: index, range, worth: falling.max(least + falling / 100.0) });
        }
    }
    pieces.sort_by(|one, other| other.worth.total_cmp(&one.worth));
    pieces
}

fn voice_worth(voice: Voice) -> f32 {
    match voice {
        Voice::User => 12.0,
        Voice::Instruction => 10.0,
        Voice::Effect => 3.5,
        Voice::Answer => 3.0,
        Voice::Remark => 1.5,
        Voice::Notice => 1.2,
        // The list of changed files says most of it.
        Voice::Edit => 1.0,
    }
}

/// Once this much of a message is kept, more of it is worth half.
fn halving_bytes(voice: Voice) -> f32 {
    match voice {
        Voice::User | Voice::Answer => 600.0,
        _ => 300.0,
    }
}

fn entry_worths(entries: &[Entry], users: &Rarity) -> Vec<f32> {
    let first_request = entries.iter().position(|entry| entry.voice == Voice::User);
    let mut newer_of_voice: FxHashMap<Voice, usize> = FxHashMap::default();
    let mut newer_of_template: FxHashMap<(Voice, u64), i32> = FxHashMap::default();
    let mut worths = vec![0.0; entries.len()];
    for (index, entry) in entries.iter().enumerate().rev() {
        let newer = *newer_of_voice.entry(entry.voice).and_modify(|count| *count += 1).or_default();
        let alike = *newer_of_template
            .entry((entry.voice, template(judged_start(&entry.text))))
            .and_modify(|count| *count += 1)
            .or_default();
        let recency = (index + 1) as f32 / entries.len() as f32;
        let standing = match entry.voice {
            Voice::User if newer < CURRENT_MESSAGES || Some(index) == first_request => 3.0,
            // A rule does not fade with age.
            Voice::User => (0.4 + users.unusualness(judged_start(&entry.text))) * (0.95 + 0.05 * recency),
            Voice::Instruction => 0.7 + 0.3 * recency,
            Voice::Answer | Voice::Remark if newer == 0 => 1.0 + 3.0 * recency * recency,
            _ => 0.3 + 0.7 * recency * recency,
        };
        // "Yes, the second one" means nothing without what it answers.
        let has_short_reply =
            entries.get(index + 1).is_some_and(|next| next.voice == Voice::User && next.text.len() < 60);
        let context = if entry.voice == Voice::Answer && has_short_reply { 1.5 } else { 1.0 };
        worths[index] = voice_worth(entry.voice) * standing * context * NEAR_REPEAT_SHARE.powi(alike.min(3));
    }
    worths
}

/// An entry's pieces with how telling each is, in the order in which they are kept.
fn best_first(entry: &Entry, rarity: &Rarity) -> Vec<(Range<usize>, f32)> {
    let (text, [lasting_rules, rules_and_facts, findings]) = (entry.text.as_str(), &*CUES);
    let gives_rules = matches!(entry.voice, Voice::User | Voice::Instruction);
    let cue = |sentence: &str| match () {
        _ if gives_rules && lasting_rules.is_match(sentence) => 3.0,
        _ if gives_rules && rules_and_facts.is_match(sentence) => 1.5,
        _ if !gives_rules && findings.is_match(sentence) => 1.4,
        _ => 1.0,
    };
    if matches!(entry.voice, Voice::Edit | Voice::Effect) {
        return vec![(0..text.len(), 1.0)];
    }
    if gives_rules && text.len() <= SHORT_BYTES {
        // A shorter message leaves room for more, but one that is shorter than a full sentence seldom says much.
        let brevity = (120.0 / (text.len().max(OPENING_BYTES) as f32 + 40.0)).sqrt();
        let only_asks = text.ends_with(['?', '？']) && sentences(text).len() == 1;
        return vec![(0..text.len(), cue(text) * brevity * if only_asks { QUESTION_SHARE } else { 1.0 })];
    }
    let mut ranges = sentences(judged_start(text));
    let end = text.ceil_char_boundary(text.len().saturating_sub(JUDGED_BYTES).max(judged_start(text).len()));
    ranges.extend(sentences(&text[end..]).into_iter().map(|range| range.start + end..range.end + end));
    while gives_rules && ranges.len() > 1 && ranges[0].len() < OPENING_BYTES && ranges[1].end < SHORT_BYTES {
        ranges[0].end = ranges.remove(1).end;
    }
    let last = ranges.len().saturating_sub(1);
    let fences: Vec<usize> =
        ranges.iter().map(|range| range.start).filter(|&at| text[at..].starts_with("```")).collect();
    let judge = |(index, range): (usize, Range<usize>)| {
        let sentence = &text[range.clone()];
        let is_fenced = fences.partition_point(|&at| at < range.start) % 2 == 1;
        let form = match () {
            // Code is full of rare words, and one line of it says little.
            _ if is_fenced => CODE_SHARE,
            _ if index == last && sentence.ends_with(['?', '？']) => 1.5,
            _ if index == 0 || index == last => 1.2,
            _ if is_prose(sentence) => 1.0,
            _ if is_data(sentence) => CODE_SHARE,
            _ => 0.6,
        };
        // The opening says what a message of the user's is about, however common its words are.
        let least = if index == 0 && gives_rules { 1.0 } else { 0.0 };
        (range, (form * (0.4 + rarity.of(sentence))).max(least) * cue(sentence))
    };
    let is_quotable = |(_, range): &(usize, Range<usize>)| is_quotable(&text[range.clone()]);
    let mut judged: Vec<_> = ranges.into_iter().enumerate().filter(is_quotable).map(judge).collect();
    let fixed = usize::from(gives_rules).min(judged.len());
    judged[fixed..].sort_by(|one, other| other.1.total_cmp(&one.1));
    judged
}

fn judged_start(text: &str) -> &str {
    &text[..text.floor_char_boundary(JUDGED_BYTES)]
}

/// Whether it is a row of a table, or a line of JSON or of code.
fn is_data(sentence: &str) -> bool {
    sentence.starts_with(['|', '"', '{', '}']) || sentence.ends_with(['{', '}', ';'])
}

/// Whether it is ordinary language, and not code, a table or a log.
fn is_prose(sentence: &str) -> bool {
    let signs = sentence
        .bytes()
        .filter(|byte| byte.is_ascii_digit() || (byte.is_ascii_punctuation() && !b".,'`*".contains(byte)));
    signs.count() * 8 <= sentence.len() && !sentence.starts_with('|') && !sentence.contains("\": ")
}

/// A horizontal rule or a code fence says nothing alone. A line of encoded data may be part of a private key, which could
/// not be recognised and redacted once it stood alone.
fn is_quotable(sentence: &str) -> bool {
    let is_encoded =
        sentence.len() >= 40 && sentence.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    sentence.contains(char::is_alphanumeric) && !is_encoded && !sentence.starts_with("```")
}
