//! A split as data: for each block, the piece that holds the value on entry and the places where it
//! changes. Any plan whose blocks agree along their edges gives correct code.

use super::uses::Uses;
use crate::analysis::{Point, Side};
use crate::machine::Opcode;
use crate::mir::{Block, Instr, Place, RegOperand, VReg};
use crate::pass::greedy::options::SpillMode;
use crate::pass::greedy::state::{Stage, State};
use crate::pass::greedy::{REMATS, SPLIT_COPIES, edit, parts};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub type Piece = usize;
/// The piece that holds the value wherever the plan names no other.
pub const REMAINDER: Piece = 0;

#[derive(Default)]
struct BlockPlan {
    entry: Piece,
    switches: SmallVec<[(Place, Piece); 2]>,
}

pub struct Plan {
    /// Each piece's stage, and the number of blocks from which it counts as no smaller than its parent.
    pieces: Vec<(Stage, usize)>,
    blocks: FxHashMap<Block, BlockPlan>,
}

#[derive(Clone, Copy)]
struct Copy {
    place: Place,
    point: Point,
    from: Piece,
    to: Piece,
    /// The parent's value that it carries.
    value: u32,
}

impl Plan {
    pub fn new(remainder: Stage) -> Self {
        Plan { pieces: vec![(remainder, usize::MAX)], blocks: FxHashMap::default() }
    }

    pub fn add_piece(&mut self, stage: Stage) -> Piece {
        self.pieces.push((stage, usize::MAX));
        self.pieces.len() - 1
    }

    pub fn add_region_piece(&mut self, parent_blocks: usize) -> Piece {
        self.pieces.push((Stage::Assign, parent_blocks));
        self.pieces.len() - 1
    }

    pub fn has_pieces(&self) -> bool {
        self.pieces.len() > 1
    }

    pub fn enter(&mut self, block: Block, piece: Piece) {
        self.blocks.entry(block).or_default().entry = piece;
    }

    /// A block's switches take effect in the order in which they are given.
    pub fn switch(&mut self, place: Place, piece: Piece) {
        self.blocks.entry(place.block).or_default().switches.push((place, piece));
    }

    /// Edits the code, puts the pieces in the queue, and returns them.
    pub fn apply(self, state: &mut State, parent: VReg) -> Vec<VReg> {
        state.ranges[parent].generation += 1;
        let regs: Vec<VReg> = self.pieces.iter().map(|&(stage, _)| edit::new_piece(state, parent, stage)).collect();
        let (mut copies, owners) = self.resolve(state, parent);
        if self.pieces[REMAINDER].0 == Stage::Spill && state.options.spill_mode != SpillMode::Partition {
            copies = self.thin_out(state, parent, copies, &owners);
        }
        for (inst, owner) in std::mem::take(&mut state.occurrences[parent]).into_iter().zip(owners) {
            edit::rename(state, inst, parent, regs[owner]);
        }
        copies.into_iter().for_each(|copy| insert_copy(state, parent, copy, &regs));
        state.refresh(parent);
        edit::refresh_and_prune(state, regs.iter().copied());
        let mut pieces = Vec::new();
        for (reg, (_, parent_blocks)) in regs.into_iter().zip(self.pieces) {
            for piece in edit::separate(state, reg)
                .into_iter()
                .filter(|&piece| state.ranges[piece].needs_register())
                .collect::<Vec<_>>()
            {
                edit::inflate(state, piece);
                if parent_blocks != usize::MAX && Uses::new(state, piece).live_block_count() >= parent_blocks {
                    state.ranges[piece].stage = Stage::SplitAgain;
                }
                pieces.push(piece);
            }
        }
        state.waiting.extend(&pieces);
        pieces
    }

    /// The copies that the switches need, and the piece of each of the parent's instructions.
    fn resolve(&self, state: &State, parent: VReg) -> (Vec<Copy>, Vec<Piece>) {
        let (function, numbering) = (&*state.function, &state.numbering);
        let (whole, insts) = (&state.ranges[parent].interval.whole, &state.occurrences[parent]);
        let entry_of = |&inst: &_| self.blocks.get(&function.block_of(inst)).map_or(REMAINDER, |plan| plan.entry);
        let (mut copies, mut owners) = (Vec::new(), insts.iter().map(entry_of).collect::<Vec<_>>());
        let mut switching: Vec<_> = self.blocks.iter().filter(|(_, plan)| !plan.switches.is_empty()).collect();
        switching.sort_unstable_by_key(|&(&block, _)| block);
        for (&block, plan) in switching {
            let span = numbering.span(block);
            let position_of = |point: Point| insts.partition_point(|&inst| numbering.of(inst) < point);
            let last_place = state.last_split_place(whole, block);
            let (mut current, mut next, end) = (plan.entry, position_of(span.start), position_of(span.end));
            let mut earliest = state.first_split_place(block);
            for &(place, to) in &plan.switches {
                // A switch that came before an earlier one would read a piece that holds nothing yet.
                let place =
                    if numbering.at(function, place) < numbering.at(function, earliest) { earliest } else { place };
                earliest = place;
                // A copy cannot go past the last place, but the reads there may stay with the piece before it.
                let wanted = numbering.at(function, place);
                let place = if wanted > numbering.at(function, last_place) { last_place } else { place };
                let point = numbering.at(function, place);
                let late_def = (position_of(point).max(next)..position_of(wanted))
                    .find(|&position| function.instr(insts[position]).writes(parent));
                let until = late_def.unwrap_or(position_of(wanted)).max(next);
                owners[next..until].fill(current);
                if let Some(value) = whole.value_at(point).filter(|_| current != to) {
                    copies.push(Copy { place, point, from: current, to, value });
                }
                (current, next) = (to, until);
            }
            owners[next..end].fill(current);
        }
        (copies, owners)
    }

