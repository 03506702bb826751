//! Machine sinking, greedy register allocation and frame lowering for LLVM 22's Machine IR text.
//!
//! ```
//! let source = "
//! name: double
//! tracksRegLiveness: true
//! body: |
//!   bb.0:
//!     liveins: $x10
//!     %0:gpr = COPY $x10
//!     %1:gpr = ADD %0, %0
//!     $x10 = COPY %1
//!     PseudoRET implicit $x10
//! ";
//! let mut options = mirtool::Options::new("sink,greedy")?;
//! options.set_triple("riscv64");
//! let output = mirtool::run(source, &options)?;
//! assert!(output.to_string().contains("$x10 = ADD killed renamable $x10, renamable $x10"));
//! # Ok::<(), mirtool::Error>(())
//! ```
//!
//! [`run`] runs passes, [`check`] proves one file against another, and [`inspect`] reads code, live intervals and costs.
//! [`Options`] has the target, the knobs and the caller's own allocation policies. docs/library.md has a longer example.

mod analysis;
mod bound;
mod check;
mod context;
mod cost;
mod golden;
mod ir;
mod isa;
mod knobs;
mod machine;
mod mir;
mod pass;
mod pipeline;
mod reduce;
mod regalloc;
mod report;
mod scan;
mod semantics;
mod target;
mod text;
mod toolchain;

#[doc(hidden)]
pub mod cli;
pub mod inspect;

#[cfg(test)]
mod analysis_tests;
#[cfg(test)]
mod editor_tests;

pub use context::policies::Candidate;
pub use pipeline::{Checked, Error, Options, Output, Problems, Verdict, check, run};
