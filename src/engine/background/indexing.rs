//! Brings the search index up to date, one small batch at a time.

use crate::api::Result;
use crate::log::Seq;
use crate::message::Format;
use crate::search::Document;
use crate::store::{Index, SessionKey, Store, Stored, Transaction};
use crate::threads::slow;

/// A batch ends with the message that reaches one of these. They bound its memory, and how long it keeps writers waiting.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_MESSAGES: usize = 512;

/// Indexes the next batch, unless message `wanted` is in the index already. Returns whether it indexed one.
pub async fn index_batch(store: &Store, session: SessionKey, wanted: Seq) -> Result<bool> {
    let is_behind = |index: &Index| index.last_seq < wanted;
    let Some(index) = store.read(|store| store.index(session)).await?.filter(is_behind) else { return Ok(false) };
    slow(async {
        let Some((batch, format)) = store.read(|store| next_batch(store, &index)).await? else { return Ok(false) };
        let mut entries = Vec::new();
        for stored in batch {
            let message = stored.read(format)?;
            let document = Document::of(&message);
            entries.push(index.entry(message.seq, document.shape.0, &document.terms));
        }
        store.write(|store| store.extend_index(&index, &entries)).await?;
        Ok(true)
    })
    .await
}

/// Excluded messages are indexed too, since they may be let back in. A deleted session has no batch.
fn next_batch(store: &Transaction, index: &Index) -> Result<Option<(Vec<Stored>, Format)>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    store.scan(index.session, index.last_seq + 1..=Seq::MAX, |stored| {
        bytes += stored.json.get().len();
        batch.push(stored);
        Ok(bytes < BATCH_BYTES && batch.len() < BATCH_MESSAGES)
    })?;
    if batch.is_empty() { Ok(None) } else { Ok(Some((batch, store.setup(index.session)?.format))) }
}
