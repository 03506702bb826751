//! RISC-V frames. From the top: saved variadic arguments, the saves (RA and FP first, so that they
//! form the frame record), then the locals. FP points just above the saves.

use super::RiscV;
use super::instructions::fits_immediate;
use super::lists::Means;
use super::names::*;
use super::opcodes::{IS_VECTOR, VECTOR_TRANSFER};
use crate::isa::common::{call_frame_marker, def, unsupported};
use crate::machine::{Class, Opcode, PReg};
use crate::mir::{Cfi, Function, Inst, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, Reg, Slot};
use crate::target::{
    Base, CallFrameMarker, Emitter, FrameCode, FramePlan, FrameRegisters, FrameShape, Frames, Platform, SaveArea,
    Scaling, Stack, StackOffset, UnwindRepair, dwarf,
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
        let limit = plan.first_drop_limit();
        if plan.area.saves.is_empty() { limit } else { limit.min(LARGEST_STEP as u64) }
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

    fn add_fixed(&self, emitter: &mut Emitter, to: Reg, from: Reg, amount: i64) {
        let step = if amount < 0 { -2048 } else { LARGEST_STEP };
        let add_immediate = |emitter: &mut Emitter, from: Reg, amount: i64| {
            emitter.push_step(emitter.build(ADDI, [def(to), from.into(), amount.into()]), to, amount);
        };
        if fits_immediate(amount) {
            add_immediate(emitter, from, amount);
        } else if fits_immediate(amount - step) {
            add_immediate(emitter, from, step);
            add_immediate(emitter, to, amount - step);
        } else {
            let scratch = if to == from || to == SP { emitter.scratch().into() } else { to };
            self.load_immediate(emitter, scratch, amount.abs());
            let opcode = if amount < 0 { SUB } else { ADD };
            emitter.push_step(emitter.build(opcode, [def(to), from.into(), scratch.into()]), to, amount);
        }
    }

    /// The register that `instr` writes, if it can hold an address built from `base` until then.
    fn result_as_scratch(&self, instr: InstrRef, base: PReg) -> Option<PReg> {
        let operand = instr.operands[0].reg()?;
        let result = operand.reg.phys()?;
        let is_free = operand.is_def() && !instr.is_inline_asm() && !instr.reads(result);
        (is_free && self.machine.contains(GPR, result) && ![ZERO, SP, base].contains(&result)).then_some(result)
    }

    fn has_shadow_stack(function: &Function, plan: &FramePlan) -> bool {
        function.attributes.has("shadowcallstack") && plan.area.saves.iter().any(|&(reg, _)| reg == RA)
    }

    fn push_shadow(&self, emitter: &mut Emitter) {
        let word = self.word_size() as i64;
        emitter.emit(ADDI, [def(GP), GP.into(), word.into()]);
        emitter.escape(&dwarf::value_rule(self.dwarf_number(GP), -word));
        emitter.emit(if self.is_64_bit { SD } else { SW }, [RA.into(), GP.into(), (-word).into()]);
    }

    fn pop_shadow(&self, emitter: &mut Emitter) {
        let word = self.word_size() as i64;
        emitter.emit(if self.is_64_bit { LD } else { LW }, [def(RA), GP.into(), (-word).into()]);
        emitter.emit(ADDI, [def(GP), GP.into(), (-word).into()]);
        emitter.cfi(Cfi::Restore(GP));
    }
}

/// Whether `opcode` can hold `offset`. Pairs are accessed as two words, and prefetches drop five bits.
fn holds(opcode: Opcode, offset: i64) -> bool {
    fits_immediate(offset)
        && match opcode {
            PseudoRV32ZdinxLD | PseudoRV32ZdinxSD => fits_immediate(offset + 4),
            PREFETCH_I | PREFETCH_R | PREFETCH_W => offset % 32 == 0,
            MIPS_PREF => (0..512).contains(&offset),
            // The checker sees an address only in an instruction that adds in full width.
            ADDIW => offset == 0,
            _ => true,
        }
}

