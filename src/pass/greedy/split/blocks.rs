//! Where, inside one block, a range changes from one piece to another.

use super::draft::Draft;
use super::interference::Taken;
use super::uses::{UseBlock, Uses};
use crate::analysis::Point;
use crate::machine::Opcode;
use crate::mir::{Block, Place};
use crate::pass::greedy::standing::Stage;
use crate::regalloc::Editor;
use crate::regalloc::split::{COMPLEMENT, Piece};

/// The piece that holds the value at one end of a block, and when its register is taken in the block.
#[derive(Clone, Copy)]
pub struct PieceAtEnd {
    pub piece: Piece,
    pub taken: Taken,
}

fn place_before(editor: &Editor, block: Block, point: Point) -> Place {
    let function = editor.function();
    let span = editor.numbering().span(block);
    let top = function.after_labels(block);
    match point.base() {
        point if point <= editor.numbering().at(function, top) => top,
        point if point >= span.end => function.end_of(block),
        point => editor.numbering().place_at(function, point),
    }
}

fn place_after(editor: &Editor, block: Block, point: Point) -> Place {
    let place = place_before(editor, block, point);
    let passed = editor.function().code_from(place).filter(|&inst| editor.numbering().of(inst) <= point);
    passed.map_or(place, |inst| editor.function().after(inst))
}

/// Whether a piece for this block alone would be easier to allocate than the range is.
fn is_worth_isolating(editor: &Editor, uses: &Uses, used: &UseBlock) -> bool {
    let is_constrained = editor.registers().is_constrained(editor.function().class(uses.reg));
    let is_copy = matches!(editor.function().instr(used.first).opcode, Opcode::COPY | Opcode::SUBREG_TO_REG);
    used.first != used.last || is_constrained && (used.is_live_in && used.is_live_out || !is_copy)
}

fn isolate(editor: &Editor, draft: &mut Draft, used: &UseBlock) {
    let piece = draft.add_piece(Stage::Assign);
    draft.switch(editor.function().before(used.first), piece);
    draft.switch(editor.function().after(used.last), COMPLEMENT);
}

/// Gives the uses in each block a piece of their own, and leaves the rest to be spilled.
pub fn isolate_blocks(editor: &Editor, uses: &Uses) -> Option<Draft> {
    let mut draft = Draft::new(Stage::Spill);
    for used in &uses.blocks {
        if is_worth_isolating(editor, uses, used) {
            isolate(editor, &mut draft, used);
        }
    }
    draft.unless_empty()
}

pub fn cut_through(editor: &Editor, uses: &Uses, draft: &mut Draft, block: Block, [entry, exit]: [PieceAtEnd; 2]) {
    if entry.piece == COMPLEMENT && exit.piece == COMPLEMENT {
        return;
    }
    draft.enter(block, entry.piece);
    let last_place = || editor.last_split_place(uses.reg, block);
    if entry.piece == COMPLEMENT {
        return draft.switch(last_place(), exit.piece);
    }
    if exit.piece == COMPLEMENT {
        return draft.switch(editor.function().after_labels(block), COMPLEMENT);
    }
    match (entry.taken, exit.taken) {
        // Between these points neither register is to be had.
        (Some((leave_by, _)), Some((_, enter_after))) if leave_by.base() <= enter_after.dead() => {
            draft.switch(place_before(editor, block, leave_by), COMPLEMENT);
            draft.switch(place_after(editor, block, enter_after), exit.piece);
        }
        _ if entry.piece == exit.piece => {}
        (Some((leave_by, _)), _) => draft.switch(place_before(editor, block, leave_by), exit.piece),
        (None, _) => draft.switch(last_place(), exit.piece),
    }
}

pub fn cut_used(editor: &Editor, uses: &Uses, draft: &mut Draft, used: &UseBlock, [entry, exit]: [PieceAtEnd; 2]) {
    match (entry.piece, exit.piece) {
        (COMPLEMENT, COMPLEMENT) if is_worth_isolating(editor, uses, used) => isolate(editor, draft, used),
        (COMPLEMENT, COMPLEMENT) => {}
        (_, COMPLEMENT) => leave_region(editor, draft, used, entry),
        (COMPLEMENT, _) => enter_region(editor, draft, used, exit),
        _ => cut_through(editor, uses, draft, used.block, [entry, exit]),
    }
}

/// Uses beyond the interference go to a local piece, which may find another register.
fn leave_region(editor: &Editor, draft: &mut Draft, used: &UseBlock, entry: PieceAtEnd) {
    let last = used.points[1];
    draft.enter(used.block, entry.piece);
    if let Some((from, _)) = entry.taken
        && (from < last || from == last && used.is_live_out)
    {
        let local = draft.add_piece(Stage::Assign);
        draft.switch(place_before(editor, used.block, from), local);
    }
    draft.switch(editor.function().after(used.last), COMPLEMENT);
}

/// Uses before the end of the interference go to a local piece.
fn enter_region(editor: &Editor, draft: &mut Draft, used: &UseBlock, exit: PieceAtEnd) {
    let needed_from = if used.is_live_in { used.points[0].base() } else { used.points[0] };
    let mut place = editor.function().before(used.first);
    if let Some((_, until)) = exit.taken
        && until > needed_from
    {
        let local = draft.add_piece(Stage::Assign);
        draft.switch(place, local);
        place = place_after(editor, used.block, until);
    }
    draft.switch(place, exit.piece);
}
