//! What the standard streams can take without making a thread wait.

use std::io::{self, Write};

pub use platform::{is_output_closed, make_blocking, write_without_waiting};

/// Stderr for the log. Many hosts never read it, so a line that finds the pipe full is dropped.
pub struct LossyStderr;

impl Write for LossyStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        platform::log(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(unix)]
mod platform {
    use std::io;
    use std::os::fd::AsFd;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    /// A pipe that is ready takes this much without blocking.
    const READY_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

    /// A launcher that passes on its own pipes may have left them non-blocking, where a pause reads as a failure.
    pub fn make_blocking() {
        let _ = (rustix::io::ioctl_fionbio(io::stdin(), false), rustix::io::ioctl_fionbio(io::stdout(), false));
    }

    fn readiness(stream: &impl AsFd) -> PollFlags {
        let mut polled = [PollFd::new(stream, PollFlags::OUT)];
        match poll(&mut polled, Some(&Timespec::default())) {
            Ok(_) => polled[0].revents(),
            Err(_) => PollFlags::empty(),
        }
    }

    /// Writes as much of `bytes` to stdout as it takes now.
    pub fn write_without_waiting(bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < bytes.len() && readiness(&io::stdout()).contains(PollFlags::OUT) {
            let piece = &bytes[written..bytes.len().min(written + READY_BYTES)];
            written += rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), piece))?;
        }
        Ok(written)
    }

    pub fn is_output_closed() -> bool {
        readiness(&io::stdout()).intersects(PollFlags::ERR | PollFlags::HUP)
    }

    pub fn log(line: &[u8]) {
        let mut stderr = io::stderr().lock();
        for piece in line.chunks(READY_BYTES) {
            // Where poll does not know the device, it says so with another flag.
            if readiness(&stderr).is_empty() || io::Write::write_all(&mut stderr, piece).is_err() {
                return;
            }
        }
    }
}

#[cfg(not(unix))]
mod platform {
    use std::io::{self, Write};

    pub fn make_blocking() {}

    pub fn write_without_waiting(_bytes: &[u8]) -> io::Result<usize> {
        Ok(0)
    }

    pub fn is_output_closed() -> bool {
        false
    }

    pub fn log(line: &[u8]) {
        let _ = io::stderr().write_all(line);
    }
}
