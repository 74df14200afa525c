//! On Unix, `poll` tells whether a write would block.

use std::io::{self, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// When `poll` says that a pipe is writable, a write of this many bytes does not block. POSIX calls it `PIPE_BUF`.
const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

/// Puts stdin and stdout into blocking mode. A launcher that passes on its own pipes may have left them non-blocking,
/// and a read would then fail whenever the host has nothing to send.
pub fn make_blocking() {
    let _ = rustix::io::ioctl_fionbio(io::stdin(), false);
    let _ = rustix::io::ioctl_fionbio(io::stdout(), false);
}

/// Writes as much of `bytes` to stdout as it can take now, and returns how much that was.
pub fn write_without_waiting(bytes: &[u8]) -> io::Result<usize> {
    let mut written = 0;
    while written < bytes.len() && readiness(&io::stdout()).contains(PollFlags::OUT) {
        let piece = &bytes[written..bytes.len().min(written + PIPE_BUF)];
        written += rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), piece))?;
    }
    Ok(written)
}

/// Whether the host has closed its end of stdout.
pub fn is_output_closed() -> bool {
    readiness(&io::stdout()).intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Writes as much of a line to stderr as it can take now.
pub fn log(line: &[u8]) {
    let mut stderr = io::stderr().lock();
    for piece in line.chunks(PIPE_BUF) {
        // Any flag at all lets us write. macOS cannot poll some devices, and answers `NVAL` for them instead of `OUT`.
        if readiness(&stderr).is_empty() || stderr.write_all(piece).is_err() {
            return;
        }
    }
}

/// Asks whether a stream is writable, without waiting. No flags are set if it is full.
fn readiness(stream: &impl AsFd) -> PollFlags {
    let mut polled = [PollFd::new(stream, PollFlags::OUT)];
    match poll(&mut polled, Some(&Timespec::default())) {
        Ok(_) => polled[0].revents(),
        Err(_) => PollFlags::empty(),
    }
}
