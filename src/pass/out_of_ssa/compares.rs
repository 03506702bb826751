//! Compare simplification, on SSA form: an instruction that is needed only for its flags loses its result, and a test
//! goes if the instruction that made the tested value has set the flags already. llc does both in `peephole-opt`.

use super::analyses::Analyses;
use crate::analysis::DefUse;
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::PReg;
use crate::mir::{Function, Inst, InstrRef, Problem, RegFlags, VReg};
use crate::target::Backend;

pub const ENABLE: Knob = Knob::flag(
    "simplify-compares",
    true,
    "Drop a comparison's unread result, and a test of a result that has set the flags, before allocation",
);

/// How many instructions before its test a result may be made. Our own bound on the search.
const REACH: usize = 16;

counters! { "phi-node-elimination":
    SIMPLIFIED "NumCmps" "Number of comparisons simplified or dropped",
}

pub fn run(function: &mut Function, cx: &mut Context, analyses: &mut Analyses) -> Result<(), Problem> {
    let Some(flags) = cx.backend.flags_register() else { return Ok(()) };
    let def_use = analyses.def_use(function);
    let sets_flags = |&inst: &Inst| function.instr(inst).defs().any(|def| def.reg == flags && !def.is_dead());
    let setters: Vec<Inst> = function.all_insts().filter(sets_flags).collect();
    for inst in setters {
        let result = function.instr(inst).defs().find_map(|def| def.reg.virt());
        let is_simplified = match result {
            Some(result) => drop_result(function, cx.backend, def_use, inst, result),
            None => drop_test(function, cx.backend, def_use, inst, flags),
        };
        if is_simplified {
            cx.count(SIMPLIFIED);
        }
    }
    Ok(())
}

/// Replaces `inst` by a form that only sets the flags, if nothing reads `result`.
fn drop_result(function: &mut Function, backend: &dyn Backend, def_use: &mut DefUse, inst: Inst, result: VReg) -> bool {
    if def_use[result].iter().any(|&other| other != inst && !function.is_removed(other)) {
        return false;
    }
    let Some(compare) = backend.without_result(function.instr(inst)) else { return false };
    def_use.forget(inst, function.instr(inst));
    let compare = function.replace(inst, compare);
    def_use.record(compare, function.instr(compare));
    true
}

/// Removes `test`, if its readers can take the flags of an earlier instruction.
fn drop_test(function: &mut Function, backend: &dyn Backend, def_use: &mut DefUse, test: Inst, flags: PReg) -> bool {
    let Some(setter) = equivalent_setter(function, backend, flags, test) else { return false };
    for operand in function.instr_mut(setter).regs_mut() {
        if operand.reg == flags {
            operand.flags -= RegFlags::DEAD;
        }
    }
    def_use.forget(test, function.instr(test));
    function.remove(test);
    true
}

/// The earlier instruction whose flags are as good as those of `test`.
fn equivalent_setter(function: &Function, backend: &dyn Backend, flags: PReg, test: Inst) -> Option<Inst> {
    let tested = function.instr(test).operands.first()?.virt()?;
    let touches_flags =
        |instr: InstrRef| instr.mentions(flags) || instr.masks().next().is_some() || instr.is_inline_asm();
    let earlier = function.preceding(function.before(test)).filter(|&inst| !function.instr(inst).is_debug());
    let setter = earlier.take(REACH).find(|&inst| touches_flags(function.instr(inst)))?;
    if !function.instr(setter).writes(tested) {
        return None;
    }
    let implied = backend.implied_test(function.instr(setter), &function.flag_readers(test, flags)?)?;
    is_same_test(implied.view(), function.instr(test)).then_some(setter)
}

fn is_same_test(a: InstrRef, b: InstrRef) -> bool {
    a.opcode == b.opcode && a.uses().map(|used| used.as_source()).eq(b.uses().map(|used| used.as_source()))
}
