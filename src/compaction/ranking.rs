//! Ranks identifiers by how likely the model is to need them again: who used them, how often and how lately.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::context::Group;
use crate::log::{Identifier, Message};
use crate::message::arguments;
use crate::message::{Kind, Part, Role};
use crate::text::identifiers;

/// No index has room for more.
const MOST_KEPT: usize = 3000;
/// A use counts half as much after this many groups.
const HALF_LIFE_GROUPS: f32 = 40.0;
/// What was seen just before the cut is still being worked on. It gets this much on top, which halves far sooner.
const FRESH_BONUS: f32 = 3.0;
const FRESH_HALF_LIFE_GROUPS: f32 = 5.0;
/// Older uses count for nothing, so a compaction of any length scans only this many groups.
const GROUPS_SCANNED: usize = 2000;
const MOST_OF_A_SERIES: usize = 12;
const SCANNED_BYTES: usize = 1 << 20;

/// Best first.
pub fn rank(carried: Vec<Identifier>, groups: &[Group]) -> Vec<Identifier> {
    let fade = |age: usize| 0.5_f32.powf(age as f32 / HALF_LIFE_GROUPS);
    let mut scores: FxHashMap<String, f32> =
        carried.into_iter().map(|Identifier(text, score)| (text, score * fade(groups.len()))).collect();
    for (age, group) in groups.iter().rev().enumerate().take(GROUPS_SCANNED).filter(|(_, group)| !group.is_repetition())
    {
        let results = group
            .calls
            .iter()
            .filter_map(|call| call.result.as_ref())
            .map(|(message, part)| (message, &message.parts()[*part]));
        let words = group.speeches().flat_map(|message| {
            message.parts().iter().filter(|part| !part.is_result()).map(move |part| (message, part))
        });
        let orphans = group.orphans.iter().map(|&part| (&group.lead[0], &group.lead[0].parts()[part]));
        let recency = fade(age) + FRESH_BONUS * 0.5_f32.powf(age as f32 / FRESH_HALF_LIFE_GROUPS);
        for (message, part) in words.chain(results).chain(orphans) {
            score_part(&mut scores, message, part, recency);
        }
    }
    let worth =
        |Identifier(text, score): &Identifier| score * identifiers::shape_weight(text) / (text.len() as f32).sqrt();
    let mut ranked: Vec<(f32, Identifier)> =
        scores.into_iter().map(|(text, score)| Identifier(text, score)).map(|entry| (worth(&entry), entry)).collect();
    let best_first = |one: &(f32, Identifier), other: &(f32, Identifier)| {
        other.0.total_cmp(&one.0).then_with(|| one.1.0.cmp(&other.1.0))
    };
    ranked.sort_unstable_by(best_first);
    ranked.truncate(4 * MOST_KEPT);
    let mut series = Series::default();
    ranked.retain(|(_, Identifier(text, _))| series.admits(text));
    ranked.into_iter().take(MOST_KEPT).map(|(_, identifier)| identifier).collect()
}

/// Keeps a run of consecutive numbers, such as a page of invoices, from filling the index.
#[derive(Default)]
pub(super) struct Series(FxHashMap<(u64, u64), usize>);

impl Series {
    /// Whether there is room for one more among those that differ from it only in their last two digits, or only in a
    /// random number at their end.
    pub fn admits(&mut self, identifier: &str) -> bool {
        let Some(last_digit) = identifier.rfind(|c: char| c.is_ascii_digit()) else { return true };
        let stem = identifier.trim_end_matches(|c: char| c.is_ascii_hexdigit());
        let key = if identifier.len() - stem.len() >= 12 {
            (xxh3_64(stem.as_bytes()), identifier.len() as u64)
        } else {
            let before = &identifier[..last_digit];
            let before = before.strip_suffix(|c: char| c.is_ascii_digit()).unwrap_or(before);
            (xxh3_64(before.as_bytes()), xxh3_64(&identifier.as_bytes()[last_digit + 1..]))
        };
        *self.0.entry(key).and_modify(|members| *members += 1).or_insert(1) <= MOST_OF_A_SERIES
    }
}

fn score_part(scores: &mut FxHashMap<String, f32>, message: &Message, part: &Part, recency: f32) {
    let (text, weight): (Cow<str>, f32) = match (&part.kind, message.role()) {
        (Kind::Call { .. }, _) => (arguments::values(&part.text).into(), 4.0),
        (Kind::Text, Role::User) => (part.text.as_str().into(), 4.0),
        (Kind::Text, Role::Assistant) => (part.text.as_str().into(), 3.0),
        (Kind::Result { .. } | Kind::HostedResult { .. } | Kind::Media, _) | (Kind::Text, Role::Note) => {
            (part.text.as_str().into(), 1.0)
        }
        _ => return,
    };
    let mut uses: FxHashMap<&str, f32> = FxHashMap::default();
    identifiers::find(&text[..text.floor_char_boundary(SCANNED_BYTES)])
        .for_each(|identifier| *uses.entry(identifier).or_default() += 1.0);
    // A name in a text with few names is likely to matter. One among hundreds is probably a line in a listing.
    let share = weight * recency / (uses.len() as f32).powf(0.3);
    for (identifier, count) in uses {
        let gain = share * (1.0 + count.ln());
        match scores.get_mut(identifier) {
            Some(score) => *score += gain,
            None => drop(scores.insert(identifier.to_owned(), gain)),
        }
    }
}
