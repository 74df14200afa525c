//! Has a model read what leaves the prompt, in chunks that fit its window, and audits what it writes.

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::Engine;
use super::assignment::Assignment;
use super::caller::{Caller, Setback};
use super::slots::Access;
use super::writer::Writer;
use crate::api::SessionEventType;
use crate::compaction::audit::{self, Answer};
use crate::compaction::chunks::{self, Block};
use crate::compaction::prompts::{self, Step};
use crate::config::SummaryMode;
use crate::log::{Draft, Failure, FailureCause, Narrative};
use crate::models::Limits;
use crate::provider::Purpose;

const PARALLEL_CALLS: usize = 4;
const SMALLER_RETRIES: usize = 2;

impl Engine {
    pub(super) async fn summarize(
        &self,
        access: &Access,
        writer: &Writer,
        assignment: &Assignment,
        deadline: Option<Instant>,
    ) -> Result<Draft, Failure> {
        let report = |text| self.notify(&access.slot.name, SessionEventType::CompactionProgress, text);
        let caller = Caller::new(writer, &assignment.settings, deadline, assignment.usage);
        let mut limits = assignment.limits;
        for retries_left in (0..=SMALLER_RETRIES).rev() {
            match condense(&caller, assignment, limits, &report).await {
                Ok(text) => {
                    let narrative = Narrative { text, from: assignment.from, through: assignment.through };
                    return Ok(Draft { narrative, summarizer: writer.name.clone(), usage: *caller.usage.lock() });
                }
                Err(Setback::Overflow { stated, sent, .. }) if retries_left > 0 => {
                    if let Some(limit) = stated.filter(|_| !writer.is_host) {
                        // Not learning it only costs the next summary this same retry.
                        let _ = self
                            .store
                            .write(|store| store.save_limit(&writer.model.to_string(), limit, access.now_ms()));
                    }
                    // The same request must never go again.
                    let smaller = stated.filter(|&limit| limit < sent).unwrap_or(sent * 3 / 5);
                    limits = Limits { input: smaller, total: smaller, ..limits };
                }
                Err(setback) => return Err(setback.into_failure()),
            }
        }
        unreachable!("the last try returns")
    }
}

/// Writes notes on each chunk, and then on those notes, until one call can read them all.
async fn condense(
    caller: &Caller<'_>,
    assignment: &Assignment,
    limits: Limits,
    report: &(dyn Fn(String) + Sync),
) -> Result<String, Setback> {
    let Assignment { settings, focus, .. } = assignment;
    let system = |step, tokens| prompts::system(settings, step, focus.as_deref(), tokens);
    let sizes = caller.sizes(limits, assignment.most_tokens, &system(Step::Whole, assignment.most_tokens))?;
    let write = async |chunk: &str, step: Step| {
        let mut rejected_because = None;
        loop {
            let completion = caller
                .call(
                    Purpose::Summary,
                    system(step, sizes.answer),
                    prompts::request(chunk, rejected_because.as_deref()),
                    sizes,
                )
                .await?;
            let answer = Answer { text: &completion.text, cut_off: completion.cut_off, refused: completion.refused };
            match audit::fault(&answer, &prompts::headings(settings, step), assignment.most_tokens) {
                None => return Ok(completion.text),
                Some(fault) if rejected_because.is_none() && settings.mode == SummaryMode::Safeguard => {
                    rejected_because = Some(fault)
                }
                Some(fault) => {
                    return Err(caller.fail(FailureCause::Audit, format!("its summary was rejected, because {fault}")));
                }
            }
        }
    };
    let mut chunks = chunks::pack(&assignment.blocks, sizes.chunk);
    while chunks.len() > 1 {
        let count = chunks.len();
        let calls: Vec<_> = chunks.iter().map(|chunk| write(chunk, Step::Part)).collect();
        // A host or a local server may run one call at a time, and those that wait would seem to have stalled.
        let mut answers = stream::iter(calls).buffered(if caller.writer.is_host || caller.writer.is_local {
            1
        } else {
            PARALLEL_CALLS
        });
        let mut notes = Vec::new();
        while let Some(text) = answers.try_next().await? {
            notes.push(Block::earlier_summary(&text));
            report(format!("🧹 Summarised part {} of {count}", notes.len()));
        }
        drop(answers);
        chunks = chunks::pack(&notes, sizes.chunk);
        if chunks.len() >= count {
            return Err(
                caller.fail(FailureCause::InputTooLarge, "its notes on the parts are too long for its own window")
            );
        }
    }
    write(chunks.first().map_or("", String::as_str), Step::Whole).await
}
