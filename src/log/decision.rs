//! Decisions: every entry of the log that is not a message.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DecisionNo, Ledger, Recall, Seq, is_zero};
use crate::message::Format;
use crate::models::ErrorClass;
use crate::tokens::{self, Calibration, Size};

/// A decision with its place in the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Logged {
    pub no: DecisionNo,
    /// The last message before it.
    pub after_seq: Seq,
    pub time_ms: u64,
    pub decision: Decision,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Decision {
    Setup(Box<Setup>),
    Compaction(Arc<Compaction>),
    /// The compaction in force covered a message that was rewound or excluded. This earlier one takes its place.
    Void {
        restored: Option<DecisionNo>,
    },
    Draft(Arc<Draft>),
    Shortening {
        cause: ShorteningCause,
        edits: Vec<Edit>,
    },
    Rewrite(Rewrite),
    Recall(Arc<Recall>),
    Mark {
        seqs: Vec<Seq>,
        mark: Mark,
    },
    Rewind {
        to: Seq,
    },
    Usage(UsageReport),
    Failure(Failure),
    /// The provider refused a request.
    #[serde(rename = "refusal")]
    ProviderError {
        model: String,
        class: ErrorClass,
        limit: Option<u64>,
        made_room: bool,
    },
    /// The limits that providers have stated to this session. Each entry is whole, so only the newest is read.
    Limits(Vec<LearnedLimit>),
    /// A memory flush began, or ended. There is one between two compactions, and `cycle` is the earlier of them.
    Flush {
        model: String,
        cycle: Option<DecisionNo>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_unfinished: bool,
    },
}

impl Decision {
    /// The decision without its long texts. It still says what was done, and is quick to read.
    pub fn outline(&self) -> Decision {
        let mut outline = self.clone();
        match &mut outline {
            Decision::Compaction(compaction) => {
                let compaction = Arc::make_mut(compaction);
                (compaction.summary, compaction.narrative, compaction.ledger, compaction.kept_edits) =
                    Default::default();
            }
            Decision::Draft(draft) => Arc::make_mut(draft).narrative.text.clear(),
            Decision::Recall(recall) => {
                Arc::make_mut(recall).passages.iter_mut().for_each(|passage| passage.text.clear())
            }
            Decision::Shortening { edits, .. } => {
                for edit in edits {
                    // Only an edit that clears its part has no excerpt and no ends, so a trace of the excerpt has to stay.
                    edit.excerpt.truncate(edit.excerpt.ceil_char_boundary(1));
                    edit.note.clear();
                }
            }
            _ => {}
        }
        outline
    }

    pub fn kind(&self) -> DecisionKind {
        match self {
            Decision::Setup(_) => DecisionKind::Setup,
            Decision::Compaction(_) => DecisionKind::Compaction,
            Decision::Void { .. } => DecisionKind::Void,
            Decision::Draft(_) => DecisionKind::Draft,
            Decision::Shortening { .. } => DecisionKind::Shortening,
            Decision::Rewrite(_) => DecisionKind::Rewrite,
            Decision::Recall(_) => DecisionKind::Recall,
            Decision::Mark { .. } => DecisionKind::Mark,
            Decision::Rewind { .. } => DecisionKind::Rewind,
            Decision::Usage(report) if report.verdict == Verdict::Trusted => DecisionKind::Usage,
            Decision::Usage(_) => DecisionKind::DoubtedUsage,
            Decision::Failure(_) => DecisionKind::Failure,
            Decision::ProviderError { .. } => DecisionKind::ProviderError,
            Decision::Limits(_) => DecisionKind::Limits,
            Decision::Flush { .. } => DecisionKind::Flush,
        }
    }
}

/// What the store indexes decisions by, so that it can find the newest of a kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecisionKind {
    Setup,
    Compaction,
    Void,
    Draft,
    Shortening,
    Rewrite,
    Recall,
    Mark,
    Rewind,
    Usage,
    DoubtedUsage,
    Failure,
    ProviderError,
    Limits,
    Flush,
}

