//! Where a request asks its provider to cache.
//!
//! Claude and OpenAI's newest models write to their cache only at a breakpoint, and charge for it. One goes after the
//! fixed content, which other sessions and later summaries share. One goes on the last stored message, since what is
//! ephemeral never comes again. The markers are added as a prompt goes out, and are no part of the view.

use super::{Context, Fixed};
use crate::config::Cache;
use crate::message::json::{Raw, reparse, to_raw};
use crate::message::{CacheMarker, Role};
use crate::models::Vendor;

/// No model caches a shorter start than this.
const LEAST_CACHED_TOKENS: f64 = 512.0;
/// The search for a message that can carry a marker goes back this far.
const SEARCHED_MESSAGES: usize = 20;

/// The marker that a session's route takes, if its model needs one and its format can carry it.
pub(super) fn marker_for(fixed: &Fixed) -> Option<CacheMarker> {
    let (rules, provider) = (fixed.dialect().rules(), fixed.model.canonical_provider());
    let is_claude = fixed.traits.vendor == Vendor::Anthropic;
    let claudes = CacheMarker::Claude {
        for_an_hour: fixed.settings.cache == Some(Cache::OneHour),
        through_bedrock: provider == "bedrock",
    };
    match fixed.settings.cache {
        Some(Cache::Off) => None,
        // Other vendors serve Claude's API too, and the setting says whether they have its cache.
        Some(_) if rules.is_claudes_api => Some(claudes),
        _ if is_claude && rules.takes_claude_markers => Some(claudes),
        // Other routes to OpenAI's models refuse its marker.
        _ if fixed.traits.caches_at_breakpoints && rules.takes_openai_markers => {
            (provider == "openrouter" || (provider == "openai" && !is_claude)).then_some(CacheMarker::OpenAi)
        }
        _ => None,
    }
}

/// The breakpoints of one request.
#[derive(Debug, Default)]
pub struct Breakpoints {
    /// The marker for the end of the request's system prompt and tools.
    pub on_fields: Option<CacheMarker>,
    /// The marker for the request itself, which the provider applies to its last block.
    pub on_request: Option<CacheMarker>,
    /// The last of the system messages that open the view, with its marker.
    pub on_opening: Option<Marked>,
    /// The markers near the end, which move with every turn. The earliest comes first.
    pub moving: Vec<Marked>,
}

/// A message of the view with a marker on it.
#[derive(Debug)]
pub struct Marked {
    pub index: usize,
    pub json: Raw,
}

impl Breakpoints {
    pub fn new(context: &Context, has_ephemeral: bool) -> Breakpoints {
        let (fixed, items) = (&context.fixed, context.view().items());
        let Some(marker) = fixed.cache_marker else { return Breakpoints::default() };
        let opening = items.iter().take_while(|item| item.role == Role::System).count();
        let opening_size = fixed.size + context.view().prefix(opening).unwrap_or_default().0;
        let mut breakpoints = Breakpoints::default();
        if opening_size.text as f64 * fixed.traits.token_scale >= LEAST_CACHED_TOKENS {
            breakpoints.on_opening = last_marked(context, 0..opening, marker);
            breakpoints.on_fields = breakpoints.on_opening.is_none().then_some(marker);
        }

        let provider = fixed.model.canonical_provider();
        let openai_marks_the_end = fixed.traits.vendor == Vendor::OpenAi && marker == CacheMarker::OpenAi;
        // OpenRouter documents the request's marker for its chat API too, but OpenAI's Python SDK refuses that field.
        let request_takes_marker =
            fixed.dialect().rules().is_claudes_api && ["anthropic", "openrouter"].contains(&provider.as_str());
        if !has_ephemeral && (openai_marks_the_end || request_takes_marker) {
            breakpoints.on_request = request_takes_marker.then_some(marker);
            return breakpoints;
        }
        let last = last_marked(context, opening..items.len(), marker);
        if openai_marks_the_end && let Some(last) = &last {
            // OpenAI looks for a cached start only at the request's own breakpoints, so the previous one has to stay.
            let reply_end = items[..last.index].iter().rposition(|item| item.role == Role::Assistant).unwrap_or(0);
            breakpoints.moving.extend(last_marked(context, opening..reply_end, marker));
        }
        breakpoints.moving.extend(last);
        breakpoints
    }

    /// The message to send at `index`, if it has a marker.
    pub fn at(&self, index: usize) -> Option<&Raw> {
        self.on_opening.iter().chain(&self.moving).find(|marked| marked.index == index).map(|marked| &marked.json)
    }
}

fn last_marked(context: &Context, among: std::ops::Range<usize>, marker: CacheMarker) -> Option<Marked> {
    among.rev().take(SEARCHED_MESSAGES).find_map(|index| {
        let mut message = reparse(&context.view().items()[index].json);
        context.fixed.dialect().mark_message(&mut message, marker).then(|| Marked { index, json: to_raw(&message) })
    })
}
