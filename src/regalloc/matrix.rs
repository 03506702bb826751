//! Who occupies each register unit, and when: virtual registers, the code's own physical registers, and calls.
//!
//! The matrix alone records assignments, so the two cannot disagree.

use super::fixed_ranges::FixedRanges;
use super::snapshots::Snapshots;
use crate::analysis::{Interval, IntervalUnion, LiveRange, Numbering, Point, gallop};
use crate::machine::{Machine, PReg, Unit, UnitSet};
use crate::mir::{Function, Mask, VReg};
use cranelift_entity::SecondaryMap;
use std::ops::Range;

/// The owner is absent for a physical register's own range.
pub type Holders = IntervalUnion<Option<VReg>>;

/// The calls that share one register mask.
struct Calls {
    mask: Mask,
    preserved: Vec<u64>,
    points: Vec<Point>,
}

impl Calls {
    fn clobber(&self, reg: PReg) -> bool {
        !crate::machine::RegMask(&self.preserved).preserves(reg)
    }

    fn within(&self, after: Point, before: Point) -> &[Point] {
        let onwards = &self.points[self.points.partition_point(|&point| point <= after)..];
        &onwards[..gallop(onwards, |&point| point < before)]
    }
}

/// A bit for each kind of call that a range lives across.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Crossed(u64);

pub struct Matrix {
    machine: Machine,
    assignments: SecondaryMap<VReg, Option<PReg>>,
    /// By unit, as are the next two.
    fixed: Vec<Holders>,
    held: Vec<Holders>,
    /// Counts the changes to `held`.
    versions: Vec<u32>,
    calls: Vec<Calls>,
    snapshots: Snapshots,
}

impl Matrix {
    pub(super) fn new(function: &Function, numbering: &Numbering, reserved: &UnitSet) -> Self {
        let units = function.machine.unit_count();
        let mut matrix = Matrix {
            machine: function.machine,
            assignments: SecondaryMap::with_capacity(function.vregs.len()),
            fixed: Vec::new(),
            held: vec![IntervalUnion::default(); units],
            versions: vec![0; units],
            calls: Vec::new(),
            snapshots: Snapshots::new(function.machine, numbering),
        };
        let mut scan = FixedRanges::new(function, numbering, reserved);
        for block in function.block_list().into_iter().rev() {
            scan.scan_block(block, |mask, point| matrix.add_call(function, mask, point));
        }
        matrix.fixed = scan.finish();
        for calls in &mut matrix.calls {
            calls.points.reverse();
        }
        matrix
    }

    fn add_call(&mut self, function: &Function, mask: Mask, point: Point) {
        let preserved = function.mask(mask).0;
        let known = self.calls.iter().position(|calls| calls.mask == mask || calls.preserved == preserved);
        let kind = known.unwrap_or(self.calls.len()).min(u64::BITS as usize - 1);
        match self.calls.get_mut(kind) {
            None => self.calls.push(Calls { mask, preserved: preserved.to_vec(), points: vec![point] }),
            Some(calls) => {
                // The last kind stands for all the rest, and preserves only what they all do.
                if known.is_none() {
                    calls.preserved = calls.preserved.iter().zip(preserved).map(|(a, b)| a & b).collect();
                }
                calls.points.push(point);
            }
        }
    }

    /// The kinds of call that pass `test`.
    fn kinds(&self, test: impl Fn(&Calls) -> bool) -> Crossed {
        let mut bits = 0;
        for (kind, calls) in self.calls.iter().enumerate() {
            bits |= u64::from(test(calls)) << kind;
        }
        Crossed(bits)
    }

    pub fn crossed_by(&self, range: &LiveRange) -> Crossed {
        self.kinds(|calls| {
            let mut points = &calls.points[calls.points.partition_point(|&point| point <= range.start())..];
            range.segments.iter().any(|segment| {
                points = &points[gallop(points, |&point| point <= segment.start)..];
                points.first().is_some_and(|&point| point < segment.end)
            })
        })
    }

    pub fn crossed_within(&self, span: &Range<Point>) -> Crossed {
        self.kinds(|calls| !calls.within(span.start, span.end).is_empty())
    }

    pub fn is_clobbered(&self, crossed: Crossed, reg: PReg) -> bool {
        crossed.0 != 0
            && self.calls.iter().enumerate().any(|(kind, calls)| crossed.0 >> kind & 1 != 0 && calls.clobber(reg))
    }

