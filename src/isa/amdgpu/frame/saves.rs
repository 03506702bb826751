//! Which registers the prologue saves, and where each is kept meanwhile.

use super::{body, exits, preserved_for_caller, preserves_idle_lanes, shape};
use crate::isa::amdgpu::AmdGpu;
use crate::isa::amdgpu::forms::LaneMove;
use crate::isa::amdgpu::info::{self, Info, Role};
use crate::isa::amdgpu::lanes::{Lane, Lanes};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::{Bank, WORD, modified_by, named_units, occupied_units, surviving_units, words};
use crate::machine::{Class, PReg, UnitSet};
use crate::mir::{CalleeSave, Function, Problem, Slot};
use crate::target::FrameShape;

/// Where the caller's value of an SGPR that the frame needs is kept.
#[derive(Clone, Copy)]
pub enum Keep {
    Lane(Lane),
    Copy(PReg),
    Memory(Slot),
}

#[derive(Default)]
pub struct Saves {
    /// Callee-saved VGPRs and AGPRs, of which the lanes that are on are saved.
    pub active: Vec<(PReg, Slot)>,
    /// Whole-wave registers of which the caller needs only the lanes that are off.
    pub idle: Vec<(PReg, Slot)>,
    pub whole: Vec<(PReg, Slot)>,
    /// FP first, if it is among them.
    pub scalars: Vec<(PReg, Keep)>,
    /// Holds `exec` in the body wherever no other register is free.
    pub exec_keeper: Option<PReg>,
}

fn first_outside(function: &Function, class: Class, sets: &[&UnitSet]) -> Option<PReg> {
    let machine = function.machine;
    machine.members(class).iter().copied().find(|&reg| sets.iter().all(|set| !set.meets(machine, reg)))
}

/// Moves the registers that llc keeps for its later passes down to unused ones that need no saving.
/// Returns the VGPR that helps accumulators to memory.
pub fn lower_helpers(gpu: &AmdGpu, function: &mut Function, info: &Info, forbidden: &mut UnitSet) -> Option<PReg> {
    let helper = gpu.accumulator_helper(function, gpu.budget(function, info));
    let occupied = occupied_units(function);
    let long_branch = info::register(function, info::LONG_BRANCH);
    let lower = |(key, class, reg): (&str, Class, Option<PReg>)| {
        let reg = reg
            .map(|reg| first_outside(function, class, &[&occupied, forbidden]).map_or(reg, |unused| unused.min(reg)))?;
        info::set_register(function, key, Some(reg));
        forbidden.add(gpu.machine, reg);
        Some(reg)
    };
    [(info::ACCUMULATOR_HELPER, VGPR_32, helper), (info::LONG_BRANCH, SGPR_64, long_branch)].map(lower)[0]
}

fn new_slot(function: &mut Function) -> Slot {
    function.frame.add_spill_slot(WORD.into(), WORD.into())
}

impl Saves {
    /// Takes the registers that it uses out of reach of others, and frees those that it saves.
    pub fn choose(
        gpu: &AmdGpu,
        function: &mut Function,
        info: &Info,
        lanes: &mut Lanes,
        forbidden: &mut UnitSet,
    ) -> Result<(Saves, FrameShape), Problem> {
        let machine = gpu.machine;
        for reg in whole_wave_words(function) {
            forbidden.add(machine, reg);
        }
        let mut saves = Saves { exec_keeper: exec_keeper(gpu, function, info, forbidden), ..Saves::default() };
        if let Some(reg) = saves.exec_keeper {
            forbidden.add(machine, reg);
        }
        let never_hands_on = info.role == Role::Chain && exits(function).is_empty();
        if info.role == Role::Entry || never_hands_on || function.attributes.has("naked") {
            return Ok((saves, shape(function, info.role, info.frame, false)));
        }
        let preserved = preserved_for_caller(gpu, function, info)?;
        let is_modified = modified_by(function);
        let borrowed = saves.borrowed(gpu, function);
        let is_due =
            |&reg: &PReg| borrowed.meets(machine, reg) || Bank::of(machine, reg) != Bank::Scalar && is_modified(reg);
        let (scalars, vectors): (Vec<PReg>, Vec<PReg>) =
            preserved.iter().copied().filter(is_due).partition(|&reg| Bank::of(machine, reg) == Bank::Scalar);
        let has_saves = !(vectors.is_empty() && scalars.is_empty() && whole_wave_words(function).is_empty());
        let shape = shape(function, info.role, info.frame, has_saves);
        let mut pointers = Vec::new();
        if shape.has_frame_pointer {
            pointers.extend(info.frame);
        }
        if shape.has_base_pointer {
            pointers.push(BP);
        }
        for reg in pointers.into_iter().chain(scalars) {
            saves.scalars.push((reg, keep(function, lanes, forbidden)));
        }
        saves.add_vectors(function, info, &preserved, vectors);
        Ok((saves, shape))
    }

