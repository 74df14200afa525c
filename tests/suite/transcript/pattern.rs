//! Compares what came with what a transcript expects.

use serde_json::Value;

use super::values::{Variables, as_text};

/// Any value, any run of items in a list, or any text inside a string.
const ANY: &str = "...";
const CAPTURE: &str = "=>";

/// Captures into `variables`. The error names the first place that differs, below `path`.
pub fn check(pattern: &Value, found: &Value, path: &str, variables: &mut Variables) -> Result<(), String> {
    let holds = match (pattern, found) {
        (Value::Null, _) | (_, Value::Null) => pattern == found,
        (Value::String(text), _) if text == ANY => true,
        (Value::String(text), _) if text.starts_with(CAPTURE) => {
            variables.insert(text[CAPTURE.len()..].trim().to_owned(), found.clone());
            true
        }
        (Value::String(text), Value::String(found)) => text_matches(text, found),
        (Value::Array(items), Value::Array(found)) => return check_items(items, found, 0, path, variables),
        (Value::Object(fields), _) if found.is_object() || fields.keys().any(|key| key.starts_with('$')) => {
            return fields.iter().try_for_each(|(key, field)| match key.strip_prefix('$') {
                Some(operator) => check_operator(operator, field, found, path, variables),
                None => check(field, &found[key], &format!("{path}.{key}"), variables),
            });
        }
        _ => pattern == found,
    };
    holds.then_some(()).ok_or_else(|| mismatch(path, &shown(pattern), found))
}

fn text_matches(pattern: &str, text: &str) -> bool {
    let Some((start, later)) = pattern.split_once(ANY) else { return pattern == text };
    let (middle, end) = later.rsplit_once(ANY).unwrap_or(("", later));
    let between = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.and_then(|text| middle.split(ANY).try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

fn check_items(
    patterns: &[Value],
    items: &[Value],
    index: usize,
    path: &str,
    variables: &mut Variables,
) -> Result<(), String> {
    let place = format!("{path}[{index}]");
    match (patterns.split_first(), items.get(index)) {
        (None, None) => Ok(()),
        (None, Some(extra)) => Err(mismatch(&place, "no more items", extra)),
        (Some((pattern, later)), _) if pattern == ANY => (index..=items.len())
            .find_map(|next| check_items(later, items, next, path, variables).ok())
            .ok_or_else(|| mismatch(&format!("{path}[{index}..]"), &shown(&patterns.into()), &items[index..].into())),
        (Some((pattern, _)), None) => Err(format!("{place}: expected {}, but the list has ended", shown(pattern))),
        (Some((pattern, later)), Some(item)) => {
            check(pattern, item, &place, variables)?;
            check_items(later, items, index + 1, path, variables)
        }
    }
}

fn check_operator(
    operator: &str,
    operand: &Value,
    found: &Value,
    path: &str,
    variables: &mut Variables,
) -> Result<(), String> {
    let numbers = found.as_f64().zip(operand.as_f64());
    let holds = match (operator, found) {
        ("has" | "lacks", _) => {
            let texts = operand.as_array().cloned().unwrap_or(vec![operand.clone()]);
            let wrong = texts.iter().find(|text| contains(found, &as_text(text)) != (operator == "has"));
            return wrong.map_or(Ok(()), |text| Err(mismatch(path, &format!("${operator} {}", shown(text)), found)));
        }
        ("length", Value::Array(items)) => return check(operand, &items.len().into(), path, variables),
        ("length", Value::String(text)) => return check(operand, &text.chars().count().into(), path, variables),
        ("every", Value::Array(items)) if !items.is_empty() => {
            let mut numbered = items.iter().enumerate();
            return numbered.try_for_each(|(index, item)| check(operand, item, &format!("{path}[{index}]"), variables));
        }
        ("length" | "every", _) => false,
        ("above", _) => numbers.is_some_and(|(found, bound)| found > bound),
        ("below", _) => numbers.is_some_and(|(found, bound)| found < bound),
        ("not", _) => check(operand, found, path, variables).is_err(),
        // As text, so that the order of keys counts.
        ("exactly", _) => as_text(operand) == as_text(found) && operand == found,
        _ => panic!("there is no operator ${operator}"),
    };
    holds.then_some(()).ok_or_else(|| mismatch(path, &format!("${operator} {}", shown(operand)), found))
}

/// Whether any string or key in a value has this text in it.
fn contains(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| contains(item, text)),
        Value::Object(fields) => fields.iter().any(|(key, field)| key.contains(text) || contains(field, text)),
        other => as_text(other).contains(text),
    }
}

fn mismatch(path: &str, expected: &str, found: &Value) -> String {
    format!("{path}: expected {expected}, found {}", shown(found))
}

/// A value as JSON, without the middle of a long one.
pub fn shown(value: &Value) -> String {
    const END_BYTES: usize = 700;
    let text = value.to_string();
    if text.len() <= 2 * END_BYTES {
        return text;
    }
    let (head, tail) = (text.floor_char_boundary(END_BYTES), text.ceil_char_boundary(text.len() - END_BYTES));
    format!("{} […] {}", &text[..head], &text[tail..])
}
