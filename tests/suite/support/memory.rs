//! How much memory another process uses. Each system has its own way to ask.

use std::process::Child;

pub struct Memory {
    pub current_mb: u64,
    pub peak_mb: u64,
}

#[cfg(target_os = "linux")]
pub fn memory_of(process: &Child) -> Memory {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let megabytes = |name: &str| {
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    };
    Memory { current_mb: megabytes("VmRSS"), peak_mb: megabytes("VmHWM") }
}

#[cfg(target_os = "macos")]
pub fn memory_of(process: &Child) -> Memory {
    // SAFETY: The struct holds only integers, so zeros are valid. It is the struct that `RUSAGE_INFO_V4` fills.
    let usage = unsafe {
        let mut usage: libc::rusage_info_v4 = std::mem::zeroed();
        assert_eq!(libc::proc_pid_rusage(process.id() as i32, libc::RUSAGE_INFO_V4, (&raw mut usage).cast()), 0);
        usage
    };
    Memory { current_mb: usage.ri_phys_footprint >> 20, peak_mb: usage.ri_lifetime_max_phys_footprint >> 20 }
}

#[cfg(windows)]
pub fn memory_of(process: &Child) -> Memory {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};

    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: `process` keeps its handle open, and `size` is the size of `counters`.
    assert_ne!(unsafe { K32GetProcessMemoryInfo(process.as_raw_handle(), &raw mut counters, size) }, 0);
    Memory { current_mb: counters.WorkingSetSize as u64 >> 20, peak_mb: counters.PeakWorkingSetSize as u64 >> 20 }
}
