//! What the calling conventions and the hardware demand of a function: on entry to a kernel, and at each exit.

use super::AmdGpu;
use super::FIRST_CHAIN_VGPR;
use super::chip::System;
use super::info;
use super::info::{Info, Role};
use super::names::*;
use super::registers::named_units;
use super::registers::{Bank, words};
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::FrameObject;
use crate::mir::{Function, Inst, Problem};
use crate::target::Backend;

pub const STACK_ALIGNMENT: u64 = 16;

pub const WAVE_OFFSET: &str = "privateSegmentWaveByteOffset";
pub const GIVEN_RESOURCE: &str = "privateSegmentBuffer";
pub const GIVEN_BASE: &str = "flatScratchInit";

/// The operands of `S_SETREG_B32` for all 32 bits of each half of the scratch base.
pub const BASE_HALVES: [i64; 2] = [(20u16 | 31 << 11) as i16 as i64, (21u16 | 31 << 11) as i16 as i64];

/// Whether `inst` hands the registers on to other code.
pub fn is_exit(function: &Function, inst: Inst) -> bool {
    function.is(inst, Property::Return) && function.instr(inst).opcode != S_ENDPGM
}

pub fn exits(function: &Function) -> Vec<Inst> {
    function.blocks().flat_map(|block| function.terminators(block)).filter(|&inst| is_exit(function, inst)).collect()
}

/// The words whose active lanes must be as they were at each exit, SP aside. Results are not among them.
pub fn preserved_for_caller(gpu: &AmdGpu, function: &Function, info: &Info) -> Result<Vec<PReg>, Problem> {
    let machine = gpu.machine;
    let results = UnitSet::of(machine, exits(function).into_iter().flat_map(|exit| function.instr(exit).phys_reads()));
    let listed = gpu.callee_saved(function)?.into_iter().chain((info.role == Role::Callable).then_some(RETURN_ADDRESS));
    let mut seen = UnitSet::of(machine, [info.stack]);
    let is_due = |&word: &PReg| {
        let is_new = !seen.meets(machine, word);
        seen.add(machine, word);
        is_new && (Bank::of(machine, word) == Bank::Scalar || !results.meets(machine, word))
    };
    Ok(listed.flat_map(|reg| words(machine, reg)).filter(is_due).collect())
}

pub fn makes_calls(function: &Function) -> bool {
    function.frame.has_calls
        || function.all_insts().any(|inst| function.is(inst, Property::Call) && !function.is(inst, Property::Return))
}

pub fn takes_space(object: &FrameObject) -> bool {
    object.size > 0 && object.stack_id != Some("noalloc")
}

/// Whether the lanes of `reg` that are off on entry must come back.
pub fn preserves_idle_lanes(function: &Function, info: &Info, reg: PReg) -> bool {
    match info.role {
        Role::Entry => false,
        Role::Chain => reg >= super::registers::vgpr(FIRST_CHAIN_VGPR) && !info::flag(function, "hasInitWholeWave"),
        Role::Callable => true,
    }
}

/// Whether the prologue must set the base of flat accesses to the stack.
pub fn needs_scratch_base(gpu: &AmdGpu, function: &Function, info: &Info) -> bool {
    let has_objects = gpu.chip.has_flat_scratch && function.frame.objects.values().any(takes_space);
    info.may_set_scratch_base
        && (has_objects || makes_calls(function) || named_units(function).meets(gpu.machine, FLAT_SCR))
}

/// The resource that the system hands over ready for use, but for the wave's offset.
pub fn given_resource(gpu: &AmdGpu, function: &Function) -> Option<PReg> {
    let is_given = gpu.chip.system == System::Hsa || gpu.chip.system == System::Mesa && !info::is_shader(function);
    if is_given { info::argument(function, GIVEN_RESOURCE) } else { None }
}
