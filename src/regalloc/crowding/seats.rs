//! The registers as things to count. A *seat* is one register in all its forms, and a *bank* the seats of classes that
//! compete with each other.

use crate::analysis::UnionFind;
use crate::machine::{Class, Machine, PReg, UnitSet};
use crate::regalloc::registers::Registers;
use crate::target::Backend;
use smallvec::SmallVec;

/// What a value of some class takes.
#[derive(Clone, Copy, Default)]
pub struct Need {
    pub bank: usize,
    pub registers: u32,
}

/// The forms in which values may be given the register.
type Seat = SmallVec<[PReg; 4]>;

pub struct Seats {
    machine: Machine,
    pub banks: Vec<Vec<Seat>>,
    /// In the order of the classes that were given.
    pub needs: Vec<Need>,
}

impl Seats {
    pub fn new(backend: &dyn Backend, registers: &Registers, classes: &[Class]) -> Self {
        let machine = backend.machine();
        let semantics = backend.semantics();
        // A seat has the number of the first unit of its widest form.
        let number =
            |element: PReg| machine.units(semantics.element(element).holder).first().map_or(0, |unit| unit.index());
        let mut seats = vec![Seat::new(); machine.unit_count()];
        let mut joined = UnionFind::new(seats.len());
        let mut needs = Vec::new();
        for &class in classes {
            // A split may widen the class.
            let mut order = registers.order(class).to_vec();
            order.extend(
                registers.order(machine.widest_class(class)).iter().filter(|reg| !registers.order(class).contains(reg)),
            );
            let first = order.first().map_or(SmallVec::new(), |&reg| semantics.elements(reg));
            let mut need =
                Need { bank: first.first().map_or(0, |&element| number(element)), registers: first.len() as u32 };
            for element in order.iter().flat_map(|&reg| semantics.elements(reg)) {
                let position = number(element);
                let seat = &mut seats[position];
                // Where two values fit in one register, neither is counted.
                if seat.iter().any(|&other| !machine.overlap(other, element)) {
                    need.registers = 0;
                }
                if !seat.contains(&element) {
                    seat.push(element);
                }
                joined.join(need.bank as u32, position as u32);
            }
            needs.push(need);
        }
        let mut roots: Vec<u32> = needs.iter().map(|need| joined.root(need.bank as u32)).collect();
        roots.sort_unstable();
        roots.dedup();
        let mut bank_of = |number: usize| roots.binary_search(&joined.root(number as u32)).unwrap_or(0);
        let mut banks = vec![Vec::new(); roots.len()];
        for (number, seat) in seats.into_iter().enumerate().filter(|(_, seat)| !seat.is_empty()) {
            banks[bank_of(number)].push(seat);
        }
        for need in &mut needs {
            need.bank = bank_of(need.bank);
        }
        Seats { machine, banks, needs }
    }

    /// How many seats of `bank` have a form that is clear of `fixed`, and passes `test`.
    pub fn free(&self, bank: usize, fixed: &UnitSet, test: impl Fn(PReg) -> bool) -> usize {
        self.banks[bank]
            .iter()
            .filter(|seat| seat.iter().any(|&form| test(form) && !fixed.meets(self.machine, form)))
            .count()
    }
}
