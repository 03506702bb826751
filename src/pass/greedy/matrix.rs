//! Who occupies each register unit, and when: virtual registers, the code's own physical registers, and calls.

use crate::analysis::{Interval, LiveRange, Numbering, Point, Tenancy, Timeline, gallop, live_out_units};
use crate::machine::{Machine, PReg, Unit, UnitSet};
use crate::mir::{Block, Function, Mask, VReg};
use std::ops::Range;

/// The tenant is absent for a physical register's own range.
type Holders = Timeline<Option<VReg>>;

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
    pub fixed: Vec<Holders>,
    pub assigned: Vec<Holders>,
    /// Counts the changes to each unit of `assigned`.
    versions: Vec<u32>,
    calls: Vec<Calls>,
}

impl Matrix {
    pub fn new(function: &Function, numbering: &Numbering, reserved: &UnitSet) -> Self {
        let units = function.machine.unit_count();
        let mut matrix = Matrix {
            machine: function.machine,
            fixed: Vec::new(),
            assigned: vec![Timeline::default(); units],
            versions: vec![0; units],
            calls: Vec::new(),
        };
        let (mut fixed, mut ends) = (vec![Vec::new(); units], vec![None; units]);
        for block in function.block_list().into_iter().rev() {
            matrix.scan_block(function, numbering, reserved, block, &mut fixed, &mut ends);
        }
        fixed.iter_mut().for_each(|tenancies| tenancies.reverse());
        matrix.fixed = fixed.into_iter().map(Timeline::from).collect();
        matrix.calls.iter_mut().for_each(|calls| calls.points.reverse());
        matrix
    }

    /// Walks backwards, so `fixed` grows in reverse; `ends` holds where each live unit is last needed.
    fn scan_block(
        &mut self,
        function: &Function,
        numbering: &Numbering,
        reserved: &UnitSet,
        block: Block,
        fixed: &mut [Vec<Tenancy<Option<VReg>>>],
        ends: &mut [Option<Point>],
    ) {
        let (machine, span) = (self.machine, numbering.span(block));
        let units_of = |reg| {
            machine
                .units(reg)
                .iter()
                .copied()
                .filter(move |&unit| machine.is_allocatable(reg) && !reserved.contains(unit))
        };
        let mut opened: Vec<Unit> = live_out_units(function, block).iter().collect();
        opened.iter().for_each(|unit| ends[unit.index()] = Some(span.end));
        for inst in function.insts_reversed(block).filter(|&inst| !function.instr(inst).is_debug()) {
            let (instr, point) = (function.instr(inst), numbering.of(inst));
            for (def, unit) in instr
                .defs()
                .filter_map(|def| Some((def, def.reg.phys()?)))
                .flat_map(|(def, reg)| units_of(reg).map(move |unit| (def, unit)))
            {
                let start = if def.is_early_clobber() { point.early() } else { point.register() };
                let timeline = &mut fixed[unit.index()];
                match timeline.last_mut().filter(|last| last.start.base() == point) {
                    Some(same_instruction) => same_instruction.start = same_instruction.start.min(start),
                    None => timeline.push(Tenancy {
                        start,
                        end: ends[unit.index()].take().unwrap_or(point.dead()),
                        tenant: None,
                    }),
                }
            }
            instr.masks().for_each(|mask| self.add_call(function, mask, point.register()));
            for unit in instr.phys_reads().flat_map(units_of) {
                let next_def = fixed[unit.index()].last().map_or(Point::MAX, |next| next.start);
                ends[unit.index()].get_or_insert_with(|| {
                    opened.push(unit);
                    point.register().min(next_def)
                });
            }
        }
        for unit in opened {
            fixed[unit.index()].extend(ends[unit.index()].take().map(|end| Tenancy {
                start: span.start,
                end,
                tenant: None,
            }));
        }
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

    pub fn crossed_by(&self, range: &LiveRange) -> Crossed {
        let crosses = |calls: &Calls| {
            let mut points = &calls.points[calls.points.partition_point(|&point| point <= range.start())..];
            range.segments.iter().any(|segment| {
                points = &points[gallop(points, |&point| point <= segment.start)..];
                points.first().is_some_and(|&point| point < segment.end)
            })
        };
        Crossed(self.calls.iter().enumerate().fold(0, |bits, (kind, calls)| bits | u64::from(crosses(calls)) << kind))
    }

    pub fn crossed_within(&self, span: &Range<Point>) -> Crossed {
        let mut bits = 0;
        for (kind, calls) in self.calls.iter().enumerate() {
            bits |= u64::from(!calls.within(span.start, span.end).is_empty()) << kind;
        }
        Crossed(bits)
    }

    pub fn is_clobbered(&self, crossed: Crossed, reg: PReg) -> bool {
        crossed.0 != 0
            && self.calls.iter().enumerate().any(|(kind, calls)| crossed.0 >> kind & 1 != 0 && calls.clobber(reg))
    }

    pub fn clobbered_by(&self, reg: PReg) -> Crossed {
        Crossed(
            self.calls.iter().enumerate().fold(0, |bits, (kind, calls)| bits | u64::from(calls.clobber(reg)) << kind),
        )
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

    pub fn assign(&mut self, tenant: VReg, interval: &Interval, reg: PReg) {
        for (unit, range) in self.footprint(interval, reg) {
            self.assigned[unit.index()].add(range, Some(tenant));
            self.versions[unit.index()] += 1;
        }
    }

    pub fn unassign(&mut self, tenant: VReg, interval: &Interval, reg: PReg) {
        for (unit, range) in self.footprint(interval, reg) {
            self.assigned[unit.index()].remove(range, Some(tenant));
            self.versions[unit.index()] += 1;
        }
    }

    /// Changes whenever the interference in `reg` does.
    pub fn version(&self, reg: PReg) -> u32 {
        self.machine.units(reg).iter().fold(1, |sum, unit| sum.wrapping_add(self.versions[unit.index()]))
    }

    pub fn is_used(&self, reg: PReg) -> bool {
        self.machine
            .units(reg)
            .iter()
            .any(|unit| !self.assigned[unit.index()].is_empty() || !self.fixed[unit.index()].is_empty())
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        self.fixed.iter_mut().chain(&mut self.assigned).for_each(|timeline| timeline.move_points(moved));
        self.calls.iter_mut().flat_map(|calls| &mut calls.points).for_each(|point| *point = moved(*point));
    }
}

impl Crossed {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}