impl DecisionKind {
    pub fn stored_name(self) -> &'static str {
        match self {
            DecisionKind::Setup => "setup",
            DecisionKind::Compaction => "compaction",
            DecisionKind::Void => "void",
            DecisionKind::Draft => "draft",
            DecisionKind::Shortening => "shortening",
            DecisionKind::Rewrite => "rewrite",
            DecisionKind::Recall => "recall",
            DecisionKind::Mark => "mark",
            DecisionKind::Rewind => "rewind",
            DecisionKind::Usage => "usage",
            DecisionKind::DoubtedUsage => "doubtedUsage",
            DecisionKind::Failure => "failure",
            DecisionKind::ProviderError => "refusal",
            DecisionKind::Limits => "limits",
            DecisionKind::Flush => "flush",
        }
    }
}

/// All that `session.open` has been told. Each entry is whole, so only the newest is read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub format: Format,
    pub model: String,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub system: Option<Value>,
    /// The system messages that open the host's own list now. They stand in for any that open the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opening: Option<Vec<Value>>,
    pub tools: Option<Value>,
    pub files: Vec<InjectedFile>,
    pub recall_tools: bool,
    pub memory_dir: Option<PathBuf>,
    pub settings: Option<Value>,
    /// The session that this one continues, after a reset.
    pub parent: Option<String>,
    /// A hash of the system prompt and tools as the model sees them, which the config also shapes.
    pub fixed_hash: u32,
}

impl Setup {
    pub fn new(format: Format, model: String) -> Setup {
        Setup {
            format,
            model,
            context_window: None,
            max_output_tokens: None,
            system: None,
            opening: None,
            tools: None,
            files: Vec::new(),
            recall_tools: false,
            memory_dir: None,
            settings: None,
            parent: None,
            fixed_hash: 0,
        }
    }
}

/// A file whose content is added to the system prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InjectedFile {
    pub name: String,
    pub content: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    /// How many compactions the session has had, with this one. A handoff note is number 0.
    pub number: u64,
    /// The compaction that was in force before.
    pub previous: Option<DecisionNo>,
    pub first_kept: Seq,
    /// The earlier messages that stay, apart from pinned ones: leading system messages, changes of state, and those
    /// that the tail depends on.
    pub kept: Vec<Seq>,
    /// How those messages were shortened. The decisions that did it are too old for a resume to read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_edits: Vec<Edit>,
    /// The last message that the summary relies on. It is void if one up to here is rewound or excluded.
    pub rests_on: Seq,
    /// What the model reads. Empty where the provider's own compaction item stands in for it.
    pub summary: String,
    pub summary_tokens: u64,
    pub narrative: Option<Narrative>,
    pub ledger: Ledger,
    pub trigger: Trigger,
    pub source: SummarySource,
    /// Who wrote the narrative for this compaction.
    pub summarizer: Option<String>,
    pub reason: Option<Reason>,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

impl Compaction {
    /// Whether it is the note that opens a session after a reset.
    pub fn is_handoff(&self) -> bool {
        self.number == 0
    }

    /// The same compaction with another text for the model to read.
    pub fn with_summary(self, summary: String) -> Compaction {
        Compaction { summary_tokens: tokens::count(&summary), summary, ..self }
    }
}

/// Why a compaction has no new narrative from our own summariser.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Timeout,
    SummarizerFailed,
    #[serde(rename = "dry run")]
    DryRun,
    Handoff,
    /// The provider compacted the conversation itself.
    Provider,
    /// An imported history was longer than any prompt could have been.
    Import,
    /// The imported agent compacted here.
    Recorded,
    #[serde(rename = "recorded reset")]
    RecordedReset,
}

/// A model's account of the conversation up to a message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Narrative {
    pub text: String,
    /// The first message that its last revision read.
    pub from: Seq,
    pub through: Seq,
    /// The last message that it read. A late result is read with its call, so this may be past `through`.
    #[serde(default)]
    pub last_read: Seq,
}

impl Narrative {
    /// It is void if a message up to this one is rewound or excluded.
    pub fn rests_on(&self) -> Seq {
        self.through.max(self.last_read)
    }
}

