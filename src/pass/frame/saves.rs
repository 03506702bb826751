//! Chooses the registers that a function must save.

use super::extent::{extent_of_objects, most_frame_indices};
use crate::analysis::live_in_units;
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Function, FunctionFlags};
use crate::target::{FrameShape, Frames};

/// In the convention's order.
pub fn choose(function: &Function, backend: &dyn Frames, shape: FrameShape, callee_saved: &[PReg]) -> Vec<PReg> {
    if function.attributes.has("naked") {
        return Vec::new();
    }
    let registers = backend.frame_registers();
    let mut frame_record = Vec::new();
    if shape.has_frame_pointer {
        frame_record.push(registers.frame);
        frame_record.extend(registers.link);
    }
    let saves_all = function.flags.contains(FunctionFlags::CALLS_UNWIND_INIT);
    let is_modified = modified_by(function);
    let is_for_frame = |reg: PReg| frame_record.contains(&reg) || shape.has_base_pointer && reg == registers.base;
    let mut saved: Vec<PReg> =
        callee_saved.iter().copied().filter(|&reg| saves_all || is_modified(reg) || is_for_frame(reg)).collect();
    if !function.attributes.convention.is_empty() {
        let results = results_of(function);
        saved.retain(|&reg| is_for_frame(reg) || Some(reg) == registers.link || !results.meets(function.machine, reg));
    }
    saved.extend(frame_record.iter().filter(|reg| !callee_saved.contains(reg)));
    // A convention may list a register and its half.
    let is_within_another =
        |reg: PReg| saved.iter().any(|&whole| whole != reg && function.machine.index_within(whole, reg).is_some());
    saved.iter().copied().filter(|&reg| !is_within_another(reg)).collect()
}

/// A convention that preserves most registers may list those of its results too.
fn results_of(function: &Function) -> UnitSet {
    let last = function.blocks().filter_map(|block| function.code_before(function.end_of(block)));
    let returns = last.filter(|&inst| function.is(inst, Property::Return) && !function.is_tail_call(inst));
    UnitSet::of(function.machine, returns.flat_map(|inst| function.instr(inst).phys_reads()))
}

/// A register that `function` never names, and that can serve as its one scratch register once it is saved.
pub fn spare(function: &Function, backend: &dyn Frames, shape: FrameShape, saved: &[PReg]) -> Option<PReg> {
    let machine = function.machine;
    if !function.frame.has_scalable_objects() && extent_of_objects(function) <= backend.sure_reach(function) {
        return None;
    }
    let reg = backend.spare_register(function, shape, saved)?;
    let is_preserved = backend.callee_saved(function).is_ok_and(|preserved| preserved.contains(&reg));
    let is_named = function.unordered_insts().any(|inst| {
        function.instr(inst).regs().filter_map(|operand| operand.reg.phys()).any(|other| machine.overlap(reg, other))
    });
    let is_live = function.blocks().any(|block| live_in_units(function, block).meets(machine, reg));
    let is_reserved = backend.reserved(function).meets(machine, reg);
    let is_one_enough = most_frame_indices(function) == 1;
    (is_preserved && is_one_enough && !is_named && !is_live && !is_reserved && !saved.contains(&reg)).then_some(reg)
}

/// Tells whether an instruction other than a return writes a register, or a call may.
fn modified_by(function: &Function) -> impl Fn(PReg) -> bool {
    let machine = function.machine;
    let mut written = UnitSet::new(machine);
    let mut masks = Vec::new();
    for inst in function.unordered_insts().filter(|&inst| !function.is(inst, Property::Return)) {
        let instr = function.instr(inst);
        for reg in instr.phys_defs() {
            written.add(machine, reg);
        }
        for mask in instr.masks() {
            if !masks.contains(&mask) {
                masks.push(mask);
            }
        }
    }
    move |reg| written.meets(machine, reg) || masks.iter().any(|&mask| !function.mask(mask).preserves(reg))
}
