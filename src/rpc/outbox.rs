//! Writes messages to stdout without blocking the thread that reads requests.
//!
//! A host may write many requests before it reads any response. If we blocked on a full stdout meanwhile, each side
//! would wait for the other for ever. So whatever the pipe cannot take at once goes to a backlog, which a writer thread
//! works through.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::framing::Framing;
use super::pipes;

/// When the backlog is larger than this, sending blocks, and so the server stops reading requests.
const LARGEST_BACKLOG_BYTES: usize = 64 << 20;
/// Up to this many bytes are written directly. Waking the writer thread would double the time of so small a response.
const DIRECT_WRITE_BYTES: usize = 32 << 10;

pub struct Outbox {
    framing: Framing,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Small messages that will be written together, so that the host wakes up once for all of them.
    held: Vec<u8>,
    backlog: VecDeque<Vec<u8>>,
    /// The size of the backlog, including the frame that the writer thread is writing now.
    backlog_bytes: usize,
    write_failed: bool,
}

impl Outbox {
    pub fn new(framing: Framing) -> Arc<Outbox> {
        let outbox = Arc::new(Outbox { framing, state: Mutex::default(), changed: Condvar::new() });
        let writer = outbox.clone();
        std::thread::spawn(move || writer.write_backlog());
        outbox
    }

    /// Sends a message now, after any that are held.
    pub fn send(&self, message: String) {
        self.hold(message);
        self.send_held();
    }

    /// Holds a message back until the next [`Self::send_held`], or until too much is held for one direct write.
    pub fn hold(&self, message: String) {
        let mut frame = self.framing.wrap(message);
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.backlog_bytes > LARGEST_BACKLOG_BYTES && !state.write_failed);
        if state.held.len() + frame.len() > DIRECT_WRITE_BYTES {
            self.write_held(&mut state);
        }
        if state.held.is_empty() {
            state.held = frame;
        } else {
            state.held.append(&mut frame);
        }
        if state.held.len() > DIRECT_WRITE_BYTES {
            self.write_held(&mut state);
        }
    }

    pub fn send_held(&self) {
        self.write_held(&mut self.state.lock());
    }

    fn write_held(&self, state: &mut State) {
        let mut bytes = std::mem::take(&mut state.held);
        if state.backlog_bytes == 0 && bytes.len() <= DIRECT_WRITE_BYTES {
            match pipes::write_without_waiting(&bytes) {
                Ok(written) => drop(bytes.drain(..written)),
                Err(_) => state.write_failed = true,
            }
        }
        if !bytes.is_empty() && !state.write_failed {
            bytes.shrink_to_fit();
            state.backlog_bytes += bytes.len();
            state.backlog.push_back(bytes);
            self.changed.notify_all();
        }
    }

    /// Whether the host has closed its end of stdout, so that nobody will read another message.
    pub fn is_closed(&self) -> bool {
        self.state.lock().write_failed || pipes::is_output_closed()
    }

    /// Waits until the backlog is written, or writing has failed.
    pub fn flush(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.backlog_bytes > 0 && !state.write_failed);
    }

    /// The writer thread's loop.
    fn write_backlog(&self) {
        let mut state = self.state.lock();
        while !state.write_failed {
            let Some(frame) = state.backlog.pop_front() else {
                self.changed.wait(&mut state);
                continue;
            };
            let write = || io::stdout().write_all(&frame).and_then(|()| io::stdout().flush());
            state.write_failed |= parking_lot::MutexGuard::unlocked(&mut state, write).is_err();
            state.backlog_bytes -= frame.len();
            self.changed.notify_all();
        }
    }
}
