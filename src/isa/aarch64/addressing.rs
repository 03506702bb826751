//! The addressing modes of loads and stores. LLVM names them regularly (`LDRWui`, `LDURWi`,
//! `LDRWroX`), so the forms of an access are found by name.

use super::names::*;
use crate::machine::{Machine, Opcode};
use crate::mir::{Function, Instr, InstrRef, Operand, Reg, RegOperand};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Twelve unsigned bits, scaled by the size.
    Scaled,
    /// Nine signed bits.
    Unscaled,
    /// Seven signed bits, scaled.
    Pair,
    /// A 64-bit index register.
    Indexed,
    /// A 32-bit index register.
    Extended,
}

#[derive(Clone, Copy)]
pub struct Access {
    machine: Machine,
    pub mode: Mode,
    pub size: i64,
    /// `LD` or `ST`, and the letters that give the width.
    stem: (&'static str, &'static str),
}

impl Access {
    pub fn of(machine: Machine, opcode: Opcode) -> Option<Access> {
        let name = machine.opcode_name(opcode);
        let (direction, rest) = name.split_at_checked(2).filter(|(direction, _)| matches!(*direction, "LD" | "ST"))?;
        let forms = [
            ("R", "ui", Mode::Scaled),
            ("UR", "i", Mode::Unscaled),
            ("P", "i", Mode::Pair),
            ("NP", "i", Mode::Pair),
            ("R", "roX", Mode::Indexed),
            ("R", "roW", Mode::Extended),
        ];
        let (width, mode) = forms
            .into_iter()
            .find_map(|(prefix, suffix, mode)| Some((rest.strip_prefix(prefix)?.strip_suffix(suffix)?, mode)))?;
        let size = match width {
            "B" | "BB" | "SBW" | "SBX" => 1,
            "H" | "HH" | "SHW" | "SHX" => 2,
            "W" | "S" | "SW" => 4,
            "X" | "D" => 8,
            "Q" => 16,
            _ => return None,
        };
        Some(Access { machine, mode, size, stem: (direction, width) })
    }

    pub fn opcode(&self, prefix: &str, suffix: &str) -> Option<Opcode> {
        self.machine.opcode_named(&[self.stem.0, prefix, self.stem.1, suffix].concat())
    }

    /// The offset in bytes of an access whose base is at `base`.
    pub fn offset(&self, instr: InstrRef, base: usize) -> Option<i64> {
        instr
            .imm_at(base + 1)
            .filter(|_| !matches!(self.mode, Mode::Indexed | Mode::Extended))?
            .checked_mul(if self.mode == Mode::Unscaled { 1 } else { self.size })
    }

    /// `instr` with its address replaced, in whichever form holds the offset.
    pub fn at(&self, instr: InstrRef, base: usize, reg: Operand, offset: i64) -> Option<Instr> {
        let scaled = (offset % self.size == 0).then_some(offset / self.size);
        let (opcode, immediate) = match self.mode {
            Mode::Pair => (instr.opcode, scaled.filter(|steps| (-64..64).contains(steps))?),
            _ => match scaled.filter(|steps| (0..4096).contains(steps)) {
                Some(steps) => (if self.mode == Mode::Scaled { instr.opcode } else { self.opcode("R", "ui")? }, steps),
                None => (self.opcode("UR", "i").filter(|_| (-256..256).contains(&offset))?, offset),
            },
        };
        let mut moved = Instr { opcode, ..instr.to_instr() };
        (moved.operands[base], moved.operands[base + 1]) = (reg, immediate.into());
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
        let opcode = self
            .opcode("R", if extension.is_some() { "roW" } else { "roX" })
            .filter(|_| shift == 0 || 1 << shift == self.size)?;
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
pub fn moved_word(instr: InstrRef) -> Option<RegOperand> {
    let is_move = instr.opcode == ORRWrs && instr.operands[1].phys() == Some(WZR) && instr.imm_at(3) == Some(0);
    is_move.then(|| instr.operands[2].reg().copied()).flatten()
}

/// What the subtarget makes slow.
pub struct Penalties {
    pub shifts_by_one_and_four: bool,
    pub indexed_quad_stores: bool,
}

pub fn fold(function: &Function, instr: InstrRef, reg: Reg, adder: InstrRef, penalties: Penalties) -> Option<Instr> {
    let access = Access::of(function.machine, instr.opcode).filter(|access| access.mode != Mode::Pair)?;
    let source = |index: usize| adder.operands.get(index)?.reg().copied();
    let base = *instr.operands[1].reg()?;
    if access.mode == Mode::Indexed {
        let (index, shift) =
            (*instr.operands[2].reg()?, if instr.imm_at(4)? != 0 { access.size.ilog2().into() } else { 0 });
        let other = if index.reg == reg { base } else { Some(index).filter(|_| shift == 0)? };
        if let Some(narrow) = moved_word(adder).filter(|narrow| narrow.reg.is_virtual() && instr.imm_at(3) == Some(0)) {
            return access.indexed(instr, [other, narrow], shift, Some(false));
        }
        let is_sign_extension = adder.opcode == SBFMXri && (adder.imm_at(2), adder.imm_at(3)) == (Some(0), Some(31));
        let wide = source(1).filter(|wide| {
            is_sign_extension && wide.reg.is_virtual() && wide.sub.is_whole() && instr.imm_at(3) == Some(0)
        })?;
        return access.indexed(instr, [other, wide.part(sub_32)], shift, Some(true));
    }
    let old = access.offset(instr, 1).filter(|_| base.reg == reg)?;
    let for_size = function.attributes.optimises_for_size();
    let may_index = old == 0 && (for_size || !(penalties.indexed_quad_stores && access.stem == ("ST", "Q")));
    match adder.opcode {
        ADDXri | SUBXri => {
            let distance = adder.imm_at(2)? << (adder.imm_at(3)? & 63);
            let new = if adder.opcode == ADDXri { old.checked_add(distance) } else { old.checked_sub(distance) }?;
            let mut folded =
                access.at(instr, 1, source(1)?.as_source().into(), new).filter(|_| !access.spoils_pairing(old, new))?;
            // Here llc prefers the unscaled form, wherever it reaches.
            if (-256..256).contains(&new) {
                (folded.opcode, folded.operands[2]) = (access.opcode("UR", "i")?, new.into());
            }
            Some(folded)
        }
        ADDXrr if may_index => access.indexed(instr, [source(1)?, source(2)?], 0, None),
        ADDXrs if may_index => {
            let shift = adder.imm_at(3).filter(|&shift| {
                (0..=4).contains(&shift) && (for_size || matches!(shift, 2 | 3) || !penalties.shifts_by_one_and_four)
            })?;
            access.indexed(instr, [source(1)?, source(2)?], shift, None)
        }
        ADDXrx if may_index => {
            let (extension, shift) = adder
                .imm_at(3)
                .map(|both| (both >> 3, both & 7))
                .filter(|(extension, _)| matches!(extension, 2 | 6))?;
            access.indexed(instr, [source(1)?, source(2)?], shift, Some(extension == 6))
        }
        _ => None,
    }
}
