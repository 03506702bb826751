//! On chips with accumulators, spilled VGPRs wait in unused AGPRs, and the reverse, in place of memory.

use crate::isa::amdgpu::forms::{Spill, SpillKind};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::{Bank, WORD, occupied_units, surviving_units};
use crate::isa::amdgpu::{AmdGpu, SPILL_TO_ACCUMULATORS, info};
use crate::knobs::Settings;
use crate::machine::{PReg, UnitSet};
use crate::mir::{Function, ObjectKind, Operand, Slot};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// For each slot, the registers that stand for its words, from the last word down.
#[derive(Default)]
pub struct AccumulatorSlots(IndexMap<Slot, (u32, Vec<PReg>), FxBuildHasher>);

impl AccumulatorSlots {
    /// A slot whose every word finds a register takes no space any more.
    pub fn new(gpu: &AmdGpu, function: &mut Function, settings: &Settings, forbidden: &mut UnitSet) -> Self {
        let machine = gpu.machine;
        let mut accumulator_slots = AccumulatorSlots::default();
        if !gpu.chip.has_accumulators()
            || !settings.flag(&SPILL_TO_ACCUMULATORS)
            || !info::flag(function, "hasSpilledVGPRs")
        {
            return accumulator_slots;
        }
        let mut taken = occupied_units(function);
        let surviving = surviving_units(function);
        taken.union_with(forbidden);
        let [mut vectors, mut accumulators] = [VGPR_32, AGPR_32].map(|class| {
            machine
                .members(class)
                .iter()
                .copied()
                .filter(|&reg| !taken.meets(machine, reg) && surviving.covers(machine, reg))
        });
        for (slot, bank) in candidates(gpu, function) {
            let count = (function[slot].size / u64::from(WORD)) as usize;
            let regs: Vec<PReg> =
                (if bank == Bank::Vector { &mut accumulators } else { &mut vectors }).take(count).collect();
            for &reg in regs.iter() {
                forbidden.add(machine, reg);
            }
            if regs.len() == count {
                function[slot].stack_id = Some("noalloc");
            }
            accumulator_slots.0.insert(slot, (count as u32, regs));
        }
        accumulator_slots
    }

    pub fn register_for(&self, slot: Slot, offset: u32) -> Option<PReg> {
        let (count, regs) = self.0.get(&slot)?;
        regs.get(count.checked_sub(offset / WORD + 1)? as usize).copied()
    }

    pub fn registers(&self) -> impl Iterator<Item = PReg> {
        self.0.values().flat_map(|(_, regs)| regs).copied()
    }
}

/// The slots that only spills of whole words use, each with the bank of its first.
fn candidates(gpu: &AmdGpu, function: &Function) -> Vec<(Slot, Bank)> {
    let mut banks = IndexMap::<Slot, Bank, FxBuildHasher>::default();
    let mut barred = FxHashSet::default();
    for instr in function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug()) {
        let fits = |spill: &Spill| {
            let object = &function[spill.slot];
            let is_whole_words = (spill.bytes | spill.offset).is_multiple_of(WORD)
                && u64::from(spill.offset + spill.bytes) <= object.size;
            spill.kind == SpillKind::Vector && object.kind == ObjectKind::Spill && !object.is_fixed && is_whole_words
        };
        match Spill::of(gpu.machine, instr).filter(fits) {
            Some(spill) => _ = banks.entry(spill.slot).or_insert(Bank::of_reg(function, spill.reg.reg)),
            None => barred.extend(instr.operands.iter().filter_map(Operand::slot)),
        }
    }
    banks.into_iter().filter(|(slot, _)| !barred.contains(slot)).collect()
}
