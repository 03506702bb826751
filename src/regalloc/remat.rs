//! Repeating a definition in place of copying or reloading its value.

use crate::analysis::is_live_at;
use crate::context::counters;
use crate::machine::{Class, Opcode};
use crate::mir::{Function, Instr, InstrRef, Place, RegFlags, RegOperand};
use crate::target::Backend;

counters! { "regalloc":
    REMATS "NumRemats" "Number of rematerialized defs",
}

/// The class in which `instr` can give its result. An opcode that states none, as `SUBREG_TO_REG` does, is known to work
/// only in the class that its result has now; but a copy reaches any.
fn result_class(function: &Function, instr: InstrRef) -> Option<Class> {
    let stated = function.operand_class(instr, 0);
    if stated.is_some() || matches!(instr.opcode, Opcode::COPY | Opcode::IMPLICIT_DEF) {
        return stated;
    }
    instr.reg_at(0).reg.virt().map(|reg| function.class(reg))
}

/// A copy of `def` at `place` that writes `to`, and the class that `to` then needs if it is virtual.
/// `def` must be rematerialisable; `to` stands for the whole register that it defines.
pub fn rematerialise(
    function: &Function,
    backend: &dyn Backend,
    def: InstrRef,
    to: RegOperand,
    place: Place,
) -> Option<(Instr, Option<Class>)> {
    let machine = function.machine;
    let destroys_flags =
        backend.flags_register().is_some_and(|flags| def.writes(flags) && is_live_at(function, place, flags));
    let mut instr = if destroys_flags { backend.keeping_flags(def)? } else { def.to_instr() };
    let result = *def.reg_at(0);
    let demanded = result_class(function, instr.view());
    instr.notes.debug_number = None;
    for operand in instr.regs_mut() {
        operand.flags -= RegFlags::KILL;
    }
    let Some(reg) = to.reg.virt() else {
        let whole = to.reg.phys()?;
        let part = machine
            .sub_register(whole, result.sub)
            .filter(|&part| demanded.is_none_or(|class| machine.contains(class, part)))?;
        *instr.reg_at_mut(0) = RegOperand::write(part);
        return Some((if part == whole { instr } else { instr.with_implicit(RegOperand::write(whole)) }, None));
    };
    // A partial result leaves the rest of its register undefined, which must not hit lanes that `to` keeps.
    if !result.sub.is_whole() && to.reads() && to.is_def() {
        return None;
    }
    let sub = machine.compose(to.sub, result.sub)?;
    let class = machine
        .subclass_with_part(function.class(reg), sub, demanded)
        .filter(|&class| machine.class_is_allocatable(class))?;
    let undefined = if sub.is_whole() { RegFlags::empty() } else { (to.flags | result.flags) & RegFlags::UNDEF };
    *instr.reg_at_mut(0) = RegOperand::write(reg).part(sub).with(undefined);
    Some((instr, Some(class)))
}
