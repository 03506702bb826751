//! A split as data: for each block, the piece that holds the value on entry and the places where that changes. Any plan
//! whose blocks agree along their edges gives correct code, so a strategy only has to draw one up.

use super::editor::{Edit, Editor};
use super::remat::REMATS;
use super::spill::copies_of_live_parts;
use crate::analysis::{Point, Side};
use crate::context::counters;
use crate::machine::Opcode;
use crate::mir::{Block, Instr, Place, RegOperand, VReg};

counters! { "regalloc":
    COPIES "NumCopies" "Number of copies inserted for splitting",
}

/// The number, within a plan, of a sibling that it will make.
pub type Piece = usize;
/// The piece that holds the value wherever the plan names no other.
pub const COMPLEMENT: Piece = 0;

/// Which copies into the complement to make. One that is headed for memory needs fewer, since a value that has been
/// stored once stays stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpillMode {
    /// Keeps every copy.
    Partition,
    /// Drops those that another dominates, and merges the rest at their common dominator.
    Size,
    /// As `Size`, but merges only if that block runs no more often than the copies together.
    Speed,
}

pub struct SplitPlan {
    piece_count: usize,
    /// The piece on entry, for the blocks in which it is not the complement.
    entries: Vec<(Block, u32)>,
    switches: Vec<(Place, Piece)>,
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

/// What a plan comes to for one register.
struct Resolved {
    copies: Vec<Copy>,
    /// The piece of each of the parent's instructions.
    owners: Vec<Piece>,
}

impl Default for SplitPlan {
    fn default() -> Self {
        SplitPlan { piece_count: 1, entries: Vec::new(), switches: Vec::new() }
    }
}

impl SplitPlan {
    pub fn add_piece(&mut self) -> Piece {
        self.piece_count += 1;
        self.piece_count - 1
    }

    pub fn reserve(&mut self, blocks: usize) {
        self.entries.reserve(blocks);
    }

    /// At most once for each block.
    pub fn enter(&mut self, block: Block, piece: Piece) {
        self.entries.push((block, piece as u32));
    }

    /// A block's switches take effect in the order in which they are given.
    pub fn switch(&mut self, place: Place, piece: Piece) {
        self.switches.push((place, piece));
    }

    /// The entries are sorted by now.
    fn piece_on_entry(&self, block: Block) -> Piece {
        let found = self.entries.binary_search_by_key(&block, |&(known, _)| known);
        found.map_or(COMPLEMENT, |position| self.entries[position].1 as Piece)
    }

    /// The switches are sorted by now.
    fn piece_on_exit(&self, block: Block) -> Piece {
        match self.switches[..self.switches.partition_point(|(place, _)| place.block <= block)] {
            [.., (place, piece)] if place.block == block => piece,
            _ => self.piece_on_entry(block),
        }
    }

    /// Replaces `parent`, which is not assigned, by new siblings. Returns those that need a register, each with its
    /// piece; a piece may fall into several, or be left with nothing.
    pub fn apply(mut self, editor: &mut Editor, parent: VReg, mode: SpillMode) -> Vec<(VReg, Piece)> {
        self.entries.sort_by_key(|&(block, _)| block);
        debug_assert!(self.entries.is_sorted_by(|a, b| a.0 < b.0));
        self.switches.sort_by_key(|(place, _)| place.block);
        let regs = editor.edit(|edit| {
            let regs: Vec<VReg> = (0..self.piece_count).map(|_| edit.new_sibling(parent)).collect();
            let mut resolved = self.resolve(edit, parent);
            if mode != SpillMode::Partition {
                self.thin_out(edit, parent, mode, &mut resolved);
            }
            for (inst, owner) in edit.insts_of(parent).to_vec().into_iter().zip(resolved.owners) {
                edit.rename(inst, parent, regs[owner]);
            }
            for copy in resolved.copies {
                insert_copy(edit, parent, copy, regs[copy.to], regs[copy.from]);
            }
            regs
        });
        editor.delete_dead_defs(regs.iter().copied());
        let mut siblings = Vec::new();
        for (piece, reg) in regs.into_iter().enumerate() {
            for component in editor.separate_components(reg) {
                if editor.needs_register(component) {
                    editor.inflate_class(component);
                    siblings.push((component, piece));
                }
            }
        }
        siblings
    }

    fn resolve(&self, editor: &Editor, parent: VReg) -> Resolved {
        let blocks = editor.insts_of(parent).iter().map(|&inst| editor.function().block_of(inst));
        let mut resolved =
            Resolved { copies: Vec::new(), owners: blocks.map(|block| self.piece_on_entry(block)).collect() };
        for switches in self.switches.chunk_by(|(a, _), (b, _)| a.block == b.block) {
            self.resolve_block(editor, parent, switches, &mut resolved);
        }
        resolved
    }

