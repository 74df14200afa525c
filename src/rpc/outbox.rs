//! Writes messages to stdout without making the reader of requests wait for the host.
//!
//! A host may write many requests before it reads one answer. So what the pipe cannot take at once goes to a thread,
//! and only when that has fallen far behind does the server stop reading.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::framing::Framing;
use super::pipes;

const BACKLOG_BYTES: usize = 64 << 20;
/// Handing over to the thread would double the time of an answer this small.
const SMALL_BYTES: usize = 32 << 10;

pub struct Outbox {
    framing: Framing,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Small answers that will leave together, which spares the host a wake-up for each.
    held: Vec<u8>,
    waiting: VecDeque<Vec<u8>>,
    /// The bytes that are waiting or being written.
    backlog: usize,
    broken: bool,
}

impl Outbox {
    pub fn new(framing: Framing) -> Arc<Outbox> {
        let outbox = Arc::new(Outbox { framing, state: Mutex::default(), changed: Condvar::new() });
        let writer = outbox.clone();
        std::thread::spawn(move || writer.write_backlog());
        outbox
    }

    pub fn send(&self, message: String) {
        self.hold(message);
        self.release();
    }

    /// Keeps a small message until the next [`Self::release`].
    pub fn hold(&self, message: String) {
        let mut frame = self.framing.wrap(message);
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.backlog > BACKLOG_BYTES && !state.broken);
        if state.held.len() + frame.len() > SMALL_BYTES {
            self.write_held(&mut state);
        }
        if state.held.is_empty() {
            state.held = frame;
        } else {
            state.held.append(&mut frame);
        }
        if state.held.len() > SMALL_BYTES {
            self.write_held(&mut state);
        }
    }

    pub fn release(&self) {
        self.write_held(&mut self.state.lock());
    }

    fn write_held(&self, state: &mut State) {
        let mut bytes = std::mem::take(&mut state.held);
        if state.backlog == 0 && bytes.len() <= SMALL_BYTES {
            match pipes::write_without_waiting(&bytes) {
                Ok(written) => drop(bytes.drain(..written)),
                Err(_) => state.broken = true,
            }
        }
        if !bytes.is_empty() && !state.broken {
            bytes.shrink_to_fit();
            state.backlog += bytes.len();
            state.waiting.push_back(bytes);
            self.changed.notify_all();
        }
    }

    /// Whether nobody is left to read.
    pub fn is_broken(&self) -> bool {
        self.state.lock().broken || pipes::is_output_closed()
    }

    pub fn flush(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.backlog > 0 && !state.broken);
    }

    fn write_backlog(&self) {
        let mut state = self.state.lock();
        while !state.broken {
            let Some(frame) = state.waiting.pop_front() else {
                self.changed.wait(&mut state);
                continue;
            };
            let write = || io::stdout().write_all(&frame).and_then(|()| io::stdout().flush());
            state.broken |= parking_lot::MutexGuard::unlocked(&mut state, write).is_err();
            state.backlog -= frame.len();
            self.changed.notify_all();
        }
    }
}
