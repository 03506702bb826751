//! What the targets' implementations have in common.

use super::dependency::{refusal, unsupported_convention};
use crate::ir::external_symbol;
use crate::machine::{Class, Machine, Opcode, PReg, Property, UnitSet};
use crate::mir::{Function, InstFlags, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, RegOperand, Slot};
use crate::target::{CallFrameMarker, Stack};
use std::ops::Range;

/// Declares constants for opcodes, registers, classes or sub-register indices of the module's
/// `FACTS`. A name that the facts lack fails the build.
macro_rules! names {
    ($type:ty, $look_up:ident: $($constant:ident $(= $name:literal)?)*) => {$(
        pub const $constant: $type = super::FACTS.$look_up([$($name,)? stringify!($constant)][0]).unwrap();
    )*};
}
pub(super) use names;

/// The units that no allocatable register has, but for those of `tracked`.
pub fn unallocatable_units(machine: Machine, tracked: Option<PReg>) -> UnitSet {
    let mut units = UnitSet::all(machine);
    for reg in machine.regs().filter(|&reg| machine.is_allocatable(reg)).chain(tracked) {
        units.subtract(machine, reg);
    }
    units
}

pub fn named_registers<T: AsRef<str>>(
    machine: Machine,
    names: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = PReg> {
    names.into_iter().filter_map(move |name| machine.reg_named(name.as_ref()))
}

/// `always`, with FP and BP where the frame of `function` needs them.
pub fn with_frame_registers(target: &dyn Stack, function: &Function, always: &UnitSet) -> UnitSet {
    let shape = target.frame_shape(function);
    let registers = target.frame_registers();
    let mut reserved = always.clone();
    if shape.reserves_frame_pointer(function) {
        reserved.add(function.machine, registers.frame);
    }
    if shape.has_base_pointer {
        reserved.add(function.machine, registers.base);
    }
    reserved
}

/// The save list of the function's calling convention, from the facts.
pub fn listed_saves(function: &Function) -> Result<&'static [PReg], Problem> {
    let convention = match function.attributes.convention.as_str() {
        "" | "fastcc" | "swiftcc" => "ccc",
        other => other,
    };
    function.machine.callee_saved(convention).ok_or_else(|| unsupported_convention(function))
}

pub fn unsupported(function: &Function, what: &str) -> Problem {
    refusal(what, "").at(function.source)
}

/// Reads a pair of `ADJCALLSTACK` opcodes; `pushed_at` is the operand of the first that counts pushed bytes.
pub fn call_frame_marker(instr: InstrRef, [down, up]: [Opcode; 2], pushed_at: usize) -> Option<CallFrameMarker> {
    let opens = instr.opcode == down;
    let amount = |index| instr.imm_at(index).map_or(0, |bytes| u64::from(bytes as u32));
    (opens || instr.opcode == up).then(|| CallFrameMarker {
        opens,
        bytes: amount(0),
        moved_by_others: amount(if opens { pushed_at } else { 1 }),
    })
}

pub fn slot_memory(function: &Function, slot: Slot, flags: MemFlags, bytes: u64) -> MemOperand {
    MemOperand::of_slot(slot, flags, bytes.min(function[slot].size), function[slot].alignment)
}

pub fn direction(reg: RegOperand) -> MemFlags {
    if reg.is_def() { MemFlags::LOAD } else { MemFlags::STORE }
}

pub fn def(reg: impl Into<crate::mir::Reg>) -> Operand {
    RegOperand::write(reg).into()
}

/// `instr` under the opcode that `pairs` sets against its own.
pub fn opposite(instr: InstrRef, pairs: &[[Opcode; 2]]) -> Option<Instr> {
    let position = pairs.as_flattened().iter().position(|&opcode| opcode == instr.opcode)?;
    Some(Instr { opcode: pairs.as_flattened()[position ^ 1], ..instr.to_instr() })
}

/// The registers of `classes` that the named mask preserves, less those that lie within one of an earlier class.
pub fn kept_by(machine: Machine, mask: &str, classes: &[Class]) -> Option<Vec<PReg>> {
    let mask = machine.mask_named(mask)?;
    let mut kept: Vec<PReg> = Vec::new();
    for &reg in classes.iter().flat_map(|&class| machine.members(class)).filter(|&&reg| mask.preserves(reg)) {
        if kept.iter().all(|&wider| !machine.overlap(wider, reg)) {
            kept.push(reg);
        }
    }
    Some(kept)
}

/// What SP must be a multiple of at a call, where the ABI says `usual`.
pub fn stack_alignment(function: &Function, usual: u64) -> u64 {
    let asked = function.attributes.module_flag("override-stack-alignment").and_then(|value| value.parse().ok());
    asked.filter(|&alignment: &u64| alignment.is_power_of_two() && alignment <= 1 << 32).unwrap_or(usual)
}

/// A complaint if the immediate at `index` lies outside `range`. One that goes with a frame index is not yet final.
pub fn out_of_range(instr: InstrRef, index: usize, range: Range<i64>) -> Option<String> {
    let value = instr.imm_at(index).filter(|value| !range.contains(value))?;
    let is_final = instr.operands.iter().all(|operand| operand.slot().is_none());
    is_final.then(|| format!("cannot encode {value}; it takes {} to {}", range.start, range.end - 1))
}

/// Whether `instr` is a prologue's call of the routine that probes a large frame.
pub fn calls_probe_routine(function: &Function, instr: InstrRef) -> bool {
    let is_routine = |name: &str| {
        matches!(name.trim_start_matches(['&', '_']), "chkstk" | "chkstk_ms" | "alloca")
            || function.attributes.get("probe-stack").is_some_and(|own| name == external_symbol(own))
    };
    instr.flags.contains(InstFlags::FRAME_SETUP)
        && function.machine.desc(instr.opcode).is(Property::Call)
        && matches!(instr.operands.first(), Some(&Operand::Symbol(_, text)) if is_routine(&function[text]))
}
