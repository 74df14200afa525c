//! Changes to a copy of a message, written once for all formats.

use serde_json::{Value, json};

use super::{Dialect, Kind, Parsed, Part, Place, json as raw};

#[derive(Debug, Clone)]
pub enum Change {
    Remove,
    /// New text in place of the part's text and media.
    Text(String),
    /// A new call id.
    Id(String),
    /// A new tool name.
    Name(String),
    /// The part stays, without this field.
    RemoveField(&'static str),
}

/// Applies changes, each to the part of `parsed` with its index. Returns none if the whole message is removed.
pub fn apply_changes(
    dialect: &dyn Dialect,
    mut message: Value,
    parsed: &Parsed,
    changes: &[(usize, Change)],
) -> Option<Value> {
    let mut removed = Vec::new();
    for (index, change) in changes {
        let part = &parsed.parts[*index];
        match change {
            Change::Remove => removed.push(part.place),
            Change::Id(id) => {
                dialect.set_id(node(&mut message, part.place), id);
                dialect.follow_new_id(&mut message, part.id_and_name().0, id);
            }
            Change::Name(name) => dialect.set_name(node(&mut message, part.place), name),
            Change::RemoveField(key) => dialect.remove_field(node(&mut message, part.place), key),
            Change::Text(text) => {
                set_text(dialect, node(&mut message, part.place), parsed, part, text);
                dialect.drop_attachments(&mut message);
            }
        }
    }
    if removed.contains(&Place::Whole) {
        return None;
    }
    remove_places(&mut message, removed);
    dialect.tidy(&mut message);
    Some(message)
}

fn remove_places(message: &mut Value, mut places: Vec<Place>) {
    places.sort();
    for (key, value) in message.as_object_mut().into_iter().flatten() {
        let Value::Array(items) = value else { continue };
        let is_removed = |index| places.binary_search_by(|place| compare_with_item(place, key, index)).is_ok();
        let mut indexes = 0..;
        items.retain(|_| !indexes.next().is_some_and(is_removed));
    }
    for place in places {
        if let Place::Field(key) = place {
            raw::remove(message, key);
        }
    }
}

/// A part as it reads once it has been given `text`. Some shapes cannot take a text, or keep some of what they had.
pub fn part_after(dialect: &dyn Dialect, message: &Value, parsed: &Parsed, index: usize, text: &str) -> Option<Part> {
    let part = &parsed.parts[index];
    // A message may have thousands of parts, so of a list only the one item is copied.
    let (place, mut alone) = match part.place {
        Place::Item(list, at) => {
            let field = |(key, value): (&String, &Value)| {
                (key.clone(), if key == list { json!([value[at]]) } else { value.clone() })
            };
            (Place::Item(list, 0), message.as_object()?.iter().map(field).collect())
        }
        place => (place, message.clone()),
    };
    set_text(dialect, node(&mut alone, place), parsed, part, text);
    dialect.drop_attachments(&mut alone);
    dialect.read(&alone).ok()?.parts.into_iter().find(|part| part.place == place)
}

/// Orders a place against an item of a list. `Place::Item` cannot be built for that, since `key` is not static.
fn compare_with_item(place: &Place, key: &str, index: usize) -> std::cmp::Ordering {
    match place {
        Place::Item(name, at) => (*name, *at).cmp(&(key, index)),
        _ => std::cmp::Ordering::Less,
    }
}

fn node(message: &mut Value, place: Place) -> &mut Value {
    match place {
        Place::Whole => message,
        Place::Field(key) => &mut message[key],
        Place::Item(key, index) => &mut message[key][index],
    }
}

fn set_text(dialect: &dyn Dialect, node: &mut Value, parsed: &Parsed, part: &Part, text: &str) {
    match part.kind {
        Kind::Result { .. } => dialect.set_result(node, text),
        Kind::HostedResult { .. } => dialect.set_hosted_result(node, text),
        Kind::Call { .. } => dialect.shorten_arguments(node, text),
        Kind::ProviderSummary { .. } => {}
        _ if matches!(part.place, Place::Field(_)) => *node = text.into(),
        _ => dialect.set_words(node, parsed.role, text),
    }
}

/// Two messages of one role as one. Plain strings stay one string, which is all that some chat templates take.
pub fn join_texts(dialect: &dyn Dialect, first: &raw::Raw, second: &raw::Raw) -> Option<raw::Raw> {
    let (mut first, second) = (raw::reparse(first), raw::reparse(second));
    if second["role"] != first["role"] || second.get("images").is_some() {
        return None;
    }
    match first["content"].as_str().zip(second["content"].as_str()) {
        Some((one, other)) => first["content"] = format!("{one}\n\n{other}").into(),
        None => first = merge(dialect, vec![first, second])?,
    }
    Some(raw::to_raw(&first))
}

/// Joins messages of one role into the first, with all tool results ahead of the other blocks.
pub fn merge(dialect: &dyn Dialect, messages: Vec<Value>) -> Option<Value> {
    let key = dialect.rules().blocks;
    let (mut results, mut others, mut first) = (Vec::new(), Vec::new(), None);
    for mut message in messages {
        let parsed = dialect.read(&message).ok()?;
        let place_if_result = |part: &Part| part.is_result().then_some(part.place);
        let result_places: Vec<Place> = parsed.parts.iter().filter_map(place_if_result).collect();
        match message[key].take() {
            Value::String(text) => others.push(dialect.text_block(parsed.role, &text)),
            Value::Array(blocks) => blocks.into_iter().enumerate().for_each(|(index, block)| {
                let is_result = result_places.binary_search(&Place::Item(key, index)).is_ok();
                if is_result { &mut results } else { &mut others }.push(block);
            }),
            _ => {}
        }
        first.get_or_insert(message);
    }
    results.append(&mut others);
    let mut merged = first?;
    merged[key] = Value::Array(results);
    Some(merged)
}
