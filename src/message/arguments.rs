//! A call's arguments as plain text, with their strings as the model meant them and not as JSON escapes them.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
enum Keys {
    Shown,
    LeftOut,
}

/// `key: value`, one a line. Arguments that are not JSON come back as they are.
pub fn with_keys(arguments: &str) -> String {
    flatten(arguments, Keys::Shown)
}

/// The values alone, one a line.
pub fn values(arguments: &str) -> String {
    flatten(arguments, Keys::LeftOut)
}

/// As [`with_keys`], for JSON that is parsed already.
pub fn of_value(value: &Value) -> String {
    flatten_value(value, Keys::Shown)
}

fn flatten(arguments: &str, keys: Keys) -> String {
    serde_json::from_str(arguments).map_or_else(|_| arguments.to_owned(), |value| flatten_value(&value, keys))
}

fn flatten_value(value: &Value, keys: Keys) -> String {
    let mut text = String::new();
    write(value, keys, &mut text);
    text.truncate(text.trim_end().len());
    text
}

fn write(value: &Value, keys: Keys, text: &mut String) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                if keys == Keys::Shown {
                    text.extend([key, ": "]);
                }
                write(value, keys, text);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| write(item, keys, text)),
        Value::String(string) => text.extend([string, "\n"]),
        other => text.extend([other.to_string().as_str(), "\n"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_lose_their_escapes() {
        for (arguments, keyed, bare) in [
            (r#"{"path":"a\\b","n":2}"#, "path: a\\b\nn: 2", "a\\b\n2"),
            (r#"{"edits":[{"old":"x\ny"},{"old":null}]}"#, "edits: old: x\ny\nold: null", "x\ny\nnull"),
            (r#"{"cut":"of"#, r#"{"cut":"of"#, r#"{"cut":"of"#),
            ("{}", "", ""),
        ] {
            assert_eq!((with_keys(arguments).as_str(), values(arguments).as_str()), (keyed, bare));
        }
    }
}
