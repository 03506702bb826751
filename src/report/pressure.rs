//! Register pressure: how many registers the live values would need, against how many there are.
//!
//! A *bank* is the registers of classes that compete with each other. A tuple counts as its elements.

use super::peaks::{Peaks, highest};
use crate::analysis::{Interval, LiveRange, Numbering, Point};
use crate::cost::distinct_elements;
use crate::machine::{Class, Machine, PReg, UnitSet};
use crate::target::Backend;
use std::ops::Range;

pub struct Bank {
    /// That of its roomiest class.
    pub name: &'static str,
    pub limit: usize,
    /// For each program point of the numbering, the registers that are needed just after it.
    pub demand: Vec<u32>,
    peaks: Peaks,
    units: UnitSet,
}

/// The positions in the numbering after which a range is live.
fn positions(range: &LiveRange) -> impl Iterator<Item = Range<usize>> {
    let position = |point: Point| point.position();
    range
        .segments
        .iter()
        .map(move |segment| position(segment.start)..position(segment.end).max(position(segment.start) + 1))
}

pub fn is_live_after(interval: &Interval, position: usize) -> bool {
    interval.ranges().any(|(_, range)| positions(range).any(|span| span.contains(&position)))
}

pub struct Pressure {
    pub banks: Vec<Bank>,
}

impl Pressure {
    /// `orders` are the registers that each class may use.
    pub fn new<'i>(
        backend: &dyn Backend,
        orders: &[(Class, Vec<PReg>)],
        numbering: &Numbering,
        values: impl Iterator<Item = (Class, &'i Interval)>,
    ) -> Self {
        let machine = backend.machine();
        let mut pressure = Pressure { banks: banks(backend, orders) };
        let mut steps = vec![vec![0i32; numbering.end().position() + 1]; pressure.banks.len()];
        for (class, interval) in values {
            let Some((bank, &member)) = pressure.bank_of(machine, class).zip(machine.members(class).first()) else {
                continue;
            };
            let first_units: Vec<_> = backend
                .semantics()
                .elements(member)
                .iter()
                .filter_map(|&element| machine.units(element).first())
                .collect();
            for (lanes, range) in interval.ranges() {
                let weight = machine
                    .unit_lanes(member)
                    .filter(|(unit, held)| held.meets(lanes) && first_units.contains(&unit))
                    .count() as i32;
                for span in positions(range) {
                    steps[bank][span.start] += weight;
                    steps[bank][span.end] -= weight;
                }
            }
        }
        for (bank, steps) in pressure.banks.iter_mut().zip(steps) {
            let running = steps.into_iter().scan(0, |sum, step| {
                *sum += step;
                Some(*sum as u32)
            });
            bank.demand = running.collect();
            bank.peaks = Peaks::new(&bank.demand);
        }
        pressure
    }

    pub fn bank_of(&self, machine: Machine, class: Class) -> Option<usize> {
        machine.raw_order(class).iter().find_map(|&reg| self.bank_holding(machine, reg))
    }

    pub fn bank_holding(&self, machine: Machine, reg: PReg) -> Option<usize> {
        self.banks.iter().position(|bank| bank.units.meets(machine, reg))
    }
}

impl Bank {
    /// The first position of the highest demand, within `range` if one is given.
    pub fn peak(&self, range: Option<&LiveRange>) -> Option<usize> {
        let within = |span| self.peaks.within(&self.demand, span);
        match range {
            Some(range) => highest(&self.demand, positions(range).filter_map(within)),
            None => within(0..self.demand.len() - 1),
        }
    }
}

/// Classes with their orders, and all the units that those cover.
type Group<'o> = (Vec<&'o (Class, Vec<PReg>)>, UnitSet);

fn banks(backend: &dyn Backend, orders: &[(Class, Vec<PReg>)]) -> Vec<Bank> {
    let machine = backend.machine();
    let mut groups: Vec<Group> = Vec::new();
    for order in orders.iter().filter(|(_, order)| !order.is_empty()) {
        let mut members = vec![order];
        let mut units = UnitSet::of(machine, order.1.iter().copied());
        for (others, theirs) in groups.extract_if(.., |(_, units)| order.1.iter().any(|&reg| units.meets(machine, reg)))
        {
            members.extend(others);
            units.union_with(&theirs);
        }
        groups.push((members, units));
    }
    let bank = |(members, units): Group| {
        let roomiest = members.iter().max_by_key(|(class, order)| {
            (
                order.len() * machine.class_bits(*class) as usize / backend.semantics().elements(order[0]).len().max(1),
                std::cmp::Reverse(machine.class_name(*class).len()),
            )
        });
        let limit = distinct_elements(backend, members.iter().flat_map(|(_, order)| order.iter().copied()));
        Bank {
            name: roomiest.map_or("", |&&(class, _)| machine.class_name(class)),
            limit,
            demand: Vec::new(),
            peaks: Peaks::default(),
            units,
        }
    };
    groups.into_iter().map(bank).collect()
}
