//! Keeping SGPRs in the lanes of VGPRs. Such a *holder* is reserved for the whole function, survives
//! its calls, and is saved by the prologue in every lane.

use super::abi::{exits, is_exit, preserved_for_caller};
use super::forms::{LaneMove, Spill, SpillKind};
use super::info::Info;
use super::names::*;
use super::registers::{Bank, WORD, modified_by, occupied_units, rename_everywhere, surviving_units, vgpr, words};
use super::{AmdGpu, SCALAR_STACK, SPILL_TO_LANES, info};
use crate::analysis::{live_out_units, step_back};
use crate::knobs::Settings;
use crate::machine::{PReg, UnitSet};
use crate::mir::{FrameObject, Function, Inst, Instr, InstrRef, ObjectKind, Problem, RegFlags, RegOperand, Slot};
use cranelift_entity::SecondaryMap;
use std::collections::BTreeMap;

/// At most one in this many of a function's VGPRs becomes a holder.
const HOLDER_SHARE: u32 = 4;

#[derive(Clone, Copy)]
pub struct Lane {
    pub holder: PReg,
    pub number: u32,
}

impl Lane {
    /// Moves `scalar` to the lane, or from it if `scalar` is a definition.
    pub fn transfer(self, function: &Function, scalar: RegOperand) -> Instr {
        LaneMove { scalar, holder: RegOperand::read(self.holder), lane: self.number }.build(function.machine)
    }
}

/// The lanes that are still to be had.
pub struct Lanes {
    /// Of the holders in use, the next last.
    free: Vec<Lane>,
    /// The VGPRs that could become holders, the next last.
    spare: Vec<PReg>,
    wave_size: u32,
}

impl Lanes {
    /// The text does not say which lanes are taken, so that is read off the code.
    pub fn new(gpu: &AmdGpu, function: &Function, info: &Info, settings: &Settings) -> Self {
        let machine = gpu.machine;
        let wave_size = gpu.chip.wave_size;
        if !settings.flag(&SPILL_TO_LANES) {
            return Lanes { free: Vec::new(), spare: Vec::new(), wave_size };
        }
        let mut taken = BTreeMap::<PReg, u64>::new();
        let mut otherwise_used = UnitSet::new(machine);
        for instr in function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug()) {
            match LaneMove::of(instr).and_then(|found| Some((found.holder.reg.phys()?, found.lane))) {
                Some((holder, lane)) => *taken.entry(holder).or_default() |= 1 << lane,
                None => {
                    for reg in instr.regs().filter_map(|operand| operand.reg.phys()) {
                        otherwise_used.add(machine, reg);
                    }
                }
            }
        }
        let surviving = surviving_units(function);
        let whole_wave = info::registers(function, info::WHOLE_WAVE);
        taken.retain(|&holder, _| {
            whole_wave.contains(&holder) && surviving.covers(machine, holder) && !otherwise_used.meets(machine, holder)
        });
        let untaken = |(&holder, &bits): (&PReg, &u64)| {
            (0..wave_size).filter(move |number| bits >> number & 1 == 0).map(move |number| Lane { holder, number })
        };
        let budget = gpu.budget(function, info).vgprs;
        let mut unavailable = occupied_units(function);
        unavailable.union_with(&gpu.reserved_given(function, info));
        let mut spare: Vec<PReg> = (0..budget)
            .map(vgpr)
            .filter(|&reg| !unavailable.meets(machine, reg) && surviving.covers(machine, reg))
            .collect();
        spare.drain(..spare.len().saturating_sub(budget.div_ceil(HOLDER_SHARE) as usize));
        Lanes { free: taken.iter().flat_map(untaken).rev().collect(), spare, wave_size }
    }

    /// Gives up the VGPRs that have found another use.
    pub fn avoid(&mut self, function: &Function, regs: &[PReg]) {
        self.spare.retain(|&spare| !regs.iter().any(|&reg| function.machine.overlap(reg, spare)));
    }

    pub fn left(&self) -> usize {
        self.free.len() + self.spare.len() * self.wave_size as usize
    }

    /// A lane of a VGPR that is a holder already.
    pub fn take_free(&mut self) -> Option<Lane> {
        self.free.pop()
    }

    /// All of `count` lanes or none. New holders are the highest VGPRs, out of the allocator's way.
    pub fn take(&mut self, function: &mut Function, count: usize) -> Option<Vec<Lane>> {
        if count > self.left() {
            return None;
        }
        let next = |_| {
            if self.free.is_empty() {
                let holder = self.spare.pop()?;
                for key in [info::WHOLE_WAVE, info::LANE_HOLDERS] {
                    info::add_register(function, key, holder);
                }
                self.free.extend((0..self.wave_size).rev().map(|number| Lane { holder, number }));
            }
            self.free.pop()
        };
        (0..count).map(next).collect()
    }
}

