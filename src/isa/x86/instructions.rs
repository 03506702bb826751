//! x86 branches, spills and other forms of an instruction.

use super::names::*;
use super::opcodes::{FAMILY, Family};
use super::spills::{ADDRESS_OPERANDS, address, moved_bytes};
use super::{X86, untying};
use crate::isa::common::{direction, slot_memory};
use crate::machine::{Class, OperandKind, PReg, SubReg};
use crate::mir::{Block, Function, Inst, Instr, InstrRef, Operand, RegOperand, Slot};
use crate::target::{Branch, Instructions, SlotAccess, is_self_contained};
use smallvec::SmallVec;

/// `instr` with the condition code at `index` negated.
fn negated(instr: InstrRef, index: usize) -> Option<Instr> {
    let mut negated = instr.to_instr();
    negated.operands[index] = (instr.imm_at(index).filter(|condition| (0..16).contains(condition))? ^ 1).into();
    Some(negated)
}

/// Ties belong to positions, so they stay.
fn exchanged(mut instr: Instr, a: usize, b: usize) -> Option<Instr> {
    let first = *instr.operands.get(a)?.reg()?;
    let second = *instr.operands.get(b)?.reg()?;
    instr.operands[a] = RegOperand { tie: first.tie, ..second }.into();
    instr.operands[b] = RegOperand { tie: second.tie, ..first }.into();
    Some(instr)
}

impl Instructions for X86 {
    fn jump(&self, to: Block) -> Instr {
        Instr::bare(JMP_1, [to.into()])
    }

    fn branch(&self, instr: InstrRef) -> Option<Branch> {
        match instr.opcode {
            JMP_1 => Some(Branch::Jump),
            JCC_1 if instr.reads(EFLAGS) => Some(Branch::Conditional),
            _ => None,
        }
    }

    fn inverted(&self, instr: InstrRef) -> Option<Instr> {
        negated(instr, 1)
    }

    fn flags_register(&self) -> Option<PReg> {
        Some(EFLAGS)
    }

    fn slot_transfer(&self, function: &Function, reg: RegOperand, class: Class, slot: Slot) -> Option<Instr> {
        let is_high_byte = reg.reg.phys().is_some_and(|reg| self.machine.contains(GR8_ABCD_H, reg));
        if !reg.sub.is_whole() && self.low_part_bits(reg.sub).is_none() {
            return None;
        }
        let [load, store] = self.moves(if is_high_byte { GR8_ABCD_H } else { class }, function[slot].alignment)?;
        let value = [Operand::from(reg)].into_iter();
        let address = address(slot, 0).into_iter();
        let instr = if reg.is_def() {
            Instr::new(self.machine, load, value.chain(address))
        } else {
            Instr::new(self.machine, store, address.chain(value))
        };
        Some(instr.accessing(slot_memory(function, slot, direction(reg), self.machine.spill_size(class))))
    }

    fn low_part_bits(&self, index: SubReg) -> Option<u64> {
        [(sub_8bit, 8), (sub_16bit, 16), (sub_32bit, 32), (sub_xmm, 128), (sub_ymm, 256)]
            .into_iter()
            .find(|&(low, _)| low == index)
            .map(|(_, bits)| bits)
    }

    fn slot_access(&self, instr: InstrRef) -> Option<SlotAccess> {
        let is_store = instr.operands.first()?.slot().is_some();
        let (start, value) = if is_store { (0, ADDRESS_OPERANDS) } else { (1, 0) };
        let slot = instr
            .operands
            .get(start)?
            .slot()
            .filter(|&slot| instr.operands.get(start..start + ADDRESS_OPERANDS) == Some(&address(slot, 0)))?;
        Some(SlotAccess { bytes: moved_bytes(instr.opcode)?, reg: *instr.operands.get(value)?.reg()?, slot, is_store })
    }

    fn fold_slot(&self, function: &Function, instr: InstrRef, operands: &[usize], slot: Slot) -> Option<Instr> {
        self.with_slot(function, instr, operands, slot)
    }

    fn fold_load(&self, _: &Function, instr: InstrRef, operand: usize, load: InstrRef) -> Option<Instr> {
        self.with_load(instr, operand, load)
    }

    fn is_rematerializable(&self, function: &Function, inst: Inst) -> bool {
        is_self_contained(function, inst, &[RIP], Some(EFLAGS))
    }

    fn keeping_flags(&self, instr: InstrRef) -> Option<Instr> {
        let (_, value) =
            [(MOV32r0, 0), (MOV32r1, 1), (MOV32r_1, -1)].into_iter().find(|&(opcode, _)| opcode == instr.opcode)?;
        Some(Instr::bare(MOV32ri, [instr.operands[0], Operand::Imm(value)]).located_as(instr.notes))
    }

    fn without_result(&self, instr: InstrRef) -> Option<Instr> {
        self.as_comparison(instr)
    }

    fn implied_test(&self, setter: InstrRef, readers: &[InstrRef]) -> Option<Instr> {
        self.test_within(setter, readers)
    }

    fn commuted(&self, instr: InstrRef, operand: usize) -> SmallVec<[(usize, Instr); 2]> {
        if matches!((instr.opcode, operand), (CMOV16rr | CMOV32rr | CMOV64rr, 1 | 2)) {
            return negated(instr, 3)
                .and_then(|negated| exchanged(negated, 1, 2))
                .map(|commuted| (3 - operand, commuted))
                .into_iter()
                .collect();
        }
        let own = self.machine.commutations(instr.opcode).filter(|&(a, b, _)| a == operand || b == operand);
        own.filter_map(|(a, b, opcode)| Some((a + b - operand, exchanged(Instr { opcode, ..instr.to_instr() }, a, b)?)))
            .collect()
    }

    fn untied(&self, function: &mut Function, inst: Inst) -> Option<Vec<Instr>> {
        untying::as_address(function, inst, self.width.bytes == 8)
    }

    fn is_folded_access(&self, instr: InstrRef) -> bool {
        let desc = self.machine.desc(instr.opcode);
        moved_bytes(instr.opcode).is_none()
            && (0..desc.operand_count()).any(|index| desc.kind(index) == OperandKind::Memory)
    }

    fn spares_memory(&self, instr: InstrRef) -> bool {
        FAMILY.get(self.machine, instr.opcode) == Family::Division
    }
}
