//! Writes the request that goes out: our history between the host's own fields, with its cache markers where they were.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::request::{Request, beta_header};
use crate::context::request::Options;
use crate::context::{Budget, Context};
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
    let (items, theirs) = (context.history_items(), request.history());
    let sources = sources(contents, &request.contents);
    let history = items.iter().zip(&sources).map(|(item, source)| {
        if let Some(index) = *source {
            return Cow::Borrowed(theirs[index].get());
        }
        // The log ends where the host's list does, so counting back finds the original of a changed message.
        let from_end = item.seq().map(|seq| (context.head.last_seq - seq) as usize);
        let original = from_end.and_then(|from_end| theirs.len().checked_sub(from_end + 1));
        let marked =
            original.filter(|&index| may_have_cache_marker(theirs[index].get()) && !sources.contains(&Some(index)));
        let Some(marked) = marked.and_then(|index| serde_json::from_str::<Value>(theirs[index].get()).ok()) else {
            return Cow::Borrowed(item.json.get());
        };
        let mut changed = reparse(&item.json);
        copy_cache_markers(&marked, &mut changed);
        Cow::Owned(changed.to_string())
    });
    let history: Vec<Cow<str>> = history.collect();
    let opening = request.body.messages[..request.opening].iter().map(|json| json.get());
    let messages: Vec<&str> = opening.chain(history.iter().map(AsRef::as_ref)).collect();
    Output { body: Some(request.body.write(&messages, &fields)), headers }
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