/// A narrative written ahead of time, for the next compaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    pub narrative: Narrative,
    pub summarizer: String,
    pub usage: Option<SummarizerUsage>,
}

/// What a summary cost, over all its calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummarizerUsage {
    pub input_tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

impl SummarizerUsage {
    pub fn plus(self, other: SummarizerUsage) -> SummarizerUsage {
        SummarizerUsage {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_add(other.cached_input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
        }
    }
}

/// What started a compaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    Manual,
    Threshold,
    Overflow,
}

/// Whether a `model` wrote the summary's narrative, or code built all of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SummarySource {
    Model,
    Deterministic,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ShorteningCause {
    /// One result is too large a share of the prompt.
    Cap,
    Prune,
    /// The messages that a compaction has to keep are still too large for the window.
    #[serde(rename = "fit")]
    LastResort,
    /// The request has more or larger media than the provider takes.
    Media,
}

/// A part of a message, shown as its first `head` and last `tail` bytes around a note, without its media.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub seq: Seq,
    pub part: usize,
    pub head: usize,
    pub tail: usize,
    pub note: String,
    /// What is shown after the note, where the two ends would not be the best part.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub excerpt: String,
    /// What the part takes afterwards: its text, and the media that its shape made it keep.
    pub tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub media_tokens: u64,
}

impl Edit {
    pub fn size(&self) -> Size {
        Size { text: self.tokens, media: self.media_tokens, ..Size::default() }
    }

    pub fn apply(&self, text: &str) -> String {
        let head = text.get(..self.head).unwrap_or_default();
        let tail = text.get(text.len().saturating_sub(self.tail)..).unwrap_or_default();
        [head, &self.note, &self.excerpt, tail]
            .into_iter()
            .filter(|piece| !piece.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn clears(&self) -> bool {
        self.head == 0 && self.tail == 0 && self.excerpt.is_empty()
    }
}

/// Bytes that were already assembled changed.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewrite {
    pub cause: RewriteCause,
    /// Signed reasoning in the messages up to here is out of the view for good.
    pub reasoning_floor: Seq,
    /// The provider has refused a signature in the messages up to here, so not even those that usually stay do.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub refused_floor: Seq,
    /// It happened inside `context.assemble`, so the host's next request already had it.
    pub assembled: bool,
    /// `context.fit` had already returned another prompt for the same messages, so the next reply may answer either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_second_prompt: bool,
}

/// Why a prompt changed before its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RewriteCause {
    Compaction,
    Prune,
    Cap,
    LateResult,
    StaleReply,
    Mark,
    Rewind,
    Setup,
    Other,
}

/// A `pinned` message stays in the prompt as it is, an `excluded` one stays out, and `normal` undoes either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mark {
    Pinned,
    Excluded,
    Normal,
}

/// A provider's count of one prompt.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageReport {
    pub model: String,
    pub billed: u64,
    /// The cursor of that prompt.
    pub prompt: String,
    /// Our own size of it.
    pub size: Size,
    /// The last message of the reply, and how much more than our estimate the reply was billed.
    pub reply_seq: Seq,
    pub reply_excess: i64,
    /// What the reply was billed as, with any reasoning that it does not show.
    #[serde(default)]
    pub output: u64,
    /// Fixed content that the host sends and we are not shown.
    pub unseen: u64,
    pub verdict: Verdict,
    /// What this session's reports have shown of the model, with this one.
    #[serde(default, skip_serializing_if = "Calibration::is_empty")]
    pub calibration: Calibration,
}

/// The largest request that a provider's error has allowed for a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LearnedLimit {
    pub model: String,
    pub tokens: u64,
    pub time_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Trusted,
    /// So high that it may be a sum of several requests. It counts only if the next report agrees.
    Suspect,
    /// So low that the server must have cut the prompt.
    Truncated,
}

/// A summariser's failed attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub summarizer: String,
    pub cause: FailureCause,
    pub message: String,
    /// No turn was waiting for it.
    pub background: bool,
}

/// Why a summariser failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureCause {
    InputTooLarge,
    Authentication,
    RateLimit,
    NoProgress,
    Audit,
    NotConfigured,
    Provider,
}
