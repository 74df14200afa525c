//! `session.reset`: goes on in a new session, with the same settings and a handoff note.

use std::sync::Arc;

use super::open::{create_session, new_session_id};
use crate::api::{ResetParams, ResetResult, Result};
use crate::compaction;
use crate::engine::Engine;
use crate::log::{Compaction, Decision, Logged, Message, Seq, Setup};
use crate::message::Role;

impl Engine {
    pub async fn reset(self: &Arc<Self>, params: ResetParams) -> Result<ResetResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        self.write(&access, |session| {
            let (context, store, time_ms) = (&*session.context, session.store, session.now_ms);
            let session_id = new_session_id();
            let hands_off =
                params.handoff != Some(false) && (context.summary.is_some() || !context.messages.is_empty());
            let setup = Setup { parent: hands_off.then(|| params.session_id.clone()), ..context.fixed.setup.clone() };
            let key = create_session(store, Some(&session_id), setup, time_ms)?;
            // Where the system prompt is a message, it is part of the settings all the same.
            let mut kept: Vec<Seq> = Vec::new();
            for message in context.messages.iter().take_while(|message| message.role() == Role::System) {
                kept.push(kept.len() as Seq + 1);
                store.insert_message(key, &Message { seq: kept.len() as Seq, time_ms, ..Message::clone(message) })?;
            }
            if !hands_off {
                return Ok(ResetResult { session_id, handoff: None });
            }
            let (meter, budget) = session.measures()?;
            let after_seq = kept.len() as Seq;
            let note = Compaction {
                first_kept: after_seq + 1,
                kept,
                ..compaction::handoff(context, &meter, budget.map_or(u32::MAX.into(), |budget| budget.threshold))
            };
            let handoff = Some(note.summary.clone());
            store.insert_decision(
                key,
                &Logged { no: 2, after_seq, time_ms, decision: Decision::Compaction(Arc::new(note)) },
            )?;
            Ok(ResetResult { session_id, handoff })
        })
        .await
    }
}
