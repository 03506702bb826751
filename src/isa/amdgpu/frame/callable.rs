//! The prologue and epilogues of a function that is called, or that a chain jumps to.

use super::saves::Keep;
use super::site::{Site, killed};
use super::{Plan, body, makes_calls};
use crate::analysis::{live_in_units, step_back};
use crate::isa::amdgpu::info::{self, Role};
use crate::isa::amdgpu::names::*;
use crate::isa::common::def;
use crate::machine::{PReg, UnitSet};
use crate::mir::{Block, Function, InstFlags, Problem, RegFlags, RegOperand, Slot};

pub fn emit(function: &mut Function, plan: &Plan) -> Result<(), Problem> {
    let entry = function.entry();
    let mut arriving = live_before(function, function.entry(), None);
    arriving.union_with(&live_in_units(function, entry));
    for block in function.blocks().filter(|&block| function.is_return_block(block)).collect::<Vec<_>>() {
        let place = function.before_terminators(block);
        let live = live_before(function, block, place.before);
        Site::new(function, plan, place, live).epilogue()?;
    }
    Site::at_entry(function, plan, arriving).prologue()?;
    let reserved = info::registers(function, info::WHOLE_WAVE);
    let unreserved = plan.saves.idle.iter().chain(&plan.saves.whole).filter(|(reg, _)| !reserved.contains(reg));
    for &(reg, _) in plan.saves.active.iter().chain(unreserved) {
        function[entry].add_live_in(reg);
        function[entry].live_ins.sort_unstable();
    }
    Ok(())
}

/// What is live before `first`, or at the start of the block.
fn live_before(function: &Function, block: Block, first: Option<crate::mir::Inst>) -> UnitSet {
    let mut live = body::live_out(function, block);
    for inst in function.insts_reversed(block) {
        step_back(function, function.instr(inst), &mut live);
        if Some(inst) == first {
            break;
        }
    }
    live
}

type Kept = (PReg, Keep);

