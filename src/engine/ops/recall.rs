//! `history.tools` and `history.call`: the model's own way to what left its prompt.

use std::sync::Arc;

use serde_json::Value;

use super::history::text_range;
use crate::api::{CallParams, CallResult, Error, ErrorKind, Result, SessionParams, ToolsResult};
use crate::context::recall_tools;
use crate::engine::Engine;
use crate::engine::cache::Access;
use crate::engine::session::Session;
use crate::log::{Handle, Setup};
use crate::search::Query;
use crate::search::answers;
use crate::store::SessionKey;
use crate::tokens;

/// An answer takes at most this, and a tenth of the threshold, so that recall cannot overflow the window again.
const MOST_TOKENS: u64 = 8000;
/// What the lines around a fetched text take.
const FRAME_TOKENS: u64 = 60;
const MOST_HITS: usize = 8;
/// A search reaches this many sessions: the present one, and those before its resets.
const MOST_SESSIONS: usize = 50;

impl Engine {
    pub async fn recall_tools(self: &Arc<Self>, params: SessionParams) -> Result<ToolsResult> {
        let access = self.for_reading(&params.session_id, params.now_ms).await;
        let tools = recall_tools::definitions();
        let definitions =
            self.read(&access, |session| Ok(session.context.fixed.dialect().add_tools(None, &tools))).await?;
        Ok(ToolsResult { tools: definitions, names: tools.into_iter().map(|tool| tool.name).collect() })
    }

    pub async fn recall(self: &Arc<Self>, params: CallParams) -> Result<CallResult> {
        let access = self.for_reading(&params.session_id, params.now_ms).await;
        let arguments = match params.arguments {
            Value::String(json) => serde_json::from_str(&json).unwrap_or_default(),
            object => object,
        };
        let answer = match params.name.as_str() {
            recall_tools::GET => self.read(&access, |session| fetch(session, &arguments)).await,
            recall_tools::SEARCH => self.look_up(&access, &arguments).await,
            other => {
                return Err(Error::invalid_param(
                    "name",
                    format!("{other:?} is neither {} nor {}", recall_tools::GET, recall_tools::SEARCH),
                ));
            }
        };
        // The model's own mistakes go back to it, so that it can correct them.
        match answer {
            Ok(text) => Ok(CallResult { text, is_error: false }),
            Err(error) if error.kind == ErrorKind::InvalidParams => {
                Ok(CallResult { text: error.message, is_error: true })
            }
            Err(error) => Err(error),
        }
    }

    async fn look_up(&self, access: &Access, arguments: &Value) -> Result<String> {
        let query = Query::new(arguments["query"].as_str().unwrap_or_default())?;
        let (sessions, mut room) =
            self.read(access, |session| Ok((lineage(session, MOST_SESSIONS)?, allowance(session)?))).await?;
        let mut all = Vec::new();
        for (resets_ago, (key, _)) in (0..).zip(sessions) {
            let found = self.find(key, &query, MOST_HITS).await?;
            all.extend(found.into_iter().map(|found| (Handle { resets_ago, seq: found.hit.seq }, found)));
        }
        if all.is_empty() {
            return Ok(answers::NOTHING_FOUND.to_owned());
        }
        all.sort_by(|(_, a), (_, b)| b.is_exact.cmp(&a.is_exact).then(b.score.total_cmp(&a.score)));
        let mut answer = answers::FOUND.to_owned();
        for (rank, (handle, found)) in all.iter().take(MOST_HITS).enumerate() {
            let excerpt = answers::excerpt(*handle, &found.hit);
            match room.checked_sub(tokens::count(&excerpt)) {
                Some(left) => room = left,
                None if rank == 0 => return Ok(answer + tokens::head_within(&excerpt, room)),
                None => break,
            }
            answer += &excerpt;
        }
        Ok(answer)
    }
}

/// The o200k tokens that one answer may take.
fn allowance(session: &Session) -> Result<u64> {
    let (meter, budget) = session.measures();
    // An imported session's window may be unknown, and its agent still needs answers.
    let most = budget.map_or(MOST_TOKENS, |budget| MOST_TOKENS.min(budget.threshold / 10));
    Ok(meter.scale.text_within(most).saturating_sub(FRAME_TOKENS).max(FRAME_TOKENS))
}

/// The session itself, and then those that it continues, as far as they are still stored.
fn lineage(session: &Session, most: usize) -> Result<Vec<(SessionKey, Setup)>> {
    let mut sessions = vec![(session.key, session.context.fixed.setup.clone())];
    while let Some((child, Setup { parent: Some(parent), .. })) = sessions.last().filter(|_| sessions.len() < most) {
        // A later session of the same name is a stranger.
        let Some(key) = session.store.find_session(parent)?.filter(|key| key < child) else { break };
        sessions.push((key, session.store.setup(key)?));
    }
    Ok(sessions)
}

fn fetch(session: &Session, arguments: &Value) -> Result<String> {
    let named = arguments
        .get("handle")
        .or(arguments.get("seq"))
        .map(|handle| handle.as_str().map_or_else(|| handle.to_string(), str::to_owned));
    let handle =
        named.as_deref().and_then(Handle::parse).ok_or_else(|| Error::invalid_param("handle", "must be like #12"))?;
    let depth = handle.resets_ago as usize;
    let not_found = || Error::invalid_param("handle", format!("there is no message {handle}"));
    let (key, setup) = lineage(session, depth + 1)?.into_iter().nth(depth).ok_or_else(not_found)?;
    let stored =
        session.store.stored(key, handle.seq)?.filter(|stored| stored.status.is_shown()).ok_or_else(not_found)?;
    let parsed = stored.read(setup.format)?.parsed;
    let most = allowance(session)?;
    let range = text_range(handle.seq, &parsed.readable(), arguments["offset"].as_u64().unwrap_or(0), |rest| {
        tokens::head_within(rest, most)
    })?;
    Ok(answers::fetched(handle, parsed.speaker(), &range))
}
