//! RISC-V frames. From the top: saved variadic arguments, the saves (RA and FP first, so that they
//! form the frame record), then the locals. FP points just above the saves.

use super::RiscV;
use super::instructions::fits_immediate;
use super::names::*;
use super::opcodes::IS_VECTOR;
use crate::isa::common::{call_frame_marker, def, unsupported};
use crate::machine::{Class, Opcode, PReg};
use crate::mir::{Function, Inst, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, Reg, Slot};
use crate::target::{
    Base, CallFrameMarker, Emitter, FrameCode, FramePlan, FrameRegisters, FrameShape, Frames, Platform, SaveArea,
    Stack, StackOffset, UnwindRepair,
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
        let size = emitter.function[slot].size;
        let offset = emitter.function[slot].offset + step as i64;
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
        let low = low_part(value);
        let high = (value - low) >> 12;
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

    /// The register that `instr` writes, if it can hold an address built from `base` until then.
    fn result_as_scratch(&self, instr: InstrRef, base: PReg) -> Option<PReg> {
        let operand = instr.operands[0].reg()?;
        let result = operand.reg.phys()?;
        let is_free = operand.is_def() && !instr.is_inline_asm() && !instr.reads(result);
        (is_free && self.machine.contains(GPR, result) && ![ZERO, SP, base].contains(&result)).then_some(result)
    }

    fn realign(&self, emitter: &mut Emitter, alignment: u64) {
        if fits_immediate(-(alignment as i64)) {
            return emitter.emit(ANDI, [def(SP), SP.into(), (-(alignment as i64)).into()]);
        }
        let scratch = emitter.scratch();
        let bits = i64::from(alignment.trailing_zeros());
        emitter.emit(SRLI, [def(scratch), SP.into(), bits.into()]);
        emitter.emit(SLLI, [def(SP), scratch.into(), bits.into()]);
    }
}

/// Whether `opcode` can hold `offset`. Pairs are accessed as two words, and prefetches drop five bits.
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

/// The part of a far `offset` that stays in the access.
fn part_to_keep(opcode: Opcode, offset: i64) -> i64 {
    // One more ADDI beats a LUI and an ADD, where it reaches.
    let beyond_one_addi = offset - offset.clamp(-2048, 2047);
    [beyond_one_addi, low_part(offset)].into_iter().find(|&kept| holds(opcode, kept)).unwrap_or(0)
}

/// The offset that goes with the frame index at `operand`. Vector accesses have none.
fn own_offset(function: &Function, instr: InstrRef, operand: usize) -> Option<i64> {
    if IS_VECTOR.get(function.machine, instr.opcode) {
        return None;
    }
    instr.imm_at(operand + 1)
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

impl FrameCode for RiscV {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: StackOffset) {
        let amount = amount.expect_fixed();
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
}

impl Frames for RiscV {
    fn sure_reach(&self, function: &Function) -> u64 {
        let is_rigid = |instr: InstrRef| {
            let mut indices = (0..instr.operands.len()).filter(|&index| instr.operands[index].slot().is_some());
            !instr.is_debug()
                && indices.any(|index| own_offset(function, instr, index).is_none() || !holds(instr.opcode, 4))
        };
        if function.unordered_insts().any(|inst| is_rigid(function.instr(inst))) { 0 } else { LARGEST_STEP as u64 }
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
        let first = Self::first_step(plan);
        emitter.allocate(first, u64::MAX)?;
        // For size, llc may take a register that has just been saved as the base of the saves that follow.
        let together = if emitter.function.attributes.has("minsize") { 1 } else { usize::MAX };
        for saves in plan.area.saves.chunks(together) {
            for &(reg, slot) in saves {
                self.transfer(emitter, reg, slot, first, MemFlags::STORE);
            }
            emitter.describe_saves(saves);
        }
        if plan.shape.has_frame_pointer {
            emitter.set_frame_pointer(plan, first as i64 + plan.area.frame_pointer_offset);
        }
        // The saves lie at the top of the first step, so they do not probe its bottom.
        if plan.depth > first && emitter.probe_interval().is_some() {
            emitter.probe();
        }
        emitter.allocate_rest(plan, first, u64::MAX)?;
        if plan.shape.is_realigned {
            emitter.probe_around(plan.alignment, |emitter| self.realign(emitter, plan.alignment))?;
        }
        if plan.shape.has_base_pointer {
            self.add(emitter, BP.into(), SP, StackOffset::ZERO);
        }
        Ok(())
    }

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) {
        let first = Self::first_step(plan);
        emitter.release_rest(plan, first);
        for &(reg, slot) in &plan.area.saves {
            self.transfer(emitter, reg, slot, first, MemFlags::LOAD);
        }
        emitter.describe_restores(&plan.area.saves);
        emitter.move_stack_pointer(StackOffset::fixed(first as i64));
    }

    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr> {
        let mut rebased = instr.to_instr();
        rebased.operands[operand] = base.reg.into();
        let Some(own) = own_offset(function, instr, operand) else {
            return (base.offset == StackOffset::ZERO).then_some(rebased);
        };
        let offset = base.offset.as_fixed()?.checked_add(own)?;
        rebased.operands[operand + 1] = offset.into();
        holds(instr.opcode, offset).then_some(rebased)
    }

    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem> {
        let instr = emitter.function.instr(inst);
        let opcode = instr.opcode;
        let own = own_offset(emitter.function, instr, operand);
        let is_symbolic = opcode == ADDI && own.is_none();
        if is_symbolic || own.is_some_and(|own| i32::try_from(own).is_err()) {
            return Err(emitter.function.problem_at(inst, "the offset from a stack object must be a 32-bit number"));
        }
        let offset = base.offset + StackOffset::fixed(own.unwrap_or(0));
        let result = self.result_as_scratch(instr, base.reg);
        if let Some(result) = result
            && opcode == ADDI
        {
            self.add(emitter, result.into(), base.reg, offset);
            emitter.function.remove(inst);
            return Ok(());
        }
        let kept = if own.is_some() { part_to_keep(opcode, offset.expect_fixed()) } else { 0 };
        let address = result.map_or_else(|| emitter.scratch().into(), Reg::from);
        self.add(emitter, address, base.reg, offset + StackOffset::fixed(-kept));
        emitter.function.instr_mut(inst).operands[operand] = address.into();
        if own.is_some() {
            emitter.function.instr_mut(inst).operands[operand + 1] = Operand::Imm(kept);
        }
        Ok(())
    }
}
