//! The steps that a transcript is read as, whichever agent wrote it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::records::Position;
use crate::api::TranscriptKind;
use crate::log::{self, Logged, ReplyFacts, Trigger};
use crate::message::Parsed;
use crate::message::json::Raw;

#[derive(Debug, Clone)]
pub enum Step {
    Turn(Turn),
    Compaction(RecordedCompaction),
    /// An entry of an export's log.
    Decision(Logged),
    Skipped(Skipped),
    /// Reading can go on from here once the file has grown. The steps that follow will then come again, perhaps
    /// completed by the new lines.
    Bookmark(Box<Bookmark>),
}

impl Step {
    /// The messages that the step adds to the history.
    pub fn messages(&self) -> &[Raw] {
        match self {
            Step::Turn(turn) => &turn.messages,
            Step::Compaction(compaction) => &compaction.replacement,
            Step::Decision(_) | Step::Skipped(_) | Step::Bookmark(_) => &[],
        }
    }

    pub fn is_compaction(&self) -> bool {
        matches!(self, Step::Compaction(_) | Step::Decision(Logged { decision: log::Decision::Compaction(_), .. }))
    }
}

/// One whole reply of the model, or one other message. Its messages are valid in the transcript's format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    pub line: u64,
    pub messages: Vec<Raw>,
    /// The parts of a turn's only message, if they are at hand, so that it need not be parsed again.
    #[serde(skip)]
    pub parsed: Option<Parsed>,
    pub time_ms: Option<u64>,
    pub is_reply: bool,
    /// Claude Code added the message to the prompt by itself. compactd 0.1 did not import these.
    pub is_attachment: bool,
    /// The provider's usage object for the reply.
    pub usage: Option<Value>,
    /// The model that wrote the reply, as `provider/id`, and the window that the agent gave it.
    pub model: Option<String>,
    pub context_window: Option<u64>,
    /// What the log knows about its message.
    pub facts: ReplyFacts,
}

/// The agent that wrote the log compacted its history here, or cleared it.
#[derive(Debug, Clone)]
pub struct RecordedCompaction {
    pub time_ms: Option<u64>,
    pub trigger: Trigger,
    /// The agent started afresh, with no summary.
    pub is_reset: bool,
    /// Empty if the log has no readable summary, as when the provider encrypted it.
    pub summary: String,
    /// How many of the latest messages stayed in the prompt.
    pub keep: u64,
    /// The messages that the agent put in place of all earlier ones, its summary among them.
    pub replacement: Vec<Raw>,
    /// The window that the compaction shows the agent to have had.
    pub context_window: Option<u64>,
}

impl RecordedCompaction {
    pub(super) fn new(time_ms: Option<u64>, summary: String) -> RecordedCompaction {
        let trigger = Trigger::Threshold;
        RecordedCompaction {
            time_ms,
            trigger,
            is_reset: false,
            summary,
            keep: 0,
            replacement: Vec::new(),
            context_window: None,
        }
    }

    pub(super) fn reset(time_ms: Option<u64>) -> RecordedCompaction {
        let compaction = RecordedCompaction::new(time_ms, String::new());
        RecordedCompaction { trigger: Trigger::Manual, is_reset: true, ..compaction }
    }
}

/// A line that is not imported, and why.
#[derive(Debug, Clone)]
pub struct Skipped {
    pub line: u64,
    pub cause: String,
    /// The user took the line back, by rolling back a turn or by going on from an earlier message.
    pub is_taken_back: bool,
    /// If the agent has edited the line's message, the versions that an earlier import may have stored.
    pub earlier_versions: Vec<Raw>,
}

/// All that was known at the end of a file, before the turns that were held back for later lines were released.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bookmark {
    pub(super) version: u32,
    pub(super) kind: TranscriptKind,
    pub(super) end: Position,
    /// The hash of all bytes before `end`, which shows whether the file was rewritten.
    pub(super) hash: u64,
    pub(super) warnings: Vec<String>,
    /// The state of the kind's reader.
    pub(super) reader: Raw,
    pub(super) held: Vec<Turn>,
}

impl Bookmark {
    /// How long the file was.
    pub fn length(&self) -> u64 {
        self.end.offset
    }
}
