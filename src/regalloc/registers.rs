//! The registers that one function may use, in the order in which they are tried.

use crate::machine::{Class, Machine, PReg, UnitSet};
use smallvec::SmallVec;
use std::cell::OnceCell;

pub struct Registers {
    machine: Machine,
    pub reserved: UnitSet,
    callee_saved: Vec<PReg>,
    saved_units: UnitSet,
    /// For each unit, the position in `callee_saved` of the first register that has it.
    savers: Vec<u16>,
    limit: usize,
    orders: Vec<OnceCell<Vec<PReg>>>,
}

impl Registers {
    pub fn new(machine: Machine, reserved: UnitSet, callee_saved: Vec<PReg>, limit: usize) -> Self {
        let mut savers = vec![u16::MAX; machine.unit_count()];
        for (position, &saved) in callee_saved.iter().enumerate().rev() {
            for unit in machine.units(saved) {
                savers[unit.index()] = position as u16;
            }
        }
        Registers {
            machine,
            reserved,
            saved_units: UnitSet::of(machine, callee_saved.iter().copied()),
            callee_saved,
            savers,
            limit,
            orders: vec![OnceCell::new(); machine.class_count()],
        }
    }

    pub fn callee_saved(&self) -> &[PReg] {
        &self.callee_saved
    }

    /// The target's order, with the registers that need a save last.
    pub fn order(&self, class: Class) -> &[PReg] {
        self.orders[class.index()].get_or_init(|| {
            let mut order = Vec::with_capacity(self.machine.raw_order(class).len());
            order.extend(self.machine.usable_order(class, &self.reserved));
            let saved: SmallVec<[PReg; 16]> =
                order.extract_if(.., |reg| self.saved_units.meets(self.machine, *reg)).collect();
            order.extend_from_slice(&saved);
            order.truncate(self.limit);
            order
        })
    }

    /// The callee-saved register that a use of `reg` would make the function save.
    #[inline]
    pub fn save_for(&self, reg: PReg) -> Option<PReg> {
        if !self.saved_units.meets(self.machine, reg) {
            return None;
        }
        let position = self.machine.units(reg).iter().map(|unit| self.savers[unit.index()]).min()?;
        self.callee_saved.get(usize::from(position)).copied()
    }

    /// Whether a value of `class` would have more registers to choose from if no operand constrained it.
    pub fn is_constrained(&self, class: Class) -> bool {
        self.order(self.machine.widest_class(class)).len() > self.order(class).len()
    }
}
