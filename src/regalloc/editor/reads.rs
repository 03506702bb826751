//! Adds and drops single reads of a register in place, where that leaves its interval as it is.
//!
//! Each remat from a base reads the base once more, and its dead definition once less. Building the base's interval
//! again for each would take quadratic time.

use super::Editor;
use crate::mir::{Block, Inst, VReg};
use rustc_hash::FxHashSet;

/// A register of more instructions is not weighed again for one read more or less.
const MOST_REWEIGHED: usize = 1000;

impl Editor<'_, '_> {
    /// Records that `inst`, which is new, names `reg`. Returns false if the interval has to be built again for that.
    pub(super) fn add_read(&mut self, reg: VReg, inst: Inst) -> bool {
        if !self.is_passing_read(reg, inst) {
            return false;
        }
        let position = self.position_of(reg, inst);
        self.def_use[reg].insert(position, inst);
        self.note_changed_reads(reg);
        true
    }

    /// Forgets that `inst` names `reg`. Returns false if the interval has to be built again for that.
    pub(super) fn drop_read(&mut self, reg: VReg, inst: Inst) -> bool {
        if !self.is_passing_read(reg, inst) || !self.is_read_again(reg, inst) {
            return false;
        }
        let position = self.position_of(reg, inst);
        self.def_use[reg].remove(position);
        self.note_changed_reads(reg);
        true
    }

    /// Whether `inst` only reads `reg`, at a point that the current interval runs past.
    fn is_passing_read(&self, reg: VReg, inst: Inst) -> bool {
        !self.regs[reg].is_touched
            && !self.is_spilled(reg)
            && self.range(reg).is_live_at(self.numbering.of(inst).register())
            && !self.function.instr(inst).writes(reg)
            && !self.tracks_lanes_of(reg)
    }

    /// Where `inst` is in the def-use list of `reg`, or would be.
    fn position_of(&self, reg: VReg, inst: Inst) -> usize {
        self.insts_of(reg).partition_point(|&other| self.numbering.of(other) < self.numbering.of(inst))
    }

    /// Whether some path from `inst` reads `reg` elsewhere before it is overwritten. In a loop, being live after `inst`
    /// does not show that: `inst` itself may be the reason.
    fn is_read_again(&self, reg: VReg, inst: Inst) -> bool {
        let insts = self.insts_of(reg);
        let mut pending: Vec<(Block, usize)> = vec![(self.function.block_of(inst), self.position_of(reg, inst))];
        let mut seen = FxHashSet::default();
        while let Some((block, first)) = pending.pop() {
            let end = self.numbering.span(block).end;
            let mut onwards = insts[first..].iter().copied().take_while(|&other| self.numbering.of(other) < end);
            if let Some(next) = onwards.find(|&other| other != inst) {
                if self.function.instr(next).reads(reg) {
                    return true;
                }
                continue;
            }
            for next in self.function.successors(block) {
                let start = self.numbering.span(next).start;
                if self.range(reg).is_live_at(start) && seen.insert(next) {
                    pending.push((next, insts.partition_point(|&other| self.numbering.of(other) < start)));
                }
            }
        }
        false
    }

    fn note_changed_reads(&mut self, reg: VReg) {
        self.original_mut(reg);
        if self.insts_of(reg).len() <= MOST_REWEIGHED {
            self.rebuilt.push(reg);
        }
    }
}
