//! Reads and counts a transcript's steps on other threads, while the import writes the ones before them.

use std::sync::Arc;

use tokio::sync::mpsc::{self, Receiver};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::api::Result;
use crate::log::Message;
use crate::message::Format;
use crate::transcript::{self, Progress, Step, Transcript};

/// One transaction writes about this much.
pub(super) const BATCH_BYTES: usize = 1 << 20;
/// About what a message takes in memory beside its JSON.
pub(super) const BYTES_PER_MESSAGE: usize = 1024;

pub(super) struct Batch {
    /// Each step, with its messages read into parts and counted.
    pub steps: Vec<(Step, Vec<Message>)>,
    pub progress: Progress,
}

/// Dropping this stops its threads.
pub(super) struct Batches {
    counted: Receiver<Result<Batch>>,
    threads: Vec<JoinHandle<()>>,
}

impl Batches {
    /// `first_steps` were already taken from the transcript.
    pub fn start(mut first_steps: Vec<Step>, mut transcript: Transcript) -> Batches {
        let format = transcript.setup.format;
        // Each channel holds one batch, so memory does not grow when the writer is the slowest.
        let (send_read, mut read) = mpsc::channel(1);
        let (send_counted, counted) = mpsc::channel(1);
        let reading = spawn_blocking(move || {
            while let Some(steps) = read_batch(std::mem::take(&mut first_steps), &mut transcript).transpose()
                && send_read.blocking_send((steps, transcript.progress())).is_ok()
            {}
        });
        let counting = spawn_blocking(move || {
            while let Some((steps, progress)) = read.blocking_recv()
                && send_counted.blocking_send(steps.and_then(|steps| count_batch(format, steps, progress))).is_ok()
            {
            }
        });
        Batches { counted, threads: vec![reading, counting] }
    }

    /// Gives None at the end of the file.
    pub async fn next(&mut self) -> Result<Option<Batch>> {
        if let Some(batch) = self.counted.recv().await {
            return batch.map(Some);
        }
        // A thread that panics closes its channel too, which must not pass for the end of the file.
        for thread in self.threads.drain(..) {
            thread.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
        }
        Ok(None)
    }
}

/// About the memory that a step takes.
pub(super) fn weight(step: &Step) -> usize {
    BYTES_PER_MESSAGE + step.messages().iter().map(|json| json.get().len()).sum::<usize>()
}

fn read_batch(mut steps: Vec<Step>, transcript: &mut Transcript) -> Result<Option<Vec<Step>>> {
    let mut bytes = 0;
    while bytes < BATCH_BYTES
        && let Some(step) = transcript.next().transpose()?
    {
        bytes += weight(&step);
        steps.push(step);
    }
    Ok(Some(steps).filter(|steps| !steps.is_empty()))
}

fn count_batch(format: Format, steps: Vec<Step>, progress: Progress) -> Result<Batch> {
    let steps = steps.into_iter().map(|mut step| count_messages(format, &mut step).map(|messages| (step, messages)));
    Ok(Batch { steps: steps.collect::<Result<_>>()?, progress })
}

fn count_messages(format: Format, step: &mut Step) -> Result<Vec<Message>> {
    if let Step::Turn(turn) = step
        && let ([json], Some(parsed)) = (&turn.messages[..], turn.parsed.take())
    {
        return Ok(vec![Message::from_parts(Arc::clone(json), parsed, None)]);
    }
    let read = |json| Message::read(format, Arc::clone(json), None).map_err(transcript::unusable);
    step.messages().iter().map(read).collect()
}
