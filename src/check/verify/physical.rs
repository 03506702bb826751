//! Physical registers: each read finds a value, defined in the block or listed as live into it.

use crate::machine::{Opcode, PReg, UnitSet};
use crate::mir::{Block, Function, InstFlags, InstrRef, Problem, RegFlags};
use crate::semantics::Abi;
use crate::target::Target;

/// For each live unit, the register as which it was defined.
struct Live<'a> {
    function: &'a Function,
    definers: Vec<PReg>,
}

impl Live<'_> {
    fn define(&mut self, reg: PReg) {
        let machine = self.function.machine;
        for unit in machine.units(reg) {
            let definer = &mut self.definers[unit.index()];
            if *definer == PReg::NONE || machine.index_within(*definer, reg).is_none() {
                *definer = reg;
            }
        }
    }

    /// As in llc, the end of a part leaves a larger register readable.
    fn end(&mut self, reg: PReg) {
        let machine = self.function.machine;
        for unit in machine.units(reg) {
            let definer = &mut self.definers[unit.index()];
            if *definer != PReg::NONE && machine.index_within(reg, *definer).is_some() {
                *definer = PReg::NONE;
            }
        }
    }

    fn has_part_of(&self, reg: PReg) -> bool {
        self.function.machine.units(reg).iter().any(|unit| self.definers[unit.index()] != PReg::NONE)
    }

    fn step(&mut self, instr: InstrRef) {
        let is_in_bundle = instr.flags.contains(InstFlags::BUNDLED) || instr.opcode == Opcode::BUNDLE;
        let ending =
            instr.regs().filter(|operand| operand.flags.intersects(RegFlags::KILL | RegFlags::DEAD) && !is_in_bundle);
        for reg in ending.filter_map(|operand| operand.reg.phys()) {
            self.end(reg);
        }
        for preserved in instr.masks().map(|mask| self.function.preserved_units(mask)) {
            let lost =
                self.definers.iter_mut().zip(0..).filter(|&(_, unit)| !preserved.contains(crate::machine::Unit(unit)));
            for (definer, _) in lost {
                *definer = PReg::NONE;
            }
        }
        for reg in instr.defs().filter(|def| !def.is_dead() || is_in_bundle).filter_map(|def| def.reg.phys()) {
            self.define(reg);
        }
    }
}

/// The registers of which live-in lists and kill flags say nothing: the reserved ones, and the pointers that a prologue sets.
pub fn untracked(function: &Function, target: &dyn Target) -> UnitSet {
    let mut units = target.reserved(function);
    if let Some(abi) = target.semantics().abi(function)
        && function.frame.is_callee_saved_info_valid
    {
        let is_set = |reg| {
            let mut code = function.all_insts().map(|inst| function.instr(inst));
            code.any(|instr| {
                instr.writes(reg)
                    && instr.reads(abi.stack_pointer)
                    && instr.memory.is_empty()
                    && !instr.writes(abi.stack_pointer)
            })
        };
        let frame = &function.frame;
        if is_set(abi.frame_pointer) {
            units.add(function.machine, abi.frame_pointer);
            if (frame.has_variable_sized_objects() || frame.has_opaque_sp_adjustment) && is_set(abi.base_pointer) {
                units.add(function.machine, abi.base_pointer);
            }
        }
    }
    units
}

/// Those, and after frame lowering the callee-saved ones that the function leaves alone.
pub fn always_live(function: &Function, target: &dyn Target) -> UnitSet {
    let mut units = untracked(function, target);
    if function.frame.is_callee_saved_info_valid {
        let listed = function.callee_saved.clone().or_else(|| target.semantics().preserved(function));
        let listed = listed.or_else(|| target.backend().and_then(|backend| backend.callee_saved(function)).ok());
        let listed = listed.or_else(|| Some(function.machine.callee_saved("ccc")?.to_vec())).unwrap_or_default();
        let is_saved = |reg: PReg| function.frame.callee_saves().any(|(_, save)| save.reg == reg);
        for reg in listed.into_iter().filter(|&reg| !is_saved(reg)) {
            units.add(function.machine, reg);
        }
    }
    units
}

pub fn check(function: &Function, target: &dyn Target, problems: &mut Vec<Problem>) {
    let machine = function.machine;
    let given = always_live(function, target);
    let abi = target.semantics().abi(function);
    let mut live = Live { function, definers: vec![PReg::NONE; machine.unit_count()] };
    for block in function.blocks() {
        live.definers.fill(PReg::NONE);
        for entry in function[block].live_ins.iter() {
            live.define(entry.reg);
        }
        for inst in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()) {
            let instr = function.instr(inst);
            for reg in instr.phys_reads().filter(|&reg| !live.has_part_of(reg) && !given.meets(machine, reg)) {
                if !is_covered(function, instr, reg) && !is_unlisted_save(function, abi, instr, reg) {
                    let message = format!("${} is read, but holds no value here", machine.reg_name(reg));
                    let help = "define it earlier in the block, list it under 'liveins:', or mark the operand 'undef'";
                    problems.push(function.problem_at(inst, message).help(help));
                }
            }
            live.step(instr);
        }
        check_live_outs(function, block, &live, &given, problems);
    }
}

/// Whether an implicit operand names another register that overlaps `reg`.
fn is_covered(function: &Function, instr: InstrRef, reg: PReg) -> bool {
    let mut implicit = instr.uses().filter(|other| other.is_implicit()).filter_map(|other| other.reg.phys());
    implicit.any(|other| other != reg && function.machine.overlap(other, reg))
}

/// llc does not list a register as live for its save if it has reserved it, which the text does not show. It may do so
/// with a pointer, and with more on Windows (Arm64EC).
fn is_unlisted_save(function: &Function, abi: Option<Abi>, instr: InstrRef, reg: PReg) -> bool {
    let frame = &function.frame;
    let may_need_base =
        frame.has_variable_sized_objects() || frame.has_opaque_sp_adjustment || frame.max_alignment > 16;
    let may_be_reserved = abi.is_none_or(|abi| {
        reg == abi.frame_pointer || reg == abi.base_pointer && may_need_base || !abi.has_dwarf_unwinding
    });
    instr.flags.contains(InstFlags::FRAME_SETUP)
        && may_be_reserved
        && frame.callee_saves().any(|(_, save)| save.reg == reg)
}

/// A register that the allocator never handles, such as the flags, must be handed on by each predecessor.
fn check_live_outs(function: &Function, block: Block, live: &Live, given: &UnitSet, problems: &mut Vec<Problem>) {
    let machine = function.machine;
    for next in function.successors(block) {
        let unmanaged = function[next]
            .live_ins
            .iter()
            .map(|entry| entry.reg)
            .filter(|&reg| !machine.is_allocatable(reg) && machine.units(reg).len() == 1);
        for reg in unmanaged.filter(|&reg| !live.has_part_of(reg) && !given.meets(machine, reg)) {
            let message = format!(
                "${} is listed as live here, but bb.{} does not provide it",
                machine.reg_name(reg),
                block.as_u32()
            );
            problems.push(Problem::new(message).at(function[next].source));
        }
    }
}
