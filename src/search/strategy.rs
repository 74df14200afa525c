//! How a search proceeds: first the messages that hold the exact string, then those that best match its words.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::{Posting, Query, Ranking, Snippet, Term, answers};
use crate::api::{Hit, Result};
use crate::log::{Message, Order, Seq};

/// A question's terms share this many postings. A term with more than its share counts in its newest messages only.
const MOST_POSTINGS: usize = 120_000;
/// Of the messages that have all of a question's terms, this many are checked for its exact wording.
const MOST_CHECKED: usize = 3000;
/// A word is rare if fewer messages than this have it.
const RARE_MESSAGES: usize = 64;
/// How many of an identifier's words are tried in the search for a rare one.
const RARE_TRIES: usize = 3;
/// Only a scan finds a string that starts or ends inside a word. A longer session gets one only if the index has no match.
const QUICK_SCAN_MESSAGES: Seq = 5000;

/// The messages that are searched. Each `visit` goes on until it returns false.
pub trait Corpus {
    fn last_seq(&self) -> Seq;

    /// Visits each message that has all of `terms`.
    fn each_holder(&self, terms: &[Term], order: Order, visit: impl FnMut(Posting) -> Result<bool>) -> Result<()>;

    /// Visits the JSON of each message, newest first.
    fn each_json(&self, seqs: RangeInclusive<Seq>, visit: impl FnMut(Seq, &[u8]) -> Result<bool>) -> Result<()>;

    /// The messages that are excluded or rewound, in order.
    fn hidden(&self) -> Result<Vec<Seq>>;

    /// A message, unless it is hidden.
    fn shown_message(&self, seq: Seq) -> Result<Option<Message>>;
}

pub struct Found {
    pub hit: Hit,
    pub is_exact: bool,
    pub score: f32,
}

/// The best `limit` hits, best first.
pub fn find(corpus: &impl Corpus, query: &Query, limit: usize) -> Result<Vec<Found>> {
    Search { corpus, query, limit, found: Vec::new() }.run()
}

/// Ranks the shown messages that `counts` admits. The question's terms share `most_postings`.
pub(super) fn rank(
    corpus: &impl Corpus,
    query: &Query,
    most_postings: usize,
    counts: impl Fn(&Posting) -> bool,
) -> Result<Ranking> {
    let (last_seq, hidden) = (corpus.last_seq(), corpus.hidden()?);
    let share = most_postings / (query.terms.len() + query.date_terms.len()).max(1);
    let mut ranking = Ranking::new(last_seq);
    for (terms, is_lent) in [(&query.terms, true), (&query.date_terms, false)] {
        for term in terms.chunks(1) {
            let mut postings = postings(corpus, term, share)?;
            let since = postings.get(share - 1).map_or(1, |oldest| oldest.seq);
            postings.retain(|posting| hidden.binary_search(&posting.seq).is_err());
            // A word that fills the tools' output is a common one, even where only the dialogue is ranked.
            let holders = postings.len();
            postings.retain(&counts);
            ranking.add(&postings, holders, last_seq + 1 - since, is_lent);
        }
    }
    Ok(ranking)
}

/// The newest messages that have all of `terms`.
fn postings(corpus: &impl Corpus, terms: &[Term], most: usize) -> Result<Vec<Posting>> {
    let mut postings = Vec::new();
    corpus.each_holder(terms, Order::NewestFirst, |posting| {
        postings.push(posting);
        Ok(postings.len() < most)
    })?;
    Ok(postings)
}

struct Search<'a, C> {
    corpus: &'a C,
    query: &'a Query,
    limit: usize,
    found: Vec<Found>,
}

