//! RISC-V frames. From the top: saved variadic arguments, the saves (RA and FP first, so that they
//! form the frame record), then the locals. FP points just above the saves.

use super::RiscV;
use super::instructions::fits_immediate;
use super::names::*;
use crate::isa::common::{call_frame_marker, def, unsupported};
use crate::machine::{Class, Opcode, PReg};
use crate::mir::{Function, Inst, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, Reg, Slot};
use crate::target::{
    Base, CallFrameMarker, Emitter, FramePlan, FrameRegisters, FrameShape, Frames, SaveArea, Stack, UnwindRepair,
};

/// The largest immediate that keeps SP aligned.
const LARGEST_STEP: i64 = 2032;

/// The low twelve bits, sign-extended.
fn low_part(value: i64) -> i64 {
    value << 52 >> 52
}

impl RiscV {
    /// How far SP moves before the saves: all the way, unless that would put them out of reach.
    fn first_step(plan: &FramePlan) -> u64 {
        if plan.area.saves.is_empty() { plan.depth } else { plan.depth.min(LARGEST_STEP as u64) }
    }

    fn transfer(&self, emitter: &mut Emitter, reg: PReg, slot: Slot, step: u64, flags: MemFlags) {
        let (size, offset) = (emitter.function[slot].size, emitter.function[slot].offset + step as i64);
        let (load, store) = match (self.machine.contains(GPR, reg), size) {
            (true, 8) => (LD, SD),
            (true, _) => (LW, SW),
            (false, 8) => (FLD, FSD),
            (false, _) => (FLW, FSW),
        };
        let (opcode, value) =
            if flags == MemFlags::LOAD { (load, def(reg)) } else { (store, emitter.saved_value(reg)) };
        emitter.push(emitter.build(opcode, [value, SP.into(), offset.into()]).accessing(emitter.access(slot, flags)));
    }

    fn load_immediate(&self, emitter: &mut Emitter, to: Reg, value: i64) {
        let (low, high) = (low_part(value), (value - low_part(value)) >> 12);
        if (-(1 << 19)..1 << 19).contains(&high) || !self.is_64_bit {
            emitter.emit(LUI, [def(to), (high & 0xfffff).into()]);
        } else {
            self.load_immediate(emitter, to, high);
            emitter.emit(SLLI, [def(to), to.into(), 12.into()]);
        }
        if low != 0 {
            emitter.emit(ADDI, [def(to), to.into(), low.into()]);
        }
    }

    fn realign(&self, emitter: &mut Emitter, alignment: u64) {
        if fits_immediate(-(alignment as i64)) {
            return emitter.emit(ANDI, [def(SP), SP.into(), (-(alignment as i64)).into()]);
        }
        let (scratch, bits) = (emitter.scratch(), i64::from(alignment.trailing_zeros()));
        emitter.emit(SRLI, [def(scratch), SP.into(), bits.into()]);
        emitter.emit(SLLI, [def(SP), scratch.into(), bits.into()]);
    }
}

/// Whether `instr` can hold `offset`. Pairs are accessed as two words, and prefetches drop five bits.
fn holds(opcode: Opcode, offset: i64) -> bool {
    fits_immediate(offset)
        && match opcode {
            PseudoRV32ZdinxLD | PseudoRV32ZdinxSD => fits_immediate(offset + 4),
            PREFETCH_I | PREFETCH_R | PREFETCH_W => offset % 32 == 0,
            // The checker sees an address only in an instruction that adds in full width.
            ADDIW => offset == 0,
            _ => true,
        }
}

/// The offset that goes with the frame index at `operand`. Vector accesses have none.
fn own_offset(function: &Function, instr: InstrRef, operand: usize) -> Option<i64> {
    let has_offset = instr.is_inline_asm()
        || !function.machine.opcode_name(instr.opcode).trim_start_matches("Pseudo").starts_with('V');
    instr.imm_at(operand + 1).filter(|_| has_offset)
}

impl Stack for RiscV {
    fn frame_registers(&self) -> FrameRegisters {
        FrameRegisters { stack: SP, frame: FP, base: BP, link: Some(RA), class: GPR }
    }

    fn frame_shape(&self, function: &Function) -> FrameShape {
        FrameShape::usual(function, if self.abi == "e" { self.word_size() } else { 16 })
    }

    fn call_frame_marker(&self, instr: InstrRef) -> Option<CallFrameMarker> {
        call_frame_marker(instr, [ADJCALLSTACKDOWN, ADJCALLSTACKUP], usize::MAX)
    }
}

impl Frames for RiscV {
    fn sure_reach(&self, function: &Function) -> u64 {
        let is_rigid = |instr: InstrRef| {
            let mut indices = (0..instr.operands.len()).filter(|&index| instr.operands[index].slot().is_some());
            !instr.is_debug()
                && indices.any(|index| own_offset(function, instr, index).is_none() || !holds(instr.opcode, 4))
        };
        if function.all_insts().any(|inst| is_rigid(function.instr(inst))) { 0 } else { LARGEST_STEP as u64 }
    }

    fn save_class(&self, reg: PReg) -> Option<Class> {
        [GPR, FPR64, FPR32].into_iter().find(|&class| self.machine.contains(class, reg))
    }

    fn unwind_repair(&self, _: &Function) -> UnwindRepair {
        UnwindRepair::AfterEpilogues
    }

