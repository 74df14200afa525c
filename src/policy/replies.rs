//! What follows from the replies in an append: which prompt they answer, whether their signed reasoning still holds,
//! and what their usage teaches.

use crate::context::{BilledReply, Context, Cursor, Meter, Topic};
use crate::log::{Message, Seq, UsageReport};
use crate::message::{Kind, Part, Role};
use crate::models::{self, ModelName};
use crate::tokens::{Size, Usage};

/// The last prompt that this process assembled for a session.
#[derive(Clone, Copy)]
pub struct LastPrompt {
    pub cursor: Cursor,
    pub answered: bool,
    /// What `session.usage` has reported of its reply, which is not stored yet.
    pub usage: Option<Usage>,
}

/// What the host says about the last reply among the messages.
#[derive(Default)]
pub struct AboutReply {
    pub usage: Option<Usage>,
    /// The prompt and the model behind it, if the host named them.
    pub prompt: Option<Cursor>,
    pub model: Option<String>,
    pub aborted: bool,
    /// When the reply that opens the messages was asked for, if that was before now.
    pub asked_ms: Option<u64>,
    /// Another agent or replica made the prompts for these messages, so nothing is capped.
    pub recorded: bool,
}

/// The replies among new messages. Mostly there is one.
pub struct Replies<'a> {
    about: &'a AboutReply,
    /// Where the first reply starts, and where the last one starts and ends.
    start: Seq,
    last_start: Seq,
    end: Seq,
    /// The prompt that the first one answers, if that is known.
    prompt: Option<Cursor>,
    /// The prompt was rewritten after it was last sent.
    follows_rewrite: bool,
    first_new: Seq,
    last_signed: Option<Seq>,
}

impl<'a> Replies<'a> {
    /// Writes what is known of the replies into their messages, which have their seqs but are not stored yet.
    pub fn note(
        context: &Context,
        meter: &Meter,
        last_prompt: Option<LastPrompt>,
        messages: &mut [Message],
        about: &'a AboutReply,
    ) -> Option<Self> {
        let (first, end) = (messages.iter().position(is_reply)?, messages.iter().rposition(is_reply)?);
        let spans = context.rules().reply_spans_messages;
        let last_start = end - messages[..end].iter().rev().take_while(|message| spans && is_reply(message)).count();
        note_facts(context, meter, &mut messages[last_start..=end], about);

        let may_continue = spans && first == 0 && context.messages.last().is_some_and(|last| is_reply(last));
        let has_messages =
            |cursor: &Cursor| cursor.length > context.fixed.system_message.iter().chain(&context.fixed.opening).count();
        let assembled = last_prompt.filter(|prompt| has_messages(&prompt.cursor));
        // After a restart, only a cursor shows that a prompt was sent since the message before.
        let was_prompted = assembled.map_or(about.prompt.is_some() && !about.recorded, |prompt| !prompt.answered);
        messages[0].facts.starts_reply = may_continue && was_prompted;
        let assembled = assembled.filter(|prompt| !prompt.answered || may_continue);

        Some(Replies {
            about,
            start: messages[first].seq,
            last_start: messages[last_start].seq,
            end: messages[end].seq,
            prompt: about.prompt.or(assembled.map(|prompt| prompt.cursor)),
            follows_rewrite: context.unsent_rewrites().next().is_some(),
            first_new: messages[0].seq,
            last_signed: messages.iter().rfind(|message| message.parts().iter().any(Part::is_signed)).map(|it| it.seq),
        })
    }

    /// Whether the session's model would refuse their signatures, now that they are in the context.
    pub fn have_void_reasoning(&self, context: &Context) -> bool {
        let Some(last_signed) = self.last_signed else { return false };
        let traits = context.fixed.traits;
        let author = self.about.model.as_deref().and_then(|name| ModelName::parse(name).ok());
        let is_foreign = author.is_some_and(|author| models::traits(&author).vendor != traits.vendor);
        let follows_cap = context.edits.range((self.first_new, 0)..(last_signed, 0)).next().is_some();
        is_foreign || (traits.binds_reasoning && (follows_cap || !self.is_in_step(context)))
    }

    /// Whether the view before the first reply is exactly the request that it answers.
    fn is_in_step(&self, context: &Context) -> bool {
        self.prompt.map_or(!self.follows_rewrite, |prompt| {
            context.continues(&prompt) && prompt.length >= items_before(context, self.start) && prompt.ephemeral == 0
        })
    }

    /// The prompt that the usage is about. Another model's count says nothing about this one's.
    pub fn billed_prompt(&self, context: &Context) -> Option<Cursor> {
        let own = &context.fixed.model;
        let is_own = |name: &String| name.trim() == own.id || ModelName::parse(name).as_ref() == Ok(own);
        self.about.usage.filter(|_| self.about.model.as_ref().is_none_or(is_own))?;
        let known = if self.start == self.last_start { self.prompt } else { self.about.prompt };
        known.or_else(|| self.is_in_step(context).then(|| context.cursor_at(items_before(context, self.last_start))))
    }

    /// Judges the usage that came with the last reply.
    pub fn usage_report(&self, context: &Context, meter: &Meter, prompt: &Cursor, window: u64) -> Option<UsageReport> {
        let usage = self.about.usage?;
        let items = context.view().group_items(group_of(context, self.end));
        let portions = items.iter().filter(|item| item.role == Role::Assistant).flat_map(|item| &item.portions);
        let said = portions.filter(|portion| !matches!(portion.topic, Topic::Result(_)));
        let reply = BilledReply { last_seq: self.end, size: said.map(|portion| portion.size).sum() };
        // The agent that made a recording may have had a larger window than the one we know.
        let window = if self.about.recorded { window.max(2 * usage.prompt) } else { window };
        meter.judge(context, prompt, &reply, usage, window)
    }
}

fn is_reply(message: &Message) -> bool {
    message.role() == Role::Assistant
}

fn group_of(context: &Context, seq: Seq) -> usize {
    context.groups().partition_point(|group| group.first_seq() <= seq).saturating_sub(1)
}

/// How many messages the view has before the reply that holds `seq`.
fn items_before(context: &Context, seq: Seq) -> usize {
    context.view().group_range(group_of(context, seq)).start
}

/// Hidden reasoning was billed as what the provider says, or else as the output that the visible parts do not explain.
fn note_facts(context: &Context, meter: &Meter, reply: &mut [Message], about: &AboutReply) {
    let framing = |part: &Part| Size::of_framing(if part.is_call() { context.fixed.framing.call } else { 0 });
    let parts = reply.iter().flat_map(|message| message.parts().iter().zip(&message.tokens));
    let visible =
        parts.filter(|(part, _)| !part.is_reasoning()).map(|(part, &text)| Size::of_text(text) + framing(part));
    let visible = meter.of(visible.sum());
    let is_reference = |part: &Part| matches!(part.kind, Kind::Reference { .. });
    let has_reference = reply.iter().flat_map(Message::parts).any(is_reference);
    let hidden = |usage: Usage| {
        usage.reasoning.filter(|&tokens| tokens > 0 && !has_reference).or(usage.output.checked_sub(visible))
    };
    let mut billed = about.usage.and_then(hidden);
    for message in reply {
        message.facts.aborted = about.aborted;
        if message.parts().iter().any(|part| part.is_reasoning() || is_reference(part)) {
            message.facts.reasoning_tokens = billed.as_mut().map(std::mem::take);
        }
    }
}
