//! Orders messages by how well they answer a question.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::log::Seq;

/// A subject goes on for a while, so a message gains from matches up to this many messages away.
const REACH: usize = 8;
/// What a match in the next message is worth, and how that fades with each further one.
const NEIGHBOUR_SHARE: f32 = 0.3;
const FADING: f32 = 0.8;
/// What is left of a message's score for each better hit within reach, so that the hits show different places.
const CROWDED_SHARE: f32 = 0.6;
/// A match in a message of this many words counts half. A huge one holds most words by chance.
const HALVING_WORDS: f32 = 500.0;

/// A message that has a term.
#[derive(Debug, Clone, Copy)]
pub struct Posting {
    pub seq: Seq,
    /// As in [`Document`](super::Document).
    pub size: u8,
}

pub struct Ranking {
    /// By seq, what each message's own words are worth.
    own: Vec<f32>,
    /// How much each term tells, in the order added.
    pub weights: Vec<f32>,
}

impl Ranking {
    pub fn new(last_seq: Seq) -> Ranking {
        Ranking { own: vec![0.0; last_seq as usize + 1], weights: Vec::new() }
    }

    /// Adds a term by its postings, which are all of those from message `since` on.
    pub fn add(&mut self, postings: &[Posting], since: Seq) {
        let (messages, holders) = ((self.own.len() - since as usize) as f32, postings.len() as f32);
        // BM25's inverse document frequency.
        let weight = ((messages + 1.0) / (holders + 0.5)).ln();
        for posting in postings {
            if let Some(own) = self.own.get_mut(posting.seq as usize) {
                *own += weight / (1.0 + (1 << posting.size) as f32 / HALVING_WORDS).sqrt();
            }
        }
        self.weights.push(weight);
    }

    /// Keeps a message from being a hit, and from helping its neighbours.
    pub fn remove(&mut self, seq: Seq) {
        if let Some(own) = self.own.get_mut(seq as usize) {
            *own = 0.0;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.own.iter().all(|&own| own == 0.0)
    }

    pub fn score(&self, seq: Seq) -> f32 {
        let own = |seq: usize| self.own.get(seq).copied().unwrap_or(0.0);
        let (seq, mut share) = (seq as usize, NEIGHBOUR_SHARE);
        let mut nearby = 0.0;
        for distance in 1..=REACH {
            nearby += share * (own(seq.saturating_sub(distance)) + own(seq + distance));
            share *= FADING;
        }
        // The cap keeps a run of weak matches from burying one strong match.
        own(seq) + nearby.min(own(seq))
    }

    /// The best messages with their scores, the newer first among equals.
    pub fn best(&self, limit: usize) -> Vec<(Seq, f32)> {
        // Positive floats are in the order of their bits.
        let entry =
            |seq: Seq, crowd: i32| ((self.score(seq) * CROWDED_SHARE.powi(crowd)).to_bits(), seq, Reverse(crowd));
        let matching = (0..).zip(&self.own).filter(|&(_, &own)| own > 0.0);
        let mut waiting: BinaryHeap<_> = matching.map(|(seq, _)| entry(seq, 0)).collect();
        let mut best: Vec<(Seq, f32)> = Vec::new();
        while let Some((score, seq, Reverse(counted))) = waiting.pop().filter(|_| best.len() < limit) {
            match best.iter().filter(|(hit, _)| hit.abs_diff(seq) <= REACH as u64).count() as i32 {
                crowd if crowd == counted => best.push((seq, f32::from_bits(score))),
                crowd => waiting.push(entry(seq, crowd)),
            }
        }
        best
    }
}
