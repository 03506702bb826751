//! Which registers are surely taken after each instruction, a word apiece.
//!
//! One pass over a range's words rules out most of its candidates, and spares them a search of their
//! interval unions. A set bit is always right; a clear one says nothing.

use crate::analysis::{Interval, LiveRange, Numbering, Segment};
use crate::machine::{Machine, PReg};
use std::ops::Range;

/// Only so many instructions of a range are marked, and so many looked at.
const MOST_MARKED: usize = 4096;
const MOST_READ: usize = 512;

/// Some of the registers that are taken during a range.
#[derive(Clone, Copy)]
pub struct Taken(u64);

pub struct Snapshots {
    machine: Machine,
    /// A register goes by its first unit. The first 64 units to be assigned have a bit, and the rest none.
    bits: Vec<u64>,
    next_bit: u64,
    words: Vec<u64>,
}

/// The first `most` landmarks after which `range` is live.
fn stretches(range: &LiveRange, mut most: usize) -> impl Iterator<Item = Range<usize>> {
    range.segments.iter().map_while(move |&Segment { start, end, .. }| {
        let first = start.landmarks_passed();
        let count = (most > 0).then(|| most.min(end.landmarks_passed() - first))?;
        most = most.saturating_sub(count.max(1));
        Some(first..first + count)
    })
}

impl Snapshots {
    pub fn new(machine: Machine, numbering: &Numbering) -> Self {
        let words = vec![0; numbering.end().landmarks_passed()];
        Snapshots { machine, bits: vec![0; machine.unit_count()], next_bit: 1, words }
    }

    #[inline]
    fn bit(&self, reg: PReg) -> u64 {
        self.machine.first_unit(reg).map_or(0, |unit| self.bits[unit.index()])
    }

    pub fn mark(&mut self, interval: &Interval, reg: PReg) {
        let (Some(unit), []) = (self.machine.first_unit(reg), &interval.parts[..]) else { return };
        let bit = &mut self.bits[unit.index()];
        if *bit == 0 {
            *bit = self.next_bit;
            self.next_bit <<= 1;
        }
        let bit = *bit;
        for stretch in stretches(&interval.whole, MOST_MARKED) {
            for word in &mut self.words[stretch] {
                *word |= bit;
            }
        }
    }

    pub fn unmark(&mut self, interval: &Interval, reg: PReg) {
        let rest = !self.bit(reg);
        for stretch in stretches(&interval.whole, MOST_MARKED) {
            for word in &mut self.words[stretch] {
                *word &= rest;
            }
        }
    }

    /// `own` is the register that the interval has now, which it does not keep itself out of.
    pub fn during(&self, interval: &Interval, own: Option<PReg>) -> Taken {
        let most = if interval.parts.is_empty() { MOST_READ } else { 0 };
        let mut all = 0;
        for stretch in stretches(&interval.whole, most) {
            all = self.words[stretch].iter().fold(all, |all, word| all | word);
        }
        Taken(all & !own.map_or(0, |own| self.bit(own)))
    }

    #[inline]
    pub fn rules_out(&self, taken: Taken, reg: PReg) -> bool {
        taken.0 & self.bit(reg) != 0
    }
}
