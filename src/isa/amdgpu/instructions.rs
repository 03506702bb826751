//! AMDGPU branches, spills and rematerialisation.

use super::forms::Spill;
use super::names::*;
use super::registers::Bank;
use super::{AmdGpu, SCALAR_STACK, masks};
use crate::isa::common::{direction, opposite};
use crate::machine::{Class, Opcode, PReg, Property};
use crate::mir::{Block, Function, Inst, Instr, InstrRef, MemFlags, MemOperand, RegOperand, Slot};
use crate::target::{Branch, Instructions, SlotAccess, is_self_contained};

/// Branches on `exec` are left out: an edge that skips code is taken by lanes, and no block can be put on it.
const OPPOSITES: [[Opcode; 2]; 2] = [[S_CBRANCH_SCC0, S_CBRANCH_SCC1], [S_CBRANCH_VCCZ, S_CBRANCH_VCCNZ]];

pub fn slot_memory(function: &Function, (slot, offset): (Slot, u32), flags: MemFlags, bytes: u64) -> MemOperand {
    MemOperand { offset: offset.into(), ..MemOperand::of_slot(slot, flags, bytes, function[slot].alignment) }
}

impl AmdGpu {
    /// The pseudo-instruction that moves `reg`, of `bytes` bytes in `bank`, to or from a place in a slot.
    pub(super) fn spill(
        &self,
        function: &Function,
        reg: RegOperand,
        (bank, bytes): (Bank, u64),
        at: (Slot, u32),
    ) -> Option<Instr> {
        let machine = self.machine;
        let (slot, offset) = at;
        let is_special = |reg: PReg| machine.overlap(reg, EXEC) || reg == M0;
        if (bank == Bank::Scalar) != (function[slot].stack_id == Some(SCALAR_STACK))
            || reg.reg.phys().is_some_and(is_special)
        {
            return None;
        }
        let opcode = Spill::opcode(machine, bank, bytes, reg.is_def())?;
        let stack = super::info::stack_pointer(function);
        let instr = match bank {
            Bank::Scalar => {
                Instr::new(machine, opcode, [reg.into(), slot.into()]).with_implicit(RegOperand::read(stack))
            }
            _ => Instr::new(machine, opcode, [reg.into(), slot.into(), stack.into(), i64::from(offset).into()]),
        };
        Some(instr.accessing(slot_memory(function, at, direction(reg), bytes)))
    }

    pub(super) fn shape_of(&self, class: Class) -> (Bank, u64) {
        (Bank::of_class(self.machine, class), u64::from(self.machine.class_bits(class) / 8))
    }
}

impl Instructions for AmdGpu {
    fn jump(&self, to: Block) -> Instr {
        Instr::bare(S_BRANCH, [to.into()])
    }

    fn branch(&self, instr: InstrRef) -> Option<Branch> {
        match instr.opcode {
            S_BRANCH => Some(Branch::Jump),
            other => OPPOSITES.as_flattened().contains(&other).then_some(Branch::Conditional),
        }
    }

    fn inverted(&self, instr: InstrRef) -> Option<Instr> {
        opposite(instr, &OPPOSITES)
    }

    fn flags_register(&self) -> Option<PReg> {
        Some(SCC)
    }

    fn slot_transfer(&self, function: &Function, reg: RegOperand, class: Class, slot: Slot) -> Option<Instr> {
        self.spill(function, reg, self.shape_of(class), (slot, 0))
    }

    fn slot_access(&self, instr: InstrRef) -> Option<SlotAccess> {
        let Spill { reg, slot, bytes, .. } = Spill::of(self.machine, instr).filter(|spill| spill.offset == 0)?;
        Some(SlotAccess { reg, slot, bytes: bytes.into(), is_store: reg.is_use() })
    }

    fn is_rematerializable(&self, function: &Function, inst: Inst) -> bool {
        let only_runs_under_mask = masks::is_lanewise(function, inst)
            && function.instr(inst).uses().filter(|operand| masks::is_exec(operand)).all(RegOperand::is_implicit);
        !function.is(inst, Property::Convergent)
            && is_self_contained(function, inst, if only_runs_under_mask { &[EXEC] } else { &[] }, None)
    }
}
