//! Finds where the code itself keeps a value in an allocatable register, as for arguments and results.

use super::unit_map::UnitMap;
use crate::analysis::{IntervalUnion, Numbering, OwnedSegment, Point, live_out_units};
use crate::machine::{PReg, Unit, UnitSet};
use crate::mir::{Block, Function, Mask, Operand, VReg};

/// Walks the blocks from the last to the first, so its lists grow in reverse.
pub struct FixedRanges<'a> {
    function: &'a Function,
    numbering: &'a Numbering,
    reserved: &'a UnitSet,
    callee_saved: &'a [PReg],
    segments: UnitMap<Vec<OwnedSegment<Option<VReg>>>>,
    /// For each unit that is live where the walk stands, where it is last needed.
    ends: UnitMap<Option<Point>>,
    /// The units that have been live in the block in hand.
    opened: Vec<Unit>,
}

impl<'a> FixedRanges<'a> {
    pub fn new(
        function: &'a Function,
        numbering: &'a Numbering,
        reserved: &'a UnitSet,
        callee_saved: &'a [PReg],
    ) -> Self {
        let segments = UnitMap::new(function.machine);
        let ends = UnitMap::new(function.machine);
        FixedRanges { function, numbering, reserved, callee_saved, segments, ends, opened: Vec::new() }
    }

    /// `on_call` hears of each register mask.
    pub fn scan_block(&mut self, block: Block, mut on_call: impl FnMut(Mask, Point)) {
        let function = self.function;
        let span = self.numbering.span(block);
        if function.successors(block).any(|next| !function[next].live_ins.is_empty()) {
            for unit in live_out_units(function, block).iter() {
                self.ends[unit] = Some(span.end);
                self.opened.push(unit);
            }
        }
        for inst in function.insts_reversed(block).filter(|&inst| !function.instr(inst).is_debug()) {
            let instr = function.instr(inst);
            if !instr.operands.iter().any(|operand| operand.phys().is_some() || matches!(operand, Operand::Mask(_))) {
                continue;
            }
            let point = self.numbering.of(inst);
            for def in instr.defs() {
                if let Some(reg) = def.reg.phys() {
                    self.define(reg, if def.is_early_clobber() { point.early() } else { point.register() });
                }
            }
            for mask in instr.masks() {
                on_call(mask, point.register());
            }
            for reg in instr.phys_reads() {
                self.read(reg, point.register());
            }
            if function.is_tail_call(inst) && instr.uses().any(|operand| operand.reg.is_virtual()) {
                self.restore_before(point);
            }
        }
        for unit in self.opened.drain(..) {
            if let Some(end) = self.ends[unit].take() {
                self.segments[unit].push(OwnedSegment { start: span.start, end, owner: None });
            }
        }
    }

    fn allocatable_units(&self, reg: PReg) -> impl Iterator<Item = Unit> + use<'a> {
        let machine = self.function.machine;
        let reserved = self.reserved;
        let units = if machine.is_allocatable(reg) { machine.units(reg) } else { &[] };
        units.iter().copied().filter(|&unit| !reserved.contains(unit))
    }

    fn define(&mut self, reg: PReg, start: Point) {
        for unit in self.allocatable_units(reg) {
            let segments = &mut self.segments[unit];
            match segments.last_mut() {
                Some(last) if last.start.base() == start.base() => last.start = last.start.min(start),
                _ => {
                    let end = self.ends[unit].take().unwrap_or(start.dead());
                    segments.push(OwnedSegment { start, end, owner: None });
                }
            }
        }
    }

    fn read(&mut self, reg: PReg, point: Point) {
        for unit in self.allocatable_units(reg) {
            if self.ends[unit].is_none() {
                // The same instruction may overwrite it early.
                let next_def = self.segments[unit].last().map_or(Point::MAX, |next| next.start);
                self.ends[unit] = Some(point.min(next_def));
                self.opened.push(unit);
            }
        }
    }

    /// The epilogue will go before the tail call at `point`, whose target must not be in a register that it restores.
    fn restore_before(&mut self, point: Point) {
        for &reg in self.callee_saved {
            for unit in self.allocatable_units(reg) {
                let segments = &mut self.segments[unit];
                match segments.last_mut() {
                    _ if self.ends[unit].is_some() => {}
                    Some(last) if last.start.base() == point => last.start = point,
                    _ => segments.push(OwnedSegment { start: point, end: point.register(), owner: None }),
                }
            }
        }
    }

    /// The ranges of each unit, and the units that have any.
    pub fn finish(self) -> (UnitMap<IntervalUnion<Option<VReg>>>, UnitSet) {
        let mut used = UnitSet::new(self.function.machine);
        for (unit, _) in self.segments.iter().filter(|(_, segments)| !segments.is_empty()) {
            used.insert(unit);
        }
        let ranges = self.segments.map(|mut segments| {
            segments.reverse();
            segments.into()
        });
        (ranges, used)
    }
}