    /// Gives a slot to each whole-wave register whose idle lanes the caller needs, and to the rest of `vectors`.
    fn add_vectors(&mut self, function: &mut Function, info: &Info, preserved: &[PReg], mut vectors: Vec<PReg>) {
        let mut whole_wave = whole_wave_words(function);
        whole_wave.retain(|&reg| preserves_idle_lanes(function, info, reg));
        vectors.retain(|reg| !whole_wave.contains(reg));
        for reg in whole_wave {
            let list = if preserved.contains(&reg) { &mut self.whole } else { &mut self.idle };
            list.push((reg, new_slot(function)));
        }
        for reg in vectors {
            let slot = new_slot(function);
            function[slot].saves = Some(CalleeSave { reg, is_restored: true });
            self.active.push((reg, slot));
        }
    }

    /// The reserved registers that this frame's code, or llc's later passes, will write.
    fn borrowed(&self, gpu: &AmdGpu, function: &Function) -> UnitSet {
        let machine = gpu.machine;
        let named = named_units(function);
        let has_accumulators = || machine.members(AGPR_32).iter().any(|&reg| named.meets(machine, reg));
        let borrowed = [
            self.exec_keeper,
            info::register(function, info::EXEC_COPY).filter(|&reg| named.meets(machine, reg)),
            info::register(function, info::LONG_BRANCH),
            if has_accumulators() { info::register(function, info::ACCUMULATOR_HELPER) } else { None },
        ];
        UnitSet::of(machine, borrowed.into_iter().flatten())
    }

    /// The SGPRs that keep another throughout the function.
    pub fn copies(&self) -> impl Iterator<Item = PReg> {
        self.scalars.iter().filter_map(|&(_, keep)| if let Keep::Copy(reg) = keep { Some(reg) } else { None })
    }

    pub fn count(&self) -> usize {
        self.active.len() + self.idle.len() + self.whole.len() + self.scalars.len()
    }
}

/// The vector registers that are written in lanes which are off.
fn whole_wave_words(function: &Function) -> Vec<PReg> {
    let holders = function
        .all_insts()
        .filter_map(|inst| LaneMove::of(function.instr(inst)).filter(|found| found.scalar.is_use()));
    let listed = info::registers(function, info::WHOLE_WAVE)
        .into_iter()
        .chain(holders.filter_map(|found| found.holder.reg.phys()));
    let mut found: Vec<PReg> = listed.flat_map(|reg| words(function.machine, reg)).collect();
    found.sort_unstable();
    found.dedup();
    found
}

fn exec_keeper(gpu: &AmdGpu, function: &Function, info: &Info, forbidden: &UnitSet) -> Option<PReg> {
    if !body::runs_short_of_masks(gpu, function, forbidden) {
        return None;
    }
    let unused = || {
        first_outside(
            function,
            gpu.chip.mask_class(),
            &[&occupied_units(function), &gpu.reserved_given(function, info)],
        )
    };
    let kept =
        info::register(function, info::EXEC_COPY).filter(|&reg| gpu.machine.contains(gpu.chip.mask_class(), reg));
    kept.or_else(unused)
}

/// The cheapest place that is left: a lane that is there anyway, an SGPR, a lane of one more VGPR, memory.
fn keep(function: &mut Function, lanes: &mut Lanes, forbidden: &mut UnitSet) -> Keep {
    if let Some(lane) = lanes.take_free() {
        return Keep::Lane(lane);
    }
    let machine = function.machine;
    let occupied = occupied_units(function);
    let surviving = surviving_units(function);
    let is_unused =
        |&reg: &PReg| !occupied.meets(machine, reg) && !forbidden.meets(machine, reg) && surviving.covers(machine, reg);
    if let Some(copy) = machine.members(SGPR_32).iter().copied().find(is_unused) {
        forbidden.add(machine, copy);
        return Keep::Copy(copy);
    }
    match lanes.take(function, 1) {
        Some(lane) => {
            forbidden.add(machine, lane[0].holder);
            Keep::Lane(lane[0])
        }
        None => Keep::Memory(new_slot(function)),
    }
}
