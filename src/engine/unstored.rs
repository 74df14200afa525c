//! Keeps the conversations that `context.fit` does not store in memory for a while, so that each request has to read and
//! count only what is new in it.

use lru::LruCache;
use parking_lot::Mutex;

use crate::context::Context;

const MOST_JSON_BYTES: usize = 4 << 20;
const MOST_CONVERSATIONS: usize = 128;

/// By the prefix hash of each one's last message.
pub(super) struct Unstored(Mutex<LruCache<u128, Context>>);

impl Default for Unstored {
    fn default() -> Unstored {
        Unstored(Mutex::new(LruCache::unbounded()))
    }
}

impl Unstored {
    /// Takes out the longest conversation that a list with these prefix hashes starts with.
    pub fn take(&self, prefixes: &[u128]) -> Option<Context> {
        let mut kept = self.0.lock();
        prefixes.iter().rev().find_map(|hash| kept.pop(hash))
    }

    pub fn keep(&self, hash: u128, context: Context) {
        // The system prompt and the tools are known by their tokens, each of which has about four bytes.
        let bytes_of = |context: &Context| context.json_bytes + 4 * context.fixed.size.text as usize;
        let mut kept = self.0.lock();
        kept.put(hash, context);
        while kept.len() > MOST_CONVERSATIONS
            || kept.iter().map(|(_, kept)| bytes_of(kept)).sum::<usize>() > MOST_JSON_BYTES
        {
            kept.pop_lru();
        }
    }
}
