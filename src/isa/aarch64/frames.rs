//! AArch64 frames. From the top: general saves, vector saves, the frame record, then the locals.
//! On Darwin the frame record is at the top.

use super::hardening::has_shadow_stack;
use super::names::*;
use super::opcodes::Access;
use super::saves::{Descent, QUADS, SHORT_REACH};
use super::{AArch64, scalable};
use crate::isa::common::{call_frame_marker, def, unsupported};
use crate::machine::{Class, Opcode, PReg};
use crate::mir::{Function, Inst, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, Reg, Slot};
use crate::target::{
    Backend, Base, CallFrameMarker, Clearable, Emitter, FrameCode, FramePlan, FrameRegisters, FrameShape, Frames,
    Platform, SaveArea, Scaling, Stack, StackOffset, UnwindRepair,
};

/// No object of the largest frame is further from its base. The steps to an address grow with its distance.
const FARTHEST_FIXED: u64 = 1 << 42;
const FARTHEST_SCALABLE: u64 = 1 << 22;

/// The last multiple of four within [`SHORT_REACH`], which a pair of 32-bit registers reaches too.
const SURE_REACH: u64 = 252;
const PAIR_SIZE: i64 = 16;
/// The ABI lets a function leave this much below its last probe.
const UNPROBED: u64 = 1024;
const NOT_EQUAL: i64 = 1;
const UXTX: i64 = 3 << 3;

const COMPARE_AND_SWAP_LOOPS: [Opcode; 8] = [
    CMP_SWAP_8,
    CMP_SWAP_16,
    CMP_SWAP_32,
    CMP_SWAP_64,
    CMP_SWAP_128,
    CMP_SWAP_128_ACQUIRE,
    CMP_SWAP_128_RELEASE,
    CMP_SWAP_128_MONOTONIC,
];

impl AArch64 {
    /// The access `instr` through `address`, and how far from the base that must point. Keeping the low bits of the
    /// offset in the access leaves one instruction for the rest.
    fn split_offset(
        &self,
        instr: InstrRef,
        operand: usize,
        address: Operand,
        distance: StackOffset,
    ) -> Option<(Instr, StackOffset)> {
        if let Some((rebased, scalable)) = self.absorb_scalable(instr, operand, address, distance.scalable) {
            return Some((rebased, StackOffset { scalable, ..distance }));
        }
        let access = Access::of(self.machine, instr.opcode)?;
        let offset = access.offset(instr, operand)?.checked_add(distance.fixed)?;
        // Just below the unscaled form's reach, one subtraction covers the rest.
        let lowest = -(SHORT_REACH as i64 + 1);
        let near = if (lowest - 0xfff..lowest).contains(&offset) { lowest } else { offset };
        for kept in [offset, near, offset & 0xfff, 0] {
            if let Some(rebased) = access.at(instr, operand, address, kept) {
                return Some((rebased, StackOffset { fixed: offset - kept, ..distance }));
            }
        }
        None
    }

    fn realign(&self, emitter: &mut Emitter, below: u64, alignment: u64) {
        let scratch = emitter.scratch();
        self.add(emitter, scratch.into(), SP, -StackOffset::fixed(below as i64));
        emitter.emit(ANDXri, [def(SP), scratch.into(), alignment_mask(alignment).into()]);
    }
}

/// `-alignment` as a logical immediate: a run of ones in 64 bits, rotated to the top.
fn alignment_mask(alignment: u64) -> i64 {
    let zeros = i64::from(alignment.trailing_zeros());
    1 << 12 | (64 - zeros) << 6 | (63 - zeros)
}

fn signs_return_address(function: &Function, plan: &FramePlan) -> bool {
    match function.attributes.get("sign-return-address") {
        Some("all") => true,
        Some("non-leaf") => plan.area.saves.iter().any(|&(reg, _)| reg == LR),
        _ => false,
    }
}

/// The instructions that add `bytes`, each with its immediates and its share. With `is_alone` there is at least one.
fn fixed_steps(bytes: i64, is_alone: bool) -> Vec<(Opcode, Vec<i64>, StackOffset)> {
    let opcode = if bytes < 0 { SUBXri } else { ADDXri };
    let mut steps = Vec::new();
    let mut rest = bytes.abs();
    while rest != 0 || is_alone && steps.is_empty() {
        let (part, shift) = if rest > 0xfff { ((rest >> 12).min(0xfff), 12) } else { (rest, 0) };
        rest -= part << shift;
        steps.push((opcode, vec![part, shift], StackOffset::fixed(bytes.signum() * (part << shift))));
    }
    steps
}

