//! What a machine is: registers, units, lanes, classes and opcodes. Data only, and no target names.
//!
//! A *unit* is the smallest piece of a register file that can interfere; two registers overlap
//! exactly when they share a unit. A *lane* is one bit of a [`Lanes`] mask and names a part of a
//! register relative to that register. A *mode* fixes the facts that depend on CPU features.

mod classes;
mod facts;
mod opcodes;
mod records;
mod registers;
mod sets;

pub use classes::Class;
pub use facts::Facts;
pub use opcodes::{Desc, Fold, Opcode, OperandKind, Property};
pub use registers::{Lanes, PReg, SubReg, Unit};
pub use sets::{RegMask, UnitSet};

use records::{ModeRecord, Span};

/// One target's facts, seen in one mode.
#[derive(Clone, Copy)]
pub struct Machine {
    facts: &'static Facts,
    mode: &'static ModeRecord,
}

impl Machine {
    pub fn new(facts: &'static Facts, mode: &str) -> Self {
        let mode = facts.modes.iter().find(|each| facts.name(each.name) == mode);
        Machine { facts, mode: mode.expect("targets name only the modes that their facts have") }
    }

    pub fn is_same(&self, other: Machine) -> bool {
        std::ptr::eq(self.mode, other.mode)
    }

    fn list<T: bytemuck::Pod>(&self, span: Span) -> &'static [T] {
        bytemuck::cast_slice(span.of(self.facts.halves))
    }

    /// Whether the text may spell `word` under `topic`, such as a target flag or a register bank.
    pub fn spells(&self, topic: &str, word: &str) -> bool {
        self.facts.words(topic).is_some_and(|mut words| words.any(|known| known == word))
    }

    pub fn words(&self, topic: &str) -> impl Iterator<Item = &'static str> + use<> {
        self.facts.words(topic).into_iter().flatten()
    }

    /// The registers that a function of this calling convention must preserve, in save order.
    pub fn callee_saved(&self, convention: &str) -> Option<&'static [PReg]> {
        let lists = self.mode.callee_saved.of(self.facts.lists);
        lists.iter().find(|list| self.facts.name(list.name) == convention).map(|list| self.list(list.items))
    }

    pub fn mask_named(&self, name: &str) -> Option<RegMask<'static>> {
        self.mask_number(name).map(|number| self.mask(number))
    }

    pub fn mask_number(&self, name: &str) -> Option<u16> {
        self.facts
            .masks
            .iter()
            .position(|mask| self.facts.is_spelled(mask.name, name.as_bytes()))
            .map(|number| number as u16)
    }

    pub fn mask_name(&self, number: u16) -> &'static str {
        self.facts.name(self.facts.masks[usize::from(number)].name)
    }

    pub fn mask(&self, number: u16) -> RegMask<'static> {
        RegMask(self.facts.masks[usize::from(number)].items.of(self.facts.words))
    }

    /// How many units of each pressure set the allocator can use.
    pub fn pressure_limits(&self) -> &'static [u16] {
        self.list(self.mode.pressure_limits)
    }
}
