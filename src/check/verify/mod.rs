//! The verifier. It collects every error, each at its source line, and accepts what llc's verifier accepts, but for
//! immediates and registers that llc would encode wrongly.

mod control;
mod definitions;
mod operands;
mod physical;
mod sense;

pub use physical::{always_live, untracked};
pub use sense::find_nonsense;

use crate::analysis::{DominatorTree, Order};
use crate::machine::Property;
use crate::mir::{Function, FunctionFlags, Inst, Problem};
use crate::target::Target;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// What the passes rely on.
    Essential,
    /// Also the liveness of physical registers, and the ranges of immediates.
    Full,
}

pub fn verify(function: &Function, target: &dyn Target, depth: Depth) -> Vec<Problem> {
    if function.block_count() == 0 {
        return Vec::new();
    }
    verify_with(function, target, depth, &Order::new(function), &DominatorTree::new(function))
}

/// [`verify`], for a caller that has the two analyses, and so a function with blocks.
pub fn verify_with(
    function: &Function,
    target: &dyn Target,
    depth: Depth,
    order: &Order,
    dominators: &DominatorTree,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    if depth == Depth::Full && function.flags.contains(FunctionFlags::FAILED_ISEL) {
        return problems;
    }
    operands::check(function, &mut problems);
    // The rest reads operands by position.
    if problems.is_empty() {
        control::check(function, target, order, &mut problems);
        definitions::check(function, dominators, &mut problems);
        if depth == Depth::Full && function.flags.contains(FunctionFlags::TRACKS_LIVENESS) {
            physical::check(function, target, &mut problems);
        }
        if depth == Depth::Full {
            problems.extend(unencodable(function, target));
        }
    }
    problems.sort_by_key(|problem| problem.at);
    problems
}

/// Whether each instruction has the operands that its opcode needs.
pub fn has_sound_operands(function: &Function) -> bool {
    let mut problems = Vec::new();
    operands::check(function, &mut problems);
    problems.is_empty()
}

/// The instructions whose immediates or registers do not fit their encodings.
pub fn unencodable<'a>(function: &'a Function, target: &'a dyn Target) -> impl Iterator<Item = Problem> + 'a {
    function.all_insts().filter_map(|inst| {
        let complaint =
            target.semantics().unencodable(function.instr(inst)).or_else(|| absent_register(function, inst))?;
        Some(function.problem_at(inst, format!("{} {complaint}", function.opcode_name(inst))))
    })
}

/// A class may hold a register that the mode lacks, as 32-bit x86 lacks `$sil`.
fn absent_register(function: &Function, inst: Inst) -> Option<String> {
    let explicit = function.instr(inst).regs().filter(|operand| !operand.is_implicit());
    let reg = explicit.filter_map(|operand| operand.reg.phys()).find(|&reg| !function.machine.can_encode(reg))?;
    let name = function.machine.reg_name(reg);
    (!function.is(inst, Property::Meta)).then(|| format!("names ${name}, which this mode of the target lacks"))
}
