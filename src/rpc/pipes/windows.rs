//! Windows cannot tell whether a write to a pipe would block, so all writes happen on threads that may block.

use std::io::{self, Write};
use std::os::windows::io::AsRawHandle;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

use windows_sys::Wdk::Storage::FileSystem::{
    FILE_PIPE_CLOSING_STATE, FILE_PIPE_LOCAL_INFORMATION, FilePipeLocalInformation, NtQueryInformationFile,
};
use windows_sys::Win32::Foundation::STATUS_SUCCESS;
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;

/// While stderr is full, this many lines are kept for later. Further lines are dropped.
const MOST_QUEUED_LINES: usize = 256;
/// If a line has not been written after this long, we assume that stderr is full.
const LONGEST_LOG_WAIT: Duration = Duration::from_millis(50);

static IS_STDERR_FULL: AtomicBool = AtomicBool::new(false);

/// The queue of the thread that writes the log. Each line comes with a channel that reports when it has been written.
static LOG_QUEUE: LazyLock<SyncSender<(Vec<u8>, Sender<()>)>> = LazyLock::new(|| {
    let (queue, lines) = sync_channel::<(Vec<u8>, Sender<()>)>(MOST_QUEUED_LINES);
    std::thread::spawn(move || {
        for (line, report_written) in lines {
            let _ = io::stderr().write_all(&line);
            IS_STDERR_FULL.store(false, Relaxed);
            let _ = report_written.send(());
        }
    });
    queue
});

/// There is nothing to do, because the standard library waits for every kind of handle.
pub fn make_blocking() {}

/// Writes nothing, which leaves all of `bytes` to the outbox's writer thread.
pub fn write_without_waiting(_bytes: &[u8]) -> io::Result<usize> {
    Ok(0)
}

/// Whether the host has closed its end of stdout. This is false if stdout is not a pipe.
pub fn is_output_closed() -> bool {
    let mut status_block = IO_STATUS_BLOCK::default();
    let mut pipe = FILE_PIPE_LOCAL_INFORMATION::default();
    // SAFETY: Both pointers are to locals that outlive the call, and the length and class are those of `pipe`.
    let status = unsafe {
        NtQueryInformationFile(
            io::stdout().as_raw_handle(),
            &raw mut status_block,
            (&raw mut pipe).cast(),
            size_of_val(&pipe) as u32,
            FilePipeLocalInformation,
        )
    };
    status == STATUS_SUCCESS && pipe.NamedPipeState == FILE_PIPE_CLOSING_STATE
}

/// Queues a line for stderr. Unless stderr is full, this also waits until the line is written, so that the last lines
/// before an exit are not lost.
pub fn log(line: &[u8]) {
    let (report_written, written) = channel();
    let is_queued = LOG_QUEUE.try_send((line.to_vec(), report_written)).is_ok();
    if is_queued && !IS_STDERR_FULL.load(Relaxed) && written.recv_timeout(LONGEST_LOG_WAIT).is_err() {
        IS_STDERR_FULL.store(true, Relaxed);
    }
}
