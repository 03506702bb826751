//! The verifier. It collects every error, each at its source line, and accepts what llc's verifier accepts.

mod control;
mod definitions;
mod operands;
mod physical;
mod sense;

pub use sense::find_nonsense;

use crate::mir::{Function, FunctionFlags, Problem};
use crate::target::Target;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// What the passes rely on.
    Essential,
    /// Also the liveness of physical registers.
    Full,
}

pub fn verify(function: &Function, target: &dyn Target, depth: Depth) -> Vec<Problem> {
    let mut problems = Vec::new();
    if function.block_count() == 0 || depth == Depth::Full && function.flags.contains(FunctionFlags::FAILED_ISEL) {
        return problems;
    }
    operands::check(function, &mut problems);
    // The rest reads operands by position.
    if problems.is_empty() {
        control::check(function, target, &mut problems);
        definitions::check(function, &mut problems);
        if depth == Depth::Full && function.flags.contains(FunctionFlags::TRACKS_LIVENESS) {
            physical::check(function, target, &mut problems);
        }
    }
    problems.sort_by_key(|problem| problem.at);
    problems
}
