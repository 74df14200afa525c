//! Converts between the wire's types and the stored ones. No other file of `api` knows the log.

use crate::{api, log};

/// Converts both ways between two enums that have the same variants. It stops compiling when they drift apart.
macro_rules! same_variants {
    ($name:ident: $($variant:ident),+) => {
        impl From<log::$name> for api::$name {
            fn from(stored: log::$name) -> Self {
                match stored { $(log::$name::$variant => Self::$variant),+ }
            }
        }

        impl From<api::$name> for log::$name {
            fn from(sent: api::$name) -> Self {
                match sent { $(api::$name::$variant => Self::$variant),+ }
            }
        }
    };
}

same_variants!(Trigger: Manual, Threshold, Overflow);
same_variants!(SummarySource: Model, Deterministic);
same_variants!(RewriteCause: Compaction, Prune, Cap, LateResult, StaleReply, Mark, Rewind, Setup, Other);
same_variants!(Mark: Pinned, Excluded, Normal);
same_variants!(FailureCause: InputTooLarge, Authentication, RateLimit, NoProgress, Audit, NotConfigured, Provider);

impl From<api::InjectedFile> for log::InjectedFile {
    fn from(api::InjectedFile { name, content }: api::InjectedFile) -> Self {
        Self { name, content }
    }
}

impl From<log::InjectedFile> for api::InjectedFile {
    fn from(log::InjectedFile { name, content }: log::InjectedFile) -> Self {
        Self { name, content }
    }
}

impl From<log::SummarizerUsage> for api::SummarizerUsage {
    fn from(log::SummarizerUsage { input_tokens, cached_input_tokens, output_tokens }: log::SummarizerUsage) -> Self {
        Self { input_tokens, cached_input_tokens, output_tokens }
    }
}

/// A receipt gives the reason as free text.
impl From<log::Reason> for String {
    fn from(reason: log::Reason) -> String {
        let text = match reason {
            log::Reason::Timeout => "timeout",
            log::Reason::SummarizerFailed => "summarizerFailed",
            log::Reason::DryRun => "dry run",
            log::Reason::Handoff => "handoff",
            log::Reason::Provider => "provider",
            log::Reason::Import => "import",
            log::Reason::Recorded => "recorded",
            log::Reason::RecordedReset => "recorded reset",
        };
        text.to_owned()
    }
}

impl log::FailureCause {
    pub fn describe(self) -> &'static str {
        api::FailureCause::from(self).describe()
    }
}

impl api::LastCompaction {
    pub fn new(compaction: &log::Compaction, time_ms: u64) -> api::LastCompaction {
        api::LastCompaction {
            time_ms,
            trigger: compaction.trigger.into(),
            reason: compaction.reason.map(Into::into),
            summary_source: compaction.source.into(),
            summarizer: compaction.summarizer.clone(),
            tokens_before: compaction.tokens_before,
            tokens_after: compaction.tokens_after,
        }
    }
}
