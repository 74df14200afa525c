//! Asks the conversation's own model for its summary as one more turn, on the prompt that its provider has cached.
//!
//! A provider bills a cached prompt at a fraction of its price, but only if the request starts with exactly the same
//! tools, system prompt, settings and messages. So nothing here changes those, and every doubt leads to the plain
//! transcript instead.

use std::sync::Arc;

use serde_json::Value;

use super::call::Sizes;
use super::{Summarizer, SummaryInput, prompts};
use crate::compaction::Plan;
use crate::context::request::Options;
use crate::context::{Breakpoints, Context, Cursor, Ending, Group, Item};
use crate::log::{Message, Seq};
use crate::message::json::{reparse, to_raw};
use crate::message::{Kind, Role, Seal, strip_cache_markers};
use crate::models::{self, Limits, Vendor};
use crate::policy::Target;
use crate::policy::replies::LastPrompt;
use crate::provider::{Conversation, Fields, Prompt, Purpose, can_answer_in_prose, output_allowance};

/// What a cached token costs, as a share of the full price, where the catalogue does not say.
const USUAL_CACHE_PRICE: f64 = 0.1;

/// The request for a summary, ready to send.
pub struct CachedTurn {
    pub prompt: Prompt,
    /// The last message in it. This is usually in the tail, past what the summary covers.
    pub last_read: Seq,
}

/// All that decides whether a summary can be asked for as one more turn.
pub struct Occasion<'a> {
    pub context: &'a Context,
    pub target: &'a Target,
    pub plan: &'a Plan,
    pub summarizer: &'a Summarizer,
    pub limits: Limits,
    pub last_prompt: Option<LastPrompt>,
    /// The session's requests carry a cache marker at the end of their messages, be it ours or the host's.
    pub messages_are_marked: bool,
    pub now_ms: u64,
}

