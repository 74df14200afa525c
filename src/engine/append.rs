//! `session.append`: stores messages, and draws what follows from them and from their reply's usage.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::open::check_id;
use super::session::Session;
use super::slots::Access;
use super::{Engine, room, step_aside};
use crate::api::{AppendParams, AppendResult, Error, ErrorKind, Result};
use crate::context::{Cursor, Group, Meter, Reply, Topic, shorten};
use crate::log::{Decision, Mark, Message, RewriteCause, Seq};
use crate::message::json::{Raw, minify};
use crate::message::{Format, Kind, Part, Role, Seal, same_message};
use crate::store::Receipt;
use crate::tokens::{Size, Usage};

/// Counting more than this takes long enough to hold up other sessions.
const QUICK_BYTES: usize = 256 << 10;

/// What the host says about the last reply among the messages.
#[derive(Default)]
pub(super) struct AboutReply {
    pub usage: Option<Usage>,
    /// The prompt behind it, if the host named one.
    pub prompt: Option<Cursor>,
    pub aborted: bool,
    /// It is from another agent's log: nothing is capped, and its usage holds for this session alone.
    pub recorded: bool,
}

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
        self.write(&access, |session| {
            let result = |receipt: Receipt, duplicate| AppendResult { first_seq: *receipt.start(), last_seq: *receipt.end(), duplicate };
            if let Some(key) = &params.key
                && let Some(receipt) = session.store.receipt(session.key, key)?
            {
                return check_same(session, key, &receipt, &messages).map(|()| result(receipt, true));
            }
            let (setup, last_seq) = (&session.context.fixed.setup, session.context.head.last_seq);
            if params.expect_last_seq.is_some_and(|expected| expected != last_seq) || setup.format != format {
                let message = format!("The session has changed: its last seq is {last_seq}. Read what is new with history.get, then try again.");
                return Err(Error::new(ErrorKind::Conflict, message).with("lastSeq", last_seq));
            }
            // Another model's count says nothing about this one's.
            let usage = usage.filter(|_| params.model.as_ref().is_none_or(|model| [&setup.model, &session.context.fixed.model.id].contains(&model)));
            let receipt = store_messages(session, messages, AboutReply { usage, prompt, aborted: params.aborted == Some(true), recorded: false })?;
            params.key.as_deref().map_or(Ok(()), |key| session.store.insert_receipt(session.key, key, &receipt))?;
            Ok(result(receipt, false))
        })
    }

    /// Lets messages be read and counted before the store is locked.
    pub(super) fn format(&self, access: &Access) -> Result<Format> {
        let cached = access.slot.cached.lock().as_ref().map(|cached| cached.context.fixed.setup.format);
        cached.map_or_else(|| self.read(access, |session| Ok(session.context.fixed.setup.format)), Ok)
    }
}

pub(super) async fn step_aside_if_large(messages: &[Box<RawValue>]) {
    if messages.iter().map(|message| message.get().len()).sum::<usize>() > QUICK_BYTES {
        step_aside().await;
    }
}

/// Usage in a shape that we do not know is ignored, since the message matters more than its count.
pub(super) fn read_usage(usage: Option<&Value>) -> Result<Option<Usage>> {
    match usage {
        Some(usage) if !usage.is_object() => Err(Error::invalid_param("usage", "must be the provider's usage object")),
        _ => Ok(usage.and_then(Usage::read)),
    }
}

