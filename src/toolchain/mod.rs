//! All that is known about driving clang and llc: where they are, the points at which llc hands code over, the flags
//! that pass between the two, and the ways round llc's faults. Nothing else in mirtool needs LLVM.
//!
//! This is the one module outside `isa` that names targets, since llc's pipelines differ by target.

pub mod compile;
mod flags;
pub mod hand_over;
mod jobs;
pub mod passes;
mod program;
mod tools;

pub use jobs::{Job, Jobs};
pub use program::{Program, is_language, is_source};
pub use tools::{ToolFailure, Toolchain};
