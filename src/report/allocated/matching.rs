//! Tells which virtual register each operand of allocated code stands for, by the checker's proof that the code does
//! what an earlier version did.

use super::ranges::Port;
use super::values::Origins;
use crate::check::matched_instructions;
use crate::check::prove::Doubt;
use crate::ir::Source;
use crate::machine::Property;
use crate::mir::{Function, Inst, VReg};
use crate::report::history::History;
use crate::report::naming::RegisterNames;
use rustc_hash::FxHashMap;

/// What the code from before allocation tells of an allocated function.
pub struct Earlier<'h> {
    pub(super) history: &'h History<'h>,
    pub(super) names: RegisterNames<'h>,
    pub origins: Origins,
}

/// The virtual register of an operand, or the one that a copy nearby takes to or from its physical register.
pub fn virtual_register(function: &Function, inst: Inst, index: usize) -> Option<VReg> {
    let operand = function.instr(inst).operands.get(index)?.reg()?;
    let Some(reg) = operand.reg.phys() else { return operand.reg.virt() };
    let names_it = |&other: &Inst| {
        let instr = function.instr(other);
        !instr.is_debug()
            && instr.regs().filter_map(|each| each.reg.phys()).any(|each| function.machine.overlap(each, reg))
    };
    let copy = if function.instr(inst).as_copy().is_some() {
        inst
    } else if operand.is_def() {
        function.following(inst).take(NEARBY).find(names_it)?
    } else {
        function.preceding(function.before(inst)).take(NEARBY).find(names_it)?
    };
    let (to, from) = function.instr(copy).as_copy()?;
    let is_loaded = operand.is_def() == (copy == inst);
    if is_loaded { from.reg.virt() } else { to.reg.virt() }
}

/// How far from a call the copies of its arguments and results may be.
const NEARBY: usize = 64;

fn by_offset(function: &Function) -> FxHashMap<u32, Inst> {
    function.all_insts().filter_map(|inst| Some((function.instr(inst).notes.source?, inst))).collect()
}

/// How many operands, from the first, have the same roles in two instructions that do the same work.
fn shared_operands([before, after]: [&Function; 2], [old, new]: [Inst; 2]) -> usize {
    let earlier = before.instr(old);
    let later = after.instr(new);
    if earlier.opcode == later.opcode {
        return earlier.operands.len().min(later.operands.len());
    }
    // A reload has been folded in. If it is `old` that was folded, its result is gone.
    let has_result = |function: &Function, inst| {
        function.instr(inst).operands.first().and_then(|first| first.reg()).is_some_and(|first| first.is_def())
    };
    usize::from(has_result(before, old) && has_result(after, new) && !before.is(old, Property::MayLoad))
}

impl<'h> Earlier<'h> {
    /// Fails, with the reason, unless the checker proves that `allocated` does what the code of `history` does.
    pub fn new(history: &'h History<'h>, allocated: &Function) -> Result<Self, String> {
        let before = history.input();
        let definition = history.origin.module.and_then(|module| module.definition(&before.name));
        let ir = history.origin.module.zip(definition.as_ref());
        let pairs = matched_instructions([before, allocated], history.backend, ir.as_ref().map(|ir| ir as &dyn Source));
        let pairs = pairs.map_err(|doubt| match doubt {
            Doubt::Wrong(finding) => format!("the checker calls it wrong: {}", finding.message),
            Doubt::Unsupported(finding) => format!("the checker cannot follow it: {}", finding.message),
        })?;
        let [old_insts, new_insts] = [before, allocated].map(by_offset);
        let mut origins = Origins::default();
        for [old, new] in pairs {
            let Some((&old, &new)) = old_insts.get(&old).zip(new_insts.get(&new)) else { continue };
            for index in 0..shared_operands([before, allocated], [old, new]) {
                origins.extend(virtual_register(before, old, index).map(|reg| ((new, Port::Operand(index)), reg)));
            }
        }
        Ok(Earlier { history, names: RegisterNames::new(history, before), origins })
    }
}