impl<C: Corpus> Search<'_, C> {
    fn run(mut self) -> Result<Vec<Found>> {
        let last_seq = self.corpus.last_seq();
        let is_short = last_seq <= QUICK_SCAN_MESSAGES;
        if self.query.is_identifier() {
            self.add_mentions()?;
            if self.found.is_empty() || is_short {
                self.add_exact(1, last_seq, 0.0)?;
            }
            if self.found.is_empty() {
                self.add_best(&self.rank()?)?;
            }
        } else {
            let ranking = self.rank()?;
            self.add_exact_wordings(&ranking)?;
            // A lone word's other forms are better hits than longer words that happen to contain it.
            let is_worth_scan = ranking.is_empty() || (is_short && self.query.terms.len() > 1);
            if self.found.is_empty() && is_worth_scan && self.query.may_elude_index() {
                self.add_exact(1, last_seq, 0.0)?;
            }
            self.add_best(&ranking)?;
        }
        Ok(self.found)
    }

    fn rank(&self) -> Result<Ranking> {
        rank(self.corpus, self.query, MOST_POSTINGS, |_| true)
    }

    /// Adds the messages that mention an identifier. If there are too many, it takes the latest and the earliest, which
    /// show what became of the thing and where it came from.
    fn add_mentions(&mut self) -> Result<()> {
        let (corpus, terms) = (self.corpus, self.telling_terms()?);
        for (order, until) in [(Order::NewestFirst, self.limit.div_ceil(2)), (Order::OldestFirst, self.limit)] {
            corpus.each_holder(&terms, order, |Posting { seq, .. }| {
                self.add_exact(seq, seq, 0.0).map(|()| self.found.len() < until)
            })?;
            if self.found.len() < until {
                break;
            }
        }
        self.found.sort_by_key(|found| Reverse(found.hit.seq));
        Ok(())
    }

    /// Most identifiers have one rare word, whose few messages are quicker to check than all the words are to look up.
    fn telling_terms(&self) -> Result<Vec<Term>> {
        for term in self.query.likely_rarest().chunks(1).take(RARE_TRIES) {
            if postings(self.corpus, term, RARE_MESSAGES)?.len() < RARE_MESSAGES {
                return Ok(term.to_vec());
            }
        }
        Ok(self.query.terms.clone())
    }

    fn add_exact_wordings(&mut self, ranking: &Ranking) -> Result<()> {
        let holders = postings(self.corpus, &self.query.terms, MOST_CHECKED)?;
        let mut scored: Vec<_> = holders.iter().map(|holder| (holder.seq, ranking.score(holder.seq))).collect();
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (seq, score) in scored {
            if self.has_room() {
                self.add_exact(seq, seq, score)?;
            }
        }
        Ok(())
    }

    /// Adds the messages from `first` to `last` that hold the exact string, newest first.
    fn add_exact(&mut self, first: Seq, last: Seq, score: f32) -> Result<()> {
        let query = self.query;
        self.corpus.each_json(first..=last, |seq, json| {
            if query.may_be_in(json) && self.wants(seq) {
                let hit = self.hit(seq, |text| Snippet::exact(text, query))?;
                self.found.extend(hit.map(|hit| Found { hit, is_exact: true, score }));
            }
            Ok(self.has_room())
        })
    }

    fn add_best(&mut self, ranking: &Ranking) -> Result<()> {
        for (seq, score) in ranking.best(self.limit) {
            if self.wants(seq) {
                let hit = self.hit(seq, |text| Some(Snippet::best(text, self.query, &ranking.weights)))?;
                self.found.extend(hit.map(|hit| Found { hit, is_exact: false, score }));
            }
        }
        Ok(())
    }

    /// Every hit is made here, and never of a message that is excluded or rewound.
    fn hit(&self, seq: Seq, quote: impl FnOnce(&str) -> Option<Snippet>) -> Result<Option<Hit>> {
        let Some(Message { parsed, .. }) = self.corpus.shown_message(seq)? else { return Ok(None) };
        let role = parsed.speaker().name();
        Ok(quote(&answers::searchable(&parsed)).map(|Snippet { text, offset }| Hit {
            seq,
            role,
            snippet: text,
            offset,
        }))
    }

    fn wants(&self, seq: Seq) -> bool {
        self.has_room() && self.found.iter().all(|found| found.hit.seq != seq)
    }

    fn has_room(&self) -> bool {
        self.found.len() < self.limit
    }
}
