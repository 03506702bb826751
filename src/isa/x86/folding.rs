//! Folding a memory operand into an instruction in place of a register.

use super::X86;
use super::names::*;
use super::spills::{ADDRESS_OPERANDS, address};
use crate::isa::common::slot_memory;
use crate::machine::{Fold, Opcode, Property};
use crate::mir::{Function, Instr, InstrRef, MemFlags, MemOperand, Operand, Slot};
use crate::target::Instructions;

/// Memory that is to stand for a register.
struct Place {
    address: [Operand; ADDRESS_OPERANDS],
    bytes: u64,
    alignment: u64,
}

impl X86 {
    pub(super) fn folds_of(&self, opcode: Opcode) -> impl Iterator<Item = Fold> {
        self.machine.folds_from(opcode).take_while(move |fold| fold.register_form == opcode)
    }

    /// `instr` as `opcode`, with the operands in `replaced` giving way to `inserted`.
    fn spliced(
        &self,
        instr: InstrRef,
        opcode: Opcode,
        replaced: std::ops::RangeInclusive<usize>,
        inserted: impl IntoIterator<Item = Operand>,
    ) -> Instr {
        let before = &instr.operands[..*replaced.start()];
        let after = &instr.operands[replaced.end() + 1..];
        let operands = before.iter().copied().chain(inserted).chain(after.iter().copied()).collect();
        let mut folded = Instr { opcode, operands, ..instr.to_instr() };
        for operand in folded.regs_mut() {
            operand.tie = None;
        }
        folded.apply_constraints(self.machine);
        folded
    }

    /// Folds the operands from `first` to `last`: one alone, or a tied pair. Also returns the bytes accessed.
    fn fold(&self, instr: InstrRef, first: usize, last: usize, place: &Place) -> Option<(Instr, u64)> {
        let operand = instr.reg_at(first);
        let desc = self.machine.desc(instr.opcode);
        let bytes = self.machine.spill_size(desc.class(first)?);
        let fits = if operand.is_def() {
            operand.sub.is_whole() && bytes == place.bytes
        } else {
            bytes <= place.bytes && (operand.sub.is_whole() || self.low_part_bits(operand.sub).is_some())
        };
        // A tail call would read the slot after the epilogue.
        if !fits
            || desc.is(Property::Return)
            || operand.tie.map_or(first, usize::from) != last
            || !instr.reg_at(last).sub.is_whole() && first != last
        {
            return None;
        }
        let mut listed = self.folds_of(instr.opcode);
        let opcode = match (instr.opcode, first) {
            (MOV32rr, 1) => MOV32rm,
            _ => listed.find(|fold| fold.operand == first && fold.alignment <= place.alignment)?.memory_form,
        };
        Some((self.spliced(instr, opcode, first..=last, place.address), bytes))
    }

    /// Folds one source, after exchanging it with another if only that one has a memory form.
    fn fold_source(&self, instr: InstrRef, index: usize, place: &Place) -> Option<(Instr, u64)> {
        let commuted = || {
            self.commuted(instr, index)
                .into_iter()
                .filter(|(other, _)| instr.reg_at(*other).tie.is_none() && instr.reg_at(index).tie.is_none())
        };
        self.fold(instr, index, index, place)
            .or_else(|| commuted().find_map(|(other, commuted)| self.fold(commuted.view(), other, other, place)))
    }

    pub(super) fn with_slot(
        &self,
        function: &Function,
        instr: InstrRef,
        operands: &[usize],
        slot: Slot,
    ) -> Option<Instr> {
        let place =
            Place { address: address(slot, 0), bytes: function[slot].size, alignment: function[slot].alignment };
        let against_zero =
            [(TEST8rr, CMP8mi, 1), (TEST16rr, CMP16mi, 2), (TEST32rr, CMP32mi, 4), (TEST64rr, CMP64mi32, 8)];
        let zero_test = against_zero.into_iter().find(|&(test, ..)| test == instr.opcode);
        let is_low = |index: usize| {
            instr.reg_at(index).sub == instr.reg_at(0).sub
                && (instr.reg_at(0).sub.is_whole() || self.low_part_bits(instr.reg_at(0).sub).is_some())
        };
        let with_zero = || place.address.into_iter().chain([0.into()]);
        let (folded, bytes) = match (operands, zero_test) {
            ([0, 1], Some((_, compare, bytes))) if is_low(1) => {
                (self.spliced(instr, compare, 0..=1, with_zero()), bytes)
            }
            ([0], _) if instr.opcode == MOV32r0 && instr.reg_at(0).sub.is_whole() => {
                (Instr::bare(MOV32mi, with_zero()), 4)
            }
            (&[index], _) => self.fold_source(instr, index, &place)?,
            ([0, 1], _) => self.fold(instr, 0, 1, &place)?,
            _ => return None,
        };
        let flags = operands.iter().fold(MemFlags::empty(), |flags, &index| {
            flags | if instr.reg_at(index).is_def() { MemFlags::STORE } else { MemFlags::LOAD }
        });
        Some(folded.accessing(slot_memory(function, slot, flags, bytes)))
    }

    pub(super) fn with_load(&self, instr: InstrRef, index: usize, load: InstrRef) -> Option<Instr> {
        let &[access]: &[MemOperand] = load.memory else { return None };
        let is_plain = self.machine.desc(load.opcode).is(Property::FoldableAsLoad)
            && load.reg_at(0).sub.is_whole()
            && super::spills::moved_bytes(load.opcode).is_some();
        if !is_plain {
            return None;
        }
        let place = Place {
            address: load.operands.get(1..=ADDRESS_OPERANDS)?.try_into().ok()?,
            bytes: access.bytes()?,
            alignment: access.alignment(),
        };
        self.fold_source(instr, index, &place).map(|(folded, _)| folded.accessing(access))
    }
}
