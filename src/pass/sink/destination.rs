//! Decides where an instruction sinks to, or why it stays.

use super::{BY_FREQUENCY, Sinker};
use crate::analysis::live_in_units;
use crate::machine::Property;
use crate::mir::{Block, Inst, RegOperand, VReg};
use crate::pass::decisions::Verdict;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::rc::Rc;

/// Up to this many candidates are simply tried in turn.
const FEW_CANDIDATES: usize = 8;

/// The blocks that code may sink to from one block, coldest first.
pub struct Candidates {
    blocks: Vec<Block>,
    /// The position of each, unless they are few.
    positions: FxHashMap<Block, usize>,
}

/// Where the uses of a value lie, seen from a candidate block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Uses {
    Dominated,
    /// All are PHIs of the candidate, on the edge from the defining block.
    OnEdge,
    Elsewhere,
    /// One is in the defining block.
    Local,
}

#[derive(Clone, Copy)]
struct Destination {
    block: Block,
    is_edge: bool,
}

impl Sinker<'_, '_> {
    pub(super) fn decide(&mut self, inst: Inst, precedes_store: bool) -> Verdict {
        let from = self.function.block_of(inst);
        if !self.is_movable(inst, false) {
            return Verdict::Stays("it has effects, or is tied to its place");
        } else if precedes_store && self.reads_changing_memory(inst) {
            return Verdict::Stays("a later store, call or barrier in its block may change what it loads");
        }
        let Destination { block: to, is_edge } = match self.destination(inst, from) {
            Ok(destination) => destination,
            Err(reason) => return Verdict::Stays(reason),
        };
        if self
            .function
            .instr(inst)
            .phys_defs()
            .any(|reg| live_in_units(self.function, to).meets(self.function.machine, reg))
        {
            return Verdict::Stays("it would clobber a register that is live into the destination");
        } else if self.serves_null_check(inst) {
            return Verdict::Stays("it may become an implicit null check");
        } else if let Some(reason) = self.wave_objection(inst, to) {
            return Verdict::Stays(reason);
        }
        if !is_edge && (self.function.predecessors(to).len() == 1 || self.may_enter_join(inst, from, to)) {
            return Verdict::Sinks(to);
        }
        self.request_split(inst, from, to, is_edge).map_or_else(Verdict::Stays, |()| Verdict::AwaitsSplit(to))
    }

