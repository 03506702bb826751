//! AArch64 branches, spills and folds.

use super::addressing::{self, Penalties};
use super::names::*;
use super::{AArch64, SINK_FOLD};
use crate::isa::common::{direction, opposite, slot_memory};
use crate::knobs::Knob;
use crate::machine::{Class, Opcode, PReg, Property, SubReg};
use crate::mir::{Block, FrameObject, Function, Inst, Instr, InstrRef, Operand, Reg, RegFlags, RegOperand, Slot};
use crate::target::{Branch, Instructions, PairPosition, SlotAccess, is_self_contained};

const OPPOSITES: [[Opcode; 2]; 4] = [[CBZW, CBNZW], [CBZX, CBNZX], [TBZW, TBNZW], [TBZX, TBNZX]];

/// Class, load and store. Those of fixed-size tuples take no offset.
pub const TRANSFERS: [(Class, Opcode, Opcode); 21] = [
    (GPR64ALL, LDRXui, STRXui),
    (GPR32ALL, LDRWui, STRWui),
    (FPR128, LDRQui, STRQui),
    (FPR64, LDRDui, STRDui),
    (FPR32, LDRSui, STRSui),
    (FPR16, LDRHui, STRHui),
    (FPR8, LDRBui, STRBui),
    (DD, LD1Twov1d, ST1Twov1d),
    (DDD, LD1Threev1d, ST1Threev1d),
    (DDDD, LD1Fourv1d, ST1Fourv1d),
    (QQ, LD1Twov2d, ST1Twov2d),
    (QQQ, LD1Threev2d, ST1Threev2d),
    (QQQQ, LD1Fourv2d, ST1Fourv2d),
    (ZPR, LDR_ZXI, STR_ZXI),
    (ZPR2, LDR_ZZXI, STR_ZZXI),
    (ZPR3, LDR_ZZZXI, STR_ZZZXI),
    (ZPR4, LDR_ZZZZXI, STR_ZZZZXI),
    (ZPR2_STRIDED, LDR_ZZXI_STRIDED_CONTIGUOUS, STR_ZZXI_STRIDED_CONTIGUOUS),
    (ZPR4_STRIDED, LDR_ZZZZXI_STRIDED_CONTIGUOUS, STR_ZZZZXI_STRIDED_CONTIGUOUS),
    (PREDICATES, LDR_PXI, STR_PXI),
    (PPR2, LDR_PPXI, STR_PPXI),
];

/// The pairs that `casp` takes: class, load, store and halves.
const PAIR_TRANSFERS: [(Class, Opcode, Opcode, [SubReg; 2]); 2] =
    [(X_PAIRS, LDPXi, STPXi, [sube64, subo64]), (W_PAIRS, LDPWi, STPWi, [sube32, subo32])];

/// Whether `value` is a rotated run of ones, repeated: what a logical instruction can hold.
fn is_bit_pattern(value: u64) -> bool {
    let period = [2, 4, 8, 16, 32, 64].into_iter().find(|&period| value.rotate_left(period) == value).unwrap_or(64);
    (value ^ value.rotate_left(1)).count_ones() == 2 * 64 / period
}

/// Whether two instructions are enough to build `value`.
fn is_short_immediate(value: u64) -> bool {
    let chunk = |at: u32| value >> at & 0xffff;
    let matching = |fill: u64| [0, 16, 32, 48].into_iter().filter(|&at| chunk(at) == fill).count();
    let is_patched_pattern = |at: u32| {
        [0, 0xffff, chunk((at + 32) % 64)].into_iter().any(|fill| is_bit_pattern(value & !(0xffff << at) | fill << at))
    };
    matching(0).max(matching(0xffff)) >= 2
        || is_bit_pattern(value)
        || [0, 16, 32, 48].into_iter().any(is_patched_pattern)
}

impl AArch64 {
    fn pair_transfer(&self, function: &Function, pair: RegOperand, class: Class, slot: Slot) -> Option<Instr> {
        let &(_, load, store, halves) =
            PAIR_TRANSFERS.iter().find(|&&(bank, ..)| self.machine.is_subclass(class, bank))?;
        let half = |index: SubReg| match pair.reg.phys() {
            _ if !pair.sub.is_whole() => None,
            Some(reg) => Some(RegOperand { reg: self.machine.sub_register(reg, index)?.into(), ..pair }),
            None if pair.is_def() => Some(pair.part(index).with(RegFlags::UNDEF)),
            None => Some(pair.part(index)),
        };
        let operands = [half(halves[0])?.into(), half(halves[1])?.into(), slot.into(), Operand::Imm(0)];
        let memory = slot_memory(function, slot, direction(pair), self.machine.spill_size(class));
        if pair.is_def() {
            return Some(Instr::bare(load, operands).accessing(memory));
        }
        // One half may be undefined. Naming the pair keeps llc from deleting the copy that makes it count as live.
        Some(Instr::bare(store, operands).accessing(memory).with_implicit(pair))
    }
}

