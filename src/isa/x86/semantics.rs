//! x86-64 for the checker.

use super::X86;
use super::compares::SUBTRACTIONS;
use super::names::*;
use super::spills::{ADDRESS_OPERANDS, moved_bytes};
use crate::machine::{Fold, Opcode, OperandKind, PReg};
use crate::mir::{Instr, InstrRef, MemOperand, Operand, Reg, RegOperand};
use crate::target::{Addressing, Linear, Role, Semantics};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use std::sync::OnceLock;

/// The address that starts at operand `start`, unless it has a symbol or a segment.
fn address_at(instr: InstrRef, start: usize, bytes: u16) -> Option<Linear> {
    let is_absent = |index: usize| instr.operands[start + index].reg().is_some_and(|operand| operand.reg == Reg::NONE);
    let mut sum = Linear::constant(
        instr.imm_at(start + 3).filter(|_| instr.operands.len() >= start + ADDRESS_OPERANDS && is_absent(4))?,
        bytes,
    );
    for (index, factor) in [(0, 1), (2, instr.imm_at(start + 1)?)] {
        sum = if is_absent(index) { sum } else { sum.plus(start + index, factor) };
    }
    Some(sum)
}

impl X86 {
    /// The register forms of a memory form; the one that has the most memory forms is last.
    fn unfoldings(&self, opcode: Opcode) -> &'static [Fold] {
        static TABLE: OnceLock<FxHashMap<Opcode, Vec<Fold>>> = OnceLock::new();
        let build = || {
            let mut folds: Vec<Fold> = self.machine.folds_from(Opcode(0)).collect();
            folds.sort_by_cached_key(|fold| self.folds_of(fold.register_form).count());
            let mut table = FxHashMap::<Opcode, Vec<Fold>>::default();
            for fold in folds {
                table.entry(fold.memory_form).or_default().push(fold);
            }
            table
        };
        TABLE.get_or_init(build).get(&opcode).map_or(&[], Vec::as_slice)
    }

    /// Register forms may differ in how wide the operand is, as `movq` does; the access tells which was folded.
    fn unfolding(&self, instr: InstrRef) -> Option<Fold> {
        let bytes = instr.memory.first().and_then(MemOperand::bytes);
        let is_as_wide = |fold: &&Fold| {
            let class = self.machine.desc(fold.register_form).class(fold.operand);
            class.map(|class| u64::from(self.machine.class_bits(class) / 8)) == bytes
        };
        let folds = self.unfoldings(instr.opcode);
        folds.iter().rfind(is_as_wide).or(folds.last()).copied()
    }

    /// Forms that fold to the same instruction are the same operation.
    fn usual_form(&self, opcode: Opcode) -> Opcode {
        let fold = self.folds_of(opcode).last().and_then(|fold| self.unfoldings(fold.memory_form).last());
        fold.map_or(opcode, |fold| fold.register_form)
    }

    fn role(&self, instr: InstrRef, start: usize) -> Role {
        if let Some(bytes) = moved_bytes(instr.opcode) {
            return Role::Transfer(smallvec![if start == 0 { ADDRESS_OPERANDS } else { 0 }], bytes as u16);
        }
        let Some(fold) = self.unfolding(instr).filter(|fold| fold.operand == start) else { return Role::Other };
        let desc = self.machine.desc(fold.register_form);
        let operands: SmallVec<[usize; 2]> = (start..desc.operand_count())
            .filter(|&index| index == start || desc.tied_def(index) == Some(start))
            .collect();
        let stand_ins = operands.iter().map(|&index| {
            Operand::from(if index < desc.def_count() {
                RegOperand::write(Reg::NONE)
            } else {
                RegOperand::read(Reg::NONE)
            })
        });
        let all = instr.operands[..start]
            .iter()
            .copied()
            .chain(stand_ins)
            .chain(instr.operands[start + ADDRESS_OPERANDS..].iter().copied());
        Role::Folded(Box::new(Instr { flags: instr.flags, ..Instr::bare(fold.register_form, all) }), operands)
    }
}

