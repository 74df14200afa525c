//! `history.search`: first the messages that hold the exact string, then those that best match its words.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::api::{Error, Hit, Result, SearchParams, SearchResult};
use crate::engine::background::indexing::index_batch;
use crate::engine::{Engine, step_aside};
use crate::log::Seq;
use crate::message::Format;
use crate::search::answers;
use crate::search::{Posting, Query, Ranking, Snippet, Term};
use crate::store::{Index, Order, SessionKey, Transaction};

const DEFAULT_HITS: u64 = 10;
const MOST_HITS: u64 = 100;
/// A question's terms share this many postings. A term with more than its share counts in its newest messages only.
const MOST_POSTINGS: usize = 120_000;
/// Of the messages that have all of a question's terms, this many are checked for its exact wording.
const MOST_CHECKED: usize = 3000;
/// A word is rare in fewer messages than this. So many of an identifier's words are tried.
const RARE_MESSAGES: usize = 64;
const RARE_TRIES: usize = 3;
/// Only a scan finds a string that starts or ends inside a word. A longer session gets one only if the index has no match.
const QUICK_SCAN_MESSAGES: Seq = 5000;

pub struct Found {
    pub hit: Hit,
    pub is_exact: bool,
    pub score: f32,
}

impl Engine {
    pub async fn search(self: &Arc<Self>, params: SearchParams) -> Result<SearchResult> {
        let _access = self.for_reading(&params.session_id, params.now_ms).await;
        let query = Query::new(&params.query)?;
        let limit = params.limit.unwrap_or(DEFAULT_HITS);
        if !(1..=MOST_HITS).contains(&limit) {
            return Err(Error::invalid_param("limit", format!("must be 1 to {MOST_HITS}, not {limit}")));
        }
        let session = self.store.read(|store| store.find_session(&params.session_id))?;
        let session = session.ok_or_else(|| Error::session_not_found(&params.session_id))?;
        let found = self.find(session, &query, limit as usize).await?;
        Ok(SearchResult { hits: found.into_iter().map(|found| found.hit).collect() })
    }

    /// Best first. It runs on a connection of its own, so other sessions' turns do not wait for it.
    pub async fn find(&self, session: SessionKey, query: &Query, limit: usize) -> Result<Vec<Found>> {
        step_aside().await;
        // What other processes append while the index catches up is not waited for.
        let mut wanted = None;
        loop {
            let found = self.store.read(|store| {
                let Some(index) = store.index(session)? else { return Ok(Some(Vec::new())) };
                if index.last_seq < *wanted.get_or_insert(store.head(session)?.last_seq) {
                    return Ok(None);
                }
                let format = store.setup(session)?.format;
                Search { store, index, format, query, limit, found: Vec::new() }.run().map(Some)
            })?;
            if let Some(found) = found {
                return Ok(found);
            }
            index_batch(&self.store, session, Seq::MAX)?;
            step_aside().await;
        }
    }
}

struct Search<'a> {
    store: &'a Transaction<'a>,
    index: Index,
    format: Format,
    query: &'a Query,
    limit: usize,
    found: Vec<Found>,
}

impl Search<'_> {
    fn run(mut self) -> Result<Vec<Found>> {
        let last_seq = self.index.last_seq;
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
        let mut ranking = Ranking::new(self.index.last_seq);
        for term in self.query.terms.chunks(1) {
            let share = MOST_POSTINGS / self.query.terms.len();
            let postings = self.postings(term, share)?;
            ranking.add(&postings, postings.get(share - 1).map_or(1, |oldest| oldest.seq));
        }
        self.store.hidden(self.index.session)?.into_iter().for_each(|seq| ranking.remove(seq));
        Ok(ranking)
    }

    /// The newest messages that have all of `terms`.
    fn postings(&self, terms: &[Term], most: usize) -> Result<Vec<Posting>> {
        let mut postings = Vec::new();
        self.store.each_holder(&self.index, terms, Order::NewestFirst, |seq, size| {
            postings.push(Posting { seq, size });
            Ok(postings.len() < most)
        })?;
        Ok(postings)
    }

    /// If there are too many, the latest and the earliest: where a name stands now, and where it came from.
    fn add_mentions(&mut self) -> Result<()> {
        let (store, index, terms) = (self.store, self.index, self.telling_terms()?);
        for (order, until) in [(Order::NewestFirst, self.limit.div_ceil(2)), (Order::OldestFirst, self.limit)] {
            store.each_holder(&index, &terms, order, |seq, _| {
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
            if self.postings(term, RARE_MESSAGES)?.len() < RARE_MESSAGES {
                return Ok(term.to_vec());
            }
        }
        Ok(self.query.terms.clone())
    }

    fn add_exact_wordings(&mut self, ranking: &Ranking) -> Result<()> {
        let holders = self.postings(&self.query.terms, MOST_CHECKED)?;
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
        self.store.each_json(self.index.session, first..=last, |seq, json| {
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
        let shown = self.store.stored(self.index.session, seq)?.filter(|stored| stored.status.is_shown());
        let Some(stored) = shown else { return Ok(None) };
        let parsed = stored.read(self.format)?.parsed;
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
