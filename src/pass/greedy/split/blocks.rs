//! Where, inside one block, a range changes from one piece to another.

use super::interference::Taken;
use super::plan::{Piece, Plan, REMAINDER};
use super::uses::{UseBlock, Uses};
use crate::analysis::Point;
use crate::machine::Opcode;
use crate::mir::{Block, Place};
use crate::pass::greedy::state::{Stage, State};

/// The piece that holds the value at one end of a block, and when its register is taken in the block.
#[derive(Clone, Copy)]
pub struct Border {
    pub piece: Piece,
    pub taken: Taken,
}

fn place_before(state: &State, block: Block, point: Point) -> Place {
    let (function, span) = (&*state.function, state.numbering.span(block));
    let top = function.after_labels(block);
    match point.base() {
        point if point <= state.numbering.at(function, top) => top,
        point if point >= span.end => function.end_of(block),
        point => state.numbering.place_at(function, point),
    }
}

fn place_after(state: &State, block: Block, point: Point) -> Place {
    let place = place_before(state, block, point);
    let passed = state.function.code_from(place).filter(|&inst| state.numbering.of(inst) <= point);
    passed.map_or(place, |inst| state.function.after(inst))
}

/// Whether a piece for this block alone would be easier to allocate than the range is.
fn is_worth_isolating(state: &State, uses: &Uses, used: &UseBlock) -> bool {
    let is_constrained = state.registers.is_constrained(state.function.class(uses.reg));
    let is_copy = matches!(state.function.instr(used.first).opcode, Opcode::COPY | Opcode::SUBREG_TO_REG);
    used.first != used.last || is_constrained && (used.is_live_in && used.is_live_out || !is_copy)
}

fn isolate(state: &State, plan: &mut Plan, used: &UseBlock) {
    let piece = plan.add_piece(Stage::Assign);
    plan.switch(state.function.before(used.first), piece);
    plan.switch(state.function.after(used.last), REMAINDER);
}

/// Gives the uses in each block a piece of their own, and leaves the rest to be spilled.
pub fn isolate_blocks(state: &State, uses: &Uses) -> Option<Plan> {
    let mut plan = Plan::new(Stage::Spill);
    uses.blocks
        .iter()
        .filter(|used| is_worth_isolating(state, uses, used))
        .for_each(|used| isolate(state, &mut plan, used));
    plan.has_pieces().then_some(plan)
}

pub fn cut_through(state: &State, uses: &Uses, plan: &mut Plan, block: Block, [entry, exit]: [Border; 2]) {
    if entry.piece == REMAINDER && exit.piece == REMAINDER {
        return;
    }
    plan.enter(block, entry.piece);
    let last_place = || state.last_split_place(&state.ranges[uses.reg].interval.whole, block);
    let (leave_by, enter_after) = (entry.taken.map(|(from, _)| from), exit.taken.map(|(_, until)| until));
    let is_clear_between =
        leave_by.zip(enter_after).is_none_or(|(leave_by, enter_after)| enter_after.dead() < leave_by.base());
    if entry.piece == REMAINDER {
        plan.switch(last_place(), exit.piece);
    } else if exit.piece == REMAINDER {
        plan.switch(state.function.after_labels(block), REMAINDER);
    } else if let Some((leave_by, enter_after)) = leave_by.zip(enter_after).filter(|_| !is_clear_between) {
        plan.switch(place_before(state, block, leave_by), REMAINDER);
        plan.switch(place_after(state, block, enter_after), exit.piece);
    } else if entry.piece != exit.piece {
        plan.switch(leave_by.map_or_else(last_place, |leave_by| place_before(state, block, leave_by)), exit.piece);
    }
}

pub fn cut_used(state: &State, uses: &Uses, plan: &mut Plan, used: &UseBlock, [entry, exit]: [Border; 2]) {
    let (function, block) = (&*state.function, used.block);
    let [first, last] = used.points;
    match (entry.piece, exit.piece) {
        (REMAINDER, REMAINDER) if is_worth_isolating(state, uses, used) => isolate(state, plan, used),
        (REMAINDER, REMAINDER) => {}
        (_, REMAINDER) => {
            plan.enter(block, entry.piece);
            // Uses beyond the interference go to a local piece, which may find another register.
            if let Some((from, _)) = entry.taken.filter(|&(from, _)| from < last || from == last && used.is_live_out) {
                let local = plan.add_piece(Stage::Assign);
                plan.switch(place_before(state, block, from), local);
            }
            plan.switch(function.after(used.last), REMAINDER);
        }
        (REMAINDER, _) => {
            match exit.taken.filter(|&(_, until)| until > if used.is_live_in { first.base() } else { first }) {
                Some((_, until)) => {
                    let local = plan.add_piece(Stage::Assign);
                    plan.switch(function.before(used.first), local);
                    plan.switch(place_after(state, block, until), exit.piece);
                }
                None => plan.switch(function.before(used.first), exit.piece),
            }
        }
        _ => cut_through(state, uses, plan, block, [entry, exit]),
    }
}
