//! The registers that one function may use, in the order in which they are tried.

use crate::machine::{Class, Machine, PReg, UnitSet};
use std::cell::OnceCell;
use std::rc::Rc;

pub struct Registers {
    machine: Machine,
    pub reserved: UnitSet,
    callee_saved: Vec<PReg>,
    saved_units: UnitSet,
    limit: usize,
    orders: Vec<OnceCell<Rc<[PReg]>>>,
}

impl Registers {
    pub fn new(machine: Machine, reserved: UnitSet, callee_saved: Vec<PReg>, limit: usize) -> Self {
        let saved_units = UnitSet::of(machine, callee_saved.iter().copied());
        Registers {
            machine,
            reserved,
            callee_saved,
            saved_units,
            limit,
            orders: vec![OnceCell::new(); machine.class_count()],
        }
    }

    /// The target's order, with the registers that need a save last.
    pub fn order(&self, class: Class) -> &Rc<[PReg]> {
        self.orders[class.index()].get_or_init(|| {
            let mut order: Vec<PReg> = self
                .machine
                .raw_order(class)
                .iter()
                .copied()
                .filter(|&reg| !self.reserved.meets(self.machine, reg))
                .collect();
            order.sort_by_key(|&reg| self.saved_units.meets(self.machine, reg));
            order.truncate(self.limit);
            order.into()
        })
    }

    /// The callee-saved register that a use of `reg` would make the function save.
    pub fn save_for(&self, reg: PReg) -> Option<PReg> {
        let overlapping = || self.callee_saved.iter().copied().find(|&saved| self.machine.overlap(saved, reg));
        self.saved_units.meets(self.machine, reg).then(overlapping).flatten()
    }

    /// Whether a value of `class` would have more registers to choose from if no operand constrained it.
    pub fn is_constrained(&self, class: Class) -> bool {
        self.order(self.machine.widest_class(class)).len() > self.order(class).len()
    }
}