    fn place_saves(&self, function: &mut Function, _: FrameShape, saved: &[PReg]) -> Result<SaveArea, Problem> {
        let variadic = function.target_info.integer("varArgsSaveSize").unwrap_or(0);
        let mut area = SaveArea {
            frame_pointer_offset: -variadic,
            ..SaveArea::below_fixed_objects(function, variadic.unsigned_abs())
        };
        for &reg in saved {
            let class = self
                .save_class(reg)
                .ok_or_else(|| unsupported(function, "saving a vector register, which takes a scalable frame,"))?;
            area.push(function, reg, self.machine.spill_size(class), false);
        }
        if area.depth >= LARGEST_STEP as u64 && !saved.is_empty() {
            Err(unsupported(function, "a fixed object this far below the arguments"))
        } else {
            Ok(area)
        }
    }

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let (first, has_frame_pointer) = (Self::first_step(plan), plan.shape.has_frame_pointer);
        emitter.allocate(first, u64::MAX)?;
        // For size, llc may take a register that has just been saved as the base of the saves that follow.
        let together = if emitter.function.attributes.has("minsize") { 1 } else { usize::MAX };
        for saves in plan.area.saves.chunks(together) {
            for &(reg, slot) in saves {
                self.transfer(emitter, reg, slot, first, MemFlags::STORE);
            }
            emitter.describe_saves(saves);
        }
        if has_frame_pointer {
            emitter.set_frame_pointer(plan, first as i64 + plan.area.frame_pointer_offset);
        }
        // The saves lie at the top of the first step, so they do not probe its bottom.
        if plan.depth > first && Emitter::probe_interval(emitter.function).is_some() {
            emitter.probe();
        }
        emitter.allocate_rest(plan, first, u64::MAX)?;
        if plan.shape.is_realigned {
            emitter.probe_around(plan.alignment, |emitter| self.realign(emitter, plan.alignment))?;
        }
        if plan.shape.has_base_pointer {
            self.add(emitter, BP.into(), SP, 0);
        }
        Ok(())
    }

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) {
        let first = Self::first_step(plan);
        emitter.release_rest(plan, first);
        plan.area.saves.iter().for_each(|&(reg, slot)| self.transfer(emitter, reg, slot, first, MemFlags::LOAD));
        emitter.describe_restores(&plan.area.saves);
        emitter.move_stack_pointer(first as i64);
    }

    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: i64) {
        let step = if amount < 0 { -2048 } else { LARGEST_STEP };
        let add_immediate = |emitter: &mut Emitter, from: Reg, amount: i64| {
            emitter.push_step(emitter.build(ADDI, [def(to), from.into(), amount.into()]), to, amount);
        };
        if fits_immediate(amount) {
            add_immediate(emitter, from.into(), amount);
        } else if fits_immediate(amount - step) {
            add_immediate(emitter, from.into(), step);
            add_immediate(emitter, to, amount - step);
        } else {
            let scratch = if to == from || to == SP { emitter.scratch().into() } else { to };
            self.load_immediate(emitter, scratch, amount.abs());
            let opcode = if amount < 0 { SUB } else { ADD };
            emitter.push_step(emitter.build(opcode, [def(to), from.into(), scratch.into()]), to, amount);
        }
    }

    fn probe(&self) -> Instr {
        let store = Instr::bare(if self.is_64_bit { SD } else { SW }, [ZERO.into(), SP.into(), 0.into()]);
        store.accessing(MemOperand::anywhere(MemFlags::STORE | MemFlags::VOLATILE, self.word_size(), self.word_size()))
    }

    fn repeat_until(&self, emitter: &mut Emitter, limit: PReg) {
        emitter.emit(BNE, [SP.into(), limit.into(), emitter.place.block.into()]);
    }

    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr> {
        let mut rebased = instr.to_instr();
        rebased.operands[operand] = base.reg.into();
        match own_offset(function, instr, operand) {
            Some(own) => {
                rebased.operands[operand + 1] =
                    base.offset.checked_add(own).filter(|&offset| holds(instr.opcode, offset))?.into()
            }
            None if base.offset != 0 => return None,
            None => {}
        }
        Some(rebased)
    }

    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem> {
        let instr = emitter.function.instr(inst).to_instr();
        let own = own_offset(emitter.function, instr.view(), operand);
        let is_symbolic = instr.opcode == ADDI && own.is_none();
        let small = i32::try_from(own.unwrap_or(0)).ok().filter(|_| !is_symbolic);
        let refusal = || emitter.function.problem_at(inst, "the offset from a stack object must be a 32-bit number");
        let offset = base.offset + i64::from(small.ok_or_else(refusal)?);
        let result = instr.operands[0]
            .reg()
            .filter(|result| result.is_def() && !instr.view().is_inline_asm())
            .and_then(|result| result.reg.phys());
        let result = result.filter(|&result| {
            self.machine.contains(GPR, result)
                && result != ZERO
                && result != SP
                && result != base.reg
                && !instr.view().reads(result)
        });
        if let Some(result) = result.filter(|_| instr.opcode == ADDI) {
            self.add(emitter, result.into(), base.reg, offset);
            emitter.function.remove(inst);
            return Ok(());
        }
        // One more ADDI beats a LUI and an ADD, where it reaches.
        let near = offset - offset.clamp(-2048, 2047);
        let kept =
            [near, low_part(offset)].into_iter().find(|&kept| own.is_some() && holds(instr.opcode, kept)).unwrap_or(0);
        let address = result.map_or_else(|| emitter.scratch().into(), Reg::from);
        self.add(emitter, address, base.reg, offset - kept);
        emitter.function.instr_mut(inst).operands[operand] = address.into();
        own.into_iter().for_each(|_| emitter.function.instr_mut(inst).operands[operand + 1] = Operand::Imm(kept));
        Ok(())
    }
}
