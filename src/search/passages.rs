//! Finds what was said earlier about the subject of a user's message, for the prompt to bring back unasked.

use super::strategy::rank;
use super::terms::term;
use super::{Corpus, Query, Snippet};
use crate::api::Result;
use crate::compaction::authors;
use crate::compaction::quoting::{defuse, indented};
use crate::context::Context;
use crate::log::{Author, Message, Passage, Recall, Seq, date_of, day_of};
use crate::message::Role;
use crate::text::words::each_word;
use crate::text::{head, tail};
use crate::tokens;

/// It runs in every user's turn, so it reads far less of the index than a search does.
const MOST_POSTINGS: usize = 16_000;
/// Of a longer message, only the two ends are the question.
const QUESTION_CHARACTERS: usize = 400;
const MOST_CANDIDATES: usize = 50;
/// A message up to this long comes back whole. Of a longer one, the best place in its start does.
const WHOLE_CHARACTERS: usize = 700;
const SEARCHED_CHARACTERS: usize = 20_000;

/// The recall for one message of the user's.
pub struct Recalling<'a> {
    pub context: &'a Context,
    pub message: &'a Message,
    /// In o200k tokens.
    pub room: u64,
}

impl Recalling<'_> {
    /// `corpus` holds the messages that have left the prompt. The result has no passage if none matches well.
    pub fn find(&self, corpus: &impl Corpus) -> Result<Recall> {
        let mut recall = Recall { seq: self.message.seq, passages: Vec::new() };
        let Some(query) = self.question() else { return Ok(recall) };
        let ranking = rank(corpus, &query, MOST_POSTINGS, |posting| posting.shape.is_spoken())?;
        let asked_weight: f32 = ranking.weights.iter().sum();
        let candidates = ranking.best(MOST_CANDIDATES);
        let best_weight = candidates.iter().map(|&(seq, _)| ranking.matched_weight(seq)).fold(0.0, f32::max);
        // A word that many messages have would match by chance.
        let chance = (corpus.last_seq() as f32).ln() * crate::text::knob("KC", 0.6);
        if best_weight < asked_weight * crate::text::knob("KG", 0.4) || best_weight < chance {
            return Ok(recall);
        }
        let mut room = self.room.saturating_sub(Recall::FRAME_TOKENS);
        let is_close = |&(seq, _): &(Seq, f32)| ranking.matched_weight(seq) >= best_weight * crate::text::knob("KR", 0.4);
        for (seq, _) in candidates.into_iter().filter(is_close).filter(|&(seq, _)| !self.is_in_prompt(seq)) {
            let Some(message) = corpus.shown_message(seq)? else { continue };
            let Some(words) = quotable(&message, &query, &ranking.weights).map(|words| indented(&words)) else { continue };
            if self.context.compaction().is_some_and(|compaction| compaction.summary.contains(&words)) {
                continue;
            }
            let date = date_of(day_of(message.time_ms)).map(|date| format!(" on {date}")).unwrap_or_default();
            let text = format!("#{seq} {}{date}: {}", message.role().name(), defuse(&words));
            let tokens = tokens::count(&text) + 1;
            let Some(left) = room.checked_sub(tokens) else { break };
            room = left;
            recall.passages.push(Passage { seq, text, tokens });
        }
        recall.passages.sort_by_key(|passage| passage.seq);
        Ok(recall)
    }

    fn question(&self) -> Option<Query> {
        let words = authors::users_words(&self.message.parsed.words());
        let start = head(&words, QUESTION_CHARACTERS / 2);
        let end = tail(&words[start.len()..], QUESTION_CHARACTERS / 2);
        let joint = if start.len() + end.len() < words.len() { " " } else { "" };
        Query::new(&[start, joint, end].concat()).ok()
    }

    /// Whether the prompt has the message already, as itself or as an earlier passage.
    fn is_in_prompt(&self, seq: Seq) -> bool {
        let mut passages = self.context.recalls.values().flat_map(|recall| &recall.passages);
        self.context.message(seq).is_some() || passages.any(|passage| passage.seq == seq)
    }
}

/// The words of the user or the assistant that bear on the question. A message may also have matched by its calls or
/// results, which are never recalled.
fn quotable(message: &Message, query: &Query, weights: &[f32]) -> Option<String> {
    let words = match message.role() {
        Role::User if authors::author(message) == Author::User => authors::users_words(&message.parsed.words()),
        Role::Assistant => message.parsed.words(),
        _ => return None,
    };
    let searched = head(&words, SEARCHED_CHARACTERS);
    if message.parts().len() > 1 && query.date_terms.is_empty() && !has_any_term(searched, query) {
        return None;
    }
    let is_short = head(&words, WHOLE_CHARACTERS).len() == words.len();
    Some(if is_short { words } else { format!("…{}…", Snippet::best(searched, query, weights).text) })
}

fn has_any_term(text: &str, query: &Query) -> bool {
    let mut found = false;
    each_word(text, |_, word| found = found || term(word).is_some_and(|term| query.terms.binary_search(&term).is_ok()));
    found
}
