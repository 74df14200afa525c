//! What each kind of transcript has to provide: a first pass over its records, and a reader for the second.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::output::Output;
use super::records::Record;
use crate::api::Result;
use crate::log::Setup;
use crate::message::Format;

/// What the user says about a transcript, in place of what the file says.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub format: Option<Format>,
    pub model: Option<String>,
    pub context_window: Option<u64>,
}

/// Turns one kind's records into steps.
pub(super) trait Reader: Send + Sync {
    /// A record that cannot be used is not an error. It becomes a step that says why it was skipped.
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()>;

    /// What a later import needs in order to survey and read only the records that were added. None if this kind
    /// always has to be read from its start.
    fn state(&self) -> Option<Box<RawValue>>;
}

pub(super) fn to_state(reader: &impl Serialize) -> Option<Box<RawValue>> {
    serde_json::value::to_raw_value(reader).ok()
}

/// What the first pass over a file found.
pub(super) struct Survey {
    /// The file's own id for the conversation.
    pub id: Option<String>,
    /// Its model is empty if the file names none.
    pub setup: Setup,
    pub started_ms: Option<u64>,
    pub warnings: Vec<String>,
    /// Whether the file's own messages hold the system prompt, so that the setup must not have it too.
    pub has_system_in_messages: bool,
    /// Whether the records after a bookmark change how those before it are read, as when they abandon a branch.
    pub changes_earlier_steps: bool,
    pub reader: Box<dyn Reader>,
}

impl Survey {
    pub fn new(format: Format, model: Option<String>, reader: impl Reader + 'static) -> Survey {
        Survey {
            id: None,
            setup: Setup::new(format, model.unwrap_or_default()),
            started_ms: None,
            warnings: Vec::new(),
            has_system_in_messages: false,
            changes_earlier_steps: false,
            reader: Box::new(reader),
        }
    }
}

/// The index of the record at which each message so far began. A log names the first record that a compaction keeps,
/// and this turns that into a number of messages.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct MessageLines(Vec<u32>);

impl MessageLines {
    pub fn push(&mut self, record_index: usize) {
        self.0.push(record_index as u32);
    }

    pub fn count_from(&self, record_index: usize) -> u64 {
        (self.0.len() - self.0.partition_point(|&index| (index as usize) < record_index)) as u64
    }
}