    /// Drops the copies into the complement that another definition of the same value dominates, and lets one copy
    /// stand for several where `mode` prefers that.
    fn thin_out(&self, editor: &Editor, parent: VReg, mode: SpillMode, resolved: &mut Resolved) {
        let dominators = &editor.flow().dominators;
        let is_returning = |(_, copy): &(usize, Copy)| copy.to == COMPLEMENT && dominators.contains(copy.place.block);
        let (mut returning, mut kept): (Vec<_>, Vec<_>) = resolved.copies.drain(..).enumerate().partition(is_returning);
        returning.sort_by_key(|(_, copy)| (copy.value, dominators.rank(copy.place.block), copy.point));
        returning.dedup_by(|(_, later), (_, earlier)| {
            later.value == earlier.value && dominators.dominates(earlier.place.block, later.place.block)
        });
        for same_value in returning.chunk_by(|(_, a), (_, b)| a.value == b.value) {
            if self.defining_piece(editor, parent, same_value[0].1.value, &resolved.owners) == COMPLEMENT {
                continue;
            }
            match self.one_copy_for(editor, parent, mode, same_value) {
                Some(hoisted) => kept.push((usize::MAX, hoisted)),
                None => kept.extend(same_value),
            }
        }
        kept.sort_by_key(|&(order, _)| order);
        resolved.copies.extend(kept.into_iter().map(|(_, copy)| copy));
    }

    fn defining_piece(&self, editor: &Editor, parent: VReg, value: u32, owners: &[Piece]) -> Piece {
        let numbering = editor.numbering();
        let def = editor.range(parent).values[value as usize];
        match def.inst() {
            Some(_) => owners[editor.insts_of(parent).partition_point(|&inst| numbering.of(inst) < def.at.base())],
            None => self.piece_on_entry(numbering.block_at(def.at)),
        }
    }

    /// One copy in the nearest block that dominates all of `copies`, if `mode` prefers it.
    fn one_copy_for(&self, editor: &Editor, parent: VReg, mode: SpillMode, copies: &[(usize, Copy)]) -> Option<Copy> {
        let [(_, first), _, ..] = *copies else { return None };
        let flow = editor.flow();
        let mut block = first.place.block;
        let mut frequency = 0.0;
        for (_, copy) in copies {
            block = flow.dominators.meet(block, copy.place.block)?;
            frequency += flow.frequency[copy.place.block];
        }
        let from = self.piece_on_exit(block);
        if from == COMPLEMENT || mode == SpillMode::Speed && flow.frequency[block] > frequency {
            return None;
        }
        let place = editor.last_split_place(parent, block);
        let point = editor.numbering().at(editor.function(), place);
        (editor.range(parent).value_at(point) == Some(first.value)).then_some(Copy { place, point, from, ..first })
    }

    /// Moves each switch to where a copy may stand, and gives the instructions between switches to their pieces.
    fn resolve_block(&self, editor: &Editor, parent: VReg, switches: &[(Place, Piece)], resolved: &mut Resolved) {
        let block = switches[0].0.block;
        let function = editor.function();
        let numbering = editor.numbering();
        let insts = editor.insts_of(parent);
        let point_of = |place: Place| numbering.at(function, place);
        let position_of = |point: Point| insts.partition_point(|&inst| numbering.of(inst) < point);
        let latest = editor.last_split_place(parent, block);
        let mut earliest = editor.first_split_place(block);
        let mut current = self.piece_on_entry(block);
        let mut next = position_of(numbering.span(block).start);
        for &(asked, to) in switches {
            // A switch that came before an earlier one would read a piece that holds nothing yet.
            if point_of(asked) >= point_of(earliest) {
                earliest = asked;
            }
            // A copy cannot go past the latest place, but the reads there may stay with the piece before it.
            let owner_changes_at = point_of(earliest);
            let place = if owner_changes_at > point_of(latest) { latest } else { earliest };
            let point = point_of(place);
            let mut overshot = position_of(point).max(next)..position_of(owner_changes_at);
            let late_def = overshot.find(|&position| function.instr(insts[position]).writes(parent));
            let until = late_def.unwrap_or(position_of(owner_changes_at)).max(next);
            resolved.owners[next..until].fill(current);
            if current != to
                && let Some(value) = editor.range(parent).value_at(point)
            {
                resolved.copies.push(Copy { place, point, from: current, to, value });
            }
            current = to;
            next = until;
        }
        resolved.owners[next..position_of(numbering.span(block).end)].fill(current);
    }
}

/// Inserts `copy`, or rematerialises its value if that is as cheap.
fn insert_copy(edit: &mut Edit, parent: VReg, copy: Copy, to: VReg, from: VReg) {
    let is_cheap = |def: &&Instr| {
        matches!(def.opcode, Opcode::COPY | Opcode::IMPLICIT_DEF)
            || edit.backend().is_cheap(edit.function(), def.view())
    };
    let def = edit.original(parent).and_then(|original| original.remat_at(copy.point)).filter(is_cheap).cloned();
    // Standing before a real instruction keeps the order of copies the same with and without debug values.
    let place = Place { before: edit.function().code_from(copy.place), ..copy.place };
    if let Some(remat) = def.and_then(|def| edit.rematerialise(def.view(), RegOperand::write(to), copy.place)) {
        edit.insert(place, remat, Side::Next);
        return edit.count(REMATS);
    }
    edit.count(COPIES);
    if let Some(copies) = copies_of_live_parts(edit, parent, copy.point, to, from) {
        for part in copies {
            edit.insert(place, part, Side::Next);
        }
    } else {
        edit.insert(place, Instr::copy(RegOperand::write(to), RegOperand::read(from)), Side::Next);
    }
}