/// The offset that an `ADDXri` of a frame index adds.
fn added(instr: InstrRef) -> Option<i64> {
    if !matches!(instr.opcode, ADDXri | ADDSXri) {
        return None;
    }
    Some((instr.imm_at(2)? & 0xfff) << (instr.imm_at(3)? & 12))
}

impl Stack for AArch64 {
    fn frame_registers(&self) -> FrameRegisters {
        FrameRegisters { stack: SP, frame: FP, base: BP, link: Some(LR), class: GPR64COMMON }
    }

    fn frame_shape(&self, function: &Function) -> FrameShape {
        let usual = FrameShape::usual(function, 16);
        let frame = &function.frame;
        FrameShape {
            // llc keeps a frame pointer, and a base pointer, wherever an emergency slot might be out of reach without.
            has_frame_pointer: usual.has_frame_pointer
                || frame.has_stack_map
                || frame.has_patch_point
                || frame.max_call_frame_size.is_none_or(|size| size > SHORT_REACH),
            has_base_pointer: usual.has_base_pointer
                || frame.has_variable_sized_objects()
                    && (frame.local_frame_size > SHORT_REACH || frame.has_scalable_objects()),
            ..usual
        }
    }

    fn call_frame_marker(&self, instr: InstrRef) -> Option<CallFrameMarker> {
        call_frame_marker(instr, [ADJCALLSTACKDOWN, ADJCALLSTACKUP], usize::MAX)
    }
}

impl FrameCode for AArch64 {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: StackOffset) {
        let mut steps = fixed_steps(amount.fixed, amount.scalable == 0);
        for (opcode, count, bytes) in scalable::steps(amount.scalable) {
            steps.push((opcode, vec![count], StackOffset::scalable(bytes)));
        }
        // Building SP from another register in steps would leave live data below it for a moment.
        let via = if to == SP && from != SP && steps.len() > 1 { emitter.scratch().into() } else { to };
        let mut source = Reg::from(from);
        let last = steps.len() - 1;
        for (position, (opcode, immediates, share)) in steps.into_iter().enumerate() {
            let result = if position == last { to } else { via };
            let operands = [def(result), source.into()].into_iter().chain(immediates.into_iter().map(Operand::Imm));
            emitter.push_step(Instr::new(self.machine, opcode, operands), result, share);
            source = via;
        }
    }

    fn dwarf_number(&self, reg: PReg) -> u64 {
        u64::from(self.machine.encoding(reg)) + if self.machine.contains(FPR64, reg) { 64 } else { 0 }
    }

    fn scaling(&self) -> Option<&dyn Scaling> {
        Some(self)
    }

    fn probe(&self) -> Instr {
        let store = Instr::bare(STRXui, [XZR.into(), SP.into(), 0.into()]);
        store.accessing(MemOperand::anywhere(MemFlags::STORE | MemFlags::VOLATILE, 8, 8))
    }

    fn repeat_until(&self, emitter: &mut Emitter, limit: PReg) {
        emitter.emit(SUBSXrx64, [def(XZR), SP.into(), limit.into(), UXTX.into()]);
        emitter.emit(Bcc, [NOT_EQUAL.into(), emitter.place.block.into()]);
    }
}

impl Frames for AArch64 {
    fn sure_reach(&self, function: &Function) -> u64 {
        let is_rigid = |instr: InstrRef| {
            instr.operands.iter().any(|operand| operand.slot().is_some())
                && !instr.is_debug()
                && added(instr).is_none()
                && Access::of(self.machine, instr.opcode).is_none()
        };
        if function.unordered_insts().any(|inst| is_rigid(function.instr(inst))) { 0 } else { SURE_REACH }
    }

    fn save_class(&self, reg: PReg) -> Option<Class> {
        [GPR64, FPR64].into_iter().find(|&class| self.machine.contains(class, reg))
    }

    /// The prologue saves two registers an instruction, so a separate save must gain more. The figure is a judgement.
    fn save_share(&self, _: &Function) -> f64 {
        0.7
    }

    fn unwind_repair(&self, function: &Function) -> UnwindRepair {
        let attributes = &function.attributes;
        if !attributes.has_asynchronous_unwind_table() {
            UnwindRepair::CallsOnly
        } else if !attributes.has("minsize") {
            UnwindRepair::AfterEpilogues
        } else if self.needs_plain_frame(function) {
            UnwindRepair::CallsOnly
        } else {
            UnwindRepair::ByBlocks
        }
    }

