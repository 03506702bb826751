//! RISC-V branches, spills and folds.

use super::names::*;
use super::opcodes::VECTOR_TRANSFER;
use super::scalable::{is_vector_class, vector_transfers};
use super::{RiscV, SINK_FOLD};
use crate::isa::common::{direction, opposite, slot_memory};
use crate::knobs::Knob;
use crate::machine::{Class, Opcode, PReg, Property};
use crate::mir::{Block, FrameObject, Function, Inst, Instr, InstrRef, MemFlags, Operand, Reg, RegOperand, Slot};
use crate::target::{Branch, Instructions, SlotAccess, is_self_contained};

const OPPOSITES: [[Opcode; 2]; 3] = [[BEQ, BNE], [BLT, BGE], [BLTU, BGEU]];

/// Class, size, load and store.
pub const TRANSFERS: [(Class, u64, Opcode, Opcode); 9] = [
    (GPR, 8, LD, SD),
    (GPR, 4, LW, SW),
    (FPR64, 8, FLD, FSD),
    (FPR32, 4, FLW, FSW),
    (FPR16, 2, FLH, FSH),
    (FPR128, 16, FLQ, FSQ),
    (GPRF32, 4, LW_INX, SW_INX),
    (GPRF16, 2, LH_INX, SH_INX),
    (GPRPAIR, 8, PseudoRV32ZdinxLD, PseudoRV32ZdinxSD),
];

/// The loads and stores that take a base and an offset.
pub const ACCESSES: [Opcode; 21] =
    [LB, LBU, LH, LHU, LW, LWU, LD, SB, SH, SW, SD, FLH, FLW, FLD, FSH, FSW, FSD, LH_INX, LW_INX, SH_INX, SW_INX];

pub fn fits_immediate(value: i64) -> bool {
    (-2048..2048).contains(&value)
}

impl Instructions for RiscV {
    fn jump(&self, to: Block) -> Instr {
        Instr::bare(PseudoBR, [to.into()])
    }

    fn branch(&self, instr: InstrRef) -> Option<Branch> {
        if instr.opcode == PseudoBR {
            Some(Branch::Jump)
        } else {
            OPPOSITES.as_flattened().contains(&instr.opcode).then_some(Branch::Conditional)
        }
    }

    fn inverted(&self, instr: InstrRef) -> Option<Instr> {
        opposite(instr, &OPPOSITES)
    }

    fn flags_register(&self) -> Option<PReg> {
        None
    }

    fn slot_transfer(&self, function: &Function, reg: RegOperand, class: Class, slot: Slot) -> Option<Instr> {
        let bytes = self.machine.spill_size(class);
        let scalar = TRANSFERS.iter().find(|&&(bank, size, ..)| size == bytes && self.machine.is_subclass(class, bank));
        let instr = if let Some(&(.., load, store)) = scalar {
            Instr::bare(if reg.is_def() { load } else { store }, [reg.into(), slot.into(), Operand::Imm(0)])
        } else {
            let [load, store] = vector_transfers(self.machine, class)?;
            Instr::bare(if reg.is_def() { load } else { store }, [reg.into(), slot.into()])
        };
        Some(instr.accessing(slot_memory(function, slot, direction(reg), bytes)))
    }

    fn spill_stack(&self, class: Class) -> Option<&'static str> {
        is_vector_class(self.machine, class).then_some(FrameObject::SCALABLE_VECTOR)
    }

    fn slot_access(&self, instr: InstrRef) -> Option<SlotAccess> {
        if let [Operand::Reg(reg), Operand::Frame(slot)] = instr.operands[..] {
            let bytes = 8 * u64::from(VECTOR_TRANSFER.get(self.machine, instr.opcode)?.registers);
            return Some(SlotAccess { reg, slot, bytes, is_store: reg.is_use() });
        }
        let [Operand::Reg(reg), Operand::Frame(slot), Operand::Imm(0)] = instr.operands[..] else { return None };
        let is_whole = |&&(class, size, load, store): &&(Class, u64, Opcode, Opcode)| {
            [load, store].contains(&instr.opcode) && self.machine.spill_size(class) == size
        };
        TRANSFERS.iter().find(is_whole).map(|&(_, bytes, ..)| SlotAccess { reg, slot, bytes, is_store: reg.is_use() })
    }

    /// An extension of a spilled value is a narrower load.
    fn fold_slot(&self, function: &Function, instr: InstrRef, operands: &[usize], slot: Slot) -> Option<Instr> {
        let (load, bytes) = match (instr.opcode, instr.imm_at(2)?, operands) {
            (ADDIW, 0, [1]) => (LW, 4),
            (ANDI, 255, [1]) => (LBU, 1),
            _ => return None,
        };
        let folded = Instr::bare(load, [instr.operands[0], slot.into(), Operand::Imm(0)]);
        instr.reg_at(1).sub.is_whole().then(|| folded.accessing(slot_memory(function, slot, MemFlags::LOAD, bytes)))
    }

    fn is_folded_access(&self, instr: InstrRef) -> bool {
        let is_whole = |&(class, size, load, store): &(Class, u64, Opcode, Opcode)| {
            [load, store].contains(&instr.opcode) && self.machine.spill_size(class) == size
        };
        ACCESSES.contains(&instr.opcode) && !TRANSFERS.iter().any(is_whole)
    }

    fn is_rematerializable(&self, function: &Function, inst: Inst) -> bool {
        is_self_contained(function, inst, &[], None)
    }

    fn is_cheap(&self, _: &Function, instr: InstrRef) -> bool {
        match instr.opcode {
            ADDI | ORI | XORI => instr.operands[1].phys() == Some(ZERO) || instr.imm_at(2) == Some(0),
            FSGNJ_D | FSGNJ_S | FSGNJ_H => instr.reg_at(1).reg == instr.reg_at(2).reg,
            other => self.machine.desc(other).is(Property::CheapAsMove),
        }
    }

    fn deserves_edge(&self, instr: InstrRef) -> bool {
        instr.opcode == ADDI && instr.operands[1].phys() == Some(ZERO)
    }

    fn fold_address(&self, _: &Function, access: InstrRef, reg: Reg, adder: InstrRef) -> Option<Instr> {
        if adder.opcode != ADDI || !ACCESSES.contains(&access.opcode) || access.operands[1].reg()?.reg != reg {
            return None;
        }
        let offset = access.imm_at(2)?.checked_add(adder.imm_at(2)?).filter(|&offset| fits_immediate(offset))?;
        let mut folded = access.to_instr();
        folded.operands[1] = adder.operands[1].reg()?.as_source().into();
        folded.operands[2] = offset.into();
        Some(folded)
    }

    fn sink_fold_switch(&self) -> Option<&'static Knob> {
        Some(&SINK_FOLD)
    }
}
