//! `session.append`: stores messages, and draws what follows from them and from their reply's usage.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::open::check_id;
use crate::api::{Addition, AppendParams, AppendResult, Error, ErrorKind, Result};
use crate::context::{Cursor, Group, Meter, Rewriting, SignedReasoning};
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::session::{Session, Written};
use crate::log::{Decision, Mark, Message, RewriteCause, Seq};
use crate::message::json::{Raw, minify};
use crate::message::{Format, Role, same_message};
use crate::policy::replies::{AboutReply, Replies};
use crate::policy::{providers_compaction, shorten};
use crate::store::SeqRange;
use crate::threads::slow_if;
use crate::tokens::Usage;

/// Counting more than this takes long enough to hold up other sessions.
pub const QUICK_BYTES: usize = 256 << 10;

impl Engine {
    pub async fn append(self: &Arc<Self>, params: AppendParams) -> Result<AppendResult> {
        let access = self.for_change(&params.session_id, params.now_ms).await;
        Ok(self.append_to(&access, params.into()).await?.0)
    }

    pub(in crate::engine) async fn append_to<'a>(
        &'a self,
        access: &'a Access,
        params: Addition,
    ) -> Result<(AppendResult, Written<'a>)> {
        slow_if(is_large(&params.messages), self.read_and_store(access, params)).await
    }

    async fn read_and_store<'a>(&'a self, access: &'a Access, params: Addition) -> Result<(AppendResult, Written<'a>)> {
        if params.messages.is_empty() {
            return Err(Error::invalid_param("messages", "must hold at least one message"));
        }
        params.key.as_deref().map_or(Ok(()), |key| check_id("key", key))?;
        let usage = read_usage(params.usage.as_ref())?;
        let prompt = params.cursor.map(|cursor| Cursor::parse(&cursor).unwrap_or(Cursor::UNKNOWN));
        let format = self.format(access).await?;
        let mut messages = read_messages(format, "messages", params.messages.into_iter().map(minify).enumerate())?;
        for message in messages.iter_mut().filter(|message| message.role() == Role::User) {
            message.facts.from_host = params.from_host == Some(true);
        }
        let aborted = params.aborted == Some(true);
        let about = AboutReply { usage, prompt, model: params.model, aborted, ..AboutReply::default() };
        let result =
            |seqs: SeqRange, duplicate| AppendResult { first_seq: *seqs.start(), last_seq: *seqs.end(), duplicate };
        self.write_and_hold(access, |session| {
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

    /// The session's format, so that messages can be read and counted before the store is locked.
    pub(super) async fn format(&self, access: &Access) -> Result<Format> {
        if let Some(cached) = &*access.slot.cached.lock().await {
            return Ok(cached.context.fixed.setup.format);
        }
        self.read(access, |session| Ok(session.context.fixed.setup.format)).await
    }
}

pub fn is_large(messages: &[Box<RawValue>]) -> bool {
    messages.iter().map(|message| message.get().len()).sum::<usize>() > QUICK_BYTES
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
        let refuse_foreign = |message: Message| message.parsed.foreign.clone().map_or(Ok(message), Err);
        Message::read(format, json, None).and_then(refuse_foreign).map_err(|problem| {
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

/// Stores messages, and logs all that follows from them: a cap, a rewrite, a usage report, the provider's compaction.
pub fn store_messages(session: &mut Session, mut messages: Vec<Message>, about: AboutReply) -> Result<SeqRange> {
    let (meter, budget) = session.measures();
    let budget = budget.ok();
    let first_seq = session.context.head.last_seq + 1;
    for (message, seq) in messages.iter_mut().zip(first_seq..) {
        (message.seq, message.time_ms) = (seq, session.now_ms);
    }
    for reply in messages.iter_mut().take_while(|message| message.role() == Role::Assistant) {
        reply.time_ms = about.asked_ms.unwrap_or(reply.time_ms);
    }
    let replies = Replies::note(session.context, &meter, *session.last_prompt, &mut messages, &about);
    let cap_threshold = budget.filter(|_| !about.recorded).map(|budget| budget.threshold);
    let changed_sent_prompt = extend_view(session, messages, &meter, cap_threshold)?;

    // This has to be asked before the rewrite is logged, which may take the reply's reasoning out of the view.
    let billed_prompt = replies.as_ref().and_then(|replies| replies.billed_prompt(session.context));
    let has_void_reasoning = replies.as_ref().is_some_and(|replies| replies.have_void_reasoning(session.context));
    if changed_sent_prompt || has_void_reasoning {
        let cause = if changed_sent_prompt { RewriteCause::LateResult } else { RewriteCause::StaleReply };
        let reasoning = if has_void_reasoning { SignedReasoning::Drop } else { SignedReasoning::DropIfBound };
        session.log_rewrite(Rewriting::of(cause).with(reasoning))?;
    }
    if let Some(replies) = replies {
        let window = budget.map_or(u64::MAX, |budget| budget.window);
        if let Some(report) =
            billed_prompt.and_then(|prompt| replies.usage_report(session.context, &meter, &prompt, window))
        {
            session.log(Decision::Usage(report))?;
        }
        session.last_prompt.iter_mut().for_each(|prompt| prompt.answered = true);
    }
    if let Some(compaction) =
        budget.and_then(|budget| providers_compaction(session.context, &meter, &budget, first_seq))
    {
        // The provider's own compaction leaves the reasoning after it valid.
        session.log_compaction(compaction, Rewriting::of(RewriteCause::Compaction).with(SignedReasoning::Keep))?;
    }
    Ok(first_seq..=session.context.head.last_seq)
}

/// Adds the messages to the store and the view. Returns whether that changed a prompt that was already sent, as a late
/// result does.
fn extend_view(
    session: &mut Session,
    messages: Vec<Message>,
    meter: &Meter,
    cap_threshold: Option<u64>,
) -> Result<bool> {
    let sent = session.last_prompt.map(|prompt| prompt.cursor).filter(|cursor| session.context.starts_with(cursor));
    let previous_reply = session.context.groups().iter().rposition(|group| group.role() == Role::Assistant);
    for message in &messages {
        session.store.insert_message(session.key, message)?;
    }
    let cap_threshold = cap_threshold.filter(|&threshold| shorten::may_need_cap(&messages, meter, threshold));
    let first_changed = session.context.extend(messages.into_iter().map(Arc::new));
    pin_new_members(session, first_changed)?;
    if let Some(cap) =
        cap_threshold.and_then(|threshold| shorten::cap(session.context, meter, threshold, first_changed))
    {
        session.log(cap)?;
    }
    Ok(sent.is_some_and(|sent| !session.context.starts_with(&sent))
        || previous_reply.is_some_and(|reply| first_changed < reply))
}

/// A result of a pinned call is pinned with it.
fn pin_new_members(session: &mut Session, first_changed: usize) -> Result<()> {
    let context = &session.context;
    let members =
        context.groups().iter().skip(first_changed).filter(|group| context.is_pinned(group)).flat_map(Group::messages);
    let seqs: Vec<Seq> = members.map(|message| message.seq).filter(|seq| !context.pinned.contains(seq)).collect();
    if seqs.is_empty() { Ok(()) } else { session.log(Decision::Mark { seqs, mark: Mark::Pinned }) }
}