    /// The remainder is headed for memory, where a value that has been stored once stays: so it needs
    /// no copy that another definition of the same value dominates, and one copy can stand for several.
    fn thin_out(&self, state: &State, parent: VReg, copies: Vec<Copy>, owners: &[Piece]) -> Vec<Copy> {
        let (dominators, whole) = (&state.flow.dominators, &state.ranges[parent].interval.whole);
        let (mut returning, mut kept): (Vec<_>, Vec<_>) = copies
            .into_iter()
            .enumerate()
            .partition(|(_, copy)| copy.to == REMAINDER && dominators.contains(copy.place.block));
        returning.sort_by_key(|(_, copy)| (copy.value, dominators.rank(copy.place.block), copy.point));
        returning.dedup_by(|(_, later), (_, earlier)| {
            later.value == earlier.value && dominators.dominates(earlier.place.block, later.place.block)
        });
        for same_value in returning.chunk_by(|(_, a), (_, b)| a.value == b.value) {
            let def = whole.values[same_value[0].1.value as usize];
            let first_owner = match def.inst() {
                Some(_) => {
                    owners[state.occurrences[parent].partition_point(|&inst| state.numbering.of(inst) < def.at.base())]
                }
                None => self.blocks.get(&state.numbering.block_at(def.at)).map_or(REMAINDER, |plan| plan.entry),
            };
            match self.one_copy_for(state, parent, same_value) {
                _ if first_owner == REMAINDER => {}
                Some(hoisted) => kept.push((usize::MAX, hoisted)),
                None => kept.extend(same_value),
            }
        }
        kept.sort_by_key(|&(order, _)| order);
        kept.into_iter().map(|(_, copy)| copy).collect()
    }

    /// One copy in the nearest block that dominates all of `copies`, if the spill mode prefers it.
    fn one_copy_for(&self, state: &State, parent: VReg, copies: &[(usize, Copy)]) -> Option<Copy> {
        let (frequency, whole) = (&state.flow.frequency, &state.ranges[parent].interval.whole);
        let blocks = || copies.iter().map(|(_, copy)| copy.place.block);
        let block = blocks()
            .try_fold(copies[0].1.place.block, |above, block| state.flow.dominators.meet(above, block))
            .filter(|_| copies.len() > 1)?;
        let from = self
            .blocks
            .get(&block)
            .map(|plan| plan.switches.last().map_or(plan.entry, |&(_, piece)| piece))
            .filter(|&piece| piece != REMAINDER)?;
        let place = state.last_split_place(whole, block);
        let point = state.numbering.at(state.function, place);
        let is_better = state.options.spill_mode == SpillMode::Size
            || frequency[block] <= blocks().map(|block| frequency[block]).sum();
        (is_better && whole.value_at(point) == Some(copies[0].1.value)).then_some(Copy {
            place,
            point,
            from,
            ..copies[0].1
        })
    }
}

/// Inserts `copy`, or recomputes its value if that is as cheap.
fn insert_copy(state: &mut State, parent: VReg, copy: Copy, regs: &[VReg]) {
    let (to, from) = (RegOperand::write(regs[copy.to]), RegOperand::read(regs[copy.from]));
    let is_cheap = |recipe: &&Instr| {
        matches!(recipe.opcode, Opcode::COPY | Opcode::IMPLICIT_DEF)
            || state.cx.backend.is_cheap(state.function, recipe.view())
    };
    let recipe = edit::recipe_at(state, regs[copy.to], copy.point).filter(is_cheap).cloned();
    let repeat = recipe.and_then(|recipe| edit::repeat(state, recipe.view(), to, copy.place));
    state.cx.count(if repeat.is_some() { REMATS } else { SPLIT_COPIES });
    // Anchoring on a real instruction keeps the order of copies the same with and without debug values.
    let place = Place { before: state.function.code_from(copy.place), ..copy.place };
    match repeat.is_none().then(|| parts::copies(state, parent, copy.point, [regs[copy.to], regs[copy.from]])).flatten()
    {
        Some(copies) => copies.into_iter().for_each(|copy| _ = edit::insert(state, place, copy, Side::Next)),
        None => _ = edit::insert(state, place, repeat.unwrap_or_else(|| Instr::copy(to, from)), Side::Next),
    }
}
