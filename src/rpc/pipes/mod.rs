//! Uses stdout and stderr without blocking on a host that does not read them. Each system does this in its own way.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::io::{self, Write};

pub use platform::{is_output_closed, make_blocking, write_without_waiting};

/// Stderr for the log. Many hosts never read stderr, so a line is dropped if the pipe is full.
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
