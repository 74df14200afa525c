//! `history.get`: the messages as they were sent.

use std::sync::Arc;

use crate::api::{Error, GetParams, GetResult, MessageState, Result, StoredMessage, TextRange};
use crate::context::Context;
use crate::engine::Engine;
use crate::engine::session::Session;
use crate::log::Seq;
use crate::store::{Status, Stored};
use crate::text;

const PAGE_MESSAGES: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
const RANGE_CHARACTERS: u64 = 100_000;

impl Engine {
    pub async fn history(self: &Arc<Self>, params: GetParams) -> Result<GetResult> {
        let access = self.for_reading(&params.session_id, params.now_ms).await;
        self.read(&access, |session| {
            let last_seq = session.context.head.last_seq;
            let wants_range = params.offset.is_some() || params.length.is_some();
            // The seq after the last is where a reader that follows the session starts, and finds nothing yet.
            if wants_range || params.from != last_seq + 1 {
                check_seq(session, "from", params.from)?;
            }
            if let Some(to) = params.to.filter(|&to| to < params.from) {
                return Err(Error::invalid_param("to", format!("{to} is before `from`, which is {}", params.from)));
            }
            if wants_range { range(session, &params) } else { page(session, &params) }
        })
        .await
    }
}

pub fn check_seq(session: &Session, param: &str, seq: Seq) -> Result<()> {
    match session.context.head.last_seq {
        last_seq if (1..=last_seq).contains(&seq) => Ok(()),
        0 => Err(Error::invalid_param(param, format!("there is no message {seq}; the session has none"))),
        last_seq => {
            Err(Error::invalid_param(param, format!("there is no message {seq}; the session has 1 to {last_seq}")))
        }
    }
}

fn page(session: &Session, params: &GetParams) -> Result<GetResult> {
    let (mut page, mut bytes) = (GetResult { messages: Vec::new(), next: None, range: None }, 0);
    session.store.scan(session.key, params.from..=params.to.unwrap_or(Seq::MAX), |stored| {
        if stored.status == Status::Rewound && params.include_rewound != Some(true) {
            return Ok(true);
        }
        bytes += stored.json.get().len();
        if page.messages.len() == PAGE_MESSAGES || (bytes > PAGE_BYTES && !page.messages.is_empty()) {
            page.next = Some(stored.seq);
            return Ok(false);
        }
        page.messages.push(StoredMessage {
            seq: stored.seq,
            state: state(session.context, &stored),
            message: stored.json,
        });
        Ok(true)
    })?;
    Ok(page)
}

fn range(session: &Session, params: &GetParams) -> Result<GetResult> {
    let stored = session
        .store
        .stored(session.key, params.from)?
        .filter(|stored| stored.status != Status::Rewound || params.include_rewound == Some(true));
    let stored = stored.ok_or_else(|| {
        Error::invalid_param("from", format!("message {} was rewound; pass includeRewound to read it", params.from))
    })?;
    let whole = stored.read(session.context.fixed.setup.format)?.parsed.readable();
    let range = text_range(params.from, &whole, params.offset.unwrap_or(0), |rest| {
        text::head(rest, params.length.unwrap_or(RANGE_CHARACTERS) as usize)
    })?;
    Ok(GetResult { messages: Vec::new(), next: None, range: Some(range) })
}

/// The piece of a message's text that `take` takes from character `offset` on.
pub fn text_range(seq: Seq, whole: &str, offset: u64, take: impl FnOnce(&str) -> &str) -> Result<TextRange> {
    let total_length = whole.chars().count() as u64;
    if offset > total_length {
        return Err(Error::invalid_param(
            "offset",
            format!("{offset} is past the end of message {seq}, which has {total_length} characters"),
        ));
    }
    let text = take(&whole[text::head(whole, offset as usize).len()..]).to_owned();
    let next_offset = Some(offset + text.chars().count() as u64).filter(|&end| end < total_length);
    Ok(TextRange { seq, offset, text, total_length, next_offset })
}

fn state(context: &Context, stored: &Stored) -> MessageState {
    match stored.status {
        Status::Rewound => MessageState::Rewound,
        Status::Excluded => MessageState::Excluded,
        Status::Pinned => MessageState::Pinned,
        Status::Normal if context.message(stored.seq).is_none() => MessageState::Compacted,
        Status::Normal if context.edits.range((stored.seq, 0)..(stored.seq + 1, 0)).next().is_some() => {
            MessageState::Shortened
        }
        Status::Normal => MessageState::Live,
    }
}
