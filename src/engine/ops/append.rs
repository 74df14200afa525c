//! `session.append`: stores messages, and draws what follows from them and from their reply's usage.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::open::check_id;
use crate::api::{AppendParams, AppendResult, Error, ErrorKind, Result};
use crate::context::{Cursor, Group};
use crate::engine::cache::Access;
use crate::engine::replies::AboutReply;
use crate::engine::replies::Replies;
use crate::engine::session::Session;
use crate::engine::{Engine, commit, step_aside};
use crate::log::{Decision, Mark, Message, RewriteCause, Seq};
use crate::message::json::{Raw, minify};
use crate::message::{Format, Role, same_message};
use crate::policy::shorten;
use crate::store::SeqRange;
use crate::tokens::Usage;

/// Counting more than this takes long enough to hold up other sessions.
const QUICK_BYTES: usize = 256 << 10;

impl Engine {
    pub async fn append(self: &Arc<Self>, params: AppendParams) -> Result<AppendResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        if params.messages.is_empty() {
            return Err(Error::invalid_param("messages", "must hold at least one message"));
        }
        params.key.as_deref().map_or(Ok(()), |key| check_id("key", key))?;
        let usage = read_usage(params.usage.as_ref())?;
        // A cursor that makes no sense names no prompt that we know to stand.
        let prompt = params
            .cursor
            .map(|cursor| Cursor::parse(&cursor).unwrap_or(Cursor { length: usize::MAX, ..Cursor::default() }));
        step_aside_if_large(&params.messages).await;
        let format = self.format(&access)?;
        let messages = read_messages(format, "messages", params.messages.into_iter().map(minify).enumerate())?;
        let aborted = params.aborted == Some(true);
        let about = AboutReply { usage, prompt, model: params.model, aborted, recorded: false };
        let result =
            |seqs: SeqRange, duplicate| AppendResult { first_seq: *seqs.start(), last_seq: *seqs.end(), duplicate };
        self.write_in_turn(&access, |session| {
            if let Some(key) = &params.key
                && let Some(seqs) = session.store.keyed_append(session.key, key)?
            {
                return check_same(session, key, &seqs, &messages).map(|()| result(seqs, true));
            }
            let last_seq = session.context.head.last_seq;
            let is_unexpected = params.expect_last_seq.is_some_and(|expected| expected != last_seq);
            if is_unexpected || session.context.fixed.setup.format != format {
                return Err(has_changed(last_seq));
            }
            let seqs = store_messages(session, messages, about)?;
            params.key.as_deref().map_or(Ok(()), |key| session.store.insert_keyed_append(session.key, key, &seqs))?;
            Ok(result(seqs, false))
        })
        .await
    }

    /// Lets messages be read and counted before the store is locked.
    pub(in crate::engine) fn format(&self, access: &Access) -> Result<Format> {
        let cached = access.slot.cached.lock().as_ref().map(|cached| cached.context.fixed.setup.format);
        cached.map_or_else(|| self.read(access, |session| Ok(session.context.fixed.setup.format)), Ok)
    }
}

pub async fn step_aside_if_large(messages: &[Box<RawValue>]) {
    if messages.iter().map(|message| message.get().len()).sum::<usize>() > QUICK_BYTES {
        step_aside().await;
    }
}

/// Usage in a shape that we do not know is ignored, since the message matters more than its count.
pub fn read_usage(usage: Option<&Value>) -> Result<Option<Usage>> {
    match usage {
        Some(usage) if !usage.is_object() => Err(Error::invalid_param("usage", "must be the provider's usage object")),
        _ => Ok(usage.and_then(Usage::read)),
    }
}

