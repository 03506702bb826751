//! Sinking from a preheader into its cycle, which trades repeated work for shorter live ranges.

use super::pressure::peak_pressure;
use super::{CYCLE_LIMIT, CYCLE_SUNK, Sinker};
use crate::analysis::Cycle;
use crate::context::decisions::Verdict;
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Inst, RegFlags, VReg};
use rustc_hash::FxHashMap;

impl Sinker<'_, '_> {
    /// Copies sink first; the rest follows only if some preheader is still short of registers.
    pub(super) fn sink_into_cycles(&mut self) {
        let cycles = &self.flow.cycles;
        let outermost = cycles.all().filter(|&cycle| cycles.parent(cycle).is_none());
        let nests: Vec<(Cycle, Block)> = outermost.filter_map(|cycle| Some((cycle, self.preheader(cycle)?))).collect();
        for &(cycle, preheader) in &nests {
            let mut copies = self.invariants(preheader);
            copies.truncate(self.cx.settings.number(&CYCLE_LIMIT) as usize);
            copies.retain(|&inst| self.function.instr(inst).opcode == Opcode::COPY);
            for copy in copies {
                self.rematerialize_in_cycle(copy, cycle);
            }
        }
        let limits = self.pressure_limits();
        let is_crowded = |block| {
            peak_pressure(self.function, block).into_iter().zip(&*limits).any(|(peak, &limit)| peak >= limit.into())
        };
        if nests.iter().any(|&(_, preheader)| is_crowded(preheader)) {
            for (cycle, preheader) in nests {
                for inst in self.invariants(preheader) {
                    self.rematerialize_in_cycle(inst, cycle);
                }
            }
        }
    }

    /// The only way into `cycle`, if it leads nowhere else.
    fn preheader(&self, cycle: Cycle) -> Option<Block> {
        self.flow.cycles.only_entrance(self.function, cycle).filter(|&only| self.function.successors(only).len() == 1)
    }

    /// The instructions of `block` that give the same result anywhere after it, last first.
    fn invariants(&self, block: Block) -> Vec<Inst> {
        let function = &*self.function;
        let is_invariant = |&inst: &Inst| {
            let instr = function.instr(inst);
            !function.is(inst, Property::Meta)
                && self.moves_freely(inst)
                && instr.defs().next().is_some_and(|def| def.reg.is_virtual() && instr.operands[0].reg() == Some(def))
                && instr.regs().all(|&operand| !self.pins(inst, operand))
        };
        function.insts_reversed(block).filter(is_invariant).collect()
    }

    /// Gives each block of `cycle` that uses the result of `inst` its own copy of `inst`.
    fn rematerialize_in_cycle(&mut self, inst: Inst, cycle: Cycle) {
        let Some(result) = self.function.instr(inst).operands[0].virt() else { return };
        if self.function.instr(inst).defs().count() > 1
            || self.function.is_labelled(inst)
            || self.function.is(inst, Property::NotDuplicable)
        {
            return;
        }
        let mut locals = FxHashMap::<Block, VReg>::default();
        for user in self.def_use.users(self.function, result).collect::<Vec<_>>() {
            let block = self.function.block_of(user);
            if self.function.instr(user).is_phi()
                || !self.flow.cycles.contains(cycle, block)
                || self.clobbers_live_in(inst, block)
                || self.check_execution_mask(inst, block).is_err()
            {
                continue;
            }
            let local = *locals.entry(block).or_insert_with(|| self.rematerialize_in_block(inst, result, block));
            self.function.instr_mut(user).rename(result, local);
            self.def_use[result].retain(|each| *each != user);
            self.def_use[local].push(user);
        }
        if self.def_use.users(self.function, result).next().is_none() {
            self.remove_unused(inst);
        }
        self.cx.count(CYCLE_SUNK);
    }

    fn rematerialize_in_block(&mut self, inst: Inst, result: VReg, block: Block) -> VReg {
        self.record(inst, Verdict::Repeats(block));
        let local = self.function.new_vreg_like(result);
        let mut remat = self.function.instr(inst).duplicate();
        remat.rename(result, local);
        for operand in remat.regs_mut() {
            operand.flags -= RegFlags::KILL;
        }
        let remat = self.function.insert(self.top_of(block), remat);
        self.def_use.record(remat, self.function.instr(remat));
        self.distrust_kills(remat);
        local
    }
}