    /// llc describes a signed return address by itself. It splits edges for speculation hardening, and expands a
    /// compare-and-swap into a loop. No row can hold a scalable offset.
    fn needs_plain_frame(&self, function: &Function) -> bool {
        let becomes_loop = |opcode: Opcode| COMPARE_AND_SWAP_LOOPS.contains(&opcode);
        let has_loops = || {
            function.possible_opcodes().iter().any(|&opcode| becomes_loop(opcode))
                && function.unordered_insts().any(|inst| becomes_loop(function.instr(inst).opcode))
        };
        function.attributes.get("sign-return-address").is_some_and(|scope| scope != "none")
            || function.attributes.has("speculative_load_hardening")
            || self.platform.needs_plain_frame(function)
            || function.attributes.has("shadowcallstack")
            || function.frame.has_scalable_objects()
            || self.has_scalable_convention(function)
            || has_loops()
    }

    fn complete_saves(&self, function: &Function, _: FrameShape, saved: &mut Vec<PReg>) {
        if self.is_darwin() && function.attributes.needs_call_frame_information() {
            let preserved = self.callee_saved(function).unwrap_or_default();
            let partners: Vec<PReg> = saved.iter().filter_map(|&reg| self.partner(reg)).collect();
            saved.extend(
                partners.into_iter().filter(|reg| preserved.contains(reg) && !saved.contains(reg)).collect::<Vec<_>>(),
            );
        }
    }

    /// An emergency slot would lie between SP and the scalable objects, and cost each access to them an addition.
    /// Beside an odd number of saves, FP goes into the padding by the same instruction.
    fn spare_register(&self, function: &Function, shape: FrameShape, saved: &[PReg]) -> Option<PReg> {
        let is_odd = saved.iter().filter(|&&reg| self.bank(reg) == Some(0)).count() % 2 == 1;
        let pays = is_odd || function.frame.has_scalable_objects();
        (pays && !shape.has_frame_pointer && !self.is_darwin()).then_some(FP)
    }

    fn align_down(&self, emitter: &mut Emitter, reg: PReg, alignment: u64) -> Result<(), Problem> {
        emitter.emit(ANDXri, [def(reg), reg.into(), alignment_mask(alignment).into()]);
        Ok(())
    }

    fn clearable(&self, _: &Function) -> Vec<Clearable> {
        self.clearable_registers()
    }

    fn clear(&self, emitter: &mut Emitter, regs: &[PReg]) {
        for &reg in regs {
            self.clear_register(emitter, reg);
        }
    }

    fn place_saves(&self, function: &mut Function, shape: FrameShape, saved: &[PReg]) -> Result<SaveArea, Problem> {
        let mut ordered = Vec::new();
        for &reg in saved {
            let bank = self.bank(reg).ok_or_else(|| unsupported(function, "saving a register of this class"))?;
            // For the addresses of variables, llc takes FP to point at the lowest save.
            let is_in_record = shape.has_frame_pointer && (reg == FP || reg == LR);
            ordered.push(((is_in_record, bank, reg == FP, reg == LR), reg, if bank == QUADS { 16 } else { 8 }));
        }
        if self.is_darwin() {
            ordered.sort_by_key(|&((_, bank, ..), reg, _)| (reg != LR, reg != FP, bank, self.machine.encoding(reg)));
        } else {
            ordered.sort_by_key(|&(rank, ..)| rank);
        }
        let mut area = SaveArea::below_fixed_objects(function, 0);
        let size = area.depth + ordered.iter().map(|&(.., size)| size).sum::<u64>();
        // Padding goes at the top, so that the lowest save lies at SP.
        area.depth += size.next_multiple_of(16) - size;
        for (_, reg, size) in ordered {
            let offset = area.push(function, reg, size, false);
            if reg == FP && shape.has_frame_pointer {
                area.frame_pointer_offset = offset;
            }
        }
        Ok(area)
    }

