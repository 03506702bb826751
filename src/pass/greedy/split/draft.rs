//! A split plan, with the stage at which each of its pieces is to queue.

use super::uses::Uses;
use crate::context::counters;
use crate::context::decisions::{SplitKind, Step};
use crate::mir::{Block, Place, VReg};
use crate::pass::greedy::record;
use crate::pass::greedy::standing::Stage;
use crate::pass::greedy::state::State;
use crate::regalloc::split::{COMPLEMENT, Piece, SpillMode, SplitPlan};

counters! { "regalloc":
    REGION_SPLITS "NumGlobalSplits" "Number of split global live ranges",
    PLANNED_SPLITS "NumPlannedSplits" "Number of live ranges split by the plan",
    HINT_SPLITS "NumHintSplits" "Number of live ranges split around a hint",
    BLOCK_SPLITS "NumBlockSplits" "Number of live ranges split by block",
    LOCAL_SPLITS "NumLocalSplits" "Number of split local live ranges",
    INSTRUCTION_SPLITS "NumInstructionSplits" "Number of live ranges split around instructions",
}

#[derive(Clone, Copy)]
enum Prospect {
    At(Stage),
    /// It starts afresh if it is live in fewer blocks than its parent's `blocks`.
    IfSmaller {
        blocks: usize,
    },
}

pub struct Draft {
    plan: SplitPlan,
    prospects: Vec<Prospect>,
}

impl Draft {
    pub fn new(complement: Stage) -> Self {
        Draft { plan: SplitPlan::default(), prospects: vec![Prospect::At(complement)] }
    }

    pub fn add_piece(&mut self, stage: Stage) -> Piece {
        self.prospects.push(Prospect::At(stage));
        self.plan.add_piece()
    }

    pub fn add_region_piece(&mut self, parent_blocks: usize) -> Piece {
        self.prospects.push(Prospect::IfSmaller { blocks: parent_blocks });
        self.plan.reserve(parent_blocks);
        self.plan.add_piece()
    }

    pub fn enter(&mut self, block: Block, piece: Piece) {
        self.plan.enter(block, piece);
    }

    pub fn switch(&mut self, place: Place, piece: Piece) {
        self.plan.switch(place, piece);
    }

    /// `None` if it leaves everything to the complement.
    pub fn unless_empty(self) -> Option<Self> {
        (self.prospects.len() > 1).then_some(self)
    }

    /// Splits `parent`, and returns its siblings, which are then waiting.
    fn carry_out(self, state: &mut State, parent: VReg) -> Vec<VReg> {
        let is_headed_for_memory = matches!(self.prospects[COMPLEMENT], Prospect::At(Stage::Spill));
        let mode = if is_headed_for_memory { state.options.spill_mode } else { SpillMode::Partition };
        let generation = state.standing[parent].generation + 1;
        let mut siblings = Vec::new();
        for (sibling, piece) in self.plan.apply(state.editor, parent, mode) {
            state.standing[sibling].generation = generation;
            state.standing[sibling].stage = match self.prospects[piece] {
                Prospect::At(stage) => stage,
                Prospect::IfSmaller { blocks } if Uses::new(state, sibling).live_block_count(state) < blocks => {
                    Stage::Assign
                }
                Prospect::IfSmaller { .. } => Stage::SplitAgain,
            };
            siblings.push(sibling);
        }
        state.reweigh_rebuilt();
        state.waiting.extend(&siblings);
        siblings
    }
}

/// Carries out and records `draft`, if there is one.
pub fn carry_out(state: &mut State, reg: VReg, draft: Option<Draft>, kind: SplitKind) -> bool {
    let Some(draft) = draft else { return false };
    if kind != SplitKind::Plan {
        record::blocked(state, reg);
    }
    record::remedy(state, reg, |state| Step::Split { kind, pieces: draft.carry_out(state, reg) });
    state.count(match kind {
        SplitKind::Region | SplitKind::FirstUse => REGION_SPLITS,
        SplitKind::Plan => PLANNED_SPLITS,
        SplitKind::Hint => HINT_SPLITS,
        SplitKind::Block => BLOCK_SPLITS,
        SplitKind::Local => LOCAL_SPLITS,
        SplitKind::Instruction => INSTRUCTION_SPLITS,
    });
    true
}
