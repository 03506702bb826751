//! What the allocator's steps share: the editor, each register's standing, and what is waiting for the queue.
//!
//! A step that edits the code calls [`State::reweigh_rebuilt`] before it reads a weight again.

use super::hints;
use super::options::Options;
use super::policy::{Rank, custom};
use super::saves::Saves;
use super::standing::{Stage, Standing};
use super::weights;
use crate::analysis::side_table;
use crate::context::Counter;
use crate::machine::PReg;
use crate::mir::VReg;
use crate::regalloc::{Editor, Freedom};
use cranelift_entity::SecondaryMap;
use std::ops::Deref;

/// How a register's turn ends.
pub enum Outcome {
    Register(PReg),
    /// The register, or what became of it, is waiting again or is in memory.
    Deferred,
}

/// It reads as its editor.
pub struct State<'e, 'a, 'c> {
    pub editor: &'e mut Editor<'a, 'c>,
    pub options: Options,
    pub standing: SecondaryMap<VReg, Standing>,
    pub saves: Saves,
    /// Registers to be put in the queue.
    pub waiting: Vec<VReg>,
    pub missed_hints: Vec<VReg>,
    pub last_cascade: u32,
}

impl<'a, 'c> Deref for State<'_, 'a, 'c> {
    type Target = Editor<'a, 'c>;

    #[inline]
    fn deref(&self) -> &Editor<'a, 'c> {
        self.editor
    }
}

impl<'e, 'a, 'c> State<'e, 'a, 'c> {
    pub fn new(editor: &'e mut Editor<'a, 'c>, options: Options) -> Self {
        let initial = editor.take_initial();
        let mut state = State {
            standing: side_table(editor.function().vregs.len() * 5 / 4),
            saves: Saves::new(editor, initial.iter().map(|&(reg, _)| reg)),
            waiting: Vec::with_capacity(initial.len()),
            missed_hints: Vec::new(),
            last_cascade: 0,
            options,
            editor,
        };
        for (reg, freedom) in initial {
            state.standing[reg].stage = match freedom {
                Freedom::Any => Stage::Assign,
                Freedom::NoSplitting => Stage::Spill,
                Freedom::NoSplittingOrSpilling => Stage::Final,
            };
            state.weigh(reg);
            state.waiting.push(reg);
        }
        state
    }

    pub fn count(&mut self, counter: &'static Counter) {
        self.editor.cx.count(counter);
    }

    /// Weighs the registers again whose intervals have changed.
    pub fn reweigh_rebuilt(&mut self) {
        while let Some(reg) = self.editor.next_rebuilt() {
            self.weigh(reg);
            if let Some(assigned) = self.assigned(reg) {
                self.note_assignment(reg, assigned);
            }
        }
    }

    fn weigh(&mut self, reg: VReg) {
        let hint = hints::collect(self, reg).first().copied();
        let is_final = self.standing[reg].stage == Stage::Final;
        let weight = if is_final { f32::INFINITY } else { weights::weigh(self, reg, hint.is_some()) };
        self.standing[reg].hint = hint;
        self.standing[reg].weight = weight;
        if let Some(spill_weight) = &self.cx.policies.spill_weight
            && weight.is_finite()
        {
            self.standing[reg].weight = custom::weigh(spill_weight, self, reg, &self.standing[reg]);
        }
    }

    pub fn assign(&mut self, reg: VReg, to: PReg) {
        self.editor.assign(reg, to);
        self.note_assignment(reg, to);
    }

    fn note_assignment(&mut self, reg: VReg, to: PReg) {
        self.standing[reg].is_stuck = false;
        self.saves.note(self.editor, reg, to);
    }

    pub fn unassign(&mut self, reg: VReg) -> Option<PReg> {
        self.editor.unassign(reg)
    }

    /// The physical register that would satisfy the best hint of `reg`, as things stand.
    pub fn preferred(&self, reg: VReg) -> Option<PReg> {
        self.standing[reg].hint?.resolve(self, reg)
    }

    pub fn rank(&self, reg: VReg) -> Rank {
        match &self.cx.policies.priority {
            Some(priority) => custom::rank(priority, self, reg, &self.standing[reg]),
            None => self.options.priority.rank(self, reg, &self.standing[reg], self.options.queue_order),
        }
    }

    /// The share of a save and restore that a register of this `frequency` would add by using `candidate`.
    pub fn save_price(&self, candidate: PReg, frequency: f64) -> f64 {
        self.saves.price(self, candidate, frequency)
    }
}
