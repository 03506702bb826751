//! Holds an editor against what building everything again from its code would give.

use super::Editor;
use crate::analysis::{DefUse, LiveRange, Point, ValueDef};
use crate::mir::VReg;

/// Merges may be numbered in any order, so each segment comes with its value, and not with the number of that.
fn extent(range: &LiveRange) -> Vec<(Point, Point, ValueDef)> {
    range.segments.iter().map(|segment| (segment.start, segment.end, range.values[segment.value as usize])).collect()
}

/// Where the range is live, parted only at definitions. In an irreducible cycle, needless merges can keep each other,
/// so two right intervals may agree only this far.
fn outline(range: &LiveRange) -> Vec<(Point, Point)> {
    let mut outline: Vec<(Point, Point)> = Vec::new();
    for (start, end, value) in extent(range) {
        let is_written_here = value.inst().is_some() && value.at == start;
        match outline.last_mut() {
            Some(last) if last.1 == start && !is_written_here => last.1 = end,
            _ => outline.push((start, end)),
        }
    }
    outline
}

impl Editor<'_, '_> {
    /// Panics at the first invariant that does not hold. It takes as long as making a new editor.
    pub fn assert_invariants(&mut self) {
        self.assert_points_in_order();
        let def_use = DefUse::new(self.function);
        for reg in self.function.vregs.keys() {
            if self.function.try_class(reg).is_none() || !self.allocates(reg) {
                continue;
            }
            assert_eq!(self.def_use[reg], def_use[reg], "the def-use list of {reg:?} is stale");
            if self.is_spilled(reg) {
                assert!(def_use[reg].is_empty() && self.assigned(reg).is_none(), "{reg:?} is only half spilled");
            } else {
                self.assert_interval(reg);
            }
        }
    }

    fn assert_points_in_order(&self) {
        for block in self.function.blocks() {
            let mut previous = self.numbering.span(block).start;
            for inst in self.function.insts(block).filter(|&inst| !self.function.instr(inst).is_debug()) {
                assert!(previous < self.numbering.of(inst), "the point of {inst:?} is out of order");
                previous = self.numbering.of(inst);
            }
            assert!(previous < self.numbering.span(block).end, "the points of {block:?} run past its end");
        }
    }

    fn assert_interval(&mut self, reg: VReg) {
        let fresh = self.build_liveness(reg);
        let kept = self.liveness(reg);
        let cycles = &self.flow().cycles;
        if cycles.all().all(|cycle| cycles.is_reducible(cycle)) {
            assert_eq!(extent(&kept.interval.whole), extent(&fresh.interval.whole), "the interval of {reg:?} is stale");
        } else {
            assert_eq!(outline(&kept.interval.whole), outline(&fresh.interval.whole), "the extent of {reg:?} is stale");
        }
        assert!(kept.is_local == fresh.is_local && kept.crossed == fresh.crossed, "the summary of {reg:?} is stale");
        let Some(assigned) = self.assigned(reg) else { return };
        for (unit, live) in self.matrix.holdings(&kept.interval, assigned) {
            let holders = self.matrix.held(unit);
            assert!(!holders.any_overlap(live, |_, other| other.owner != Some(reg)), "{reg:?} shares a unit");
            assert!(live.segments.iter().all(|segment| holders.covers(segment.start)), "the matrix has lost {reg:?}");
        }
    }
}
