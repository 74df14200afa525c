//! `session.reset`: goes on in a new session, with the same settings and a handoff note.

use std::sync::Arc;

use super::open::{create_session, new_session_id};
use crate::api::{ResetParams, ResetResult, Result};
use crate::compaction;
use crate::context::{Context, Rewriting};
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::{Compaction, Decision, DecisionNo, Message, RewriteCause, Seq, Setup};
use crate::message::Role;
use crate::threads::slow;

/// The decision that holds a session's first handoff note.
const FIRST_AFTER_SETUP: DecisionNo = 2;

impl Engine {
    pub async fn reset(self: &Arc<Self>, params: ResetParams) -> Result<ResetResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        slow(self.write(&access, |session| reset(session, params.handoff != Some(false)))).await
    }
}

fn reset(old: &mut Session, wants_note: bool) -> Result<ResetResult> {
    let (context, store, time_ms) = (&*old.context, old.store, old.now_ms);
    let session_id = new_session_id();
    let has_note = wants_note && (context.summary.is_some() || !context.messages.is_empty());
    let setup = Setup { parent: has_note.then(|| old.name.to_owned()), ..context.fixed.setup.clone() };
    let key = create_session(store, Some(&session_id), setup, time_ms)?;
    // A system prompt that the host sent as a message is part of the setup all the same, so it is copied.
    let system_messages = context.messages.iter().take_while(|message| message.role() == Role::System);
    let mut kept: Vec<Seq> = Vec::new();
    for (message, seq) in system_messages.zip(1..) {
        store.insert_message(key, &Message { seq, time_ms, ..Message::clone(message) })?;
        kept.push(seq);
    }
    let note = has_note.then(|| Compaction { first_kept: kept.len() as Seq + 1, kept, ..note_on(old, context) });
    let handoff = note.as_ref().map(|note| note.summary.clone());
    old.with_other(key, |new| {
        if let Some(note) = note {
            store.set_continues(key, old.key, context.head.last_seq)?;
            new.log(Decision::Compaction(Arc::new(note)))?;
        }
        if context.limits.is_empty() { Ok(()) } else { new.log(Decision::Limits(context.limits.clone())) }
    })?;
    Ok(ResetResult { session_id, handoff })
}

fn note_on(session: &Session, context: &Context) -> Compaction {
    let (meter, budget) = session.measures();
    compaction::handoff(context, &meter, budget.map_or(u32::MAX.into(), |budget| budget.threshold))
}

/// Writes the notes of the sessions that continue this one again, after its message `seq` was excluded or let back in.
/// Their later summaries were built on those notes, so they are void too.
pub(super) fn rewrite_notes_after(session: &Session, seq: Seq) -> Result<()> {
    let mut waiting = vec![(session.key, seq)];
    while let Some((earlier, changed)) = waiting.pop() {
        for (later, reset_after) in session.store.continuations(earlier)? {
            if changed > reset_after {
                continue;
            }
            let note =
                session.with_other(earlier, |earlier| Ok(note_on(earlier, &earlier.context.up_to(reset_after))))?;
            session.with_other(later, |later| replace_note(later, note))?;
            // The note comes before all of that session's messages.
            waiting.push((later, 0));
        }
    }
    Ok(())
}

fn replace_note(session: &mut Session, note: Compaction) -> Result<()> {
    let before = session.context.cursor();
    let first = session.store.compaction(session.key, FIRST_AFTER_SETUP)?;
    let note = Compaction { first_kept: first.first_kept, kept: first.kept.clone(), ..note };
    session.log(Decision::Compaction(Arc::new(note)))?;
    session.reload()?;
    session.log_rewrite_since(&before, Rewriting::of(RewriteCause::Mark))
}