/// Lets `instr` read `word` although only other words of `whole` may hold a value.
pub fn within(instr: Instr, word: RegOperand, whole: PReg) -> Instr {
    if word.reads() && word.reg != whole { instr.with_implicit(RegOperand::read(whole)) } else { instr }
}

/// Turns the scalar spills of the slots from `first_slot` on into moves to and from lanes, while those last.
pub fn lower_spills(gpu: &AmdGpu, function: &mut Function, lanes: &mut Lanes, first_slot: Slot) {
    let machine = gpu.machine;
    let own = |instr: InstrRef| {
        Spill::of(machine, instr).filter(|spill| spill.kind == SpillKind::Scalar && spill.slot >= first_slot)
    };
    let mut slots: Vec<Slot> =
        function.all_insts().filter_map(|inst| own(function.instr(inst))).map(|spill| spill.slot).collect();
    if slots.is_empty() {
        return;
    }
    slots.sort_unstable();
    slots.dedup();
    let mut homes = SecondaryMap::<Slot, Vec<Lane>>::new();
    for &slot in &slots {
        homes[slot] = lanes.take(function, (function[slot].size / u64::from(WORD)) as usize).unwrap_or_default();
    }
    for block in function.block_list() {
        let mut live = live_out_units(function, block);
        for inst in function.inst_list(block).into_iter().rev() {
            if let Some(spill) = own(function.instr(inst)).filter(|spill| !homes[spill.slot].is_empty()) {
                move_by_lane(function, inst, spill, &homes[spill.slot][(spill.offset / WORD) as usize..], &live);
            }
            step_back(function, function.instr(inst), &mut live);
        }
    }
}

/// Words that nothing reads are not reloaded. `live` holds what is live after `inst`.
fn move_by_lane(function: &mut Function, inst: Inst, spill: Spill, lanes: &[Lane], live: &UnitSet) {
    let machine = function.machine;
    let Some(whole) = spill.reg.reg.phys() else { return };
    for (word, lane) in words(machine, whole).into_iter().zip(lanes) {
        let operand = RegOperand::read(word).with(spill.reg.flags & RegFlags::DEF);
        if spill.reg.reads() || operand.is_def() && live.meets(machine, word) {
            let transfer =
                within(lane.transfer(function, operand), operand, whole).located_as(function.instr(inst).notes);
            function.insert(function.before(inst), transfer);
        }
    }
    function.remove(inst);
}