    fn adjust_offsets(&self, function: &mut Function, plan: &mut FramePlan) {
        // llc takes FP to point at the lowest save that it knows of. It is not told of the others, and then leaves
        // their registers alone.
        if self.is_darwin() && plan.shape.has_frame_pointer && !plan.shape.is_realigned && plan.scalable.size == 0 {
            for &(_, slot) in plan.area.saves.iter().filter(|&&(reg, _)| reg != FP && reg != LR) {
                function[slot].saves = None;
            }
        }
        let Some(pair) = self.pair_to_lower(function, plan) else { return };
        let is_save = |slot: Slot| plan.area.saves.iter().any(|&(_, save)| save == slot);
        for (slot, object) in function.frame.objects.iter_mut().filter(|(_, object)| !object.is_fixed) {
            object.offset += if is_save(slot) { 0 } else { PAIR_SIZE };
        }
        let drop = (plan.depth - plan.area.depth) as i64;
        for &(_, slot) in &pair {
            function[slot].offset -= drop;
        }
        if pair[0].0 == FP && plan.shape.has_frame_pointer {
            plan.area.frame_pointer_offset -= drop;
        }
        plan.area.depth = plan.depth;
    }

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let Descent { groups, first_drop: step, writes_back } = self.descent(emitter.function, plan);
        let shape = plan.shape;
        emitter.function.target_info.set("hasRedZone", false);
        if self.features.has("sve") || self.features.has("sme") {
            emitter.function.target_info.set("stackSizeZPR", plan.scalable.size as i64);
            emitter.function.target_info.set("stackSizePPR", 0);
        }
        emitter.function.target_info.set("hasStackFrame", plan.depth > 0);
        emitter.function.target_info.is_inline = false;
        if has_shadow_stack(emitter.function, plan) {
            self.push_shadow(emitter)?;
        }
        if signs_return_address(emitter.function, plan) {
            emitter.emit(PAUTH_PROLOGUE, []);
        }
        emitter.allocate(if writes_back { 0 } else { step }, UNPROBED)?;
        for (position, group) in groups.iter().enumerate() {
            self.transfer(emitter, group, MemFlags::STORE, step, writes_back && position == 0);
        }
        if shape.has_frame_pointer {
            emitter.set_frame_pointer(plan, step as i64 + plan.area.frame_pointer_offset);
        }
        emitter.describe_saves(&plan.area.saves);
        if shape.is_realigned && emitter.probe_interval().is_none() {
            let above = emitter.allocate_scalable_area(plan, step)?;
            self.realign(emitter, plan.depth - above, plan.alignment);
        } else {
            emitter.allocate_rest(plan, step, UNPROBED)?;
            if shape.is_realigned {
                emitter.probe_around(plan.alignment, |emitter| {
                    self.realign(emitter, 0, plan.alignment);
                    Ok(())
                })?;
            }
        }
        if shape.has_base_pointer {
            self.add(emitter, BP.into(), SP, StackOffset::ZERO);
        }
        Ok(())
    }

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let Descent { groups, first_drop: step, writes_back } = self.descent(emitter.function, plan);
        emitter.release_rest(plan, step)?;
        for (position, group) in groups.iter().enumerate().rev() {
            self.transfer(emitter, group, MemFlags::LOAD, step, writes_back && position == 0);
        }
        if !writes_back {
            emitter.move_stack_pointer(StackOffset::fixed(step as i64));
        }
        emitter.describe_restores(&plan.area.saves);
        if signs_return_address(emitter.function, plan) {
            emitter.emit(PAUTH_EPILOGUE, []);
        }
        if has_shadow_stack(emitter.function, plan) {
            self.pop_shadow(emitter);
        }
        Ok(())
    }

    fn rebased(&self, _: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr> {
        if let Some((rebased, rest)) = self.absorb_scalable(instr, operand, base.reg.into(), base.offset.scalable) {
            return (rest == 0 && base.offset.fixed == 0).then_some(rebased);
        }
        let distance = base.offset.as_fixed()?;
        if let Some(access) = Access::of(self.machine, instr.opcode) {
            let offset = distance.checked_add(access.offset(instr, operand)?)?;
            return access.at(instr, operand, base.reg.into(), offset);
        }
        let mut rebased = instr.to_instr();
        rebased.operands[operand] = base.reg.into();
        let Some(own) = added(instr) else {
            return (distance == 0).then_some(rebased);
        };
        let offset = own + distance;
        if offset < 0 {
            // A subtraction would set the flags differently.
            if instr.opcode == ADDSXri {
                return None;
            }
            rebased.opcode = SUBXri;
        }
        rebased.operands[2] = offset.abs().into();
        rebased.operands[3] = 0.into();
        (offset.abs() <= 0xfff).then_some(rebased)
    }

    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem> {
        let instr = emitter.function.instr(inst).to_instr();
        if instr.opcode == ADDXri
            && let Some(own) = added(instr.view())
        {
            self.add(emitter, instr.view().reg_at(0).reg, base.reg, base.offset + StackOffset::fixed(own));
            emitter.function.remove(inst);
            return Ok(());
        }
        let address = emitter.scratch();
        let (rebased, distance) = match self.split_offset(instr.view(), operand, address.into(), base.offset) {
            Some(split) => split,
            None => {
                let mut rebased = instr;
                rebased.operands[operand] = address.into();
                (rebased, base.offset)
            }
        };
        if distance.fixed.unsigned_abs() > FARTHEST_FIXED || distance.scalable.unsigned_abs() > FARTHEST_SCALABLE {
            return Err(emitter.function.problem_at(inst, "this offset reaches beyond the largest frame"));
        }
        self.add(emitter, address.into(), base.reg, distance);
        emitter.function.overwrite(inst, &rebased);
        Ok(())
    }
}
