//! Spares comparisons a result that nothing reads, and drops tests of a result that has just set the flags.
//! llc does both between sinking and allocation, so input from before its sinking still has them.

use crate::analysis::Occurrences;
use crate::machine::PReg;
use crate::mir::{Function, Inst, InstrRef, RegFlags};
use crate::target::Backend;

/// How many instructions before its test a result may be made.
const REACH: usize = 16;

/// Returns how many instructions changed or went. The function must be in SSA form.
pub fn simplify(function: &mut Function, backend: &dyn Backend, occurrences: &mut Occurrences) -> usize {
    let Some(flags) = backend.flags_register() else { return 0 };
    let sets_flags = |&inst: &Inst| function.instr(inst).defs().any(|def| def.reg == flags && !def.is_dead());
    let mut count = 0;
    for inst in function.all_insts().filter(sets_flags).collect::<Vec<_>>() {
        let is_unread = |result| occurrences[result].iter().all(|&other| other == inst || function.is_removed(other));
        let result = function.instr(inst).defs().find_map(|def| def.reg.virt());
        if let Some(plain) =
            result.is_some_and(is_unread).then(|| backend.without_result(function.instr(inst))).flatten()
        {
            occurrences.forget(inst, function.instr(inst));
            let new = function.replace(inst, plain);
            occurrences.record(new, function.instr(new));
        } else if let Some(setter) = result.is_none().then(|| stand_in(function, backend, flags, inst)).flatten() {
            function
                .instr_mut(setter)
                .regs_mut()
                .filter(|def| def.reg == flags)
                .for_each(|def| def.flags -= RegFlags::DEAD);
            occurrences.forget(inst, function.instr(inst));
            function.remove(inst);
        } else {
            continue;
        }
        count += 1;
    }
    count
}

/// The earlier instruction whose flags are as good as those of `test`.
fn stand_in(function: &Function, backend: &dyn Backend, flags: PReg, test: Inst) -> Option<Inst> {
    let tested = function.instr(test).operands.first()?.virt()?;
    let touches_flags =
        |instr: InstrRef| instr.mentions(flags) || instr.masks().next().is_some() || instr.is_inline_asm();
    let code = function.preceding(function.before(test)).filter(|&inst| !function.instr(inst).is_debug());
    let setter = code
        .take(REACH)
        .find(|&inst| touches_flags(function.instr(inst)))
        .filter(|&inst| function.instr(inst).writes(tested))?;
    let implied = backend.implied_test(function.instr(setter), &function.flag_readers(test, flags)?)?;
    let sources = |instr: InstrRef| instr.uses().map(|operand| operand.as_source()).collect::<Vec<_>>();
    (implied.opcode == function.instr(test).opcode && sources(implied.view()) == sources(function.instr(test)))
        .then_some(setter)
}