impl Semantics for X86 {
    fn linear(&self, instr: InstrRef) -> Option<Linear> {
        let bytes = if self.machine.desc(instr.opcode).class(0) == Some(GR32) { 4 } else { 8 };
        let sum = |constant| Linear::constant(constant, bytes);
        Some(match instr.opcode {
            LEA64r | LEA64_32r => address_at(instr, 1, bytes)?,
            ADD64rr | ADD64rr_DB | ADD32rr | ADD32rr_DB => sum(0).plus(1, 1).plus(2, 1),
            ADD64ri32 | ADD64ri32_DB | ADD32ri | ADD32ri_DB => sum((instr.imm_at(2)? as i32).into()).plus(1, 1),
            SUB64ri32 | SUB32ri => sum(-i64::from(instr.imm_at(2)? as i32)).plus(1, 1),
            INC64r | INC32r => sum(1).plus(1, 1),
            DEC64r | DEC32r => sum(-1).plus(1, 1),
            SHL64ri | SHL32ri => sum(0).plus(1, 1 << instr.imm_at(2).filter(|shift| (1..=3).contains(shift))?),
            MOV64rr | MOV32rr => sum(0).plus(1, 1),
            MOV64ri | MOV32ri => sum(instr.imm_at(1)?),
            MOV64ri32 => sum((instr.imm_at(1)? as i32).into()),
            MOV32r0 => sum(0),
            MOV32r1 => sum(1),
            MOV32r_1 => sum(-1),
            _ => return None,
        })
    }

    fn addressing(&self, instr: InstrRef) -> Option<Addressing> {
        if matches!(instr.opcode, PUSH64r | POP64r) {
            let stack = instr.operands.iter().position(|operand| operand.phys() == Some(RSP))?;
            let step = if instr.opcode == PUSH64r { -8 } else { 8 };
            let address = Linear::constant(step.min(0), 8).plus(stack, 1);
            return Some(Addressing {
                operands: 1..1,
                address: Some(address),
                family: instr.opcode,
                role: Role::Transfer(smallvec![0], 8),
                write_back: step,
            });
        }
        let desc = self.machine.desc(instr.opcode);
        let is_address =
            |&start: &usize| (start..start + ADDRESS_OPERANDS).all(|index| desc.kind(index) == OperandKind::Memory);
        let start = (0..(desc.operand_count() + 1).saturating_sub(ADDRESS_OPERANDS)).find(is_address)?;
        let role = self.role(instr, start);
        Some(Addressing {
            operands: start..start + ADDRESS_OPERANDS,
            address: address_at(instr, start, 8),
            family: instr.opcode,
            role,
            write_back: 0,
        })
    }

    fn asm_address(&self, instr: InstrRef, operands: Range<usize>) -> Option<Linear> {
        (operands.len() == ADDRESS_OPERANDS).then(|| address_at(instr, operands.start, 8)).flatten()
    }

    /// A comparison is a subtraction that keeps no result.
    fn canonical(&self, opcode: Opcode) -> Opcode {
        let usual = self.usual_form(opcode);
        let subtraction = SUBTRACTIONS.iter().find(|&&(_, compare)| compare == usual);
        subtraction.map_or(usual, |&(subtract, _)| self.usual_form(subtract))
    }

    /// Such a move folds to a plain load or store.
    fn moved_between_banks(&self, instr: InstrRef) -> Option<u16> {
        self.folds_of(instr.opcode).find_map(|fold| moved_bytes(fold.memory_form)).map(|bytes| bytes as u16)
    }

    /// A test of a register against itself sets the flags as a comparison with zero does, and folds as one.
    fn plainer(&self, instr: InstrRef) -> Option<Instr> {
        let (test, _) = [(TEST8rr, CMP8ri), (TEST16rr, CMP16ri), (TEST32rr, CMP32ri), (TEST64rr, CMP64ri32)]
            .into_iter()
            .find(|&(_, compare)| compare == instr.opcode)?;
        let mut tested = Instr { opcode: test, ..instr.to_instr() };
        tested.operands[1] = instr.operands[0];
        (instr.imm_at(1) == Some(0)).then_some(tested)
    }

    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        if self.machine.contains(VK16PAIR, reg) {
            self.machine.sub_registers(reg).map(|(_, mask)| mask).collect()
        } else {
            smallvec![reg]
        }
    }

    fn storage(&self, reg: PReg) -> (PReg, u16) {
        let whole = self.machine.members(GR64).iter().copied().find(|&whole| self.machine.overlap(whole, reg));
        (whole.unwrap_or(reg), u16::from(self.machine.contains(GR8_ABCD_H, reg)))
    }
}
