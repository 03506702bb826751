//! The order of a function's instructions: a linked list a block, and the edits of it.

use super::Function;
use super::pool::Links;
use crate::machine::Property;
use crate::mir::{Block, Inst, Instr, InstrRef};
use std::iter::successors;

/// A position between instructions: before `before`, or at the end of `block`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub block: Block,
    pub before: Option<Inst>,
}

impl Function {
    /// One more than the highest instruction index, removed instructions included.
    pub fn inst_count(&self) -> usize {
        self.instrs.len()
    }

    pub fn reserve_insts(&mut self, count: usize) {
        self.instrs.reserve(count);
    }

    pub fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        successors(self.first(block), |&inst| self.next(inst))
    }

    pub fn insts_reversed(&self, block: Block) -> impl Iterator<Item = Inst> {
        successors(self.last(block), |&inst| self.previous(inst))
    }

    /// The instructions of `block` as a list, for loops that edit it.
    pub fn inst_list(&self, block: Block) -> Vec<Inst> {
        self.insts(block).collect()
    }

    /// In layout order. `flat_map` would do, but compiles to a call for each instruction.
    #[inline]
    pub fn all_insts(&self) -> impl Iterator<Item = Inst> {
        let mut blocks = self.blocks();
        let mut cursor = None;
        std::iter::from_fn(move || {
            loop {
                if let Some(inst) = cursor {
                    cursor = self.next(inst);
                    return Some(inst);
                }
                cursor = self.first(blocks.next()?);
            }
        })
    }

    pub fn all_inst_list(&self) -> Vec<Inst> {
        let mut list = Vec::with_capacity(self.inst_count());
        for inst in self.all_insts() {
            list.push(inst);
        }
        list
    }

    /// The rest of the block after `inst`.
    pub fn following(&self, inst: Inst) -> impl Iterator<Item = Inst> {
        successors(self.next(inst), |&inst| self.next(inst))
    }

    /// The instructions of the block before `place`, nearest first.
    pub fn preceding(&self, place: Place) -> impl Iterator<Item = Inst> {
        let nearest = place.before.map_or(self.last(place.block), |inst| self.previous(inst));
        successors(nearest, |&inst| self.previous(inst))
    }

    pub fn first(&self, block: Block) -> Option<Inst> {
        self.blocks[block].first.expand()
    }

    pub fn last(&self, block: Block) -> Option<Inst> {
        self.blocks[block].last.expand()
    }

    pub fn next(&self, inst: Inst) -> Option<Inst> {
        self.instrs.links(inst).next.expand()
    }

    pub fn previous(&self, inst: Inst) -> Option<Inst> {
        self.instrs.links(inst).previous.expand()
    }

    pub fn block_of(&self, inst: Inst) -> Block {
        self.instrs.links(inst).block.expect("the instruction is in a block")
    }

    pub fn is_removed(&self, inst: Inst) -> bool {
        self.instrs.links(inst).block.is_none()
    }

    pub fn phis(&self, block: Block) -> impl Iterator<Item = Inst> {
        self.insts(block).take_while(|&inst| self.instr(inst).is_phi())
    }

    pub fn before(&self, inst: Inst) -> Place {
        Place { block: self.block_of(inst), before: Some(inst) }
    }

    pub fn after(&self, inst: Inst) -> Place {
        Place { block: self.block_of(inst), before: self.next(inst) }
    }

    pub fn start_of(&self, block: Block) -> Place {
        Place { block, before: self.first(block) }
    }

    pub fn end_of(&self, block: Block) -> Place {
        Place { block, before: None }
    }

    /// The first instruction at or after `place` that is not a debug instruction.
    #[inline]
    pub fn code_from(&self, place: Place) -> Option<Inst> {
        let found = self.if_debug(place.before).map_or(place.before, |debug| self.next(self.debug_run(debug).1));
        debug_assert!(found.is_none_or(|inst| !self.instr(inst).is_debug()));
        found
    }

    /// The last instruction before `place` that is not a debug instruction.
    #[inline]
    pub fn code_before(&self, place: Place) -> Option<Inst> {
        let nearest = self.preceding(place).next();
        self.if_debug(nearest).map_or(nearest, |debug| self.previous(self.debug_run(debug).0))
    }

    pub fn before_terminators(&self, block: Block) -> Place {
        let mut place = self.end_of(block);
        while let Some(inst) = self.code_before(place)
            && self.is(inst, Property::Terminator)
        {
            place.before = Some(inst);
        }
        place
    }

    pub fn terminators(&self, block: Block) -> impl Iterator<Item = Inst> {
        successors(self.before_terminators(block).before, |&inst| self.code_from(self.after(inst)))
    }

    pub fn insert(&mut self, place: Place, instr: Instr) -> Inst {
        self.insert_copy(place, instr.view())
    }

    pub fn insert_copy(&mut self, place: Place, instr: InstrRef) -> Inst {
        let inst = self.instrs.push(self.machine, instr);
        self.link(inst, place);
        inst
    }

    pub fn insert_all(&mut self, place: Place, instrs: impl IntoIterator<Item = Instr>) {
        for instr in instrs {
            self.insert(place, instr);
        }
    }

    /// Takes `inst` out of its block. Its data stays readable.
    pub fn remove(&mut self, inst: Inst) {
        let block = self.block_of(inst);
        if self.may_have_debug_instrs() {
            self.leave_debug_runs(inst);
        }
        let Links { previous, next, .. } = std::mem::take(self.instrs.links_mut(inst));
        self.connect(block, previous.expand(), next.expand());
    }

    /// Puts `instr` where `old` is. It takes over the old one's location and call-site records, and
    /// debug references to the old one's first result, if it defines the same register.
    pub fn replace(&mut self, old: Inst, mut instr: Instr) -> Inst {
        let first_def =
            |instr: InstrRef| instr.operands.first()?.reg().filter(|operand| operand.is_def()).map(|def| def.reg);
        let result = first_def(instr.view());
        let has_same_result = result.is_some() && result == first_def(self.instr(old));
        instr.notes.debug_number = if has_same_result { self.instr(old).notes.debug_number } else { None };
        let new = self.insert(self.before(old), instr.located_as(self.instr(old).notes));
        self.remove(old);
        if self.is(old, Property::Call) {
            for (call, _) in self.call_sites.iter_mut().chain(&mut self.called_globals).filter(|(call, _)| *call == old)
            {
                *call = new;
            }
        }
        new
    }

    pub fn move_to(&mut self, inst: Inst, place: Place) {
        if place.before != Some(inst) {
            self.remove(inst);
            self.link(inst, place);
        }
    }

    #[inline]
    fn link(&mut self, inst: Inst, place: Place) {
        if self.may_have_debug_instrs() {
            self.join_debug_runs(inst, place);
        }
        let previous = self.preceding(place).next();
        self.instrs.links_mut(inst).block = place.block.into();
        self.connect(place.block, previous, Some(inst));
        self.connect(place.block, Some(inst), place.before);
    }

    /// Makes neighbours of the two. An absent one stands for that end of the block.
    #[inline(always)]
    fn connect(&mut self, block: Block, earlier: Option<Inst>, later: Option<Inst>) {
        match earlier {
            Some(earlier) => self.instrs.links_mut(earlier).next = later.into(),
            None => self.blocks[block].first = later.into(),
        }
        match later {
            Some(later) => self.instrs.links_mut(later).previous = earlier.into(),
            None => self.blocks[block].last = earlier.into(),
        }
    }

    #[inline]
    fn if_debug(&self, inst: Option<Inst>) -> Option<Inst> {
        inst.filter(|&inst| self.instr(inst).is_debug())
    }

    /// The first and last of the run that `debug` is in. It takes as long as the nearer of them is away.
    fn debug_run(&self, debug: Inst) -> (Inst, Inst) {
        let mut back = debug;
        let mut forth = debug;
        loop {
            match (self.if_debug(self.previous(back)), self.if_debug(self.next(forth))) {
                (None, _) => return (back, self.instrs.far_end(back)),
                (_, None) => return (self.instrs.far_end(forth), forth),
                (Some(previous), Some(next)) => (back, forth) = (previous, next),
            }
        }
    }

    /// Marks the runs as they will be once `inst` is at `place`.
    fn join_debug_runs(&mut self, inst: Inst, place: Place) {
        let previous = self.if_debug(self.preceding(place).next());
        match (previous, self.instr(inst).is_debug(), self.if_debug(place.before)) {
            (Some(previous), false, Some(next)) => {
                let (first, last) = self.debug_run(next);
                self.instrs.mark_debug_run(first, previous);
                self.instrs.mark_debug_run(next, last);
            }
            (Some(end), true, None) | (None, true, Some(end)) => {
                self.instrs.mark_debug_run(inst, self.instrs.far_end(end))
            }
            (None, true, None) => self.instrs.mark_debug_run(inst, inst),
            _ => {}
        }
    }

    /// Marks the runs as they will be once `inst` is gone.
    fn leave_debug_runs(&mut self, inst: Inst) {
        let is_debug = self.instr(inst).is_debug();
        match (self.if_debug(self.previous(inst)), is_debug, self.if_debug(self.next(inst))) {
            (Some(previous), false, Some(next)) => {
                self.instrs.mark_debug_run(self.instrs.far_end(previous), self.instrs.far_end(next))
            }
            (Some(end), true, None) | (None, true, Some(end)) => {
                self.instrs.mark_debug_run(end, self.instrs.far_end(inst))
            }
            _ => {}
        }
    }
}
