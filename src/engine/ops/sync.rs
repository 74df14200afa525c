//! `session.sync`: brings the log in line with a host's own list of messages.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::append::{is_large, read_messages, read_usage, store_messages};
use super::edit;
use super::open::ensure_setup;
use crate::api::{AssembleParams, AssembleResult, HostsList, Result, SyncParams, SyncResult};
use crate::context::Landmark;
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::matching::{follow, is_opening, longest_known};
use crate::engine::session::Session;
use crate::log::{Seq, Setup};
use crate::message::json::{Raw, minify, reparse};
use crate::message::{prefix_hashes, same_message};
use crate::policy::replies::AboutReply;
use crate::store::Status;
use crate::threads::slow_if;
use crate::tokens::Usage;

/// A host's list, ready to be compared.
struct List {
    messages: Vec<Raw>,
    usage: Option<Usage>,
    is_large: bool,
}

/// What the log already has of a list.
struct CommonStart {
    end: Landmark,
    /// The list's opening system messages, if they are not the log's.
    opening: Option<Vec<Value>>,
}

impl List {
    fn read(HostsList { messages, usage }: HostsList) -> Result<List> {
        let (usage, is_large) = (read_usage(usage.as_ref())?, is_large(&messages));
        Ok(List { messages: messages.into_iter().map(minify).collect(), usage, is_large })
    }
}

impl Engine {
    pub async fn sync(self: &Arc<Self>, params: SyncParams) -> Result<SyncResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        let list = List::read(HostsList { messages: params.messages, usage: params.usage })?;
        Ok(slow_if(list.is_large, self.sync_to(&access, &list)).await?.0)
    }

    /// Syncs and assembles as one step. Both are done again if another process has changed the history in between.
    pub(super) async fn assemble_list(
        self: &Arc<Self>,
        access: &mut Access,
        list: HostsList,
        params: &AssembleParams,
        deadline: Option<Instant>,
    ) -> Result<AssembleResult> {
        let list = List::read(list)?;
        loop {
            let (synced, length) = slow_if(list.is_large, self.sync_to(access, &list)).await?;
            let result = self.assemble_for(access, params, deadline).await?;
            let is_undisturbed = |session: &mut Session| {
                // A prompt that is still the log's own messages is recognised without any help.
                if session.context.summary.is_some() || !session.context.edits.is_empty() {
                    session.remember_output(&owner_of_prefixes(session))?;
                }
                Ok(session.context.head.last_seq == synced.last_seq && log_length(session)? == length)
            };
            if self.write(access, is_undisturbed).await? {
                return Ok(AssembleResult { synced: Some(synced), ..result });
            }
        }
    }

    /// Also returns the log's length afterwards.
    async fn sync_to(&self, access: &Access, list: &List) -> Result<(SyncResult, u64)> {
        // The slow steps, comparing and counting, run without the write lock, and again only if another process wrote.
        loop {
            let compare = |session: &mut Session| {
                Ok((session.context.head, session.context.fixed.setup.format, common_start(session, &list.messages)?))
            };
            let (head, format, CommonStart { end, opening }) = self.read(access, compare).await?;
            let new = read_messages(format, "messages", list.messages.iter().cloned().enumerate().skip(end.length))?;
            let store = |session: &mut Session| {
                if session.context.head != head {
                    return Ok(None);
                }
                let marks = session.marks_after(end.seq)?;
                let (rewound, appended) = (edit::rewind(session, end.seq)?, new.len() as u64);
                if appended > 0 {
                    store_messages(session, new, AboutReply { usage: list.usage, ..AboutReply::default() })?;
                    session.restore_marks(marks, head.last_seq + 1)?;
                }
                if opening != session.context.fixed.setup.opening {
                    ensure_setup(session, Setup { opening, ..session.context.fixed.setup.clone() })?;
                }
                let last_seq = session.context.head.last_seq;
                Ok(Some((SyncResult { matched: end.length as u64, rewound, appended, last_seq }, log_length(session)?)))
            };
            if let Some(synced) = self.write(access, store).await? {
                return Ok(synced);
            }
        }
    }
}