impl Instructions for AArch64 {
    fn jump(&self, to: Block) -> Instr {
        Instr::bare(B, [to.into()])
    }

    fn branch(&self, instr: InstrRef) -> Option<Branch> {
        match instr.opcode {
            B => Some(Branch::Jump),
            other => (other == Bcc || OPPOSITES.as_flattened().contains(&other)).then_some(Branch::Conditional),
        }
    }

    fn inverted(&self, instr: InstrRef) -> Option<Instr> {
        if instr.opcode == Bcc {
            let mut inverted = instr.to_instr();
            inverted.operands[0] = (instr.imm_at(0).filter(|&condition| condition < 14)? ^ 1).into();
            return Some(inverted);
        }
        opposite(instr, &OPPOSITES)
    }

    fn flags_register(&self) -> Option<PReg> {
        Some(NZCV)
    }

    fn slot_transfer(&self, function: &Function, reg: RegOperand, class: Class, slot: Slot) -> Option<Instr> {
        let Some(&(_, load, store)) = TRANSFERS.iter().find(|&&(bank, ..)| self.machine.is_subclass(class, bank))
        else {
            return self.pair_transfer(function, reg, class, slot);
        };
        let operands =
            [reg.into(), slot.into(), Operand::Imm(0)].into_iter().take(self.machine.desc(load).operand_count());
        let memory = slot_memory(function, slot, direction(reg), self.machine.spill_size(class));
        Some(Instr::bare(if reg.is_def() { load } else { store }, operands).accessing(memory))
    }

    fn spill_stack(&self, class: Class) -> Option<&'static str> {
        let is_among = |banks: &[Class]| banks.iter().any(|&bank| self.machine.is_subclass(class, bank));
        if is_among(&[PREDICATES, PPR2]) {
            return Some("scalable-predicate-vector");
        }
        is_among(&[ZPR, ZPR2, ZPR3, ZPR4, ZPR2_STRIDED, ZPR4_STRIDED]).then_some(FrameObject::SCALABLE_VECTOR)
    }

    fn low_part_bits(&self, index: SubReg) -> Option<u64> {
        match index {
            sub_32 | ssub => Some(32),
            dsub => Some(64),
            _ => None,
        }
    }

    fn slot_access(&self, instr: InstrRef) -> Option<SlotAccess> {
        let [Operand::Reg(reg), Operand::Frame(slot), ref offset @ ..] = instr.operands[..] else { return None };
        let &(class, ..) = TRANSFERS.iter().find(|&&(_, load, store)| [load, store].contains(&instr.opcode))?;
        offset.first().is_none_or(|offset| offset.is_implicit() || offset.imm() == Some(0)).then(|| SlotAccess {
            reg,
            slot,
            bytes: self.machine.spill_size(class),
            is_store: reg.is_use(),
        })
    }

    fn is_rematerializable(&self, function: &Function, inst: Inst) -> bool {
        is_self_contained(function, inst, &[], None)
    }

    fn is_cheap(&self, _: &Function, instr: InstrRef) -> bool {
        match instr.opcode {
            ADDWrs | ADDXrs | SUBWrs | SUBXrs => {
                self.features.has("alu-lsl-fast") && instr.imm_at(3).is_some_and(|shift| shift <= 4)
            }
            MOVi32imm => true,
            MOVi64imm => instr.imm_at(1).is_some_and(|value| is_short_immediate(value as u64)),
            other => self.machine.desc(other).is(Property::CheapAsMove),
        }
    }

    fn fold_address(&self, function: &Function, access: InstrRef, reg: Reg, adder: InstrRef) -> Option<Instr> {
        let penalties = Penalties {
            shifts_by_one_and_four: self.features.has("addr-lsl-slow-14"),
            indexed_quad_stores: self.features.has("slow-strqro-store"),
        };
        addressing::fold(function, access, reg, adder, penalties)
    }

    fn pair_position(&self, instr: InstrRef) -> Option<PairPosition> {
        let is_pairable = matches!(instr.opcode, LDRXui | LDRWui | LDRQui | LDRDui | LDRSui);
        let index = instr.imm_at(2).filter(|index| is_pairable && (0..=64).contains(index))?;
        let base = match instr.operands[1] {
            Operand::Reg(base) => Some(base.as_source()).filter(|base| base.reg.is_virtual())?.into(),
            slot => slot,
        };
        instr.operands[0].virt().map(|_| PairPosition { opcode: instr.opcode, base, index })
    }

    fn sink_fold_switch(&self) -> Option<&'static Knob> {
        Some(&SINK_FOLD)
    }
}