impl Occasion<'_> {
    /// The request, unless the cache is unlikely to hold its start, it does not fit, or `input` is cheaper to send.
    pub fn cached_turn(&self, input: &SummaryInput) -> Option<CachedTurn> {
        let Occasion { context, plan, limits, .. } = *self;
        let (fixed, meter) = (&context.fixed, &self.target.meter);
        let reply = context.groups().iter().rposition(|group| group.role() == Role::Assistant)?;
        if !self.is_possible() || !self.is_cached_up_to(reply) {
            return None;
        }
        let cached = self.before_group(reply)?;
        let read = if plan.cut > reply { self.before_group(plan.cut)? } else { cached.clone() };
        if self.summarizer.lent_fields.is_none() && !self.knows_the_hosts_request(&read) {
            return None;
        }

        let sizes = Sizes::new(&fixed.model, limits, input.most_tokens, "")?;
        let instruction = prompts::turn(&input.settings, input.focus.as_deref(), sizes.answer);
        let instruction = Message::read(fixed.setup.format, to_raw(&fixed.dialect().user_message(&instruction)), None);
        let ending = read.ending(&[Arc::new(instruction.ok()?)]);
        let cached_tokens = meter.unseen + meter.of(cached.size());
        let tokens = meter.unseen + meter.of(read.size() + ending.items.iter().map(Item::size).sum());
        // The host's own allowance is large enough for the thinking that its request asks for.
        let hosts_allowance = self.summarizer.lent_fields.as_ref().and_then(output_allowance);
        let max_tokens = sizes.max_tokens.max(hosts_allowance.unwrap_or(0));
        let fits = tokens <= limits.input && tokens.saturating_add(max_tokens) <= limits.total;
        if ending.leaves_out_ephemeral || !fits || !self.is_cheaper(cached_tokens, tokens, input) {
            return None;
        }
        let prompt = Prompt {
            purpose: Purpose::Summary,
            system: String::new(),
            text: String::new(),
            max_tokens,
            window: limits.total,
            conversation: Some(Arc::new(self.conversation(&cached, &read, &ending)?)),
        };
        let last_read = read.messages.last()?.seq.max(input.coverage.last_read);
        Some(CachedTurn { prompt, last_read })
    }

    fn is_possible(&self) -> bool {
        let Occasion { context, summarizer, .. } = *self;
        let fixed = &context.fixed;
        // The prompt holds the last narrative, but nothing of what a digest has removed since.
        let narrative = context.compaction().and_then(|compaction| compaction.narrative.as_ref());
        let has_backlog = narrative.map_or(1, |narrative| narrative.through + 1) < context.first_kept();
        // Claude caches nothing without a marker.
        let is_never_cached = fixed.traits.vendor == Vendor::Anthropic && !self.messages_are_marked;
        summarizer.model == fixed.model
            && summarizer.client.speaks(fixed.setup.format)
            && !has_backlog
            && !is_never_cached
            // The provider might replace the conversation with a summary of its own before the model has read it.
            && !fixed.server_compacts()
            // If this way of asking was the cause of the last failure, it must not be paid for again.
            && context.since_compaction.failures.is_empty()
    }

    /// Whether the view before the group `reply` was sent to this model a short while ago, and has not changed since.
    fn is_cached_up_to(&self, reply: usize) -> bool {
        let context = self.context;
        let reply_seq = context.groups()[reply].first_seq();
        let is_rewritten = context.rewrites.last().is_some_and(|&(_, after_seq, _)| after_seq >= reply_seq);
        // A prompt that has no answer yet shows what was sent before it only if nothing was rewritten in between.
        let assembled = self.last_prompt.filter(|prompt| prompt.answered || !is_rewritten).map(|prompt| prompt.cursor);
        let billed = context.trusted.as_ref();
        if billed.is_some_and(|report| report.model != context.fixed.setup.model) {
            return false;
        }
        let mut sent = assembled.into_iter().chain(billed.and_then(|report| Cursor::parse(&report.prompt)));
        let length = context.view().group_range(reply).start;
        !context.cache_is_cold(self.now_ms) && sent.any(|prompt| prompt.length >= length && context.continues(&prompt))
    }

    /// The context without a group and all after it, unless its view is no start of the whole view.
    fn before_group(&self, group: usize) -> Option<Context> {
        let first_left_out = self.context.groups().get(group).map_or(Seq::MAX, Group::first_seq);
        Some(self.context.up_to(first_left_out - 1)).filter(|start| self.context.starts_with(&start.cursor()))
    }

    /// Whether the session's setup is all that shapes the host's prompt. Any difference would miss the cache, and may
    /// make the provider refuse the signed reasoning.
    fn knows_the_hosts_request(&self, read: &Context) -> bool {
        let traits = read.fixed.traits;
        let portions = read.view().items().iter().flat_map(|item| &item.portions);
        let mut parts = portions
            .filter_map(|portion| portion.source)
            .filter_map(|(seq, index)| read.message(seq)?.parts().get(index));
        let has_signed_reasoning = parts.any(|part| matches!(part.kind, Kind::Reasoning(Seal::Signed(_))));
        // A model that does not reason unasked was given a setting that we are not shown. And only a usage report can
        // show that the host sends no tools of its own, to which the signatures would be bound.
        let reasoning_stays_valid = traits.reasons && (!traits.binds_reasoning || read.trusted.is_some());
        self.target.meter.unseen == 0 && (!has_signed_reasoning || reasoning_stays_valid)
    }

    /// The transcript has only what is removed, so it can be the cheaper one where most of the prompt stays.
    fn is_cheaper(&self, cached_tokens: u64, all_tokens: u64, input: &SummaryInput) -> bool {
        let fixed = &self.context.fixed;
        let prices = models::prices(&fixed.model).filter(|prices| prices.input > 0.0);
        let cache_price = prices.map_or(USUAL_CACHE_PRICE, |prices| prices.cache_read / prices.input);
        let transcript: u64 = input.blocks.iter().map(|block| block.tokens).sum();
        let turn = cached_tokens as f64 * cache_price + all_tokens.saturating_sub(cached_tokens) as f64;
        turn < transcript as f64 * self.target.meter.scale.text
    }

    /// The cache markers are those of the `cached` prompt, so that the provider finds it and writes nothing new.
    fn conversation(&self, cached: &Context, read: &Context, ending: &Ending) -> Option<Conversation> {
        let fixed = &read.fixed;
        let breakpoints = Breakpoints::new(cached, true);
        let options = Options::new(fixed, &self.target.budget, &breakpoints);
        let mut body = options.added_to(self.fields()?, fixed);

        let shown = read.view().items().iter().enumerate();
        let mut messages: Vec<Value> =
            shown.map(|(index, item)| reparse(breakpoints.at(index).unwrap_or(&item.json))).collect();
        let mut added = ending.items.iter().map(|item| reparse(&item.json));
        if let Some(joined) = &ending.replaces_last {
            *messages.last_mut()? = reparse(joined);
            added.next();
        }
        messages.extend(added);
        body.insert(fixed.dialect().rules().field.to_owned(), messages.into());
        Some(Conversation { body, headers: options.headers })
    }

    /// The request's fields other than its messages. Returns nothing if they rule out a summary.
    fn fields(&self) -> Option<Fields> {
        let fixed = &self.context.fixed;
        let mut fields = self.summarizer.lent_fields.as_ref().unwrap_or(&fixed.fields).clone();
        if fixed.strips_cache_markers() {
            // Together with ours, the host's markers could be more than the four that Claude takes.
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(strip_cache_markers);
        }
        can_answer_in_prose(&fields).then_some(fields)
    }
}
