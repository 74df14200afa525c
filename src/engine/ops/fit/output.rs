//! Writes the request that goes out: our history between the host's own fields, with its cache markers where they were.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::request::{Request, beta_header};
use crate::context::request::Options;
use crate::context::{Budget, Context, Item};
use crate::message::json::reparse;
use crate::message::{ContentHash, RequestOptions, copy_cache_markers, may_have_cache_marker};

/// Between two messages that a prompt has unchanged, the host has about as many as the prompt. This is the margin.
const SEARCH_MARGIN: usize = 64;

pub struct Output {
    /// None if the request is unchanged.
    pub body: Option<String>,
    pub headers: BTreeMap<String, String>,
}

/// `contents` are the hashes of the context's history items.
pub fn write(request: &Request, context: &Context, contents: &[ContentHash], budget: &Budget) -> Output {
    let RequestOptions { fields, mut headers } = Options::server_edits(&context.fixed, budget);
    if let Some((ours, theirs)) = headers.get_mut("anthropic-beta").zip(beta_header(request.params)) {
        *ours = format!("{theirs},{ours}");
    }
    if contents == request.contents && fields.is_empty() {
        return Output { body: None, headers };
    }
    let history = history(request, context, contents);
    let opening = request.body.messages[..request.opening].iter().map(|json| json.get());
    let messages: Vec<&str> = opening.chain(history.iter().map(AsRef::as_ref)).collect();
    Output { body: Some(request.body.write(&messages, &fields)), headers }
}

/// The view's history, in the host's own bytes wherever a message is unchanged.
fn history<'a>(request: &Request<'a>, context: &'a Context, contents: &[ContentHash]) -> Vec<Cow<'a, str>> {
    let (items, theirs) = (context.history_items(), request.history());
    let sources = sources(contents, &request.contents);
    let marked = |index: usize| {
        let json = Some(theirs[index].get()).filter(|json| may_have_cache_marker(json))?;
        serde_json::from_str::<Value>(json).ok()
    };
    let with_markers_of = |index: usize, item: &Item| {
        let (original, mut changed) = (marked(index)?, reparse(&item.json));
        copy_cache_markers(&original, &mut changed);
        Some(Cow::Owned(changed.to_string()))
    };
    // The log ends where the host's list does, so counting back finds the original of a changed message.
    let original_of = |item: &Item| theirs.len().checked_sub((context.head.last_seq - item.seq()?) as usize + 1);
    // A marker on the host's last message means the end of the prompt, so it moves past a result that we have added.
    let ends_with_ours = items.last().is_some_and(|last| last.seq().is_none()) && sources.last() == Some(&None);
    let moving = theirs.len().checked_sub(1).filter(|_| ends_with_ours);

    let text_of = |(position, item): (usize, &'a Item)| {
        let donor = match sources[position] {
            Some(index) if Some(index) != moving => return Cow::Borrowed(theirs[index].get()),
            _ if ends_with_ours && position + 1 == items.len() => moving,
            _ => original_of(item).filter(|&index| Some(index) != moving && !sources.contains(&Some(index))),
        };
        donor.and_then(|index| with_markers_of(index, item)).unwrap_or(Cow::Borrowed(item.json.get()))
    };
    items.iter().enumerate().map(text_of).collect()
}

/// For each of our messages, the index of the host's that is the same, if there is one. They are paired from the end.
fn sources(ours: &[ContentHash], theirs: &[ContentHash]) -> Vec<Option<usize>> {
    let (mut end, mut unpaired) = (theirs.len(), 0);
    let mut sources = vec![None; ours.len()];
    for (source, content) in sources.iter_mut().zip(ours).rev() {
        *source = (0..end).rev().take(unpaired + SEARCH_MARGIN).find(|&index| theirs[index] == *content);
        (end, unpaired) = source.map_or((end, unpaired + 1), |index| (index, 0));
    }
    sources
}