/// Saves the callee-saved SGPRs that the code changes, unless that has been done. It must precede the
/// allocation of VGPRs, and so the prologue. Returns their number.
pub fn save_callee_saved(
    gpu: &AmdGpu,
    function: &mut Function,
    info: &Info,
    lanes: &mut Lanes,
) -> Result<usize, Problem> {
    let exits = exits(function);
    if function.attributes.has("naked")
        || std::mem::replace(&mut function.frame.is_callee_saved_info_valid, true)
        || exits.is_empty()
    {
        return Ok(0);
    }
    let machine = gpu.machine;
    let is_modified = modified_by(function);
    // The frame saves the reserved registers that it borrows, but not those that assembly takes.
    let mut reserved = gpu.reserved_given(function, info);
    for instr in function.unordered_insts().map(|inst| function.instr(inst)).filter(|instr| instr.is_inline_asm()) {
        for reg in instr.phys_defs() {
            reserved.subtract(machine, reg);
        }
    }
    let mut saved = preserved_for_caller(gpu, function, info)?;
    saved.retain(|&reg| Bank::of(machine, reg) == Bank::Scalar && is_modified(reg) && !reserved.meets(machine, reg));
    let entry = function.entry();
    let start = function.start_of(entry);
    for &reg in &saved {
        let [save, restore] = save_and_restore(gpu, function, lanes, reg);
        function.insert(start, save);
        function[entry].add_live_in(reg);
        for &exit in &exits {
            function.insert(
                function.before_terminators(function.block_of(exit)),
                restore.clone().located_as(function.instr(exit).notes),
            );
        }
    }
    if !saved.is_empty() {
        function[entry].live_ins.sort_unstable();
        info::set_flag(function, "hasSpilledSGPRs");
    }
    Ok(saved.len())
}

/// Finds `reg` a lane, or else a spill slot, and returns the moves to it and from it.
fn save_and_restore(gpu: &AmdGpu, function: &mut Function, lanes: &mut Lanes, reg: PReg) -> [Instr; 2] {
    let moves = [RegOperand::read(reg), RegOperand::write(reg)];
    if let Some(lane) = lanes.take(function, 1) {
        return moves.map(|operand| lane[0].transfer(function, operand));
    }
    let size = WORD.into();
    let slot = function.frame.add(FrameObject {
        kind: ObjectKind::Spill,
        size,
        alignment: size,
        stack_id: Some(SCALAR_STACK),
        ..FrameObject::default()
    });
    moves.map(|operand| gpu.spill(function, operand, (Bank::Scalar, size), (slot, 0)).expect("an SGPR can be spilled"))
}

/// Moves the single whole-wave registers down to the lowest VGPRs that have stayed unused, since the
/// highest one in use decides how many waves fit.
pub fn lower_whole_wave_registers(gpu: &AmdGpu, function: &mut Function, info: &Info) {
    let machine = gpu.machine;
    let mut listed = info::registers(function, info::WHOLE_WAVE);
    if listed.is_empty() {
        return;
    }
    let mut taken = occupied_units(function);
    let surviving = surviving_units(function);
    taken.union_with(&gpu.reserved_given(function, info));
    // What passes in or out, or lies in a tuple, must stay where it is.
    let mut bound = UnitSet::of(machine, function.live_ins.iter().map(|&(reg, _)| reg));
    for inst in function.all_insts() {
        let is_fixed = function.instr(inst).masks().next().is_some()
            || function.instr(inst).is_inline_asm()
            || is_exit(function, inst);
        let regs = function.instr(inst).regs().filter_map(|operand| operand.reg.phys());
        for reg in regs.filter(|&reg| is_fixed || machine.units(reg).len() != 2) {
            bound.add(machine, reg);
        }
    }
    let mut movable: Vec<PReg> =
        listed.iter().copied().filter(|&reg| machine.contains(VGPR_32, reg) && !bound.meets(machine, reg)).collect();
    movable.sort_unstable_by(|a, b| b.cmp(a));
    let unused = machine
        .members(VGPR_32)
        .iter()
        .copied()
        .filter(|&reg| !taken.meets(machine, reg) && surviving.covers(machine, reg));
    let mut holders = info::registers(function, info::LANE_HOLDERS);
    for (from, to) in movable.into_iter().zip(unused).take_while(|(from, to)| to < from) {
        rename_everywhere(function, from, to);
        for reg in listed.iter_mut().chain(&mut holders).filter(|reg| **reg == from) {
            *reg = to;
        }
    }
    info::set_registers(function, info::WHOLE_WAVE, &listed);
    info::set_registers(function, info::LANE_HOLDERS, &holders);
}
