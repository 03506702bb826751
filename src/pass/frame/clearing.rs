//! Clears registers before each return, as `zero-call-used-regs` asks, so that they hand an attacker nothing.

use crate::machine::{PReg, UnitSet};
use crate::mir::{Function, InstFlags, InstrRef, Operand};
use crate::target::{Emitter, Frames};

fn named(instr: InstrRef<'_>) -> impl Iterator<Item = PReg> {
    instr.operands.iter().filter_map(Operand::phys)
}

/// The attribute's value is `used` or `all`, then perhaps `-gpr`, then perhaps `-arg`.
pub fn clear_at_returns(function: &mut Function, backend: &dyn Frames, callee_saved: &[PReg]) {
    let Some(kind) = function.attributes.get("zero-call-used-regs").filter(|&kind| kind != "skip") else { return };
    let machine = function.machine;
    let code = function.unordered_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    let explicit = code.flat_map(|instr| instr.operands).filter(|operand| !operand.is_implicit());
    let used = UnitSet::of(machine, explicit.filter_map(Operand::phys));
    let arguments = UnitSet::of(machine, function[function.entry()].live_ins.iter().map(|live| live.reg));
    let mut kept = backend.reserved(function);
    kept.union_with(&UnitSet::of(machine, callee_saved.iter().copied()));
    let mut chosen = Vec::new();
    for candidate in backend.clearable(function) {
        let is_only_used = kind.starts_with("used");
        let is_argument = if is_only_used { arguments.meets(machine, candidate.reg) } else { candidate.is_argument };
        let is_asked_for = (!is_only_used || used.meets(machine, candidate.reg))
            && (!kind.contains("-gpr") || candidate.is_general)
            && (!kind.ends_with("-arg") || is_argument);
        if is_asked_for && !kept.meets(machine, candidate.reg) {
            chosen.push(candidate.reg);
        }
    }
    for block in function.block_list().into_iter().filter(|&block| function.is_return_block(block)).collect::<Vec<_>>()
    {
        let needed = UnitSet::of(machine, function.terminators(block).flat_map(|inst| named(function.instr(inst))));
        let regs: Vec<PReg> = chosen.iter().copied().filter(|&reg| !needed.meets(machine, reg)).collect();
        let place = function.before_terminators(block);
        backend.clear(&mut Emitter::new(function, backend, place, InstFlags::empty()), &regs);
    }
}
