//! Who occupies each register unit, and when: virtual registers, the code's own physical registers, and calls.
//!
//! The matrix alone records assignments, so the two cannot disagree.

use super::fixed_ranges::FixedRanges;
use super::registers::Registers;
use super::snapshots::Snapshots;
use super::unit_map::UnitMap;
use crate::analysis::side_table;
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
    /// Intervals may have parts. If not, a holder of an artificial unit holds a real one too, and only those are recorded.
    tracks_lanes: bool,
    assignments: SecondaryMap<VReg, Option<PReg>>,
    fixed: UnitMap<Holders>,
    held: UnitMap<Holders>,
    /// The units at which either of the two has a segment.
    used: UnitSet,
    /// From start to end, each range that has come to or gone from `held` since the points were last spread.
    changes: UnitMap<Vec<(Point, Point)>>,
    calls: Vec<Calls>,
    snapshots: Snapshots,
}

impl Matrix {
    pub(super) fn new(function: &Function, numbering: &Numbering, registers: &Registers, tracks_lanes: bool) -> Self {
        let mut matrix = Matrix {
            machine: function.machine,
            tracks_lanes,
            assignments: side_table(function.vregs.len()),
            fixed: UnitMap::new(function.machine),
            held: UnitMap::new(function.machine),
            used: UnitSet::new(function.machine),
            changes: UnitMap::new(function.machine),
            calls: Vec::new(),
            snapshots: Snapshots::new(function.machine, numbering),
        };
        let mut scan = FixedRanges::new(function, numbering, &registers.reserved, registers.callee_saved());
        for rank in (0..numbering.rank_count()).rev() {
            scan.scan_block(numbering.block_of_rank(rank), |mask, point| matrix.add_call(function, mask, point));
        }
        (matrix.fixed, matrix.used) = scan.finish();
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
            if interval.parts.is_empty() {
                return (!interval.whole.is_empty()).then_some((unit, &interval.whole));
            }
            let mut parts = interval.parts.iter().filter(|(part, _)| part.meets(lanes));
            match (parts.next(), parts.next()) {
                (Some((_, only)), None) => Some((unit, only)),
                _ => Some((unit, &interval.whole)).filter(|(_, range)| !range.is_empty()),
            }
        })
    }

    /// The part of the [footprint](Self::footprint) that [`Self::held`] records.
    #[inline]
    pub fn holdings<'a>(
        &self,
        interval: &'a Interval,
        reg: PReg,
    ) -> impl Iterator<Item = (Unit, &'a LiveRange)> + use<'a> {
        let mut by_lane = (!interval.parts.is_empty()).then(|| self.footprint(interval, reg));
        let units = if self.tracks_lanes { self.machine.units(reg) } else { self.machine.real_units(reg) };
        let mut units = if interval.whole.is_empty() { &[] } else { units }.iter();
        std::iter::from_fn(move || match &mut by_lane {
            Some(by_lane) => by_lane.next(),
            None => Some((*units.next()?, &interval.whole)),
        })
    }

    /// Where the code itself names `unit`.
    #[inline]
    pub fn fixed(&self, unit: Unit) -> &Holders {
        &self.fixed[unit]
    }

    /// The virtual registers that are assigned to `unit`.
    #[inline]
    pub fn held(&self, unit: Unit) -> &Holders {
        &self.held[unit]
    }

    #[inline]
    pub fn assignment(&self, reg: VReg) -> Option<PReg> {
        self.assignments[reg]
    }

    pub(super) fn assign(&mut self, reg: VReg, interval: &Interval, to: PReg) {
        for (unit, range) in self.holdings(interval, to) {
            self.held[unit].add(range, Some(reg));
            if !range.is_empty() {
                self.used.insert(unit);
            }
            self.changes[unit].push((range.start(), range.end()));
        }
        self.snapshots.mark(interval, to);
        self.assignments[reg] = Some(to);
    }

    /// `interval` is the one that `reg` was assigned with.
    pub(super) fn unassign(&mut self, reg: VReg, interval: &Interval) -> Option<PReg> {
        let from = self.assignment(reg)?;
        for (unit, range) in self.holdings(interval, from) {
            self.held[unit].remove(range, Some(reg));
            if self.held(unit).is_empty() && self.fixed(unit).is_empty() {
                self.used.remove(unit);
            }
            self.changes[unit].push((range.start(), range.end()));
        }
        self.snapshots.unmark(interval, from);
        self.assignments[reg].take()
    }

    /// A quick test that finds most of the registers which others hold during `interval`, the interval of `reg`.
    pub(super) fn surely_taken(&self, reg: VReg, interval: &Interval) -> impl Fn(PReg) -> bool + use<'_> {
        let taken = self.snapshots.during(interval, self.assignment(reg));
        move |candidate| self.snapshots.rules_out(taken, candidate)
    }

    /// Where the holders of `unit` have changed, the oldest first. The list starts afresh when the points are spread.
    pub fn changes(&self, unit: Unit) -> &[(Point, Point)] {
        &self.changes[unit]
    }

    pub fn is_used(&self, reg: PReg) -> bool {
        self.used.meets(self.machine, reg)
    }

    /// `numbering` and the intervals have their new points already.
    pub(super) fn move_points<'i>(
        &mut self,
        numbering: &Numbering,
        moved: &impl Fn(Point) -> Point,
        interval_of: impl Fn(VReg) -> &'i Interval,
    ) {
        for holders in self.fixed.values_mut().chain(self.held.values_mut()) {
            holders.move_points(moved);
        }
        for point in self.calls.iter_mut().flat_map(|calls| &mut calls.points) {
            *point = moved(*point);
        }
        self.changes = UnitMap::new(self.machine);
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
