//! Whether a move pays. The rule is that of LLVM's machine sinking.
//!
//! A move must gain something: fewer runs, a step towards a block further down, or a shorter live range in a cycle.
//! The first two are taken at any price. The last is worth only free registers, because the live ranges of the
//! instruction's sources grow as that of its result shrinks.

use super::Sinker;
use crate::analysis::Cycle;
use crate::machine::Class;
use crate::mir::{Block, Inst, RegOperand, VReg};

enum Gain {
    /// Some path avoids the destination, or it lies in fewer cycles.
    FewerRuns,
    /// The destination does not read the result itself, so the instruction may sink on from there.
    Progress,
    /// The instruction runs as often as before, in this cycle, but nearer to its reader.
    ShorterRange(Cycle),
}

/// What one operand asks of the destination.
enum Demand {
    Nothing,
    /// A register in which its value is carried there.
    Register(Class),
    /// That the instruction stay.
    Impossible,
}

impl Sinker<'_, '_> {
    /// `result` is the result of `inst` for which `to` was chosen.
    pub(super) fn is_profitable(&mut self, inst: Inst, result: VReg, to: Block) -> bool {
        match self.gain(result, self.function.block_of(inst), to) {
            Some(Gain::FewerRuns | Gain::Progress) => true,
            Some(Gain::ShorterRange(cycle)) => self.meets_demands(inst, cycle, to),
            None => false,
        }
    }

    fn gain(&self, result: VReg, from: Block, to: Block) -> Option<Gain> {
        let cycles = &self.flow.cycles;
        if from == to {
            None
        } else if cycles.depth(to) < cycles.depth(from) || !self.post_dominators().dominates(to, from) {
            Some(Gain::FewerRuns)
        } else if !self.is_read_in(result, to) {
            Some(Gain::Progress)
        } else {
            cycles.of(from).map(Gain::ShorterRange)
        }
    }

    fn meets_demands(&mut self, inst: Inst, cycle: Cycle, to: Block) -> bool {
        for index in 0..self.function.instr(inst).operands.len() {
            let Some(&operand) = self.function.instr(inst).operands[index].reg() else { continue };
            let is_met = match self.demand(inst, operand, cycle, to) {
                Demand::Nothing => true,
                Demand::Register(class) => !self.would_exceed_limit(to, class, 1),
                Demand::Impossible => false,
            };
            if !is_met {
                return false;
            }
        }
        true
    }

    fn demand(&self, inst: Inst, operand: RegOperand, cycle: Cycle, to: Block) -> Demand {
        let from = self.function.block_of(inst);
        match operand.reg.virt() {
            Some(result) if operand.is_def() && self.coverage(result, from, to).is_none() => Demand::Impossible,
            Some(source) if operand.is_use() && !self.spans_cycle(source, cycle) => {
                Demand::Register(self.function.class(source))
            }
            None if operand.is_use() && self.pins(inst, operand) => Demand::Impossible,
            _ => Demand::Nothing,
        }
    }

    /// Whether `reg` is taken to be live all around `cycle` anyway: it is defined elsewhere, or by a PHI of the header.
    fn spans_cycle(&self, reg: VReg, cycle: Cycle) -> bool {
        let Some(def) = self.def_of(reg) else { return true };
        let cycles = &self.flow.cycles;
        let block = self.function.block_of(def);
        let is_loop_carried =
            self.function.instr(def).is_phi() && cycles.is_header(block) && cycles.is_reducible(cycle);
        cycles.of(block) != Some(cycle) || is_loop_carried
    }
}
