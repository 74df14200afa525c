//! `session.fork`: starts a branch, which shares a session's first messages and what was decided from them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::history::check_seq;
use super::open::{check_id, create_session, new_session_id};
use crate::api::{Error, ErrorKind, ForkParams, ForkResult, Result};
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::{DecisionNo, Seq};
use crate::policy::branch;
use crate::store::SessionKey;
use crate::threads::slow;

impl Engine {
    pub async fn fork(self: &Arc<Self>, params: ForkParams) -> Result<ForkResult> {
        let session_id = params.new_session_id.unwrap_or_else(new_session_id);
        check_id("newSessionId", &session_id)?;
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let fork = |session: &mut Session| {
            if session.store.find_session(&session_id)?.is_some() {
                return Err(Error::new(ErrorKind::Conflict, format!("There is already a session {session_id:?}.")));
            }
            let seq = params.seq.unwrap_or(session.context.head.last_seq);
            if seq > 0 {
                check_seq(session, "seq", seq)?;
            }
            create_branch(session, &session_id, seq).map(|_| seq)
        };
        let last_seq = slow(self.write(&access, fork)).await?;
        self.slots.get(&session_id).created_here.store(true, Relaxed);
        Ok(ForkResult { session_id, last_seq })
    }
}

/// Creates a session that shares the messages up to and with `seq`, under the same numbers.
pub fn create_branch(session: &Session, name: &str, seq: Seq) -> Result<SessionKey> {
    let store = session.store;
    let key = create_session(store, Some(name), session.context.fixed.setup.clone(), session.now_ms)?;
    store.inherit_messages(session.key, key, seq)?;
    let (summaries, first_kept) = inherited_summaries(session, seq)?;
    let decisions = store.inheritable_decisions(session.key, first_kept, &summaries)?;
    for logged in branch::inherited(decisions, &summaries, seq) {
        store.insert_decision(key, &logged)?;
    }
    Ok(key)
}

/// The newest compaction that holds for the branch, with the first message that it keeps. A handoff note comes along
/// too, since no message could bring it back if that compaction became void.
fn inherited_summaries(session: &Session, seq: Seq) -> Result<(Vec<DecisionNo>, Seq)> {
    let has_note = session.context.fixed.setup.parent.is_some();
    let (mut summaries, mut first_kept) = (Vec::new(), 1);
    let mut next = session.context.summary.as_ref().map(|summary| summary.no);
    while let Some(no) = next.filter(|_| summaries.is_empty() || has_note) {
        let compaction = session.store.compaction(session.key, no)?;
        if summaries.is_empty() && branch::inherits(&compaction, seq) {
            first_kept = compaction.first_kept;
            summaries.push(no);
        } else if compaction.is_handoff() {
            summaries.push(no);
        }
        next = compaction.previous;
    }
    Ok((summaries, first_kept))
}
