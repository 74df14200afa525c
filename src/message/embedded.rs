//! JSON whose shape we do not know: finds the media that is encoded in it, and shortens it without changing its shape.

use serde_json::{Value, json};

use super::Media;

/// A blob is a string of encoded media. One that is shorter than this is taken for text, whatever it looks like.
const SHORTEST_BLOB: usize = 64;
/// A string this short stays when its neighbours are shortened. It is a name, a path or a status.
const LONGEST_LABEL: usize = 200;
const TYPE_KEYS: [&str; 4] = ["media_type", "mediaType", "mimeType", "mime_type"];
/// How base64 starts for each kind of file that providers take.
const SIGNATURES: [(&str, &str); 7] = [
    ("iVBORw0K", "image"),
    ("/9j/", "image"),
    ("R0lGOD", "image"),
    ("JVBER", "application/pdf"),
    ("SUQz", "audio"),
    ("T2dnUw", "audio"),
    ("GkXfo", "video"),
];

/// A copy of `node` with each piece of encoded media emptied, and that media.
pub(super) fn take_media(node: &Value) -> (Value, Vec<Media>) {
    let mut media = Vec::new();
    (without_media(node, "", &mut media), media)
}

fn without_media(node: &Value, mime: &str, media: &mut Vec<Media>) -> Value {
    match node {
        Value::String(text) if is_blob(text) => {
            media.push(read_blob(text, mime));
            "".into()
        }
        Value::Array(items) => items.iter().map(|item| without_media(item, mime, media)).collect(),
        Value::Object(fields) => {
            let mime = TYPE_KEYS.iter().find_map(|key| fields.get(*key)?.as_str()).unwrap_or(mime);
            fields.iter().map(|(key, value)| (key.clone(), without_media(value, mime, media))).collect()
        }
        other => other.clone(),
    }
}

fn is_blob(text: &str) -> bool {
    let start = &text.as_bytes()[..text.len().min(1024)];
    let is_base64 = start.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_=".contains(byte));
    // A long path or hash uses the same characters, but only base64 has many letters of both cases.
    let has_both_cases = [u8::is_ascii_uppercase, u8::is_ascii_lowercase]
        .iter()
        .all(|case| start.iter().filter(|byte| case(byte)).count() * 16 > start.len());
    let is_known_file =
        || SIGNATURES.iter().any(|(signature, _)| text.starts_with(signature)) || text.starts_with("UklGR");
    let is_data_url = text.starts_with("data:") && crate::text::head(text, 100).contains(";base64,");
    is_data_url
        || (is_base64
            && text.len() >= SHORTEST_BLOB
            && (is_known_file() || (has_both_cases && text.len() >= 4 * SHORTEST_BLOB)))
}

fn read_blob(blob: &str, stated_mime: &str) -> Media {
    let sniffed = SIGNATURES.iter().find(|(signature, _)| blob.starts_with(signature)).map(|(_, mime)| *mime);
    // WAV and WebP share a container, and differ from its ninth byte on.
    let riff_kind =
        blob.strip_prefix("UklGR").map(|rest| if rest.get(7..11) == Some("QVZF") { "audio" } else { "image" });
    match Some(stated_mime).filter(|mime| !mime.is_empty()).or(sniffed).or(riff_kind) {
        None if !blob.starts_with("data:") => Media::Encrypted { bytes: super::media::decoded_bytes(blob) },
        mime => Media::new(mime.unwrap_or_default(), blob),
    }
}

/// Puts `text` in place of the longest text in `node`, and empties the other long ones. A list keeps only the item that
/// holds it. Keys, types and ids stay, so whatever schema `node` had still holds.
pub(super) fn shorten_in_place(node: &mut Value, text: &str) {
    let Some(longest) = longest_text(node) else { return };
    if replace_media(node, text) {
        return;
    }
    match node {
        Value::Array(items) => {
            let at = items.iter().position(|item| longest_text(item) == Some(longest)).unwrap_or(0);
            *items = vec![items.swap_remove(at)];
            shorten_in_place(&mut items[0], text);
        }
        Value::Object(fields) => {
            let mut text = Some(text);
            for (_, value) in fields.iter_mut().filter(|(key, _)| !is_identity(key)) {
                match text.take_if(|_| longest_text(value) == Some(longest)) {
                    Some(text) => shorten_in_place(value, text),
                    None if value.to_string().len() > LONGEST_LABEL => shorten_in_place(value, ""),
                    None => {}
                }
            }
        }
        _ => *node = text.into(),
    }
}

/// A field for base64 cannot hold a text. If `node` is a known holder of media, this makes it one of text.
fn replace_media(node: &mut Value, text: &str) -> bool {
    let holds_base64 = node["source"]["type"] == "base64";
    if node["type"] == "document" && holds_base64 {
        let type_key = TYPE_KEYS.into_iter().find(|key| node["source"].get(key).is_some()).unwrap_or(TYPE_KEYS[0]);
        node["source"] = json!({"type": "text", type_key: "text/plain", "data": text});
    } else if node["type"] == "image" && (holds_base64 || node["data"].is_string()) {
        *node = json!({"type": "text", "text": text});
    } else if matches!(node["file_type"].as_str(), Some("image" | "pdf")) && node["content"].is_string() {
        node["file_type"] = "text".into();
        node["content"] = text.into();
    } else {
        return false;
    }
    true
}

/// The length of the longest string that may be replaced.
fn longest_text(node: &Value) -> Option<usize> {
    match node {
        Value::String(text) => Some(text.len()),
        Value::Array(items) => items.iter().filter_map(longest_text).max(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !is_identity(key)).filter_map(|(_, value)| longest_text(value)).max()
        }
        _ => None,
    }
}

/// Whether a field says what its object is, or is checked by the provider, as opposed to being its content.
fn is_identity(key: &str) -> bool {
    const NAMES: [&str; 20] = [
        "type",
        "id",
        "name",
        "status",
        "path",
        "url",
        "outcome",
        "execution",
        "language",
        "button",
        "keys",
        "caller",
        "fingerprint",
        "server_label",
        "error_code",
        "stop_reason",
        "serverLabel",
        "errorCode",
        "stopReason",
        "providerOptions",
    ];
    NAMES.contains(&key)
        || ["_id", "Id", "_type", "Type", "_url", "Url", "_at", "At"].iter().any(|ending| key.ends_with(ending))
        || key.starts_with("encrypted")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_keeps_the_shape() {
        let long = "a long text ".repeat(30);
        for (mut node, expected) in [
            (json!({"type": "update", "path": "a", "diff": long}), json!({"type": "update", "path": "a", "diff": "X"})),
            (json!({"commands": ["ls", long], "timeout": 5}), json!({"commands": ["X"], "timeout": 5})),
            (
                json!([{"stdout": long.repeat(2), "stderr": long, "outcome": {"type": "exit"}}, {"stdout": "b"}]),
                json!([{"stdout": "X", "stderr": "", "outcome": {"type": "exit"}}]),
            ),
            (json!({"title": "t", "encrypted_content": long}), json!({"title": "X", "encrypted_content": long})),
            (json!({"type": "click", "x": 1}), json!({"type": "click", "x": 1})),
        ] {
            shorten_in_place(&mut node, "X");
            assert_eq!(node, expected);
        }
    }
}
