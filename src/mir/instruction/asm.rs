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
    /// The flag word for one register of `class`.
    pub fn word_for(kind: AsmKind, class: Class) -> i64 {
        (kind as i64 + 1) | 1 << 3 | (i64::from(class.0) + 1) << 16
    }

    /// The flag word for one input that shares the register of an earlier group.
    pub fn word_tied_to(group: usize) -> i64 {
        (AsmKind::Use as i64 + 1) | 1 << 3 | (group as i64) << 16 | 1 << 31
    }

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
