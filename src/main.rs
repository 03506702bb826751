//! The `mirtool` command.

/// The passes allocate many small lists; this allocator serves them from per-thread pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    mirtool::cli::main(std::env::args_os())
}
