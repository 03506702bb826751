//! A table by register unit. A target has hundreds of units and a function uses a few dozen, so only those get an entry.

use crate::machine::{Machine, Unit};
use std::ops::{Index, IndexMut};

pub struct UnitMap<T> {
    positions: Vec<u16>,
    /// The first stands for all the units that have never been written.
    entries: Vec<T>,
    /// The unit of each of the others.
    units: Vec<Unit>,
}

impl<T: Default> UnitMap<T> {
    pub fn new(machine: Machine) -> Self {
        let mut entries = Vec::with_capacity(32);
        entries.push(T::default());
        UnitMap { positions: vec![0; machine.unit_count()], entries, units: Vec::with_capacity(32) }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Unit, &T)> {
        self.units.iter().copied().zip(&self.entries[1..])
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries[1..].iter_mut()
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> UnitMap<U> {
        UnitMap {
            positions: self.positions,
            units: self.units,
            entries: self.entries.into_iter().map(convert).collect(),
        }
    }
}

impl<T> Index<Unit> for UnitMap<T> {
    type Output = T;

    #[inline]
    fn index(&self, unit: Unit) -> &T {
        &self.entries[usize::from(self.positions[unit.index()])]
    }
}

impl<T: Default> IndexMut<Unit> for UnitMap<T> {
    #[inline]
    fn index_mut(&mut self, unit: Unit) -> &mut T {
        let position = &mut self.positions[unit.index()];
        if *position == 0 {
            *position = self.entries.len() as u16;
            self.entries.push(T::default());
            self.units.push(unit);
        }
        &mut self.entries[usize::from(*position)]
    }
}
