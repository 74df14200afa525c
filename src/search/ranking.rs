//! Orders messages by how well they answer a question.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::terms::Shape;
use crate::log::Seq;

/// What a term is worth to the messages from two before its own to two after it. An answer often leaves out the words
/// of the question before it.
const NEARBY_SHARES: [f32; 5] = [0.4, 0.4, 1.0, 0.6, 0.4];
/// A subject goes on for a while, so a message also gains from all matches up to this many messages away.
const REACH: usize = 8;
/// What such a match in the next message is worth, and how that fades with each further one.
const SUBJECT_SHARE: f32 = 0.25;
const FADING: f32 = 0.8;
/// The first few hits should show different places. So each better hit within reach multiplies a message's score by
/// this.
const CROWDED_SHARE: f32 = 0.6;
const SPREAD_HITS: usize = 5;
/// A match in a message of this many words counts half. A huge one holds most words by chance.
const HALVING_WORDS: f32 = 500.0;
/// Only the messages with the best matches of their own and their neighbours' are scored in full.
const MOST_CANDIDATES: usize = 1000;

/// A message that has a term.
#[derive(Debug, Clone, Copy)]
pub struct Posting {
    pub seq: Seq,
    pub shape: Shape,
}

pub struct Ranking {
    /// By seq, what each message's own terms are worth, and what they are worth with the credit from its neighbours.
    own: Vec<f32>,
    with_nearby: Vec<f32>,
    /// Scratch space for `add`: by seq, the most credit that the current term gives a message. It is all zeros between
    /// calls.
    offers: Vec<f32>,
    /// The messages that have any term.
    matching: Vec<Posting>,
    /// The weight of each term, in the order in which they were added. A rarer term weighs more.
    pub weights: Vec<f32>,
    /// How many of the terms no ranked message has.
    pub absent_terms: usize,
}

impl Ranking {
    pub fn new(last_seq: Seq) -> Ranking {
        let zeros = || vec![0.0; last_seq as usize + NEARBY_SHARES.len()];
        Ranking {
            own: zeros(),
            with_nearby: zeros(),
            offers: zeros(),
            matching: Vec::new(),
            weights: Vec::new(),
            absent_terms: 0,
        }
    }

    /// Adds a term that `holders` of so many `messages` have, and credits the messages in `postings` with it. If it
    /// `is_lent`, their neighbours get some credit too.
    pub fn add(&mut self, postings: &[Posting], holders: usize, messages: u64, is_lent: bool) {
        // BM25's inverse document frequency.
        let weight = ((messages as f32 + 1.0) / (holders as f32 + 0.5)).ln();
        let nearby = |seq: Seq| {
            let shares = NEARBY_SHARES.into_iter().enumerate().filter(move |&(_, share)| is_lent || share == 1.0);
            shares.filter_map(move |(offset, share)| Some(((seq as usize + offset).checked_sub(2)?, share)))
        };
        for posting in postings {
            let value = weight / (1.0 + posting.shape.words() as f32 / HALVING_WORDS).sqrt();
            if self.own[posting.seq as usize] == 0.0 {
                self.matching.push(*posting);
            }
            self.own[posting.seq as usize] += value;
            for (seq, share) in nearby(posting.seq) {
                self.offers[seq] = self.offers[seq].max(value * share);
            }
        }
        for (seq, _) in postings.iter().flat_map(|posting| nearby(posting.seq)) {
            self.with_nearby[seq] += std::mem::take(&mut self.offers[seq]);
        }
        self.weights.push(weight);
        self.absent_terms += usize::from(postings.is_empty());
    }

    pub fn is_empty(&self) -> bool {
        self.matching.is_empty()
    }

    /// The weight of the question's terms that a message and its neighbours have.
    pub fn matched_weight(&self, seq: Seq) -> f32 {
        self.with_nearby.get(seq as usize).copied().unwrap_or(0.0)
    }

    pub fn score(&self, seq: Seq) -> f32 {
        let own = |seq: usize| self.own.get(seq).copied().unwrap_or(0.0);
        let (mut subject, mut share) = (0.0, SUBJECT_SHARE);
        for distance in 1..=REACH {
            subject += share * (own((seq as usize).saturating_sub(distance)) + own(seq as usize + distance));
            share *= FADING;
        }
        // The cap keeps a run of weak matches from burying one strong match.
        self.matched_weight(seq) + subject.min(self.matched_weight(seq))
    }

    /// The best messages with their scores, the newer first among equals.
    pub fn best(&self, limit: usize) -> Vec<(Seq, f32)> {
        // The scores are compared as bits, which for positive floats gives the same order.
        let mut candidates: Vec<_> =
            self.matching.iter().map(|it| Reverse((self.matched_weight(it.seq).to_bits(), it.seq))).collect();
        if candidates.len() > MOST_CANDIDATES {
            candidates.select_nth_unstable(MOST_CANDIDATES);
            candidates.truncate(MOST_CANDIDATES);
        }
        let entry =
            |seq: Seq, crowd: i32| ((self.score(seq) * CROWDED_SHARE.powi(crowd)).to_bits(), seq, Reverse(crowd));
        let mut waiting: BinaryHeap<_> = candidates.iter().map(|&Reverse((_, seq))| entry(seq, 0)).collect();
        let mut best: Vec<(Seq, f32)> = Vec::new();
        while best.len() < limit.min(SPREAD_HITS)
            && let Some((score, seq, Reverse(counted))) = waiting.pop()
        {
            match best.iter().filter(|(hit, _)| hit.abs_diff(seq) <= REACH as u64).count() as i32 {
                crowd if crowd == counted => best.push((seq, f32::from_bits(score))),
                crowd => waiting.push(entry(seq, crowd)),
            }
        }
        let mut rest: BinaryHeap<_> = waiting.into_iter().map(|(_, seq, _)| entry(seq, 0)).collect();
        let ceiling = best.last().map_or(0.0, |&(_, score)| score);
        let next = || rest.pop().map(|(score, seq, _)| (seq, f32::from_bits(score).min(ceiling)));
        best.extend(std::iter::from_fn(next).take(limit - best.len()));
        best
    }
}
