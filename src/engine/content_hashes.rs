//! Remembers the content hashes of recent messages, so that a long history is not parsed again with every request.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use crate::message::{ContentHash, content_hash};

/// So many entries take about 16 MB.
const MOST_ENTRIES: usize = 400_000;

/// By the hash of each message's exact bytes.
#[derive(Default)]
pub(super) struct ContentHashes(Mutex<FxHashMap<u128, ContentHash>>);

impl ContentHashes {
    pub fn of<'a>(&self, messages: impl IntoIterator<Item = &'a RawValue>) -> Vec<ContentHash> {
        messages.into_iter().map(|message| self.of_one(message)).collect()
    }

    fn of_one(&self, message: &RawValue) -> ContentHash {
        let exact = xxh3_128(message.get().as_bytes());
        if let Some(&known) = self.0.lock().get(&exact) {
            return known;
        }
        let content = content_hash(message);
        let mut known = self.0.lock();
        if known.len() >= MOST_ENTRIES {
            known.clear();
        }
        known.insert(exact, content);
        content
    }
}
