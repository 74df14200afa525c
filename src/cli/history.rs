//! `search` and `show`: the messages as they were stored, whether or not they are still in the prompt.

use std::ops::RangeInclusive;

use clap::Args;

use super::app::{App, SessionArg};
use super::screen::{self, Outcome, name_of};
use crate::api::{GetParams, MessageState, SearchParams, StatusParams, StoredMessage};
use crate::log::{Message, Seq, read_parts};
use crate::message::Format;
use crate::text::one_line;

/// Search all of a session's history, also what was compacted
#[derive(Args)]
#[command(after_help = "Examples:\n  compactd search run failing test\n  compactd search run -- --no-verify")]
pub struct Search {
    #[command(flatten)]
    session: SessionArg,
    /// Plain words, or an exact identifier
    #[arg(required = true)]
    query: Vec<String>,
    /// The most hits, up to 100
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    limit: u64,
}

impl Search {
    pub async fn run(self, app: &App) -> Outcome {
        let (session_id, query) = (self.session.id(app).await?, self.query.join(" "));
        let found =
            app.engine.search(SearchParams { session_id, query, limit: Some(self.limit), now_ms: None }).await?;
        if app.json {
            return screen::json(&found);
        }
        if found.hits.is_empty() {
            screen::note("No message matches.");
        }
        found.hits.iter().try_for_each(|hit| {
            screen::heading(&format!("#{} {}", hit.seq, hit.role))?;
            screen::line(&format!("  {}", one_line(&hit.snippet, 1000)))
        })
    }
}

/// Print stored messages in full
#[derive(Args)]
#[command(after_help = "Examples:\n  compactd show run 12\n  compactd show run 10-20\n  compactd show run 40- --json")]
pub struct Show {
    #[command(flatten)]
    session: SessionArg,
    /// A message's number, or a range such as 10-20 or 40-. By default all
    #[arg(value_parser = parse_range)]
    messages: Option<RangeInclusive<Seq>>,
    /// Also show messages that were rewound
    #[arg(long)]
    rewound: bool,
}

/// A number may have the `#` that summaries and reports give it.
fn parse_range(text: &str) -> Result<RangeInclusive<Seq>, &'static str> {
    let seq = |text: &str| text.trim_start_matches('#').parse().map_err(|_| "write a number, or a range such as 10-20");
    let range = match text.split_once('-').unwrap_or((text, text)) {
        (from, "") => seq(from)?..=Seq::MAX,
        (from, to) => seq(from)?..=seq(to)?,
    };
    if range.is_empty() { Err("the range ends before it starts") } else { Ok(range) }
}

impl Show {
    pub async fn run(self, app: &App) -> Outcome {
        let session_id = self.session.id(app).await?;
        let status = app.engine.status(StatusParams { session_id: Some(session_id.clone()), now_ms: None }).await?;
        let (format, last) = status.format.zip(status.messages).expect("a session's status has both");
        let (from, to) = match self.messages.map(RangeInclusive::into_inner) {
            Some((from, _)) if !(1..=last).contains(&from) => {
                return Err(format!("There is no message #{from}: the session has {last}, numbered from 1.").into());
            }
            Some((from, to)) => (from, Some(to.min(last))),
            None => (1, None),
        };
        let (mut next, mut shown) = (Some(from), 0);
        while let Some(from) = next {
            let (session_id, include_rewound) = (session_id.clone(), Some(self.rewound));
            let page =
                app.engine.history(GetParams { session_id, from, to, include_rewound, ..Default::default() }).await?;
            for stored in &page.messages {
                if app.json { screen::json_line(stored) } else { print(stored, format, shown == 0) }?;
                shown += 1;
            }
            next = page.next;
        }
        if shown == 0 && last > 0 {
            screen::note("That was rewound. Pass --rewound to see it.");
        }
        Ok(())
    }
}

fn print(stored: &StoredMessage, format: Format, is_first: bool) -> Outcome {
    let parsed = read_parts(format, &stored.message).unwrap_or_else(|_| Message::stand_in(format, stored.seq).parsed);
    let gap = if is_first { "" } else { "\n" };
    let state =
        if stored.state == MessageState::Live { String::new() } else { format!(" ({})", name_of(stored.state)) };
    screen::heading(&format!("{gap}#{} {}{state}", stored.seq, parsed.speaker().name()))?;
    screen::line(parsed.readable().trim_end())
}
