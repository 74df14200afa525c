//! Finds what was said earlier about the subject of a user's message, so that the prompt can bring it back unasked.

use super::strategy::rank;
use super::terms::term;
use super::{Corpus, Query, Ranking, Snippet};
use crate::api::Result;
use crate::compaction::authors;
use crate::compaction::quoting::{defuse, indented};
use crate::context::Context;
use crate::log::{Author, Message, Passage, Seq, day_of};
use crate::message::Role;
use crate::text::words::each_word;
use crate::text::{head, tail};
use crate::tokens;

/// Recall runs in every turn of the user's, so it reads far less of the index than a search does.
const MOST_POSTINGS: usize = 16_000;
/// Of a longer message, only the two ends are taken as the question.
const QUESTION_CHARACTERS: usize = 400;
const MOST_CANDIDATES: usize = 50;
/// A message up to this long comes back whole. Of a longer one, only the best place does.
const WHOLE_CHARACTERS: usize = 700;
/// That place is looked for only this far into the message.
const SEARCHED_CHARACTERS: usize = 20_000;

/// Nothing is recalled unless some message has this share of the user's words, by the weight of their terms. A question
/// needs less, because its answer is often in other words.
const LEAST_SHARE_OF_STATEMENT: f32 = 0.4;
const LEAST_SHARE_OF_QUESTION: f32 = 0.2;
/// That match must also be worth this many terms that only one message has, since common words match by chance.
const LEAST_UNIQUE_TERMS: f32 = 0.6;
/// A question is probably about something new if the history lacks half of its words. It then needs this many.
const LEAST_UNIQUE_TERMS_IF_NEW: f32 = 1.2;
/// Other messages come back with the best one if their matches weigh this share of its match.
const LEAST_SHARE_OF_BEST: f32 = 0.4;

/// The passages for `message`, best first, up to the first that passes `room` tokens. There are none if nothing matches
/// well. `corpus` holds the messages that have left the prompt.
pub fn passages_for(message: &Message, context: &Context, corpus: &impl Corpus, room: u64) -> Result<Vec<Passage>> {
    let Some(query) = question(message) else { return Ok(Vec::new()) };
    let ranking = rank(corpus, &query, MOST_POSTINGS, |posting| posting.shape.is_spoken())?;
    // About the weight of a term that only one message has.
    let unique_term = (corpus.last_seq() as f32).ln();
    let summary = context.compaction().map_or("", |compaction| &compaction.summary);
    let (mut passages, mut taken) = (Vec::new(), 0);
    for seq in good_matches(&query, &ranking, unique_term).into_iter().filter(|&seq| !is_in_prompt(context, seq)) {
        let Some(source) = corpus.shown_message(seq)? else { continue };
        let Some(words) = quotable(&source, &query, &ranking.weights, unique_term) else { continue };
        if memchr::memmem::find(summary.as_bytes(), words.as_bytes()).is_some() {
            continue;
        }
        let text = format!("#{seq} {}: {}", source.role().name(), defuse(&words));
        let tokens = tokens::count(&text) + 1;
        passages.push(Passage { seq, day: day_of(source.time_ms), text, tokens });
        taken += tokens;
        if taken > room {
            break;
        }
    }
    Ok(passages)
}

fn question(message: &Message) -> Option<Query> {
    let words = authors::users_words(&message.parsed.words());
    let start = head(&words, QUESTION_CHARACTERS / 2);
    let end = tail(&words[start.len()..], QUESTION_CHARACTERS / 2);
    let joint = if start.len() + end.len() < words.len() { " " } else { "" };
    Query::new(&[start, joint, end].concat()).ok()
}

/// The messages that match well enough to come back, best first.
fn good_matches(query: &Query, ranking: &Ranking, unique_term: f32) -> Vec<Seq> {
    let mut candidates: Vec<Seq> = ranking.best(MOST_CANDIDATES).into_iter().map(|(seq, _)| seq).collect();
    let best = candidates.iter().map(|&seq| ranking.matched_weight(seq)).fold(0.0, f32::max);
    let is_question = query.exact.contains(['?', '？', '؟']);
    let least_share = if is_question { LEAST_SHARE_OF_QUESTION } else { LEAST_SHARE_OF_STATEMENT };
    let is_new_subject = ranking.absent_terms * 2 >= ranking.weights.len();
    let least_terms = if is_new_subject { LEAST_UNIQUE_TERMS_IF_NEW } else { LEAST_UNIQUE_TERMS };
    if best < ranking.weights.iter().sum::<f32>() * least_share || best < unique_term * least_terms {
        return Vec::new();
    }
    candidates.retain(|&seq| ranking.matched_weight(seq) >= best * LEAST_SHARE_OF_BEST);
    candidates
}

/// Whether the prompt has the message already, as itself or as an earlier passage.
fn is_in_prompt(context: &Context, seq: Seq) -> bool {
    let mut passages = context.recalls.values().flat_map(|recall| &recall.passages);
    context.message(seq).is_some() || passages.any(|passage| passage.seq == seq)
}

/// The words of the user or the assistant that bear on the question. A message may also have matched by its calls or
/// results, which are never recalled.
fn quotable(message: &Message, query: &Query, weights: &[f32], unique_term: f32) -> Option<String> {
    let words = match message.role() {
        Role::User if authors::author(message) == Author::User => authors::users_words(&message.parsed.words()),
        Role::Assistant => message.parsed.words(),
        _ => return None,
    };
    if head(&words, WHOLE_CHARACTERS).len() == words.len() {
        let has_matched_by_words =
            message.parts().len() == 1 || !query.date_terms.is_empty() || weight_in(&words, query, weights) > 0.0;
        return has_matched_by_words.then(|| indented(&words));
    }
    // A long message has many of the terms by chance, so its best place has to be a good match by itself.
    let place = Snippet::best(head(&words, SEARCHED_CHARACTERS), query, weights).text;
    let least = (unique_term * LEAST_UNIQUE_TERMS).max(weights.iter().sum::<f32>() * LEAST_SHARE_OF_QUESTION);
    (weight_in(&place, query, weights) >= least).then(|| format!("…{}…", indented(&place)))
}

/// The weight of the query's terms that a text has.
fn weight_in(text: &str, query: &Query, weights: &[f32]) -> f32 {
    let mut found = vec![0.0; query.terms.len()];
    each_word(text, |_, word| {
        if let Some(index) = term(word).and_then(|term| query.terms.binary_search(&term).ok()) {
            found[index] = weights[index];
        }
    });
    found.iter().sum()
}
