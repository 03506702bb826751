//! SVE's part in a frame: steps and offsets that count vector lengths, and the saves of Z and P registers.

use super::AArch64;
use super::names::*;
use super::opcodes::SCALED_ACCESS;
use crate::machine::{Class, Opcode, PReg};
use crate::mir::{Function, Instr, InstrRef, Operand, Problem, RegOperand};
use crate::target::dwarf::LengthRegister;
use crate::target::{Base, Emitter, ScalableSave, Scaling, transfer_at};

const VECTOR: i64 = 16;
const PREDICATE: i64 = 2;

/// The instructions that add `bytes` scalable bytes, each with its immediate and its share.
pub fn steps(bytes: i64) -> Vec<(Opcode, i64, i64)> {
    let fits_one_step = bytes % VECTOR != 0 && (-32..32).contains(&(bytes / PREDICATE));
    let mut vectors = if fits_one_step { 0 } else { bytes / VECTOR };
    let predicates = (bytes - vectors * VECTOR) / PREDICATE;
    let mut steps = Vec::new();
    while vectors != 0 {
        let count = vectors.clamp(-32, 31);
        steps.push((ADDVL_XXI, count, count * VECTOR));
        vectors -= count;
    }
    steps.extend((predicates != 0).then_some((ADDPL_XXI, predicates, predicates * PREDICATE)));
    steps
}

impl AArch64 {
    /// `instr` through `address`, with as much of `bytes` scalable bytes in its immediate as fits; and the rest.
    pub(super) fn absorb_scalable(
        &self,
        instr: InstrRef,
        operand: usize,
        address: Operand,
        bytes: i64,
    ) -> Option<(Instr, i64)> {
        let access = SCALED_ACCESS.get(self.machine, instr.opcode)?;
        let total = instr.imm_at(operand + 1)?.checked_mul(access.unit)?.checked_add(bytes)?;
        let count = (total / access.unit).clamp(access.least, access.most);
        let mut rebased = instr.to_instr();
        rebased.operands[operand] = address;
        rebased.operands[operand + 1] = count.into();
        Some((rebased, total - count * access.unit))
    }

    /// Whether `function` follows the convention of those that take or return scalable values.
    pub(super) fn has_scalable_convention(&self, function: &Function) -> bool {
        let is_scalable =
            |&(reg, _): &(PReg, _)| self.machine.contains(ZPR, reg) || self.machine.contains(PREDICATES, reg);
        match function.attributes.convention.as_str() {
            "" | "fastcc" => function.attributes.has_scalable_signature || function.live_ins.iter().any(is_scalable),
            other => other == "aarch64_sve_vector_pcs",
        }
    }

    /// What that convention preserves beside general registers.
    pub(super) fn scalable_callee_saved(&self) -> impl Iterator<Item = PReg> {
        let numbered = |class, numbers: std::ops::Range<u16>| {
            self.machine
                .members(class)
                .iter()
                .copied()
                .filter(move |&reg| numbers.contains(&self.machine.encoding(reg)))
        };
        numbered(ZPR, 8..24).chain(numbered(PPR, 4..16))
    }
}

impl Scaling for AArch64 {
    /// VG counts the doublewords of a vector.
    fn length_register(&self) -> LengthRegister {
        LengthRegister { number: 46, unit: 2 }
    }

    fn largest_scale(&self) -> u64 {
        16
    }

    fn granule(&self) -> u64 {
        VECTOR as u64
    }

    /// Predicates go lowest, since their offsets reach least far.
    fn take_saves(&self, saved: &mut Vec<PReg>) -> Vec<(PReg, Class)> {
        let mut taken = Vec::new();
        for class in [ZPR, PPR] {
            taken.extend(saved.extract_if(.., |reg| self.machine.contains(class, *reg)).map(|reg| (reg, class)));
        }
        taken
    }

    /// Unwinders know only what the base convention preserves.
    fn unwound_parts(&self, reg: PReg) -> Vec<(PReg, i64)> {
        let double =
            self.machine.sub_register(reg, dsub).filter(|&part| (8..16).contains(&self.machine.encoding(part)));
        Vec::from_iter(double.map(|part| (part, 0)))
    }

    fn transfer_save(
        &self,
        emitter: &mut Emitter,
        reg: RegOperand,
        save: ScalableSave,
        base: Base,
    ) -> Result<(), Problem> {
        transfer_at(self, emitter, reg, (save.class, save.slot), base)
    }
}
