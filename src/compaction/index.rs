//! Lists identifiers within a budget of tokens.

use rustc_hash::FxHashMap;

use super::ranking::Series;
use crate::text::identifiers::{find, shape_weight};
use crate::tokens;

/// The identifiers of `hidden` most likely to be needed, as a list of at most `budget` tokens.
pub fn most_useful(hidden: &str, visible: &[&str], budget: u64) -> String {
    let mut uses: FxHashMap<&str, (usize, f32)> = FxHashMap::default();
    for (order, identifier) in find(hidden).enumerate() {
        uses.entry(identifier).or_insert((order, 0.0)).1 += 1.0;
    }
    let mut ranked: Vec<(f32, usize, &str)> = uses
        .into_iter()
        .map(|(identifier, (order, count))| (count.sqrt() * shape_weight(identifier), order, identifier))
        .collect();
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
    let mut series = Series::default();
    list_within(
        ranked.into_iter().map(|(.., identifier)| identifier).filter(|identifier| series.admits(identifier)),
        visible,
        budget,
    )
}

/// Lists identifiers in the order given, within `budget` tokens, leaving out those that can be read elsewhere.
pub fn list_within<'a>(ranked: impl Iterator<Item = &'a str>, visible: &[&str], budget: u64) -> String {
    /// Even the shortest identifier takes a few tokens, so a longer search would find none that fits.
    const CANDIDATES_PER_TOKEN: usize = 2;
    let (mut list, mut room) = (String::new(), budget);
    for identifier in ranked.take(budget as usize * CANDIDATES_PER_TOKEN) {
        let entry = format!(" {identifier}");
        let cost = tokens::count(&entry);
        let finder = memchr::memmem::Finder::new(identifier);
        if cost <= room && !visible.iter().chain([&list.as_str()]).any(|text| finder.find(text.as_bytes()).is_some()) {
            list.push_str(&entry);
            room -= cost;
        }
    }
    list.trim_start().to_owned()
}

/// Sorts a ranked list into a line for each kind, so that a reader knows where to look.
pub fn by_kind(list: &str) -> String {
    let kind = |identifier: &str| match identifier.bytes().filter(u8::is_ascii_digit).count() {
        _ if identifier.contains(['/', '\\']) => "Paths and links",
        3.. => "Ids",
        _ => "Names",
    };
    let line = |label| {
        let members: Vec<&str> = list.split_whitespace().filter(|identifier| kind(identifier) == label).collect();
        (!members.is_empty()).then(|| format!("{label}: {}", members.join(" ")))
    };
    ["Paths and links", "Ids", "Names"].into_iter().filter_map(line).collect::<Vec<_>>().join("\n")
}