    pub(super) fn wave_objection(&self, inst: Inst, to: Block) -> Option<&'static str> {
        let (function, waves) = (&*self.function, self.cx.backend.waves()?);
        if waves.outlives_cycle(function, (&self.occurrences, &self.flow.cycles), inst, to) {
            return Some("it reads a uniform value of a cycle whose exit is divergent");
        }
        waves
            .prologue_interferes(function, inst, to, |&operand| !self.pins(inst, operand))
            .then_some("the destination sets its execution mask from it, or overwrites what it reads")
    }

    fn may_enter_join(&self, inst: Inst, from: Block, to: Block) -> bool {
        let cycles = &self.flow.cycles;
        let enters_cycle = cycles.of(to).is_some_and(|cycle| !cycles.is_reducible(cycle) || cycles.header(cycle) == to);
        !enters_cycle
            && self.flow.dominators.dominates(from, to)
            && !(self.reads_changing_memory(inst) && self.may_be_clobbered_between(inst, from, to))
    }

    /// The block after `from` to which every result of `inst` could go with profit.
    fn destination(&mut self, inst: Inst, from: Block) -> Result<Destination, &'static str> {
        let mut chosen = None::<Destination>;
        for index in 0..self.function.instr(inst).operands.len() {
            let Some(&operand) = self.function.instr(inst).operands[index].reg() else { continue };
            match (operand.reg.virt().filter(|_| operand.is_def()), &mut chosen) {
                (None, _) if self.pins(inst, operand) => return Err("it reads or defines a physical register"),
                (None, _) => {}
                (Some(reg), Some(chosen)) => match self.uses_from(reg, chosen.block, from) {
                    Uses::Dominated => {}
                    Uses::OnEdge => chosen.is_edge = true,
                    _ => return Err("its results are needed in different places"),
                },
                (Some(reg), None) => chosen = Some(self.destination_of(reg, inst, from)?),
            }
        }
        let chosen = chosen.ok_or("it has no result")?;
        if self.function[chosen.block].is_entered_abnormally() {
            Err("the destination is a landing pad or an asm goto target")
        } else {
            Ok(chosen)
        }
    }

    pub(super) fn pins(&self, inst: Inst, operand: RegOperand) -> bool {
        let is_ignored = || {
            self.cx
                .backend
                .waves()
                .is_some_and(|waves| waves.ignores_mask(self.function, &self.occurrences, inst, &operand))
        };
        operand.reg.phys().is_some_and(|reg| {
            if operand.is_use() { !self.is_constant(reg) && !is_ignored() } else { !operand.is_dead() }
        })
    }

    fn destination_of(&mut self, reg: VReg, inst: Inst, from: Block) -> Result<Destination, &'static str> {
        if self
            .occurrences
            .users(self.function, reg)
            .any(|user| self.function.block_of(user) == from && !self.function.instr(user).is_phi())
        {
            return Err("its result is used in its own block");
        }
        let candidates = self.candidates_after(from, from == self.function.block_of(inst));
        let shortlist = self.shortlist(&candidates, reg);
        let mut fitting = shortlist.iter().map(|&block| (block, self.uses_from(reg, block, from)));
        let (block, uses) = fitting
            .find(|(_, uses)| matches!(uses, Uses::Dominated | Uses::OnEdge))
            .ok_or("no one block dominates all its uses")?;
        if self.is_profitable(reg, inst, from, block) {
            Ok(Destination { block, is_edge: uses == Uses::OnEdge })
        } else {
            Err("it would run just as often")
        }
    }

    /// The successors of `block`, and if asked the other blocks that it immediately dominates, coldest first.
    fn candidates_after(&mut self, block: Block, with_dominated: bool) -> Rc<Candidates> {
        let (function, flow) = (&*self.function, &self.flow);
        let sorted = || {
            let by_frequency = self.cx.settings.flag(&BY_FREQUENCY) && !function.attributes.optimises_for_size();
            let dominated =
                flow.dominators.children(block).filter(|&child| with_dominated && !function.has_edge(block, child));
            let mut blocks: Vec<Block> = function.successors(block).chain(dominated).collect();
            let heat = |&block: &Block| {
                if by_frequency { flow.frequency[block] as f32 } else { flow.cycles.depth(block) as f32 }
            };
            blocks.sort_by(|a, b| heat(a).total_cmp(&heat(b)));
            let mut positions = FxHashMap::default();
            if blocks.len() > FEW_CANDIDATES {
                positions.extend(blocks.iter().copied().zip(0..));
            }
            Rc::new(Candidates { blocks, positions })
        };
        self.candidates.entry(block).or_insert_with(sorted).clone()
    }

    /// Those of `candidates` that suit the first use of `reg`. At a switch of thousands of cases that leaves a few.
    fn shortlist<'b>(&self, candidates: &'b Candidates, reg: VReg) -> Cow<'b, [Block]> {
        let function = &*self.function;
        let dominators = &self.flow.dominators;
        let all = Cow::Borrowed(&candidates.blocks[..]);
        if candidates.positions.is_empty() {
            return all;
        }
        let Some(user) = self.occurrences.users(function, reg).next() else { return all };
        let home = function.block_of(user);
        let mut reader = home;
        if function.instr(user).is_phi() {
            let Some(&pred) = self.phi_inputs.sources(function, user, reg).first() else { return all };
            reader = pred;
        }
        let above = std::iter::successors(Some(reader), |&block| dominators.parent(block));
        let mut suitable: Vec<Block> = above.take(all.len()).collect();
        if suitable.len() == all.len() || !dominators.contains(reader) {
            return all;
        }
        suitable.push(home);
        suitable.retain(|block| candidates.positions.contains_key(block));
        suitable.sort_by_key(|block| candidates.positions[block]);
        Cow::Owned(suitable)
    }

    fn uses_from(&self, reg: VReg, candidate: Block, home: Block) -> Uses {
        let function = &*self.function;
        let (mut is_dominated, mut is_on_edge, mut is_used) = (true, true, false);
        for user in self.occurrences.users(function, reg) {
            let (instr, block) = (function.instr(user), function.block_of(user));
            is_used = true;
            if instr.is_phi() {
                for pred in self.phi_inputs.sources(function, user, reg) {
                    is_on_edge &= block == candidate && pred == home;
                    is_dominated &= self.flow.dominators.dominates(candidate, pred);
                }
            } else if block == home {
                return Uses::Local;
            } else {
                (is_on_edge, is_dominated) = (false, is_dominated && self.flow.dominators.dominates(candidate, block));
            }
            if !is_on_edge && !is_dominated {
                return Uses::Elsewhere;
            }
        }
        if is_used && is_on_edge { Uses::OnEdge } else { Uses::Dominated }
    }

    fn is_profitable(&mut self, reg: VReg, inst: Inst, from: Block, to: Block) -> bool {
        let is_used_there = |user: Inst| self.function.block_of(user) == to && !self.function.instr(user).is_phi();
        if from == to {
            return false;
        }
        !self.post_dominators.dominates(to, from)
            || self.flow.cycles.depth(from) > self.flow.cycles.depth(to)
            || !self.occurrences.users(self.function, reg).any(is_used_there)
            || self.flow.cycles.of(from).is_some() && self.shortens_ranges(inst, from, to)
    }

    /// Within a cycle, a move that runs no less often still pays if it lengthens no range past the register limit.
    fn shortens_ranges(&mut self, inst: Inst, from: Block, to: Block) -> bool {
        let cycle = self.flow.cycles.of(from);
        let operands: Vec<RegOperand> = self.function.instr(inst).regs().copied().collect();
        operands.into_iter().all(|operand| match operand.reg.virt() {
            None => !(operand.is_use() && self.pins(inst, operand)),
            Some(reg) if operand.is_def() => matches!(self.uses_from(reg, to, from), Uses::Dominated | Uses::OnEdge),
            Some(reg) => {
                let cycles = &self.flow.cycles;
                let is_live_throughout = self.def_of(reg).is_none_or(|def| {
                    let home = self.function.block_of(def);
                    let is_carried = self.function.instr(def).is_phi()
                        && cycles.is_header(home)
                        && cycle.is_some_and(|cycle| cycles.is_reducible(cycle));
                    cycles.of(home) != cycle || is_carried
                });
                is_live_throughout || !self.would_exceed_limit(to, self.function.class(reg), 1)
            }
        })
    }

    /// A load just after a branch marked `!make.implicit` is what a later pass folds the branch into.
    fn serves_null_check(&self, inst: Inst) -> bool {
        let &[pred] = self.function.predecessors(self.function.block_of(inst)) else { return false };
        let name = &self.function[self.function[pred].name];
        self.function.is(inst, Property::MayLoad) && self.cx.ir.is_some_and(|ir| ir.ends_in_null_check(name))
    }
}
