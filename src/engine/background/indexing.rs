//! Brings the search index up to date, one small batch at a time.

use crate::api::Result;
use crate::log::Seq;
use crate::search::Document;
use crate::search::answers;
use crate::store::{SessionKey, Store};

/// A batch ends with the message that reaches one of these. They bound its memory, and how long it keeps writers waiting.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_MESSAGES: usize = 512;

/// Indexes the next batch if message `wanted` is not in the index yet, and says whether there was one.
pub fn index_batch(store: &Store, session: SessionKey, wanted: Seq) -> Result<bool> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let behind = store.read(|store| {
        let Some(index) = store.index(session)?.filter(|index| index.last_seq < wanted) else { return Ok(None) };
        // Excluded messages are indexed too, since they may be let back in.
        store.scan(session, index.last_seq + 1..=Seq::MAX, |stored| {
            bytes += stored.json.get().len();
            batch.push(stored);
            Ok(bytes < BATCH_BYTES && batch.len() < BATCH_MESSAGES)
        })?;
        Ok(Some((index, store.setup(session)?.format)))
    })?;
    let Some((index, format)) = behind.filter(|_| !batch.is_empty()) else { return Ok(false) };
    let mut entries = Vec::new();
    for stored in batch {
        let message = stored.read(format)?;
        let document = Document::of(&answers::searchable(&message.parsed));
        entries.push(index.entry(message.seq, document.size, &document.terms));
    }
    store.write(|store| store.extend_index(&index, &entries))?;
    Ok(true)
}
