//! Whether a critical edge is worth splitting for an instruction, and may be split.

use super::destination::Obstacle;
use super::{SPLIT, SPLIT_PROBABILITY, Sinker};
use crate::machine::Opcode;
use crate::mir::{Block, Inst, Probability, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// What one sweep has learnt about edges.
#[derive(Default)]
pub struct SplitRequests {
    pub accepted: Vec<(Block, Block)>,
    is_accepted: FxHashSet<(Block, Block)>,
    considered: FxHashSet<(Block, Block)>,
    /// The first block from which a value wanted to go onto an edge into a block.
    first_source: FxHashMap<(Reg, Block), Block>,
}

impl Sinker<'_, '_> {
    /// Asks for a block on the edge, to be made after the sweep. `for_phis` says that only PHIs on the edge use the
    /// results of `inst`.
    pub(super) fn request_split(&mut self, inst: Inst, from: Block, to: Block, for_phis: bool) -> Result<(), Obstacle> {
        let companion =
            self.worth_splitting(inst, from, to).ok_or("one cheap instruction is not worth splitting a likely edge")?;
        let sources = [from, companion];
        let is_legal = |&source: &Block| {
            source != from && self.edges.is_accepted.contains(&(source, to)) || self.may_split(source, to, for_phis)
        };
        if !sources.iter().all(is_legal) {
            return Err("it needs a block on an edge that may not be split");
        }
        for source in sources {
            if self.edges.is_accepted.insert((source, to)) {
                self.edges.accepted.push((source, to));
            }
        }
        Ok(())
    }

    /// `None` if the edge is not worth splitting. Otherwise the source of a second edge into `to` that should be split
    /// along with it, or else `from`.
    fn worth_splitting(&mut self, inst: Inst, from: Block, to: Block) -> Option<Block> {
        let function = &*self.function;
        let is_cheap =
            function.instr(inst).opcode == Opcode::COPY || self.cx.backend.is_cheap(function, function.instr(inst));
        if !self.edges.considered.insert((from, to)) || !is_cheap {
            return Some(from);
        }
        // The same value on two edges into one block can later be merged into one block.
        for def in function.instr(inst).defs() {
            let key = (self.source_through_copies(def.reg), to);
            if let Some(&first) = self.edges.first_source.get(&key) {
                return Some(first);
            }
            self.edges.first_source.insert(key, from);
        }
        let threshold = Probability::ratio(self.cx.settings.number(&SPLIT_PROBABILITY).min(100), 100);
        let is_cold = function.has_edge(from, to) && function.edge_probability(from, to) <= threshold;
        // The only definition of a source, if `inst` is its only use, could then sink as well.
        let would_follow =
            |reg| self.has_one_use(reg) && self.def_of(reg).is_some_and(|def| function.block_of(def) == from);
        let is_worthwhile = is_cold
            || self.cx.backend.deserves_edge(function.instr(inst))
            || function.instr(inst).uses().filter_map(|operand| operand.reg.virt()).any(would_follow);
        is_worthwhile.then_some(from)
    }

    fn source_through_copies(&self, reg: Reg) -> Reg {
        let source = |reg: &Reg| {
            let def = self.function.instr(self.def_of(reg.virt()?)?);
            match def.opcode {
                Opcode::COPY => Some(def.reg_at(1).reg),
                Opcode::SUBREG_TO_REG => Some(def.reg_at(2).reg),
                _ => None,
            }
        };
        std::iter::successors(Some(reg), source).take(self.function.vregs.len() + 1).last().unwrap_or(reg)
    }

    fn may_split(&self, from: Block, to: Block, for_phis: bool) -> bool {
        let cycles = &self.flow.cycles;
        let is_back_edge = cycles.of(from) == cycles.of(to)
            && cycles.of(to).is_some_and(|cycle| !cycles.is_reducible(cycle) || cycles.header(cycle) == to);
        // The new block must dominate the uses, so every other way into `to` must come from within it.
        let is_only_way_in = || {
            self.function.predecessors(to).iter().all(|&pred| pred == from || self.flow.dominators.dominates(to, pred))
        };
        self.cx.settings.flag(&SPLIT)
            && from != to
            && self.function.has_edge(from, to)
            && !is_back_edge
            && (for_phis || is_only_way_in())
    }
}
