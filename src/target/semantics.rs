//! What the checker must know of instructions to see through a change of form: which of them are
//! sums, how addresses are formed, and where registers lie.

use crate::machine::{Opcode, PReg};
use crate::mir::Instr;
use crate::mir::InstrRef;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Extension {
    None,
    /// Of the operand's low 32 bits.
    Signed,
    Unsigned,
}

/// A register or frame index, by operand position, times a factor.
#[derive(Clone, Copy)]
pub struct Term {
    pub operand: usize,
    pub factor: i64,
    pub extension: Extension,
}

/// A sum of operands and a constant, `bytes` wide.
#[derive(Clone)]
pub struct Linear {
    pub terms: SmallVec<[Term; 2]>,
    pub constant: i64,
    pub bytes: u16,
}

impl Linear {
    pub fn constant(constant: i64, bytes: u16) -> Self {
        Linear { terms: smallvec![], constant, bytes }
    }

    pub fn plus(self, operand: usize, factor: i64) -> Self {
        self.plus_extended(operand, factor, Extension::None)
    }

    pub fn plus_extended(mut self, operand: usize, factor: i64, extension: Extension) -> Self {
        self.terms.push(Term { operand, factor, extension });
        self
    }
}

pub enum Role {
    /// Moves these operands, this many bytes each, to or from consecutive memory, and does nothing else.
    Transfer(SmallVec<[usize; 2]>, u16),
    /// Does what this instruction does, with the memory in place of these operands.
    Folded(Box<Instr>, SmallVec<[usize; 2]>),
    Other,
}

pub struct Addressing {
    /// The operands that form the address.
    pub operands: Range<usize>,
    /// Absent where it is no plain sum, as with a symbol.
    pub address: Option<Linear>,
    /// One opcode for all the addressing modes of an access.
    pub family: Opcode,
    pub role: Role,
    /// What the instruction then adds to SP, which is its base.
    pub write_back: i64,
}

pub trait Semantics {
    /// The value of operand 0, if it is a sum.
    fn linear(&self, instr: InstrRef) -> Option<Linear>;

    fn addressing(&self, instr: InstrRef) -> Option<Addressing>;

    /// The address that a memory constraint of inline assembly spreads over several operands.
    fn asm_address(&self, _instr: InstrRef, _operands: Range<usize>) -> Option<Linear> {
        None
    }

    /// One opcode for all those that differ only in encoding.
    fn canonical(&self, opcode: Opcode) -> Opcode {
        opcode
    }

    /// An instruction that does the same as `instr`, where passes turn one into the other.
    fn plainer(&self, _instr: InstrRef) -> Option<Instr> {
        None
    }

    /// How many bytes `instr` copies, if it only takes operand 1 to operand 0 in another kind of register.
    fn moved_between_banks(&self, _instr: InstrRef) -> Option<u16> {
        None
    }

    /// How far the frame pointer points above the slot that holds the caller's.
    fn frame_pointer_bias(&self) -> i64 {
        0
    }

    /// The separate registers that make up `reg`, in memory order; just `reg` unless it is a tuple.
    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]>;

    /// A register whose first unit stands for the storage of `reg`, and the byte at which `reg` starts there.
    fn storage(&self, reg: PReg) -> (PReg, u16) {
        (reg, 0)
    }
}
