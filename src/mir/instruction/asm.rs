//! The operand groups of inline assembly.

use crate::machine::{Class, Machine};

/// One constraint of inline assembly: a flag word at `flag_index`, then `count` operands.
#[derive(Clone, Copy)]
pub struct AsmGroup {
    pub flag_index: usize,
    pub count: usize,
    pub word: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AsmKind {
    Use,
    Def,
    EarlyDef,
    Clobber,
    Immediate,
    Memory,
    Function,
}

impl AsmGroup {
    pub fn kind(&self) -> Option<AsmKind> {
        use AsmKind::*;
        [Use, Def, EarlyDef, Clobber, Immediate, Memory, Function]
            .get((self.word as usize & 7).checked_sub(1)?)
            .copied()
    }

    pub fn operands(&self) -> std::ops::Range<usize> {
        self.flag_index + 1..self.flag_index + 1 + self.count
    }

    /// The number of the group that this one is tied to.
    pub fn tied_group(&self) -> Option<u32> {
        (self.word >> 31 != 0).then_some(self.word >> 16 & 0x7fff)
    }

    pub fn class(&self, machine: Machine) -> Option<Class> {
        let takes_class = self.tied_group().is_none() && !matches!(self.kind()?, AsmKind::Immediate | AsmKind::Memory);
        let number = (self.word >> 16 & 0x3fff).checked_sub(1)?;
        (takes_class && (number as usize) < machine.class_count()).then_some(Class(number as u16))
    }
}