    pub fn clobbered_by(&self, reg: PReg) -> Crossed {
        self.kinds(|calls| calls.clobber(reg))
    }

    pub fn is_clobbered_by_all(&self, reg: PReg) -> bool {
        self.calls.iter().all(|calls| calls.clobber(reg))
    }

    /// The points of the calls within `span` that clobber `reg`, one list a kind of call.
    pub fn clobbers(&self, reg: PReg, span: Range<Point>) -> impl Iterator<Item = &[Point]> {
        self.calls.iter().filter(move |calls| calls.clobber(reg)).map(move |calls| calls.within(span.start, span.end))
    }

    /// Each unit that `interval` would occupy in `reg`, with the range that it would hold there.
    pub fn footprint<'a>(
        &self,
        interval: &'a Interval,
        reg: PReg,
    ) -> impl Iterator<Item = (Unit, &'a LiveRange)> + use<'a> {
        self.machine.unit_lanes(reg).filter_map(move |(unit, lanes)| {
            let mut parts = interval.parts.iter().filter(|(part, _)| part.meets(lanes));
            match (parts.next(), parts.next()) {
                (Some((_, only)), None) => Some((unit, only)),
                _ => Some((unit, &interval.whole)).filter(|(_, range)| !range.is_empty()),
            }
        })
    }

    /// Where the code itself names `unit`.
    #[inline]
    pub fn fixed(&self, unit: Unit) -> &Holders {
        &self.fixed[unit.index()]
    }

    /// The virtual registers that are assigned to `unit`.
    #[inline]
    pub fn held(&self, unit: Unit) -> &Holders {
        &self.held[unit.index()]
    }

    #[inline]
    pub fn assignment(&self, reg: VReg) -> Option<PReg> {
        self.assignments[reg]
    }

    pub(super) fn assign(&mut self, reg: VReg, interval: &Interval, to: PReg) {
        for (unit, range) in self.footprint(interval, to) {
            self.held[unit.index()].add(range, Some(reg));
            self.versions[unit.index()] += 1;
        }
        self.snapshots.mark(interval, to);
        self.assignments[reg] = Some(to);
    }

    /// `interval` is the one that `reg` was assigned with.
    pub(super) fn unassign(&mut self, reg: VReg, interval: &Interval) -> Option<PReg> {
        let from = self.assignment(reg)?;
        for (unit, range) in self.footprint(interval, from) {
            self.held[unit.index()].remove(range, Some(reg));
            self.versions[unit.index()] += 1;
        }
        self.snapshots.unmark(interval, from);
        self.assignments[reg].take()
    }

    /// A quick test that finds most of the registers which others hold during `interval`, the interval of `reg`.
    pub(super) fn surely_taken(&self, reg: VReg, interval: &Interval) -> impl Fn(PReg) -> bool + use<'_> {
        let taken = self.snapshots.during(interval, self.assignment(reg));
        move |candidate| self.snapshots.rules_out(taken, candidate)
    }

    /// Changes whenever the interference in `reg` does.
    pub fn version(&self, reg: PReg) -> u32 {
        self.machine.units(reg).iter().fold(1, |sum, unit| sum.wrapping_add(self.versions[unit.index()]))
    }

    pub fn is_used(&self, reg: PReg) -> bool {
        self.machine.units(reg).iter().any(|&unit| !self.held(unit).is_empty() || !self.fixed(unit).is_empty())
    }

    /// `numbering` and the intervals have their new points already.
    pub(super) fn move_points<'i>(
        &mut self,
        numbering: &Numbering,
        moved: &impl Fn(Point) -> Point,
        interval_of: impl Fn(VReg) -> &'i Interval,
    ) {
        for holders in self.fixed.iter_mut().chain(&mut self.held) {
            holders.move_points(moved);
        }
        for point in self.calls.iter_mut().flat_map(|calls| &mut calls.points) {
            *point = moved(*point);
        }
        self.snapshots = Snapshots::new(self.machine, numbering);
        for (reg, &assigned) in self.assignments.iter() {
            if let Some(assigned) = assigned {
                self.snapshots.mark(interval_of(reg), assigned);
            }
        }
    }
}

impl Crossed {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}
