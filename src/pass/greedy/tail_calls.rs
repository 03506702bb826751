//! Refuses a tail call that no frame can serve: one that passes a new value in a register that the caller expects back.
//!
//! llc makes such a call only for `musttail`, under a convention that preserves the registers of its arguments.

use crate::machine::PReg;
use crate::mir::{Function, Inst, Problem};
use crate::target::Backend;
use rustc_hash::FxHashSet;

pub fn check(function: &Function, backend: &dyn Backend) -> Result<(), Problem> {
    for call in function.tail_calls() {
        let machine = function.machine;
        let callee_saved = backend.callee_saved(function)?;
        let arguments = function.instr(call).uses().filter(|source| source.is_implicit() && source.reads());
        for argument in arguments.filter_map(|source| source.reg.phys()) {
            if callee_saved.iter().any(|&saved| machine.overlap(saved, argument))
                && !backend.reserved(function).meets(machine, argument)
                && !may_be_unchanged(function, call, argument)
            {
                let name = machine.reg_name(argument);
                let message = format!("this tail call passes a new value in ${name}, which its convention preserves");
                return Err(function.problem_at(call, message));
            }
        }
    }
    Ok(())
}

/// Whether `argument` is not set for `call`, or is set from a copy of what it held on entry.
fn may_be_unchanged(function: &Function, call: Inst, argument: PReg) -> bool {
    let is_argument = |reg: PReg| function.machine.overlap(reg, argument);
    let mut earlier = function.preceding(function.before(call)).map(|inst| function.instr(inst));
    let Some(setter) = earlier.find(|instr| instr.phys_defs().any(is_argument)) else { return true };
    let Some((_, source)) = setter.as_copy() else { return false };
    let mut holders = FxHashSet::default();
    for inst in function.all_insts() {
        let Some((to, from)) = function.instr(inst).as_copy() else { continue };
        let takes_over = function.block_of(inst) == function.entry() && from.reg.phys().is_some_and(is_argument);
        if to.reg.is_virtual() && (takes_over || holders.contains(&from.reg)) {
            holders.insert(to.reg);
        }
    }
    holders.contains(&source.reg)
}