/// Reads and counts messages, each with its index in the param `name`.
pub fn read_messages(format: Format, name: &str, messages: impl Iterator<Item = (usize, Raw)>) -> Result<Vec<Message>> {
    let read = |(index, json)| {
        Message::read(format, json, None).map_err(|problem| {
            let (kind, message) = match problem.starts_with("recursion limit") {
                true => (ErrorKind::TooLarge, format!("{name}[{index}] is nested more than 127 levels deep.")),
                false => (
                    ErrorKind::InvalidMessage,
                    format!("{name}[{index}] is not a message of the format {format}: {problem}."),
                ),
            };
            Error::new(kind, message + " Nothing was stored.").with("index", index)
        })
    };
    messages.map(read).collect()
}

fn has_changed(last_seq: Seq) -> Error {
    let advice = "Read what is new with history.get, then try again";
    Error::new(ErrorKind::Conflict, format!("The session has changed: its last seq is {last_seq}. {advice}."))
        .with("lastSeq", last_seq)
}

fn check_same(session: &Session, key: &str, seqs: &SeqRange, messages: &[Message]) -> Result<()> {
    let (mut sent, mut same) = (messages.iter(), true);
    session.store.scan(session.key, seqs.clone(), |stored| {
        same = sent.next().is_some_and(|message| same_message(&message.json, &stored.json));
        Ok(same)
    })?;
    if same && sent.next().is_none() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Conflict,
        format!("The key {key:?} was already used for other messages. Give each append its own key."),
    ))
}

pub fn store_messages(session: &mut Session, mut messages: Vec<Message>, about: AboutReply) -> Result<SeqRange> {
    let (meter, budget) = session.measures()?;
    let (budget, first_seq) = (budget.ok(), session.context.head.last_seq + 1);
    for (message, seq) in messages.iter_mut().zip(first_seq..) {
        (message.seq, message.time_ms) = (seq, session.now_ms);
    }
    let replies = Replies::note(session, &meter, &mut messages, &about);
    let shown = session.last_prompt.map(|prompt| prompt.cursor).filter(|cursor| session.context.starts_with(cursor));
    let previous_reply = session.context.groups().iter().rposition(|group| group.role() == Role::Assistant);

    messages.iter().try_for_each(|message| session.store.insert_message(session.key, message))?;
    let first_changed = session.context.extend(messages.into_iter().map(Arc::new));
    pin_new_members(session, first_changed)?;
    let threshold = budget.filter(|_| !about.recorded).map(|budget| budget.threshold);
    if let Some(cap) = threshold.and_then(|threshold| shorten::cap(session.context, &meter, threshold, first_changed)) {
        session.log(cap)?;
    }

    let context = &*session.context;
    let is_late = shown.is_some_and(|shown| !context.starts_with(&shown))
        || previous_reply.is_some_and(|reply| first_changed < reply);
    let is_stale = replies.as_ref().is_some_and(|replies| replies.have_void_reasoning(context));
    let billed_prompt = replies.as_ref().and_then(|replies| replies.billed_prompt(context));
    if is_late || is_stale {
        let cause = if is_late { RewriteCause::LateResult } else { RewriteCause::StaleReply };
        session.log(context.rewrite(cause, false, is_stale || context.fixed.traits.binds_reasoning))?;
    }
    if let Some(replies) = replies {
        let window = budget.map_or(u64::MAX, |budget| budget.window);
        billed_prompt.map_or(Ok(()), |prompt| replies.take_report(session, &meter, &prompt, window))?;
        session.last_prompt.iter_mut().for_each(|prompt| prompt.answered = true);
    }
    commit::follow_providers_compaction(session, first_seq)?;
    Ok(first_seq..=session.context.head.last_seq)
}

/// A result of a pinned call is pinned with it.
fn pin_new_members(session: &mut Session, first_changed: usize) -> Result<()> {
    let context = &session.context;
    let members =
        context.groups().iter().skip(first_changed).filter(|group| context.is_pinned(group)).flat_map(Group::messages);
    let seqs: Vec<Seq> = members.map(|message| message.seq).filter(|seq| !context.pinned.contains(seq)).collect();
    if seqs.is_empty() { Ok(()) } else { session.log(Decision::Mark { seqs, mark: Mark::Pinned }) }
}