/// The part of a far `offset` that stays in the access.
fn part_to_keep(opcode: Opcode, offset: i64) -> i64 {
    // One more ADDI beats a LUI and an ADD, where it reaches.
    let beyond_one_addi = offset - offset.clamp(-2048, 2047);
    [offset, beyond_one_addi, low_part(offset)].into_iter().find(|&kept| holds(opcode, kept)).unwrap_or(0)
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
        let usual = FrameShape::usual(function, if self.abi == "e" { self.word_size() } else { 16 });
        // With vectors and a frame pointer, llc moves SP for each call's arguments, and so reserves the base pointer.
        let may_pass_on_stack = function.frame.max_call_frame_size != Some(0);
        let is_reserved = self.features.has("zve32x") && usual.is_realigned && may_pass_on_stack;
        FrameShape { has_base_pointer: usual.has_base_pointer || is_reserved, ..usual }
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
        if amount.scalable != 0 {
            // Building SP from another register in steps would leave live data below it for a moment.
            let via = if to == SP && from != SP && amount.fixed != 0 { emitter.scratch().into() } else { to };
            self.add_scalable(emitter, via, from, amount.scalable);
            if amount.fixed != 0 {
                self.add_fixed(emitter, to, via, amount.fixed);
            }
        } else {
            self.add_fixed(emitter, to, from.into(), amount.fixed);
        }
    }

    fn dwarf_number(&self, reg: PReg) -> u64 {
        u64::from(self.machine.encoding(reg)) + if self.machine.contains(VR, reg) { 96 } else { 0 }
    }

    fn scaling(&self) -> Option<&dyn Scaling> {
        Some(self)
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
                && indices.any(|index| own_offset(function, instr, index).is_none() || !holds(instr.opcode, -4))
        };
        if function.unordered_insts().any(|inst| is_rigid(function.instr(inst))) { 0 } else { LARGEST_STEP as u64 }
    }

    fn save_class(&self, reg: PReg) -> Option<Class> {
        [GPR, FPR64, FPR32].into_iter().find(|&class| self.machine.contains(class, reg))
    }

    /// No row can hold a scalable offset or the shadow stack's rule, and the routine that restores also returns.
    fn needs_plain_frame(&self, function: &Function) -> bool {
        let saves_vectors = self.convention_mask(function).is_ok_and(|mask| mask.contains("_v"));
        saves_vectors
            || function.frame.has_scalable_objects()
            || function.attributes.has("shadowcallstack")
            || self.list_means(function) == Some(Means::Routine)
    }

    fn save_share(&self, function: &Function) -> f64 {
        if self.list_means(function).is_some() { 0.0 } else { 0.9 }
    }

    fn complete_saves(&self, function: &Function, _: FrameShape, saved: &mut Vec<PReg>) {
        if let Some(list) = self.list_for(function, saved.iter().copied()) {
            saved.retain(|&reg| list.regs().all(|listed| listed != reg));
            saved.splice(..0, list.regs());
        }
    }

    fn align_down(&self, emitter: &mut Emitter, reg: PReg, alignment: u64) -> Result<(), Problem> {
        if fits_immediate(-(alignment as i64)) {
            emitter.emit(ANDI, [def(reg), reg.into(), (-(alignment as i64)).into()]);
        } else {
            let scratch = emitter.scratch();
            let bits = i64::from(alignment.trailing_zeros());
            emitter.emit(SRLI, [def(scratch), reg.into(), bits.into()]);
            emitter.emit(SLLI, [def(reg), scratch.into(), bits.into()]);
        }
        Ok(())
    }

    fn keeps_locals_by_frame_pointer(&self) -> bool {
        true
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
        let list = self.list_for(function, saved.iter().copied());
        if let Some(list) = list {
            self.place_list(function, list, &mut area);
        }
        for &reg in saved.iter().filter(|&&reg| list.is_none_or(|list| list.regs().all(|listed| listed != reg))) {
            let class = self.save_class(reg).ok_or_else(|| unsupported(function, "saving a register of this class"))?;
            area.push(function, reg, self.machine.spill_size(class), list.is_some());
        }
        if area.depth >= LARGEST_STEP as u64 && !saved.is_empty() {
            Err(unsupported(function, "a fixed object this far below the arguments"))
        } else {
            Ok(area)
        }
    }

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let first = Self::first_step(plan);
        if Self::has_shadow_stack(emitter.function, plan) {
            self.push_shadow(emitter);
        }
        let list = self.list_of(emitter.function, plan);
        let (listed, others) = plan.area.saves.split_at(list.map_or(0, |list| list.count));
        let step = list.map_or(0, |list| self.list_step(list, first));
        if let Some(list) = list {
            self.save_list_of(emitter, list, step, listed);
        }
        emitter.allocate(first - step, u64::MAX)?;
        // For size, llc may take a register that has just been saved as the base of the saves that follow.
        let together = if emitter.function.attributes.has("minsize") { 1 } else { usize::MAX };
        for saves in others.chunks(together) {
            for &(reg, slot) in saves {
                self.transfer(emitter, reg, slot, first, MemFlags::STORE);
            }
            emitter.describe_saves(saves);
        }
        if plan.shape.has_frame_pointer {
            emitter.set_frame_pointer(plan, first as i64 + plan.area.frame_pointer_offset);
        }
        // Saves that reach the bottom of the first step have probed it, and a probe would overwrite them.
        let is_bottom_free = plan.area.saves.is_empty() || first >= plan.area.depth + self.word_size();
        if plan.depth > first && is_bottom_free && emitter.probe_interval().is_some() {
            emitter.probe();
        }
        emitter.allocate_rest(plan, first, u64::MAX)?;
        if plan.shape.is_realigned {
            emitter.probe_around(plan.alignment, |emitter| self.align_down(emitter, SP, plan.alignment))?;
        }
        if plan.shape.has_base_pointer {
            self.add(emitter, BP.into(), SP, StackOffset::ZERO);
        }
        Ok(())
    }

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let first = Self::first_step(plan);
        emitter.release_rest(plan, first)?;
        let list = self.list_of(emitter.function, plan);
        let (listed, others) = plan.area.saves.split_at(list.map_or(0, |list| list.count));
        let step = list.map_or(0, |list| self.list_step(list, first));
        for &(reg, slot) in others {
            self.transfer(emitter, reg, slot, first, MemFlags::LOAD);
        }
        emitter.describe_restores(others);
        emitter.move_stack_pointer(StackOffset::fixed((first - step) as i64));
        if let Some(list) = list {
            self.restore_list(emitter, list, step, listed);
        }
        if Self::has_shadow_stack(emitter.function, plan) {
            self.pop_shadow(emitter);
        }
        Ok(())
    }

    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr> {
        let mut rebased = instr.to_instr();
        rebased.operands[operand] = base.reg.into();
        let Some(own) = own_offset(function, instr, operand) else {
            let is_tuple = VECTOR_TRANSFER.get(self.machine, instr.opcode).is_some_and(|transfer| transfer.fields > 1);
            return (base.offset == StackOffset::ZERO && !is_tuple).then_some(rebased);
        };
        let offset = base.offset.as_fixed()?.checked_add(own)?;
        rebased.operands[operand + 1] = offset.into();
        holds(instr.opcode, offset).then_some(rebased)
    }

    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem> {
        if self.expand_tuple(emitter, inst, base) {
            return Ok(());
        }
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
        let kept = if own.is_some() { part_to_keep(opcode, offset.fixed) } else { 0 };
        let address = result.map_or_else(|| emitter.scratch().into(), Reg::from);
        self.add(emitter, address, base.reg, offset + StackOffset::fixed(-kept));
        emitter.function.instr_mut(inst).operands[operand] = address.into();
        if own.is_some() {
            emitter.function.instr_mut(inst).operands[operand + 1] = Operand::Imm(kept);
        }
        Ok(())
    }
}
