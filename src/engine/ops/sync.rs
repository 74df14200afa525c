//! `session.sync`: brings the log in line with a host's own list of messages.

use std::sync::Arc;

use super::append::{is_large, read_messages, read_usage, store_messages};
use super::edit;
use crate::api::{Result, SyncParams, SyncResult};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::log::Seq;
use crate::message::json::{Raw, minify};
use crate::message::same_message;
use crate::policy::replies::AboutReply;
use crate::store::Status;
use crate::threads::slow_if;

impl Engine {
    pub async fn sync(self: &Arc<Self>, params: SyncParams) -> Result<SyncResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        slow_if(is_large(&params.messages), self.sync_to(&access, params)).await
    }

    async fn sync_to(&self, access: &Access, params: SyncParams) -> Result<SyncResult> {
        let usage = read_usage(params.usage.as_ref())?;
        let theirs: Vec<Raw> = params.messages.into_iter().map(minify).collect();
        // The slow steps, comparing and counting, run without the write lock, and again only if another process wrote.
        loop {
            let (head, format, (matched, last_match)) = self
                .read(access, |session| {
                    Ok((session.context.head, session.context.fixed.setup.format, common_start(session, &theirs)?))
                })
                .await?;
            let new = read_messages(format, "messages", theirs.iter().cloned().enumerate().skip(matched))?;
            let synced = self
                .write(access, |session| {
                    if session.context.head != head {
                        return Ok(None);
                    }
                    let (rewound, appended) = (edit::rewind(session, last_match)?, new.len() as u64);
                    if appended > 0 {
                        store_messages(session, new, AboutReply { usage, ..AboutReply::default() })?;
                    }
                    Ok(Some(SyncResult {
                        matched: matched as u64,
                        rewound,
                        appended,
                        last_seq: session.context.head.last_seq,
                    }))
                })
                .await?;
            if let Some(result) = synced {
                return Ok(result);
            }
        }
    }
}

/// How many of the host's messages are stored already, and the seq of the last of them.
fn common_start(session: &Session, theirs: &[Raw]) -> Result<(usize, Seq)> {
    let (mut matched, mut last_match) = (0, 0);
    session.store.scan(session.key, 1..=Seq::MAX, |stored| {
        let is_rewound = stored.status == Status::Rewound;
        let is_same = !is_rewound && theirs.get(matched).is_some_and(|message| same_message(message, &stored.json));
        if is_same {
            (matched, last_match) = (matched + 1, stored.seq);
        }
        Ok(is_same || is_rewound)
    })?;
    Ok((matched, last_match))
}
