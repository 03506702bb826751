//! Sets of registers and of register units.

use super::{Lanes, Machine, PReg, Unit};
use smallvec::{SmallVec, smallvec};

pub(super) fn has_bit(words: &[u64], bit: usize) -> bool {
    words.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
}

pub(super) fn set_bits(words: impl Iterator<Item = u64>) -> impl Iterator<Item = usize> {
    words.enumerate().flat_map(|(position, word)| {
        let remaining = std::iter::successors(Some(word), |&rest| Some(rest & rest.wrapping_sub(1)));
        remaining.take_while(|&rest| rest != 0).map(move |rest| position * 64 + rest.trailing_zeros() as usize)
    })
}

/// The registers that a call preserves, one bit each. A register can be lost while a part of it is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RegMask<'a>(pub &'a [u64]);

impl RegMask<'_> {
    pub fn preserves(self, reg: PReg) -> bool {
        has_bit(self.0, reg.index())
    }

    pub fn preserved(self) -> impl Iterator<Item = PReg> {
        set_bits(self.0.iter().copied()).map(|bit| PReg(bit as u16))
    }
}

/// The units of any CPU fit in so many words.
const INLINE_WORDS: usize = 5;

#[derive(Clone, PartialEq, Eq)]
pub struct UnitSet(SmallVec<[u64; INLINE_WORDS]>);

impl UnitSet {
    #[inline]
    pub fn new(machine: Machine) -> Self {
        let words = machine.unit_count().div_ceil(64);
        UnitSet(if words <= INLINE_WORDS {
            SmallVec::from_buf_and_len([0; INLINE_WORDS], words)
        } else {
            smallvec![0; words]
        })
    }

    pub fn all(machine: Machine) -> Self {
        let mut set = Self::new(machine);
        for unit in 0..machine.unit_count() as u16 {
            set.insert(Unit(unit));
        }
        set
    }

    pub fn of(machine: Machine, regs: impl IntoIterator<Item = PReg>) -> Self {
        let mut set = Self::new(machine);
        for reg in regs {
            set.add(machine, reg);
        }
        set
    }

    /// The units that survive a call with the named mask `number`.
    pub fn preserved_by(machine: Machine, number: u16) -> Self {
        let mut set = Self::new(machine);
        let words = machine.facts.mask_units[usize::from(number)].of(machine.facts.words);
        set.0[..words.len()].copy_from_slice(words);
        set
    }

    pub fn contains(&self, unit: Unit) -> bool {
        has_bit(&self.0, unit.index())
    }

    pub fn insert(&mut self, unit: Unit) {
        self.0[unit.index() / 64] |= 1 << (unit.0 % 64);
    }

    pub fn remove(&mut self, unit: Unit) {
        self.0[unit.index() / 64] &= !(1 << (unit.0 % 64));
    }

    #[inline]
    pub fn add(&mut self, machine: Machine, reg: PReg) {
        match machine.unit_word(reg) {
            Some((word, bits)) => self.0[word] |= bits,
            None => self.add_lanes_apart(machine, reg, Lanes::ALL),
        }
    }

    #[inline]
    pub fn add_lanes(&mut self, machine: Machine, reg: PReg, lanes: Lanes) {
        if lanes == Lanes::ALL { self.add(machine, reg) } else { self.add_lanes_apart(machine, reg, lanes) }
    }

    fn add_lanes_apart(&mut self, machine: Machine, reg: PReg, lanes: Lanes) {
        for (unit, held) in machine.unit_lanes(reg) {
            if lanes == Lanes::ALL || held.meets(lanes) {
                self.insert(unit);
            }
        }
    }

    #[inline]
    pub fn subtract(&mut self, machine: Machine, reg: PReg) {
        if let Some((word, bits)) = machine.unit_word(reg) {
            return self.0[word] &= !bits;
        }
        for &unit in machine.units(reg) {
            self.remove(unit);
        }
    }

    /// Whether any unit of `reg` is in the set.
    #[inline]
    pub fn meets(&self, machine: Machine, reg: PReg) -> bool {
        match machine.unit_word(reg) {
            Some((word, bits)) => self.0[word] & bits != 0,
            None => machine.units(reg).iter().any(|&unit| self.contains(unit)),
        }
    }

    pub fn covers(&self, machine: Machine, reg: PReg) -> bool {
        match machine.unit_word(reg) {
            Some((word, bits)) => self.0[word] & bits == bits,
            None => machine.units(reg).iter().all(|&unit| self.contains(unit)),
        }
    }

    pub fn is_subset(&self, other: &UnitSet) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours & !theirs == 0)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn union_with(&mut self, other: &UnitSet) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours |= theirs;
        }
    }

    pub fn intersect_with(&mut self, other: &UnitSet) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours &= theirs;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Unit> {
        set_bits(self.0.iter().copied()).map(|bit| Unit(bit as u16))
    }
}
