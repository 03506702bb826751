//! Decides where an instruction sinks to, or why it stays. Nothing here edits the code.
//!
//! The destination is the coldest candidate that covers all uses of the first result. The move must pay (`profit`),
//! cover the other results too, and be legal (`legality`). Where it needs a block on an edge, `edges` is asked for one.

use super::candidates::Candidates;
use super::{BY_FREQUENCY, Sinker};
use crate::context::decisions::Verdict;
use crate::mir::{Block, Inst, VReg};

/// Why an instruction stays, in words for traces and reports.
pub type Obstacle = &'static str;

/// How a block covers the uses of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// It dominates them all.
    Dominates,
    /// They are all PHIs of the block, which read the value on the edge from its definition's block.
    OnEdge,
}

#[derive(Clone, Copy)]
struct Destination {
    block: Block,
    coverage: Coverage,
}

impl Sinker<'_, '_> {
    /// `precedes_store` says that something later in the block of `inst` orders loads.
    pub(super) fn decide(&mut self, inst: Inst, precedes_store: bool) -> Verdict {
        self.plan_move(inst, precedes_store).unwrap_or_else(Verdict::Stays)
    }

    fn plan_move(&mut self, inst: Inst, precedes_store: bool) -> Result<Verdict, Obstacle> {
        self.check_departure(inst, precedes_store)?;
        let from = self.function.block_of(inst);
        let Destination { block: to, coverage } = self.destination(inst, from)?;
        self.check_arrival(inst, to)?;
        let for_phis = coverage == Coverage::OnEdge;
        if !for_phis && (self.function.predecessors(to).len() == 1 || self.may_enter_join(inst, from, to)) {
            return Ok(Verdict::Sinks(to));
        }
        self.request_split(inst, from, to, for_phis)?;
        Ok(Verdict::AwaitsSplit(to))
    }

    /// The first result chooses, and the other operands must agree.
    fn destination(&mut self, inst: Inst, from: Block) -> Result<Destination, Obstacle> {
        let mut chosen = None::<Destination>;
        for index in 0..self.function.instr(inst).operands.len() {
            let Some(&operand) = self.function.instr(inst).operands[index].reg() else { continue };
            if self.pins(inst, operand) {
                return Err("it reads or defines a physical register");
            }
            if operand.is_def()
                && let Some(result) = operand.reg.virt()
            {
                chosen = Some(match chosen {
                    None => self.choose_for(result, inst, from)?,
                    Some(chosen) => self.extend_to(result, chosen, from)?,
                });
            }
        }
        chosen.ok_or("it has no result")
    }

    fn choose_for(&mut self, result: VReg, inst: Inst, from: Block) -> Result<Destination, Obstacle> {
        if self.is_read_in(result, from) {
            return Err("its result is used in its own block");
        }
        let destination = self.coldest_covering(result, from).ok_or("no one block dominates all its uses")?;
        // From here on, the verdict depends on more than the users.
        self.wake(from);
        if !self.is_profitable(inst, result, destination.block) {
            return Err("it would run just as often");
        }
        Ok(destination)
    }

    /// `chosen`, as the destination of a further result.
    fn extend_to(&self, result: VReg, chosen: Destination, from: Block) -> Result<Destination, Obstacle> {
        match self.coverage(result, from, chosen.block) {
            Some(Coverage::Dominates) => Ok(chosen),
            Some(coverage) => Ok(Destination { coverage, ..chosen }),
            None => Err("its results are needed in different places"),
        }
    }

    fn coldest_covering(&mut self, reg: VReg, from: Block) -> Option<Destination> {
        if self.candidates.is_none() {
            let by_frequency = self.cx.settings.flag(&BY_FREQUENCY) && !self.function.attributes.optimises_for_size();
            self.candidates = Some(Candidates::new(self.function, &self.flow, from, by_frequency));
        }
        let candidates = self.candidates.as_ref()?;
        let shortlist = self.shortlist(candidates, reg);
        for &block in shortlist.as_ref().unwrap_or(&candidates.blocks) {
            if let Some(coverage) = self.coverage(reg, from, block) {
                return Some(Destination { block, coverage });
            }
        }
        None
    }

    /// Those of `candidates` that could serve the first use of `reg`, where that saves time.
    fn shortlist(&self, candidates: &Candidates, reg: VReg) -> Option<Vec<Block>> {
        if candidates.are_few() {
            return None;
        }
        let function = &*self.function;
        let user = self.def_use.users(function, reg).next()?;
        let block = function.block_of(user);
        let reader =
            if function.instr(user).is_phi() { self.phi_inputs.sources(function, user, reg).next()? } else { block };
        candidates.serving(&self.flow.dominators, block, reader)
    }

    /// How `to` covers the uses of `reg`, which `from` defines, if it does.
    pub(super) fn coverage(&self, reg: VReg, from: Block, to: Block) -> Option<Coverage> {
        let function = &*self.function;
        let mut dominates_all = true;
        let mut are_all_on_edge = true;
        let mut is_used = false;
        for user in self.def_use.users(function, reg) {
            let block = function.block_of(user);
            is_used = true;
            if function.instr(user).is_phi() {
                for pred in self.phi_inputs.sources(function, user, reg) {
                    are_all_on_edge &= block == to && pred == from;
                    dominates_all &= self.flow.dominators.dominates(to, pred);
                }
            } else {
                are_all_on_edge = false;
                dominates_all &= block != from && self.flow.dominators.dominates(to, block);
            }
            if !are_all_on_edge && !dominates_all {
                return None;
            }
        }
        Some(if is_used && are_all_on_edge { Coverage::OnEdge } else { Coverage::Dominates })
    }

    /// Whether an instruction of `block` other than a PHI reads `reg`.
    pub(super) fn is_read_in(&self, reg: VReg, block: Block) -> bool {
        let function = &*self.function;
        let mut users = self.def_use.users(function, reg);
        users.any(|user| function.block_of(user) == block && !function.instr(user).is_phi())
    }
}
