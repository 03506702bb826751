//! Finds the *windows*: stretches that set `exec` aside, move registers under another mask, and bring it back.

use crate::isa::amdgpu::forms::{Access, LaneMove};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::Bank;
use crate::isa::amdgpu::{AmdGpu, masks};
use crate::machine::{Opcode, PReg};
use crate::mir::{Function, Inst, InstrRef, MemBase, Slot};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mask {
    All,
    /// The lanes that were off.
    Inverse,
    Lanes(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Copies `exec` to this register.
    Open(PReg),
    Switch,
    Under(Mask),
    Close,
}

pub struct Windows(FxHashMap<Inst, Step>);

/// The place in a stack object that a buffer or scratch access says it goes to.
pub fn described_slot(function: &Function, instr: InstrRef) -> Option<(Slot, u32)> {
    let [access] = instr.memory[..] else { return None };
    let MemBase::Slot(slot) = access.base else { return None };
    Access::of(function.machine, instr).and(u16::try_from(access.offset).ok().map(|offset| (slot, offset.into())))
}

impl Windows {
    pub fn new(gpu: &AmdGpu, function: &Function) -> Self {
        let mut steps = FxHashMap::default();
        for inst in function.all_insts() {
            if !steps.contains_key(&inst) {
                steps.extend(window_from(gpu, function, inst).into_iter().flatten());
            }
        }
        Windows(steps)
    }

    pub fn step(&self, inst: Inst) -> Option<Step> {
        self.0.get(&inst).copied()
    }
}

fn window_from(gpu: &AmdGpu, function: &Function, first: Inst) -> Option<Vec<(Inst, Step)>> {
    let chip = &gpu.chip;
    let opening = function.instr(first);
    let keeper = opening.operands.first()?.phys().filter(|&reg| reg != chip.exec())?;
    let mut mask = match opening.imm_at(1) {
        Some(-1) if opening.opcode == chip.or_saving_exec() => Some(Mask::All),
        Some(-1) if opening.opcode == chip.xor_saving_exec() => Some(Mask::Inverse),
        _ if opening.opcode == chip.move_mask() && opening.operands[1].phys() == Some(chip.exec()) => None,
        _ => return None,
    };
    let mut steps = vec![(first, Step::Open(keeper))];
    for inst in function.following(first).filter(|&inst| !function.instr(inst).is_debug()) {
        let instr = function.instr(inst);
        let sets_exec = instr.opcode == chip.move_mask() && instr.operands[0].phys() == Some(chip.exec());
        if sets_exec && instr.operands[1].phys() == Some(keeper) && mask.is_some() {
            steps.push((inst, Step::Close));
            return Some(steps);
        } else if let Some(bits) = instr.imm_at(1)
            && sets_exec
        {
            mask = Some(if bits == -1 { Mask::All } else { Mask::Lanes(bits as u64) });
            steps.push((inst, Step::Switch));
        } else {
            steps.push((inst, Step::Under(mask.filter(|&mask| may_stand_under(function, instr, mask, keeper))?)));
        }
    }
    None
}

fn may_stand_under(function: &Function, instr: InstrRef, mask: Mask, keeper: PReg) -> bool {
    let is_arithmetic = matches!(instr.opcode, S_MOV_B32 | S_ADD_I32 | S_ADDC_U32 | S_BITCMP1_B32 | S_BITSET0_B32);
    let is_word = |reg: PReg| Bank::of(function.machine, reg) != Bank::Scalar && function.machine.reg_bytes(reg) == 4;
    let moves_word = instr.operands.first().and_then(|moved| moved.phys()).is_some_and(is_word);
    let is_copy = instr.opcode == Opcode::COPY && mask == Mask::All && instr.operands[1].phys().is_some_and(is_word);
    (is_arithmetic
        || LaneMove::of(instr).is_some()
        || moves_word && (is_copy || described_slot(function, instr).is_some()))
        && !masks::writes_exec(instr)
        && !instr.phys_defs().any(|def| function.machine.overlap(def, keeper))
}
