//! When two messages are the same: whatever their white space, the order of their keys, and their cache markers.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::strip_cache_markers;

/// Equal for messages that are the same, and stable from one version to the next, since stores hold it.
pub type ContentHash = u128;

pub fn content_hash(json: &RawValue) -> ContentHash {
    let Ok(mut message) = serde_json::from_str::<Value>(json.get()) else { return xxh3_128(json.get().as_bytes()) };
    strip_cache_markers(&mut message);
    as_blocks(&mut message);
    message.sort_all_objects();
    xxh3_128(&serde_json::to_vec(&message).expect("JSON serialises"))
}

/// To hold a marker, hosts turn a string into a list of one text block. So every such string becomes one.
fn as_blocks(node: &mut Value) {
    for key in ["content", "output"] {
        match node.get_mut(key) {
            Some(text @ Value::String(_)) => *text = json!([{"type": "text", "text": text.take()}]),
            Some(Value::Array(blocks)) => blocks.iter_mut().for_each(as_blocks),
            _ => {}
        }
    }
    if node["type"] == "input_text" {
        node["type"] = "text".into();
    }
}

pub fn same_message(one: &RawValue, other: &RawValue) -> bool {
    one.get() == other.get() || content_hash(one) == content_hash(other)
}

/// For each message, a hash of the list up to and with it. Lists of different `owners` share none.
pub fn prefix_hashes(owner: &str, contents: &[ContentHash]) -> Vec<u128> {
    let extend = |hash: &mut u128, content: &ContentHash| {
        *hash = xxh3_128([hash.to_le_bytes(), content.to_le_bytes()].as_flattened());
        Some(*hash)
    };
    contents.iter().scan(xxh3_128(owner.as_bytes()), extend).collect()
}
