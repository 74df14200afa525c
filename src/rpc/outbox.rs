//! Writes messages to stdout without making the reader of requests wait for the host.
//!
//! A host may write many requests before it reads one answer. So what the pipe cannot take at once goes to a thread,
//! and only when that has fallen far behind does the server stop reading.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::framing::Framing;

const BACKLOG_BYTES: usize = 64 << 20;

pub struct Outbox {
    framing: Framing,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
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
        let mut frame = self.framing.wrap(message);
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.backlog > BACKLOG_BYTES && !state.broken);
        if state.backlog == 0 {
            // Handing over to the thread would double the time of a small answer.
            match pipe::write_without_waiting(&frame) {
                Ok(written) => drop(frame.drain(..written)),
                Err(_) => state.broken = true,
            }
        }
        if !frame.is_empty() && !state.broken {
            state.backlog += frame.len();
            state.waiting.push_back(frame);
            self.changed.notify_all();
        }
    }

    /// Whether nobody is left to read.
    pub fn is_broken(&self) -> bool {
        self.state.lock().broken || pipe::is_closed()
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

#[cfg(unix)]
mod pipe {
    use std::io;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    /// A pipe that is ready takes this much without blocking.
    const READY_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
    const MOST_BYTES: usize = 32 << 10;

    fn readiness() -> PollFlags {
        let stdout = io::stdout();
        let mut polled = [PollFd::new(&stdout, PollFlags::OUT)];
        poll(&mut polled, Some(&Timespec::default())).map_or(PollFlags::empty(), |_| polled[0].revents())
    }

    pub fn write_without_waiting(bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < bytes.len() && bytes.len() <= MOST_BYTES && readiness().contains(PollFlags::OUT) {
            let piece = &bytes[written..bytes.len().min(written + READY_BYTES)];
            written += rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), piece))?;
        }
        Ok(written)
    }

    pub fn is_closed() -> bool {
        readiness().intersects(PollFlags::ERR | PollFlags::HUP)
    }
}

#[cfg(not(unix))]
mod pipe {
    pub fn write_without_waiting(_bytes: &[u8]) -> std::io::Result<usize> {
        Ok(0)
    }

    pub fn is_closed() -> bool {
        false
    }
}
