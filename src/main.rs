use std::process::ExitCode;

/// A turn makes hundreds of small allocations, and the system's allocator took a tenth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Linux and macOS give the main thread this much stack. Windows gives it 1 MB, which `compactd replay` overflows in a
/// debug build, so the program runs on a thread of its own.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    let program = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(compactd::main);
    program.expect("the system can start a thread").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
