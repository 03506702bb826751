//! The *cells* of registers and spill slots, and what each move does to them under its mask.

use super::Restater;
use super::windows::{Mask, Step, Windows, described_slot};
use crate::isa::amdgpu::forms::{LaneMove, Spill, SpillKind};
use crate::isa::amdgpu::info;
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::{Bank, WORD, around_half, word_index, words};
use crate::isa::amdgpu::{AmdGpu, masks};
use crate::machine::{Opcode, PReg, SubReg};
use crate::mir::{Function, Inst, Reg, RegFlags, RegOperand, Slot, VReg};
use crate::semantics::Objection;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Something with a value in each lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    Reg(Reg),
    /// The word at this offset.
    Slot(Slot, u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cell {
    Own,
    /// The lanes that were off on entry, as one value.
    Idle,
    Lane(u32),
}

pub struct Cells {
    /// The holders that something treats as more than their own cell.
    pub tracked: BTreeSet<Holder>,
    lanes: BTreeSet<u32>,
    /// The instructions that also write lanes which are off.
    strict: BTreeSet<Inst>,
    registers: FxHashMap<(Holder, Cell), VReg>,
    /// In the window in hand: the slots that hold a register's lanes as they were when it opened.
    backups: Vec<(Holder, Mask, Holder)>,
    /// And the holders of which some lanes have been overwritten since.
    disturbed: Vec<(Holder, Mask)>,
}

fn vector_words(function: &Function, reg: Reg) -> Vec<Holder> {
    let machine = function.machine;
    match reg.phys() {
        _ if Bank::of_reg(function, reg) == Bank::Scalar => Vec::new(),
        Some(reg) => words(machine, around_half(machine, reg).map_or(reg, |(whole, _)| whole))
            .into_iter()
            .map(|word| Holder::Reg(word.into()))
            .collect(),
        None => vec![Holder::Reg(reg)],
    }
}

impl Cells {
    pub fn tracked_registers(&self) -> impl Iterator<Item = PReg> {
        self.tracked.iter().filter_map(|&holder| if let Holder::Reg(reg) = holder { reg.phys() } else { None })
    }

    pub fn new(gpu: &AmdGpu, function: &Function, windows: &Windows) -> Self {
        let mut tracked = BTreeSet::new();
        let mut lanes = BTreeSet::new();
        let strict = BTreeSet::from_iter(masks::in_strict_mode(function));
        tracked.extend(
            info::registers(function, info::WHOLE_WAVE).into_iter().flat_map(|reg| vector_words(function, reg.into())),
        );
        for inst in function.all_insts() {
            let instr = function.instr(inst);
            if let Some(found) = LaneMove::of(instr) {
                tracked.insert(Holder::Reg(found.holder.reg));
                lanes.insert(found.lane);
            } else if let Some(spill) = Spill::of(gpu.machine, instr).filter(|spill| spill.kind != SpillKind::Vector) {
                tracked.extend(vector_words(function, spill.reg.reg).into_iter().chain([Holder::Slot(spill.slot, 0)]));
                lanes.extend(0..spill.bytes / WORD);
            } else if matches!(windows.step(inst), Some(Step::Under(_))) {
                tracked.extend(instr.regs().flat_map(|operand| vector_words(function, operand.reg)));
                tracked.extend(described_slot(function, instr).map(|(slot, offset)| Holder::Slot(slot, offset)));
            } else if strict.contains(&inst) {
                tracked.extend(instr.phys_defs().flat_map(|def| vector_words(function, def.into())));
            }
        }
        Cells { tracked, lanes, strict, registers: FxHashMap::default(), backups: Vec::new(), disturbed: Vec::new() }
    }
}

impl Restater<'_> {
    pub(super) fn cell(&mut self, holder: Holder, cell: Cell) -> RegOperand {
        match (holder, cell) {
            (Holder::Reg(reg), Cell::Own) => RegOperand::read(reg),
            _ => RegOperand::read(
                *self.cells.registers.entry((holder, cell)).or_insert_with(|| self.function.new_vreg(VGPR_32)),
            ),
        }
    }

    fn lane_cells(&self) -> Vec<Cell> {
        self.cells.lanes.iter().map(|&lane| Cell::Lane(lane)).collect()
    }

    fn spoil_cells(&mut self, holder: Holder, cells: impl IntoIterator<Item = Cell>) {
        for cell in cells {
            let register = self.cell(holder, cell);
            self.spoil(register);
        }
    }

    /// Any lane may be among those that are on.
    fn spoil_lanes_of(&mut self, holder: Holder) {
        if self.cells.tracked.contains(&holder) {
            self.spoil_cells(holder, self.lane_cells());
        }
    }

    /// Follows an ordinary instruction: what it writes, or as a call clobbers, holds no SGPRs any more.
    pub(super) fn spoil_lanes(&mut self, inst: Inst) {
        let original = self.original;
        let instr = self.original.instr(inst);
        if self.cells.tracked.is_empty() || instr.opcode == Opcode::KILL {
            return;
        }
        for holder in instr.defs().flat_map(|def| vector_words(original, def.reg)) {
            self.spoil_lanes_of(holder);
            if self.cells.strict.contains(&inst) {
                self.spoil_cells(holder, [Cell::Idle]);
            }
        }
        let is_lost = |reg: PReg| instr.masks().any(|mask| !original.mask(mask).preserves(reg));
        let registers = self.cells.tracked_registers();
        for reg in registers.filter(|&reg| is_lost(reg)).collect::<Vec<_>>() {
            let is_result = instr.phys_defs().any(|def| original.machine.overlap(def, reg));
            self.spoil_cells(
                Holder::Reg(reg.into()),
                self.lane_cells().into_iter().chain((!is_result).then_some(Cell::Own)),
            );
        }
    }

    /// Moves the lanes of `mask`.
    fn move_under(&mut self, to: Holder, from: Holder, mask: Mask) {
        let cells: Vec<Cell> = match mask {
            Mask::All => [Cell::Own, Cell::Idle].into_iter().chain(self.lane_cells()).collect(),
            Mask::Inverse => vec![Cell::Idle],
            Mask::Lanes(bits) => {
                self.cells.lanes.iter().filter(|&lane| bits >> lane & 1 != 0).map(|&lane| Cell::Lane(lane)).collect()
            }
        };
        for cell in cells {
            let to = self.cell(to, cell);
            let from = self.cell(from, cell);
            self.assign(to, from);
        }
        let Cells { backups, disturbed, .. } = &mut self.cells;
        backups.retain(|&(backup, ..)| backup != to);
        match mask {
            Mask::All => {}
            Mask::Inverse => self.spoil_lanes_of(to),
            Mask::Lanes(_) if backups.contains(&(from, mask, to)) => disturbed.retain(|&entry| entry != (to, mask)),
            Mask::Lanes(_) => {
                backups.extend(disturbed.iter().all(|&(holder, _)| holder != from).then_some((to, mask, from)));
                disturbed.push((to, mask));
            }
        }
    }

    pub(super) fn lane_move(&mut self, inst: Inst, LaneMove { scalar, holder, lane }: LaneMove) {
        let holder = Holder::Reg(holder.reg);
        let cell = self.cell(holder, Cell::Lane(lane));
        if scalar.is_def() {
            return self.assign(scalar, cell);
        }
        self.assign(cell, scalar);
        match self.windows.step(inst) {
            Some(Step::Under(mask @ Mask::Lanes(bits))) if bits >> lane & 1 != 0 => {
                self.cells.disturbed.push((holder, mask))
            }
            _ => self.spoil_cells(holder, [Cell::Own, Cell::Idle]),
        }
    }

    /// Each word of `reg`, which has `bytes` bytes.
    fn words_of(&self, reg: RegOperand, bytes: u32) -> Vec<RegOperand> {
        let machine = self.function.machine;
        let count = (bytes / WORD).max(1) as usize;
        let flags = reg.flags & if reg.is_def() { RegFlags::DEF } else { RegFlags::UNDEF };
        match reg.reg.phys() {
            Some(whole) => words(machine, whole).into_iter().map(|word| RegOperand::read(word).with(flags)).collect(),
            None => (0..count)
                .filter_map(|word| machine.compose(reg.sub, word_index(word, count)))
                .map(|sub| RegOperand::read(reg.reg).part(sub).with(flags))
                .collect(),
        }
    }

    pub(super) fn spill(&mut self, spill: Spill) {
        match spill.kind {
            SpillKind::Vector => self.transfer(spill, None),
            SpillKind::WholeWave => self.transfer(spill, Some(Mask::All)),
            SpillKind::Scalar => {
                for (lane, word) in (0..).zip(self.words_of(spill.reg, spill.bytes)) {
                    let cell = self.cell(Holder::Slot(spill.slot, 0), Cell::Lane(lane));
                    if word.is_def() { self.assign(word, cell) } else { self.assign(cell, word) }
                }
            }
        }
    }

    /// A vector spill or reload under `mask`, or under the mask that control flow has.
    pub(super) fn transfer(&mut self, spill: Spill, mask: Option<Mask>) {
        let half = if spill.bytes >= WORD {
            SubReg::WHOLE
        } else if spill.offset.is_multiple_of(WORD) {
            LO16
        } else {
            HI16
        };
        for (position, word) in (0..).zip(self.words_of(spill.reg, spill.bytes)) {
            let slot = Holder::Slot(spill.slot, (spill.offset / WORD + position) * WORD);
            let reg = Holder::Reg(word.reg);
            let own = self.cell(slot, Cell::Own).part(half);
            match (mask, word.is_def()) {
                (Some(mask), true) => self.move_under(reg, slot, mask),
                (Some(mask), false) => self.move_under(slot, reg, mask),
                (None, true) => {
                    self.assign(word, own);
                    for holder in vector_words(self.original, word.reg) {
                        self.spoil_lanes_of(holder);
                    }
                }
                (None, false) => {
                    self.assign(own, word);
                    self.spoil_lanes_of(slot);
                }
            }
        }
    }

    /// Restates the instructions that open, switch and close a window, and the copies in one. Returns whether `inst` is such.
    pub(super) fn window_step(&mut self, inst: Inst) -> Result<bool, Objection> {
        let original = self.original;
        let instr = self.original.instr(inst);
        match (self.windows.step(inst), instr.as_copy()) {
            (Some(Step::Open(keeper)), _) => {
                self.check_inversion(inst)?;
                self.assign(RegOperand::read(keeper), RegOperand::read(self.pair.gpu.chip.exec()));
                if original.instr(inst).writes(SCC) {
                    self.spoil(RegOperand::read(SCC));
                }
            }
            (Some(Step::Switch), _) => {}
            (Some(Step::Close), _) => {
                self.cells.backups.clear();
                let disturbed: BTreeSet<Holder> = self.cells.disturbed.drain(..).map(|(holder, _)| holder).collect();
                for holder in disturbed {
                    self.spoil_cells(holder, [Cell::Own, Cell::Idle]);
                }
            }
            (Some(Step::Under(mask)), Some((to, from))) => {
                self.move_under(Holder::Reg(to.reg), Holder::Reg(from.reg), mask)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The inverse of the mask is the idle lanes only where the mask is the caller's.
    fn check_inversion(&self, opening: Inst) -> Result<(), Objection> {
        let original = self.original;
        let block = self.original.block_of(opening);
        let sets_mask = |inst: Inst| masks::writes_exec(original.instr(inst)) && self.windows.step(inst).is_none();
        let is_at_entry = block == original.entry() && !original.preceding(original.before(opening)).any(sets_mask);
        let is_at_exit = original.is_return_block(block) && !original.following(opening).any(sets_mask);
        match original.instr(opening).opcode != self.pair.gpu.chip.xor_saving_exec() || is_at_entry || is_at_exit {
            true => Ok(()),
            false => Err(self.wrong("the mask is inverted where it is not the caller's")),
        }
    }
}
