//! Expands the spill pseudo-instructions into accesses to the stack.

use super::site::{Address, Site, killed};
use crate::isa::amdgpu::forms::{LaneMove, Spill, SpillKind};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::{Bank, WORD, run_of, words};
use crate::isa::common::def;
use crate::machine::PReg;
use crate::mir::{Inst, Instr, Problem, RegFlags, RegOperand};
use std::ops::Range;

/// One scratch instruction moves this many words at most.
const WIDEST_ACCESS: usize = 4;

impl Site<'_> {
    pub fn expand(&mut self, spill: Spill) -> Result<(), Problem> {
        if !spill.reg.is_def() && !spill.reg.reads() {
            return Ok(());
        }
        let Some(whole) = spill.reg.reg.phys() else { return Ok(()) };
        self.taken.add(self.machine, whole);
        self.scoped(|site| match spill.kind {
            SpillKind::Scalar => site.move_scalars(spill, whole),
            SpillKind::Vector => site.move_vectors(spill, whole),
            SpillKind::WholeWave if spill.bytes > WORD => {
                Err(site.problem("a spill of a block of registers is not supported"))
            }
            SpillKind::WholeWave => {
                let keeper = site.take_exec_keeper()?;
                let chip = &site.plan.gpu.chip;
                site.emit(chip.move_mask(), [def(keeper), chip.exec().into()]);
                site.emit(chip.move_mask(), [def(chip.exec()), (-1).into()]);
                site.is_whole_wave = true;
                site.move_vectors(spill, whole)?;
                site.emit(chip.move_mask(), [def(chip.exec()), killed(keeper)]);
                Ok(())
            }
        })
    }

    fn take_exec_keeper(&mut self) -> Result<PReg, Problem> {
        self.take_scalar(self.plan.gpu.chip.mask_class(), "keep exec in")
            .or_else(|problem| self.plan.saves.exec_keeper.ok_or(problem))
    }

    /// The runs of words that move together. A word that waits in a register moves alone.
    fn runs(&self, spill: Spill, whole: PReg) -> Vec<Range<usize>> {
        let is_parked = |word: usize| {
            self.plan.accumulator_slots.register_for(spill.slot, spill.offset + word as u32 * WORD).is_some()
        };
        let needs_helper = self.plan.accumulator_helper.is_some() && Bank::of(self.machine, whole) == Bank::Accumulator;
        let widest = if self.plan.gpu.chip.has_flat_scratch && !needs_helper { WIDEST_ACCESS } else { 1 };
        let mut runs: Vec<Range<usize>> = Vec::new();
        for word in 0..words(self.machine, whole).len() {
            match runs.last_mut().filter(|run| run.len() < widest && !is_parked(word)) {
                Some(run) => run.end += 1,
                None => runs.push(word..word + 1),
            }
        }
        runs
    }

    fn move_vectors(&mut self, spill: Spill, whole: PReg) -> Result<(), Problem> {
        let runs = self.runs(spill, whole);
        let mut reached = None;
        for (position, run) in runs.iter().enumerate() {
            let part = run_of(self.machine, whole, run.clone())
                .ok_or_else(|| self.problem("this register has no such part"))?;
            let operand = RegOperand::read(part).with(spill.reg.flags & (RegFlags::DEF | RegFlags::KILL));
            let skipped = run.start as u32 * WORD;
            let bytes = spill.bytes.min(run.len() as u32 * WORD);
            let at = (spill.slot, spill.offset + skipped);
            let holder = self.plan.accumulator_slots.register_for(at.0, at.1);
            let emitted = match holder {
                Some(holder) if operand.is_def() => [self.move_register(part, RegOperand::read(holder)); 2],
                Some(holder) => [self.move_register(holder, operand); 2],
                None => {
                    let start =
                        reached.map_or_else(|| self.reach_slot((spill.slot, spill.offset), spill.bytes, true), Ok)?;
                    reached = Some(start);
                    self.move_to_memory(
                        operand,
                        bytes,
                        Address { offset: start.offset + i64::from(skipped), ..start },
                        at,
                    )?
                }
            };
            if runs.len() > 1 {
                self.name_whole(emitted, spill.reg, [position == 0, position + 1 == runs.len()], holder.is_some());
            }
        }
        Ok(())
    }

    /// Tells liveness about the tuple at the first and last of its runs; its other words may be undefined.
    /// `own` names the run, and `last` ends its move.
    fn name_whole(
        &mut self,
        [own, last]: [Inst; 2],
        whole: RegOperand,
        [is_first, is_last]: [bool; 2],
        is_parked: bool,
    ) {
        let read = RegOperand::read(whole.reg).with(RegFlags::IMPLICIT);
        let mut add = |inst: Inst, operand: RegOperand| self.function.push_operand(inst, operand);
        if is_first {
            add(own, read.with(RegFlags::DEF));
        }
        if whole.is_use() && (is_first || is_last) || is_parked && is_last {
            if own != last {
                add(own, read);
            }
            add(last, if is_last { read.with(whole.flags & RegFlags::KILL) } else { read });
        }
    }

    fn move_register(&mut self, to: PReg, from: RegOperand) -> Inst {
        match (Bank::of(self.machine, to), Bank::of_reg(self.function, from.reg)) {
            (Bank::Accumulator, Bank::Vector) => self.emit(V_ACCVGPR_WRITE_B32_e64, [def(to), from.into()]),
            (Bank::Vector, Bank::Accumulator) => self.emit(V_ACCVGPR_READ_B32_e64, [def(to), from.into()]),
            _ => self.push(Instr::copy(RegOperand::write(to), from).with_implicit(RegOperand::read(EXEC))),
        }
    }

    /// Returns the instruction that names `reg`, and the last one.
    fn move_to_memory(
        &mut self,
        reg: RegOperand,
        bytes: u32,
        address: Address,
        at: (crate::mir::Slot, u32),
    ) -> Result<[Inst; 2], Problem> {
        let accumulator = reg.reg.phys().filter(|&reg| Bank::of(self.machine, reg) == Bank::Accumulator);
        let Some((accumulator, helper)) = accumulator.zip(self.plan.accumulator_helper) else {
            return Ok([self.push(self.transfer(reg, bytes, address, at)?); 2]);
        };
        let spent = RegOperand::read(helper).with(RegFlags::KILL);
        if self.is_whole_wave {
            Err(self.problem("this chip cannot spill an accumulator while all lanes are on"))
        } else if reg.is_def() {
            self.push(self.transfer(RegOperand::write(helper), bytes, address, at)?);
            Ok([self.move_register(accumulator, spent); 2])
        } else {
            Ok([self.move_register(helper, reg), self.push(self.transfer(spent, bytes, address, at)?)])
        }
    }

    /// SGPRs pass through the first lanes of a VGPR, under a mask of just those lanes. They may be off, and
    /// so hold something that liveness knows nothing of, so they are saved even if the VGPR is free.
    fn move_scalars(&mut self, spill: Spill, whole: PReg) -> Result<(), Problem> {
        let chip = &self.plan.gpu.chip;
        let scalars = words(self.machine, whole);
        let keeper = self.take_exec_keeper()?;
        let free = self.take_free(VGPR_32);
        let carrier =
            free.or_else(|| self.victim()).ok_or_else(|| self.problem("no VGPR can carry this SGPR to memory"))?;
        let emergency = *self.plan.emergency_slots.first().ok_or_else(|| self.problem("the spill slot has no size"))?;
        let read = RegOperand::read(carrier);
        let mask = if scalars.len() < 32 { (1 << scalars.len()) - 1 } else { -1 };
        let spent = read.with(RegFlags::KILL);
        let loaded = RegOperand::write(carrier);
        let bracket = |instr: Instr, operand| if free.is_some() { instr.with_implicit(operand) } else { instr };
        self.emit(chip.move_mask(), [def(keeper), chip.exec().into()]);
        self.push(bracket(self.build(chip.move_mask(), [def(chip.exec()), mask.into()]), loaded));
        self.move_word(if free.is_some() { spent } else { read }, emergency, false)?;
        if spill.reg.is_def() {
            self.move_word(loaded, spill.slot, false)?;
        }
        for (lane, &word) in (0..).zip(&scalars) {
            let instr = self.lane_move(spill.reg, (word, lane), scalars.len() as u32, read);
            self.push(instr);
        }
        if spill.reg.is_use() {
            self.move_word(spent, spill.slot, false)?;
        }
        self.move_word(loaded, emergency, false)?;
        self.push(bracket(self.build(chip.move_mask(), [def(chip.exec()), killed(keeper)]), spent));
        Ok(())
    }

    /// Moves `word`, one of the `count` of `whole`, to or from a lane of `carrier`.
    fn lane_move(&self, whole: RegOperand, (word, lane): (PReg, u32), count: u32, carrier: RegOperand) -> Instr {
        let is_first = lane == 0;
        let is_last = lane + 1 == count;
        let tuple = RegOperand::read(whole.reg);
        let flag_if = |condition: bool, flags: RegFlags| if condition { flags } else { RegFlags::empty() };
        let (scalar, holder, named) = if whole.is_def() {
            (
                RegOperand::write(word),
                carrier.with(flag_if(is_last, RegFlags::KILL)),
                is_first.then_some(tuple.with(RegFlags::DEF)),
            )
        } else {
            let kill = flag_if(is_last, whole.flags & RegFlags::KILL);
            (
                RegOperand::read(word).with(flag_if(count == 1, kill)),
                carrier.with(flag_if(is_first, RegFlags::UNDEF)),
                Some(tuple.with(kill)),
            )
        };
        let instr = LaneMove { scalar, holder, lane }.build(self.machine);
        match named {
            Some(whole) if count > 1 => instr.with_implicit(whole),
            _ => instr,
        }
    }
}
