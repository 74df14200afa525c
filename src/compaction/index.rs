//! Lists identifiers within a budget of tokens.

use memchr::memmem;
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
    let candidates: Vec<&str> = ranked.take(budget as usize * CANDIDATES_PER_TOKEN).collect();
    let (mut list, mut room) = (String::new(), budget);
    for identifier in absent_from(visible, &candidates) {
        let entry = format!(" {identifier}");
        let cost = tokens::count(&entry);
        if cost <= room && memmem::find(list.as_bytes(), identifier.as_bytes()).is_none() {
            list.push_str(&entry);
            room -= cost;
        }
    }
    list.trim_start().to_owned()
}

/// The identifiers that none of the texts holds, in their order.
///
/// There may be thousands, so the texts are read once for all of them: each place is looked up by its first bytes.
/// Building an Aho-Corasick automaton for one search would take longer than the search.
fn absent_from<'a>(texts: &[&str], identifiers: &[&'a str]) -> Vec<&'a str> {
    const KEY_BYTES: usize = 6;
    let key_of = |bytes: &[u8]| bytes.iter().take(KEY_BYTES).fold(0, |key, &byte| key << 8 | u64::from(byte));
    // Most places start no identifier, and this small table says so faster than the map does.
    let slot_of = |key: u64| (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize;
    let mut may_be_sought = vec![false; 1 << 16];
    let mut is_absent = vec![true; identifiers.len()];
    let mut sought: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (index, identifier) in identifiers.iter().enumerate() {
        if identifier.len() < KEY_BYTES {
            is_absent[index] = !texts.iter().any(|text| text.contains(identifier));
        } else {
            let key = key_of(identifier.as_bytes());
            may_be_sought[slot_of(key)] = true;
            sought.entry(key).or_default().push(index);
        }
    }
    for text in texts.iter().map(|text| text.as_bytes()) {
        for (at, start) in text.windows(KEY_BYTES).enumerate() {
            let key = key_of(start);
            let Some(with_this_start) = may_be_sought[slot_of(key)].then(|| sought.get_mut(&key)).flatten() else {
                continue;
            };
            with_this_start.retain(|&index| {
                is_absent[index] = !text[at..].starts_with(identifiers[index].as_bytes());
                is_absent[index]
            });
        }
    }
    identifiers.iter().zip(is_absent).filter_map(|(&identifier, is_absent)| is_absent.then_some(identifier)).collect()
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

#[cfg(test)]
mod tests {
    use super::list_within;

    #[test]
    fn what_can_be_read_elsewhere_is_not_listed() {
        let ranked = ["src/tax.rs", "src/tax_rates.rs", "tax_rates", "a.rs", "b.rs", "order_17", "order_18", "end_42"];
        let visible = ["See /app/src/tax.rs and a.rs, then order_1", "7, xorder_18x and end_42"];
        assert_eq!(list_within(ranked.into_iter(), &visible, 100), "src/tax_rates.rs b.rs order_17");
    }
}