impl Site<'_> {
    fn flagged(&mut self, flags: InstFlags, work: impl FnOnce(&mut Self)) {
        self.flags = flags;
        work(self);
        self.flags = InstFlags::empty();
    }

    fn scaled(&self, bytes: u64) -> i64 {
        bytes as i64 * self.plan.gpu.chip.stack_scale()
    }

    /// The SGPRs to keep: FP, with where it is kept, and the others.
    fn kept_scalars(&self) -> (Option<Kept>, Vec<Kept>) {
        let mut others = self.plan.saves.scalars.clone();
        (self.plan.shape.has_frame_pointer.then(|| others.remove(0)), others)
    }

    fn check_scc(&self) -> Result<(), Problem> {
        let is_needed =
            self.plan.shape.has_frame_pointer || !self.plan.saves.idle.is_empty() || !self.plan.saves.whole.is_empty();
        if is_needed && self.is_scc_live() {
            Err(self.problem("SCC is live where the frame is set up or taken down"))
        } else {
            Ok(())
        }
    }

    /// Where the caller's FP is while the frame is reached through the function's own.
    fn stand_in(&mut self, keep: Keep) -> Result<PReg, Problem> {
        if let Keep::Copy(copy) = keep {
            Ok(copy)
        } else {
            self.take_scalar(SGPR_32, "hold the caller's frame pointer")
        }
    }

    fn prologue(&mut self) -> Result<(), Problem> {
        self.check_scc()?;
        let plan = self.plan;
        let (frame, mut others) = self.kept_scalars();
        let stack = plan.info.stack;
        let size = self.scaled(self.function.frame.stack_size);
        if plan.info.role == Role::Chain && (makes_calls(self.function) || !plan.shape.reserves_call_frame) {
            self.emit(S_MOV_B32, [def(stack), size.into()]);
        }
        if let Some((frame, keep)) = frame {
            let stand_in = self.stand_in(keep)?;
            self.flagged(InstFlags::FRAME_SETUP, |site| site.set_frame_pointer(frame, stand_in));
            others.splice(..0, (!matches!(keep, Keep::Copy(_))).then_some((stand_in, keep)));
        }
        self.move_whole_wave(RegOperand::read)?;
        for (reg, keep) in others {
            self.keep(reg, keep)?;
        }
        self.flagged(InstFlags::FRAME_SETUP, |site| {
            if plan.shape.has_base_pointer {
                site.copy(BP, stack);
            }
            if frame.is_some() && size != 0 {
                site.emit(S_ADD_I32, [def(stack), stack.into(), size.into()]);
            }
        });
        let arguments = live_in_units(self.function, self.place.block);
        for &(reg, slot) in &plan.saves.active {
            let flags = if arguments.meets(self.machine, reg) { RegFlags::empty() } else { RegFlags::KILL };
            self.move_word(RegOperand::read(reg).with(flags), slot, true)?;
        }
        Ok(())
    }

    fn set_frame_pointer(&mut self, frame: PReg, stand_in: PReg) {
        let stack = self.plan.info.stack;
        let alignment = self.function.frame.max_alignment;
        self.copy(stand_in, frame);
        if self.plan.shape.is_realigned {
            self.emit(S_ADD_I32, [def(frame), stack.into(), self.scaled(alignment - 1).into()]);
            self.emit(S_AND_B32, [def(frame), killed(frame), (-self.scaled(alignment)).into()]);
        } else {
            self.copy(frame, stack);
        }
    }

    /// SP comes back from FP or BP, since an `alloca` may have moved it by any amount.
    fn epilogue(&mut self) -> Result<(), Problem> {
        self.check_scc()?;
        let plan = self.plan;
        let (frame, others) = self.kept_scalars();
        let results = self.taken.clone();
        for &(reg, slot) in &plan.saves.active {
            self.move_word(RegOperand::write(reg), slot, true)?;
        }
        let mut pending = None;
        if let Some((frame, keep)) = frame {
            let entry_value = if plan.shape.has_base_pointer { BP } else { frame };
            self.flagged(InstFlags::FRAME_DESTROY, |site| _ = site.copy(plan.info.stack, entry_value));
            let stand_in = self.stand_in(keep)?;
            if !matches!(keep, Keep::Copy(_)) {
                self.fetch(stand_in, keep)?;
            }
            pending = Some((frame, stand_in));
        }
        for (reg, keep) in others {
            self.fetch(reg, keep)?;
        }
        let first_restore = self.function.inst_count();
        self.move_whole_wave(RegOperand::write)?;
        self.keep_active_lanes(first_restore, &results);
        self.flagged(InstFlags::FRAME_DESTROY, |site| {
            if let Some((frame, stand_in)) = pending {
                site.copy(frame, stand_in);
            }
        });
        Ok(())
    }

    /// A load of the idle lanes leaves the others as they are, which liveness must know where the exit reads them.
    fn keep_active_lanes(&mut self, first_restore: usize, live: &UnitSet) {
        let exit = self.place.before.map(|exit| UnitSet::of(self.machine, self.function.instr(exit).phys_reads()));
        for inst in (first_restore..self.function.inst_count()).map(|number| crate::mir::Inst::from_u32(number as u32))
        {
            let is_result = |&reg: &PReg| {
                live.meets(self.machine, reg) && exit.as_ref().is_some_and(|read| read.meets(self.machine, reg))
            };
            let instr = self.function.instr(inst);
            if let Some(reg) = instr.operands[0].phys().filter(|reg| !instr.memory.is_empty() && is_result(reg)) {
                self.function.edit(inst, |instr| {
                    instr.operands.push(RegOperand::read(reg).with(RegFlags::IMPLICIT).into());
                    instr.tie(0, instr.operands.len() - 1);
                });
            }
        }
    }

    /// Saves or restores the whole-wave registers: first the lanes that are off, then all lanes.
    fn move_whole_wave(&mut self, operand: fn(PReg) -> RegOperand) -> Result<(), Problem> {
        let chip = &self.plan.gpu.chip;
        let saves = &self.plan.saves;
        if saves.idle.is_empty() && saves.whole.is_empty() {
            return Ok(());
        }
        self.scoped(|site| {
            let keeper = site.take_scalar(chip.mask_class(), "keep exec in")?;
            let each = |site: &mut Self, list: &[(PReg, Slot)]| -> Result<(), Problem> {
                for &(reg, slot) in list {
                    site.move_word(operand(reg), slot, false)?;
                }
                Ok(())
            };
            site.emit(
                if saves.idle.is_empty() { chip.or_saving_exec() } else { chip.xor_saving_exec() },
                [def(keeper), (-1).into()],
            );
            each(site, &saves.idle)?;
            if !saves.idle.is_empty() && !saves.whole.is_empty() {
                site.emit(chip.move_mask(), [def(chip.exec()), (-1).into()]);
            }
            each(site, &saves.whole)?;
            site.emit(chip.move_mask(), [def(chip.exec()), killed(keeper)]);
            Ok(())
        })
    }

    fn keep(&mut self, reg: PReg, keep: Keep) -> Result<(), Problem> {
        match keep {
            Keep::Lane(lane) => _ = self.push(lane.transfer(self.function, RegOperand::read(reg))),
            Keep::Copy(copy) => self.flagged(InstFlags::FRAME_SETUP, |site| _ = site.copy(copy, reg)),
            Keep::Memory(slot) => self.scoped(|site| {
                let carrier = site.take_vector()?;
                site.emit(V_MOV_B32_e32, [def(carrier), reg.into()]);
                site.move_word(RegOperand::read(carrier).with(RegFlags::KILL), slot, true).map(drop)
            })?,
        }
        Ok(())
    }

    fn fetch(&mut self, reg: PReg, keep: Keep) -> Result<(), Problem> {
        match keep {
            Keep::Lane(lane) => _ = self.push(lane.transfer(self.function, RegOperand::write(reg))),
            Keep::Copy(copy) => self.flagged(InstFlags::FRAME_DESTROY, |site| _ = site.copy(reg, copy)),
            Keep::Memory(slot) => self.scoped(|site| {
                let carrier = site.take_vector()?;
                site.move_word(RegOperand::write(carrier), slot, true)?;
                site.flagged(InstFlags::FRAME_DESTROY, |site| {
                    _ = site.emit(V_READFIRSTLANE_B32, [def(reg), killed(carrier)])
                });
                Ok(())
            })?,
        }
        Ok(())
    }
}
