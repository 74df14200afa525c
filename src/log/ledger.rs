//! The ledger: what code, not a model, records about the messages that left the prompt.

use std::cmp::Reverse;
use std::fmt;

use jiff::Span;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Seq;

/// Every list is bounded, and all but `identifiers` have their oldest item first. `first_ledger.rs` reads a stored one.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub dialogue: Vec<Entry>,
    /// Every message in the user's role since the last reply that ended a turn, word for word.
    pub unanswered: Vec<Quote>,
    pub left_out: LeftOut,
    pub todos: Option<TodoList>,
    pub last_check: Option<Check>,
    pub unfinished: Vec<UnfinishedCall>,
    pub files: Vec<TouchedFile>,
    /// Best first.
    pub identifiers: Vec<Identifier>,
}

impl Ledger {
    pub fn has_open_request(&self) -> bool {
        self.unanswered.iter().any(|quote| quote.author == Author::User)
    }
}

/// Names a message: `#12` in this session, `prev#12` in the one before a reset, `prev2#12` in the one before that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(Seq, u32)", into = "(Seq, u32)")]
pub struct Handle {
    pub seq: Seq,
    pub resets_ago: u32,
}

impl Handle {
    pub fn of(seq: Seq) -> Handle {
        Handle { seq, resets_ago: 0 }
    }

    /// Sorts handles by when their messages were written.
    pub fn order(self) -> (Reverse<u32>, Seq) {
        (Reverse(self.resets_ago), self.seq)
    }

    pub fn parse(text: &str) -> Option<Handle> {
        let (session, seq) = text.trim().split_once('#').unwrap_or(("", text.trim()));
        let resets_ago = match session {
            "" => 0,
            "prev" => 1,
            other => other.strip_prefix("prev")?.parse().ok()?,
        };
        Some(Handle { seq: seq.parse().ok()?, resets_ago })
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.resets_ago {
            0 => write!(formatter, "#{}", self.seq),
            1 => write!(formatter, "prev#{}", self.seq),
            resets => write!(formatter, "prev{resets}#{}", self.seq),
        }
    }
}

impl From<(Seq, u32)> for Handle {
    fn from((seq, resets_ago): (Seq, u32)) -> Handle {
        Handle { seq, resets_ago }
    }
}

impl From<Handle> for (Seq, u32) {
    fn from(handle: Handle) -> (Seq, u32) {
        (handle.seq, handle.resets_ago)
    }
}

/// The days since 1970 in UTC, or 0 if they are not known.
pub type Day = u32;

pub fn day_of(time_ms: u64) -> Day {
    (time_ms / 86_400_000).try_into().unwrap_or(0)
}

/// As in 2031-05-06.
pub fn date_of(day: Day) -> Option<Date> {
    Date::constant(1970, 1, 1).checked_add(Span::new().try_days(day).ok()?).ok().filter(|_| day > 0)
}

/// Something that was said or done.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub handle: Handle,
    pub day: Day,
    pub voice: Voice,
    /// It has a mark wherever some of it was left out.
    pub text: String,
    /// How many earlier entries said the very same.
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub repeats: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Voice {
    User,
    /// A later system message, or standing instructions that the agent's program has loaded.
    Instruction,
    /// What a program or a subagent reported.
    Notice,
    /// What the assistant ended a turn with, and what it said between calls.
    Answer,
    Remark,
    /// A call that changed files, and one that changed anything else.
    Edit,
    Effect,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quote {
    pub handle: Handle,
    #[serde(default)]
    pub day: Day,
    #[serde(default)]
    pub author: Author,
    pub text: String,
}

/// Who wrote a message in the user's role.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Author {
    #[default]
    User,
    Program,
}

/// How much has been dropped from the lists for want of room.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeftOut {
    pub user_messages: u64,
    pub replies: u64,
    pub effects: u64,
    pub unfinished: u64,
    pub changed_files: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TodoList {
    /// The call that last changed it.
    pub handle: Handle,
    pub items: Vec<Todo>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub id: String,
    pub text: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TodoStatus {
    Pending,
    UnderWay,
    Done,
    Dropped,
}

/// A run of tests, a build or a linter.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub handle: Handle,
    pub command: String,
    pub failed: bool,
    /// The lines that report its failures, or else its last line.
    pub lines: Vec<String>,
}

/// A call that has no result, although it may have run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnfinishedCall {
    pub handle: Handle,
    /// The call's id or, in a format that has none, its tool.
    pub id: String,
    /// Its tool and arguments.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TouchedFile {
    pub path: String,
    pub changed: bool,
}

/// A path, symbol, id, hash or URL in its exact spelling, and its rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identifier(pub String, pub f32);
