//! Keeps whole records of a JSON output, and all the fields around its long lists.

use serde_json::Value;

use crate::text::{head, thousands};
use crate::tokens::head_within;

/// A string gets this many characters for each item that a list gets.
const CHARACTERS_PER_ITEM: usize = 200;
/// Parsed JSON takes many times the memory of its text.
const LONGEST_BYTES: usize = 4 << 20;

pub fn excerpt(output: &str, room: u64) -> Option<String> {
    if !output.trim_start().starts_with(['{', '[']) || output.len() > LONGEST_BYTES {
        return None;
    }
    // It may be one value, or one on each line.
    let mut values: Vec<Value> =
        serde_json::Deserializer::from_str(output).into_iter().collect::<Result<_, _>>().ok()?;
    let whole = if values.len() == 1 { values.pop()? } else { Value::Array(values) };
    let fitting = |items: usize| {
        Some(shortened(&whole, items).to_string()).filter(|json| head_within(json, room).len() == json.len())
    };
    let counts: Vec<usize> = (1..=room as usize / 2).collect();
    let most = counts.partition_point(|&items| fitting(items).is_some());
    fitting(most).filter(|_| most > 0)
}

/// The value with at most `items` in each list, of which the last is its real last.
fn shortened(value: &Value, items: usize) -> Value {
    let gap = |count: usize, what: &str| format!("[… {} more {what}]", thousands(count as u64));
    let each = |values: &[Value]| values.iter().map(|value| shortened(value, items)).collect::<Vec<_>>();
    match value {
        Value::Array(all) if all.len() > items + 1 => {
            let (first, last) = (&all[..items - usize::from(items > 1)], &all[all.len() - usize::from(items > 1)..]);
            [each(first), vec![gap(all.len() - items, "items").into()], each(last)].concat().into()
        }
        Value::Array(all) => each(all).into(),
        Value::Object(fields) => {
            // A record keeps all its fields. Only a map of many entries is cut like a list.
            let kept = fields.len().min(items + 50);
            let rest = (kept < fields.len()).then(|| ("…".to_owned(), gap(fields.len() - kept, "fields").into()));
            fields.iter().take(kept).map(|(key, value)| (key.clone(), shortened(value, items))).chain(rest).collect()
        }
        Value::String(text) => match head(text, items * CHARACTERS_PER_ITEM) {
            start if start.len() == text.len() => value.clone(),
            start => format!("{start}{}", gap(text[start.len()..].chars().count(), "characters")).into(),
        },
        _ => value.clone(),
    }
}