/// How many messages have not been rewound.
fn log_length(session: &Session) -> Result<u64> {
    session.store.count_after(session.key, 0)
}

fn owner_of_prefixes(session: &Session) -> String {
    format!("session {}", session.name)
}

fn common_start(session: &Session, theirs: &[Raw]) -> Result<CommonStart> {
    let (store, key, fixed) = (session.store, session.key, &session.context.fixed);
    let theirs: Vec<&RawValue> = theirs.iter().map(|message| &**message).collect();
    let (their_opening, history) =
        theirs.split_at(theirs.iter().take_while(|message| is_opening(fixed.setup.format, message)).count());
    let (stored_opening, opening_end) = stored_opening(session)?;

    let mut end = follow(store, key, history, Landmark { length: 0, seq: opening_end })?;
    if store.count_after(key, end.seq)? > 0
        && let Some(known) = end_of_own_output(session, history)?.filter(|known| known.seq > end.seq)
    {
        // Our prompt may hide the log's last messages. A list is taken for originals if they explain as much of it, so
        // that a hidden message which the host has removed is rewound, and cannot come back.
        let as_output = follow(store, key, history, known)?;
        if as_output.length > end.length {
            end = as_output;
        }
    }
    // A list that shares no history with the log is a new start, whose system messages are stored like any others.
    if end.length == 0 {
        return Ok(CommonStart { end: follow(store, key, &theirs, Landmark::default())?, opening: None });
    }
    let is_ours = |message: &RawValue| fixed.system_message.as_ref().is_some_and(|ours| same_message(message, ours));
    let hosts_own = match their_opening {
        [first, rest @ ..] if is_ours(first) && rest.len() >= stored_opening.len() => rest,
        all => all,
    };
    let is_as_stored = hosts_own.len() == stored_opening.len()
        && hosts_own.iter().zip(&stored_opening).all(|(theirs, stored)| same_message(theirs, stored));
    Ok(CommonStart {
        end: Landmark { length: their_opening.len() + end.length, seq: end.seq },
        opening: (!is_as_stored).then(|| hosts_own.iter().map(|message| reparse(message)).collect()),
    })
}

/// The system messages that open the log, and the seq of the last of them.
fn stored_opening(session: &Session) -> Result<(Vec<Raw>, Seq)> {
    let (mut opening, mut end) = (Vec::new(), 0);
    session.store.scan(session.key, 1..=Seq::MAX, |stored| {
        if stored.status == Status::Rewound {
            return Ok(true);
        }
        let is_part_of_it = is_opening(session.context.fixed.setup.format, &stored.json);
        if is_part_of_it {
            end = stored.seq;
            opening.push(stored.json);
        }
        Ok(is_part_of_it)
    })?;
    Ok((opening, end))
}

/// How far a list is a prompt of ours: the present one, or one that was handed out earlier.
fn end_of_own_output(session: &Session, history: &[&RawValue]) -> Result<Option<Landmark>> {
    let owner = owner_of_prefixes(session);
    let prefixes = prefix_hashes(&owner, &session.engine.content_hashes.of(history.iter().copied()));
    let is_in_list = |(hash, landmark): &(u128, Landmark)| prefixes.get(landmark.length - 1) == Some(hash);
    let present = session.output_landmarks(&owner).into_iter().rfind(is_in_list).map(|(_, landmark)| landmark);
    let earlier = longest_known(session.store, &prefixes, None)?.filter(|(_, holder)| holder.key == session.key);
    let earlier = earlier.map(|(length, holder)| Landmark { length, seq: holder.seq });
    Ok(present.into_iter().chain(earlier).max_by_key(|landmark| landmark.length))
}
