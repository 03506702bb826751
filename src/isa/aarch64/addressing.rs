//! The addressing modes of loads and stores: reading an offset, moving it to a form that holds it, and folding an
//! addition into an address.

use super::names::*;
use super::opcodes::{Access, Mode};
use crate::mir::{Function, Instr, InstrRef, Operand, Reg, RegOperand};

impl Access {
    /// The offset in bytes of an access whose base is at `base`.
    pub fn offset(&self, instr: InstrRef, base: usize) -> Option<i64> {
        match self.mode {
            Mode::Indexed | Mode::Extended => None,
            Mode::Unscaled => instr.imm_at(base + 1),
            Mode::Scaled | Mode::Pair => instr.imm_at(base + 1)?.checked_mul(self.size),
        }
    }

    /// `instr` with its address replaced, in whichever form holds the offset.
    pub fn at(&self, instr: InstrRef, base: usize, reg: Operand, offset: i64) -> Option<Instr> {
        let scaled = (offset % self.size == 0).then_some(offset / self.size);
        let (opcode, immediate) = match self.mode {
            Mode::Pair => (instr.opcode, scaled.filter(|steps| (-64..64).contains(steps))?),
            _ => match scaled.filter(|steps| (0..4096).contains(steps)) {
                Some(steps) => (if self.mode == Mode::Scaled { instr.opcode } else { self.scaled? }, steps),
                None if (-256..256).contains(&offset) => (self.unscaled?, offset),
                None => return None,
            },
        };
        let mut moved = Instr { opcode, ..instr.to_instr() };
        moved.operands[base] = reg;
        moved.operands[base + 1] = immediate.into();
        Some(moved)
    }

    /// `instr` with the address `base + (index << shift)`; `extension` says whether a 32-bit index is signed.
    fn indexed(
        &self,
        instr: InstrRef,
        [base, index]: [RegOperand; 2],
        shift: i64,
        extension: Option<bool>,
    ) -> Option<Instr> {
        if shift != 0 && 1 << shift != self.size {
            return None;
        }
        let opcode = if extension.is_some() { self.extended? } else { self.indexed? };
        let operands = [
            instr.operands[0],
            base.as_source().into(),
            index.as_source().into(),
            i64::from(extension == Some(true)).into(),
            i64::from(shift != 0).into(),
        ];
        Some(Instr { opcode, operands: operands.into_iter().collect(), ..instr.to_instr() })
    }

    /// Whether a pair could be formed with the offset `old` and no longer with `new`.
    fn spoils_pairing(&self, old: i64, new: i64) -> bool {
        let can_pair = |offset: i64| (-64 * self.size..=63 * self.size).contains(&offset);
        self.size >= 4 && can_pair(old) && !can_pair(new)
    }
}

/// The source of a 32-bit move, which is how a word is zero-extended.
fn moved_word(instr: InstrRef) -> Option<RegOperand> {
    let is_move = instr.opcode == ORRWrs && instr.operands[1].phys() == Some(WZR) && instr.imm_at(3) == Some(0);
    if is_move { instr.operands[2].reg().copied() } else { None }
}

/// What the subtarget makes slow.
pub struct Penalties {
    pub shifts_by_one_and_four: bool,
    pub indexed_quad_stores: bool,
}

pub fn fold(function: &Function, instr: InstrRef, reg: Reg, adder: InstrRef, penalties: Penalties) -> Option<Instr> {
    let access = Access::of(function.machine, instr.opcode).filter(|access| access.mode != Mode::Pair)?;
    if access.mode == Mode::Indexed {
        return fold_extension(&access, instr, reg, adder);
    }
    if instr.operands[1].reg()?.reg != reg {
        return None;
    }
    let old = access.offset(instr, 1)?;
    let for_size = function.attributes.optimises_for_size();
    let may_index = old == 0 && (for_size || !(penalties.indexed_quad_stores && access.is_store && access.size == 16));
    match adder.opcode {
        ADDXri | SUBXri => fold_immediate(&access, instr, old, adder),
        ADDXrr if may_index => access.indexed(instr, [source(adder, 1)?, source(adder, 2)?], 0, None),
        ADDXrs if may_index => {
            let shift = adder.imm_at(3).filter(|&shift| {
                (0..=4).contains(&shift) && (for_size || matches!(shift, 2 | 3) || !penalties.shifts_by_one_and_four)
            })?;
            access.indexed(instr, [source(adder, 1)?, source(adder, 2)?], shift, None)
        }
        ADDXrx if may_index => {
            let (extension, shift) = adder
                .imm_at(3)
                .map(|both| (both >> 3, both & 7))
                .filter(|(extension, _)| matches!(extension, 2 | 6))?;
            access.indexed(instr, [source(adder, 1)?, source(adder, 2)?], shift, Some(extension == 6))
        }
        _ => None,
    }
}

/// `instr` adds two registers, of which `reg` is the word that `extender` extends.
fn fold_extension(access: &Access, instr: InstrRef, reg: Reg, extender: InstrRef) -> Option<Instr> {
    let base = *instr.operands[1].reg()?;
    let index = *instr.operands[2].reg()?;
    let shift = if instr.imm_at(4)? != 0 { access.size.ilog2().into() } else { 0 };
    if index.reg != reg && shift != 0 || instr.imm_at(3) != Some(0) {
        return None;
    }
    let other = if index.reg == reg { base } else { index };
    if let Some(narrow) = moved_word(extender).filter(|narrow| narrow.reg.is_virtual()) {
        return access.indexed(instr, [other, narrow], shift, Some(false));
    }
    if extender.opcode != SBFMXri || extender.imm_at(2) != Some(0) || extender.imm_at(3) != Some(31) {
        return None;
    }
    let wide = source(extender, 1).filter(|wide| wide.reg.is_virtual() && wide.sub.is_whole())?;
    access.indexed(instr, [other, wide.part(sub_32)], shift, Some(true))
}

/// `instr` has the offset `old` from a base that `adder` makes by adding or subtracting an immediate.
fn fold_immediate(access: &Access, instr: InstrRef, old: i64, adder: InstrRef) -> Option<Instr> {
    let distance = adder.imm_at(2)? << (adder.imm_at(3)? & 63);
    let new = if adder.opcode == ADDXri { old.checked_add(distance) } else { old.checked_sub(distance) }?;
    if access.spoils_pairing(old, new) {
        return None;
    }
    let mut folded = access.at(instr, 1, source(adder, 1)?.as_source().into(), new)?;
    // Here llc prefers the unscaled form, wherever it reaches.
    if (-256..256).contains(&new) {
        folded.opcode = access.unscaled?;
        folded.operands[2] = new.into();
    }
    Some(folded)
}

fn source(instr: InstrRef, index: usize) -> Option<RegOperand> {
    instr.operands.get(index)?.reg().copied()
}
