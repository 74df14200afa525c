//! Keeps the prompts of several replicas the same, through the server in `store.shared`. If it fails, each goes on alone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::request::Request;
use crate::api::Result;
use crate::context::{Rewriting, SignedReasoning};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::log::{Compaction, RewriteCause, Seq, SharedView};
use crate::policy::sharing;
use crate::store::{Entry, SharedStore, Unreachable};

/// A dead replica holds up a summary for at most this long.
const CLAIM_LIFE: Duration = Duration::from_secs(6);
const RENEWAL_PERIOD: Duration = Duration::from_millis(1500);
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// One request's dealings with the other replicas.
pub struct Replicas<'a> {
    engine: &'a Engine,
    /// None if there is nobody to deal with: no server is set or working, or the conversation cannot be shared.
    shared: Option<&'a SharedStore>,
    /// The request's prefix hashes. That of the messages up to `seq` has the index `seq - 1`.
    prefixes: &'a [u128],
    /// What the others know of the conversation.
    known: SharedView,
    /// What they have decided since this replica last saw it.
    news: Option<(SharedView, Option<Compaction>)>,
    /// The claim that this request holds on the next summary: its hash and its owner.
    claim: Option<(u128, String)>,
    pub warning: Option<String>,
}

impl<'a> Replicas<'a> {
    /// Asks what was decided after the request's first `common` messages, which are all that the session has so far.
    pub async fn ask(
        engine: &'a Engine,
        access: &Access,
        request: &'a Request<'_>,
        common: usize,
    ) -> Result<Replicas<'a>> {
        let (prefixes, known) = (&request.prefixes, SharedView::default());
        let mut replicas = Replicas { engine, shared: None, prefixes, known, news: None, claim: None, warning: None };
        let Some(shared) = &engine.shared else { return Ok(replicas) };
        // Replicas agree on a message's number only if they are sent the originals. And they do not know of each
        // other's marks, so a summary of theirs might hold an excluded message.
        let view_if_shareable = |session: &mut Session| {
            let is_shareable = session.context.head.last_seq == common as Seq
                && !prefixes.is_empty()
                && !request.opens_with_summary()
                && session.store.marks_after(session.key, 0)?.is_empty();
            Ok(is_shareable.then(|| sharing::view_of(session.context)))
        };
        if let Some(known) = engine.read(access, view_if_shareable).await? {
            (replicas.shared, replicas.known) = (Some(shared), known);
            replicas.fetch_news(common).await;
        }
        Ok(replicas)
    }

    /// Whether the prompts that this replica did not make were made by the same decisions.
    pub fn are_in_touch(&self) -> bool {
        self.shared.is_some()
    }

    /// Stops sharing this conversation.
    pub fn leave(&mut self) {
        (self.shared, self.news) = (None, None);
    }

    async fn fetch_news(&mut self, common: usize) {
        let Some(shared) = self.shared else { return };
        let view = shared.newest::<SharedView>(Entry::View, &self.prefixes[common.saturating_sub(1)..]).await;
        let Some(view) = self.unless_failed(view).flatten() else { return };
        let is_newer = view.summary_at > self.known.summary_at;
        let place = (view.summary_at as usize).checked_sub(1).and_then(|index| self.prefixes.get(index..=index));
        let summary = shared.newest(Entry::Summary, place.filter(|_| is_newer).unwrap_or_default()).await;
        self.news = self.unless_failed(summary).map(|summary| (view, summary));
    }

    /// Logs what the others have decided. The session has to hold all of the request's messages.
    pub fn adopt(&mut self, session: &mut Session) -> Result<()> {
        let Some((view, summary)) = self.news.take() else { return Ok(()) };
        // The view says which reasoning has gone.
        adopt_summary(session, summary, SignedReasoning::Keep)?;
        for decision in sharing::adopted_view(session.context, &view) {
            session.log(decision)?;
        }
        self.known = view;
        Ok(())
    }

    /// If a summary is due, waits until no other replica is writing it, and takes over one that has been written.
    pub async fn claim_if_due(&mut self, access: &Access, was_refused: bool) -> Result<()> {
        let Some(shared) = self.shared else { return Ok(()) };
        let due_at = |session: &mut Session| {
            let (meter, Ok(budget)) = session.measures() else { return Ok(None) };
            let is_due =
                was_refused || meter.total(session.context) > session.situation(&meter, &budget).compaction_point();
            Ok(is_due.then(|| sharing::claim_at(session.context, &budget)))
        };
        let due_at = self.engine.read(access, due_at).await?;
        let Some(&hash) = due_at.and_then(|seq| self.prefixes.get(seq as usize - 1)) else { return Ok(()) };
        let owner = uuid::Uuid::new_v4().to_string();
        while self.unless_failed(shared.claim(hash, &owner, CLAIM_LIFE).await) == Some(false) {
            sleep(POLL_PERIOD).await;
        }
        self.claim = Some((hash, owner));
        self.fetch_news(self.prefixes.len()).await;
        let engine = self.engine;
        engine.write(access, |session| self.adopt(session)).await?;
        // A subagent on another replica has other newest messages, so its summary is found only by those that it covers.
        let uncovered = self.prefixes.get(self.known.summary_at as usize..).unwrap_or_default();
        let summary = self.unless_failed(shared.newest(Entry::Summary, uncovered).await).flatten();
        engine.write(access, |session| adopt_summary(session, summary, SignedReasoning::DropIfBound)).await
    }

    pub async fn with_claim_renewed<T>(&self, work: impl Future<Output = T>) -> T {
        let Some((shared, (hash, owner))) = self.shared.zip(self.claim.as_ref()) else { return work.await };
        let renew_for_ever = async {
            loop {
                sleep(RENEWAL_PERIOD).await;
                // If renewing fails, the worst outcome is a summary that is paid for twice.
                let _ = shared.claim(*hash, owner, CLAIM_LIFE).await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = renew_for_ever => never,
        }
    }

    /// Tells the others what this request has decided, and gives up its claim.
    pub async fn publish(&mut self, access: &Access) -> Result<()> {
        let Some(shared) = self.shared else { return Ok(()) };
        let (prefixes, known) = (self.prefixes, &self.known);
        let changes = |session: &mut Session| {
            let view = sharing::view_of(session.context);
            if view == *known || session.context.head.last_seq != prefixes.len() as Seq {
                return Ok(None);
            }
            let summary = session.context.summary.as_ref().filter(|_| view.summary_at != known.summary_at);
            let summary =
                summary.map(|summary| (prefixes[view.summary_at as usize - 1], Arc::clone(&summary.compaction)));
            // Deleting the session deletes what is shared under its prefixes, and a branch lacks those that it inherited.
            if let Some((hash, _)) = summary {
                session.store.insert_prefix(session.key, hash, view.summary_at)?;
            }
            Ok(Some((view, summary)))
        };
        let changes = self.engine.write(access, changes).await?;
        let life = self.engine.config.store.retention.fit_life();
        let published = async {
            if let Some((view, summary)) = changes {
                if let Some((hash, summary)) = summary {
                    shared.publish(Entry::Summary, hash, &summary, life).await?;
                }
                shared.publish(Entry::View, prefixes[prefixes.len() - 1], &view, life).await?;
            }
            match &self.claim {
                Some((hash, owner)) => shared.release(*hash, owner).await,
                None => Ok(()),
            }
        };
        let outcome = published.await;
        self.unless_failed(outcome);
        Ok(())
    }

    fn unless_failed<T>(&mut self, outcome: std::result::Result<T, Unreachable>) -> Option<T> {
        if let Err(error) = &outcome {
            self.warning = Some(format!("{error} This replica goes on alone."));
            self.leave();
        }
        outcome.ok()
    }
}

fn adopt_summary(session: &mut Session, theirs: Option<Compaction>, reasoning: SignedReasoning) -> Result<()> {
    let Some(summary) = theirs.and_then(|theirs| sharing::adopted_summary(session.context, theirs)) else {
        return Ok(());
    };
    session.log_compaction(summary, Rewriting::inside_assemble(RewriteCause::Compaction).with(reasoning))
}
