//! Reads a step's JSON5, and fills in each `{{…}}` in its strings.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub type Variables = HashMap<String, Value>;

/// A name, a `name.field` or a quoted text, and perhaps one operation with a number or another name.
static SLOT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{(?:([\w.]+)|'([^']*)')(?: *([-+*]) *([\w.]+))?\}\}").unwrap());

/// An empty text is an empty object.
pub fn read(text: &str, variables: &Variables) -> Result<Value, String> {
    let value = json5::from_str(if text.is_empty() { "{}" } else { text });
    fill(value.map_err(|problem| format!("this is not JSON5: {problem}"))?, variables)
}

fn fill(value: Value, variables: &Variables) -> Result<Value, String> {
    match value {
        Value::String(text) => fill_text(&text, variables),
        Value::Array(items) => items.into_iter().map(|item| fill(item, variables)).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| Ok((key, fill(field, variables)?))).collect(),
        other => Ok(other),
    }
}

/// A string that is only a slot becomes that slot's value, of whatever type.
fn fill_text(text: &str, variables: &Variables) -> Result<Value, String> {
    let (mut filled, mut done) = (String::new(), 0);
    for slot in SLOT.captures_iter(text) {
        let (place, value) = (slot.get_match().range(), evaluate(&slot, variables)?);
        if place.len() == text.len() {
            return Ok(value);
        }
        filled.extend([&text[done..place.start], &as_text(&value)]);
        done = place.end;
    }
    Ok((filled + &text[done..]).into())
}

fn evaluate(slot: &regex::Captures, variables: &Variables) -> Result<Value, String> {
    let variable = |path: &str| {
        let (name, field) = path.split_once('.').map_or((path, None), |(name, field)| (name, Some(field)));
        let value = variables.get(name).and_then(|value| field.map_or(Some(value), |field| value.get(field)));
        value.cloned().ok_or(format!("nothing is called {path}"))
    };
    let left = slot.get(1).map_or_else(|| Ok(slot[2].into()), |name| variable(name.as_str()))?;
    let Some(operator) = slot.get(3) else { return Ok(left) };
    let number = |value: Value| value.as_f64().ok_or(format!("{value} is not a number"));
    let right = slot[4].parse().or_else(|_| number(variable(&slot[4])?))?;
    let result = match (operator.as_str(), left) {
        ("*", Value::String(text)) => return Ok(text.repeat(right as usize).into()),
        ("*", left) => number(left)? * right,
        ("+", left) => number(left)? + right,
        (_, left) => number(left)? - right,
    };
    Ok((result.round() as i64).into())
}

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
