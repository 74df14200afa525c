//! `history.search`: brings the index up to date, and searches one session.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::api::{Error, Result, SearchParams, SearchResult};
use crate::engine::Engine;
use crate::engine::background::indexing::index_batch;
use crate::log::{Message, Order, Seq};
use crate::message::Format;
use crate::search::{self, Corpus, Found, Posting, Query, Shape, Term};
use crate::store::{Index, SessionKey, Transaction};
use crate::threads::slow;

const DEFAULT_HITS: u64 = 10;
const MOST_HITS: u64 = 100;

impl Engine {
    pub async fn search(self: &Arc<Self>, params: SearchParams) -> Result<SearchResult> {
        let _access = self.for_reading(&params.session_id, params.now_ms).await;
        let query = Query::new(&params.query)?;
        let limit = params.limit.unwrap_or(DEFAULT_HITS);
        if !(1..=MOST_HITS).contains(&limit) {
            return Err(Error::invalid_param("limit", format!("must be 1 to {MOST_HITS}, not {limit}")));
        }
        let session = self.store.read(|store| store.find_session(&params.session_id)).await?;
        let session = session.ok_or_else(|| Error::session_not_found(&params.session_id))?;
        let found = self.find(session, &query, limit as usize).await?;
        Ok(SearchResult { hits: found.into_iter().map(|found| found.hit).collect() })
    }

    /// Best first. It runs on a connection of its own, so other sessions' turns do not wait for it.
    pub async fn find(&self, session: SessionKey, query: &Query, limit: usize) -> Result<Vec<Found>> {
        // Messages that other processes append while the index catches up are not waited for.
        let wanted = self.store.read(|store| store.head(session)).await?.last_seq;
        while index_batch(&self.store, session, wanted).await? {
            tokio::task::yield_now().await;
        }
        let search = |store: &Transaction| match store.index(session)? {
            Some(index) => {
                search::find(&StoredCorpus { store, index, format: store.setup(session)?.format }, query, limit)
            }
            None => Ok(Vec::new()),
        };
        slow(self.store.read(search)).await
    }
}

/// One session of the store, as a search sees it.
pub(super) struct StoredCorpus<'a> {
    pub store: &'a Transaction<'a>,
    pub index: Index,
    pub format: Format,
}

impl Corpus for StoredCorpus<'_> {
    fn last_seq(&self) -> Seq {
        self.index.last_seq
    }

    fn each_holder(&self, terms: &[Term], order: Order, mut visit: impl FnMut(Posting) -> Result<bool>) -> Result<()> {
        self.store.each_holder(&self.index, terms, order, |seq, shape| visit(Posting { seq, shape: Shape(shape) }))
    }

    fn each_json(&self, seqs: RangeInclusive<Seq>, visit: impl FnMut(Seq, &[u8]) -> Result<bool>) -> Result<()> {
        self.store.each_json(self.index.session, seqs, visit)
    }

    fn hidden(&self) -> Result<Vec<Seq>> {
        self.store.hidden(self.index.session)
    }

    fn shown_message(&self, seq: Seq) -> Result<Option<Message>> {
        let shown = self.store.stored(self.index.session, seq)?.filter(|stored| stored.status.is_shown());
        shown.map(|stored| stored.read(self.format)).transpose()
    }
}