/// Reads and counts messages, each with its index in the param `name`.
pub(super) fn read_messages(
    format: Format,
    name: &str,
    messages: impl Iterator<Item = (usize, Raw)>,
) -> Result<Vec<Message>> {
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

fn check_same(session: &Session, key: &str, receipt: &Receipt, messages: &[Message]) -> Result<()> {
    let (mut sent, mut same) = (messages.iter(), true);
    session.store.scan(session.key, receipt.clone(), |stored| {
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

pub(super) fn store_messages(session: &mut Session, mut messages: Vec<Message>, about: AboutReply) -> Result<Receipt> {
    let (meter, budget) = session.measures()?;
    let first_seq = session.context.head.last_seq + 1;
    for (message, seq) in messages.iter_mut().zip(first_seq..) {
        (message.seq, message.time_ms) = (seq, session.now_ms);
    }
    let is_reply = |message: &Message| message.role() == Role::Assistant;
    let first_reply = messages.iter().find(|message| is_reply(message)).map(|message| message.seq);
    let last_reply = last_reply(session, &messages);
    let reply_seqs = first_seq + last_reply.start as u64..first_seq + last_reply.end as u64;
    let assembled = assembled_prompt(session, &mut messages[0]);
    note_facts(session, &meter, &mut messages[last_reply], &about);
    let is_signed =
        messages.iter().flat_map(Message::parts).any(|part| matches!(part.kind, Kind::Reasoning(Seal::Signed(_))));
    let unsent_rewrite = session.context.unsent_rewrites().next().is_some();

    let shown = session.last_prompt.map(|prompt| prompt.cursor).filter(|cursor| session.context.starts_with(cursor));
    let previous_reply = session.context.groups().iter().rposition(|group| group.role() == Role::Assistant);
    messages.iter().try_for_each(|message| session.store.insert_message(session.key, message))?;
    let first_changed = session.context.extend(messages.into_iter().map(Arc::new));
    let receipt = first_seq..=session.context.head.last_seq;
    pin_new_members(session, first_changed)?;
    if let Some(cap) = budget
        .as_ref()
        .ok()
        .filter(|_| !about.recorded)
        .and_then(|budget| shorten::cap(session.context, &meter, budget.threshold, first_changed))
    {
        session.log(cap)?;
    }

    let context = &session.context;
    let view_before = |seq: Seq| context.cursor_at(context.view().group_range(group_of(context.groups(), seq)).start);
    let is_only_reply = first_reply == Some(reply_seqs.start);
    let prompt = about.prompt.or(assembled);
    // A reply is in step if the view before it is exactly the request that it answers.
    let in_step = first_reply.is_none_or(|seq| {
        prompt.map_or(!unsent_rewrite, |prompt| {
            context.continues(&prompt) && prompt.length >= view_before(seq).length && prompt.ephemeral == 0
        })
    });
    let is_late = shown.is_some_and(|shown| !context.starts_with(&shown))
        || previous_reply.is_some_and(|reply| first_changed < reply);
    let billed_prompt = match prompt.filter(|_| is_only_reply || about.prompt.is_some()) {
        None if in_step && !reply_seqs.is_empty() => Some(view_before(reply_seqs.start)),
        named => named.filter(|_| !reply_seqs.is_empty()),
    };
    let binds = context.fixed.traits.binds_reasoning;
    if is_late || (!in_step && is_signed && binds) {
        session.log(context.rewrite(
            if is_late { RewriteCause::LateResult } else { RewriteCause::StaleReply },
            false,
            binds,
        ))?;
    }
    if let (Some(usage), Some(prompt)) = (about.usage, billed_prompt) {
        take_report(
            session,
            &meter,
            usage,
            &prompt,
            reply_seqs.end - 1,
            budget.map_or(u64::MAX, |budget| budget.window),
            about.recorded,
        )?;
    }
    if let Some(prompt) = session.last_prompt.as_mut() {
        prompt.answered |= first_reply.is_some();
    }
    room::follow_providers_compaction(session, first_seq)?;
    Ok(receipt)
}

/// The indexes of the last reply's messages.
fn last_reply(session: &Session, messages: &[Message]) -> Range<usize> {
    let Some(last) = messages.iter().rposition(|message| message.role() == Role::Assistant) else { return 0..0 };
    let earlier = messages[..last].iter().rev().take_while(|message| message.role() == Role::Assistant).count();
    if session.context.rules().reply_spans_messages { last - earlier..last + 1 } else { last..last + 1 }
}

fn group_of(groups: &[Group], seq: Seq) -> usize {
    groups.partition_point(|group| group.first_seq() <= seq).saturating_sub(1)
}

/// The last assembled prompt, if the messages that start with `first` can be the answer to it.
fn assembled_prompt(session: &Session, first: &mut Message) -> Option<Cursor> {
    let prompt = session
        .last_prompt
        .filter(|prompt| prompt.cursor.length > usize::from(session.context.fixed.system_message.is_some()))?;
    let previous = session
        .context
        .messages
        .last()
        .filter(|previous| previous.role() == Role::Assistant && first.role() == Role::Assistant);
    let spans = session.context.rules().reply_spans_messages;
    first.facts.starts_reply =
        spans && !prompt.answered && previous.is_some_and(|previous| !previous.parts().iter().all(Part::is_reasoning));
    (!prompt.answered || (spans && previous.is_some())).then_some(prompt.cursor)
}

fn note_facts(session: &Session, meter: &Meter, reply: &mut [Message], about: &AboutReply) {
    let call_framing = session.context.fixed.framing.call;
    let parts = reply
        .iter()
        .flat_map(|message| message.parts().iter().zip(&message.tokens))
        .filter(|(part, _)| !part.is_reasoning());
    let visible = meter.of(parts
        .map(|(part, &text)| Size::of_text(text) + Size::of_framing(if part.is_call() { call_framing } else { 0 }))
        .sum());
    let mut billed = about
        .usage
        .and_then(|usage| usage.reasoning.filter(|&tokens| tokens > 0).or(usage.output.checked_sub(visible)));
    for message in reply {
        message.facts.aborted = about.aborted;
        if message.parts().iter().any(Part::is_reasoning) {
            message.facts.reasoning_tokens = billed.as_mut().map(std::mem::take);
        }
    }
}

/// A result of a pinned call is pinned with it.
fn pin_new_members(session: &mut Session, first_changed: usize) -> Result<()> {
    let context = &session.context;
    let members =
        context.groups().iter().skip(first_changed).filter(|group| context.is_pinned(group)).flat_map(Group::messages);
    let seqs: Vec<Seq> = members.map(|message| message.seq).filter(|seq| !context.pinned.contains(seq)).collect();
    if seqs.is_empty() { Ok(()) } else { session.log(Decision::Mark { seqs, mark: Mark::Pinned }) }
}

fn take_report(
    session: &mut Session,
    meter: &Meter,
    usage: Usage,
    prompt: &Cursor,
    last_seq: Seq,
    window: u64,
    recorded: bool,
) -> Result<()> {
    let (context, model) = (&session.context, &session.context.fixed.setup.model);
    let portions = context
        .view()
        .group_items(group_of(context.groups(), last_seq))
        .iter()
        .filter(|item| item.role == Role::Assistant)
        .flat_map(|item| &item.portions);
    let size = portions.filter(|portion| !matches!(portion.topic, Topic::Result(_))).map(|portion| portion.size).sum();
    let known = session.store.knowledge(model, session.now_ms)?.fit;
    let mut fit = known;
    // The recording agent may have had a larger window.
    let window = if recorded { window.max(2 * usage.prompt) } else { window };
    let Some(report) = meter.judge(context, prompt, &Reply { last_seq, size }, usage, window, &mut fit) else {
        return Ok(());
    };
    if fit != known && !recorded {
        session.store.save_fit(model, &fit)?;
    }
    session.log(Decision::Usage(report))
}
