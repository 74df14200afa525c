//! The step of `context.assemble` that brings back earlier passages for a user's message.

use std::sync::Arc;

use super::search::StoredCorpus;
use crate::api::Result;
use crate::context::{Budget, Meter};
use crate::engine::Engine;
use crate::engine::background::indexing::index_batch;
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::log::{Decision, Head, Recall};
use crate::policy::auto_recall::{WRAPPING_TOKENS, usual_room, waiting_message};
use crate::search::passages_for;

/// A turn waits for no more of the index than this. After a large import, the background does the rest.
const MOST_BATCHES: usize = 8;

/// What a search for a user's message has come to.
pub enum Finding {
    /// There is nothing to log, and the same search would find nothing again.
    Nothing,
    /// The passages would pass the threshold, unless a compaction first frees this many tokens for them.
    NeedsRoom(u64),
    Decided(Arc<Recall>),
}

impl Engine {
    /// Lets the index take in the messages that have left the prompt.
    pub(super) async fn index_compacted(&self, access: &Access) -> Result<()> {
        let (key, wanted) = self.read(access, |session| Ok((session.key, session.context.first_kept() - 1))).await?;
        for _ in 0..MOST_BATCHES {
            if !index_batch(&self.store, key, wanted).await? {
                break;
            }
        }
        Ok(())
    }
}

pub fn find(session: &Session, meter: &Meter, budget: &Budget, may_make_room: bool) -> Result<Finding> {
    let context = &*session.context;
    let Some((message, index)) = waiting_message(context).zip(session.store.index(session.key)?) else {
        return Ok(Finding::Nothing);
    };
    let last_compacted = context.first_kept() - 1;
    let is_whole = index.last_seq >= last_compacted;
    let index = index.up_to(last_compacted);
    let corpus = StoredCorpus { store: session.store, index, format: context.fixed.setup.format };
    let text_room = |tokens: u64| meter.scale.text_within(tokens.saturating_sub(WRAPPING_TOKENS));

    let (usual, free) = (usual_room(context, meter, budget), budget.threshold.saturating_sub(meter.total(context)));
    let passages = passages_for(message, context, &corpus, text_room(usual))?;
    if passages.is_empty() && is_whole {
        return Ok(Finding::Nothing);
    }
    let [wanted, fitting] =
        [usual, usual.min(free)].map(|room| Recall::within(message.seq, &passages, text_room(room)));
    // A compaction could make room beside a long message only by shortening that message.
    let is_short = message.tokens.iter().sum::<u64>() <= usual;
    let may_compact = may_make_room && is_short && context.fixed.settings.compaction.enabled;
    if may_compact && fitting.passages.len() < wanted.passages.len() {
        return Ok(Finding::NeedsRoom(usual));
    }
    // A recall with no passage is logged too, so that a later request with more room gives the same prompt.
    Ok(Finding::Decided(Arc::new(fitting)))
}

/// Logs a recall, unless another process has gone on with the session since the search.
pub fn log(session: &mut Session, recall: Arc<Recall>, searched_at: Head) -> Result<()> {
    if session.context.head == searched_at { session.log(Decision::Recall(recall)) } else { Ok(()) }
}
