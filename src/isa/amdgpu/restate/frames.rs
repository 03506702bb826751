//! What a function must leave as it found it, and what holds on entry and at each exit of a frame.

use super::Restater;
use super::cells::{Cell, Holder};
use crate::isa::amdgpu::AmdGpu;
use crate::isa::amdgpu::abi::{self, STACK_ALIGNMENT};
use crate::isa::amdgpu::chip::System;
use crate::isa::amdgpu::forms::Spill;
use crate::isa::amdgpu::info::{self, Info, Role};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::words;
use crate::machine::{Opcode, PReg};
use crate::mir::{
    FrameObject, Function, Inst, InstFlags, MemFlags, ObjectKind, Operand, Problem, RegFlags, RegOperand, Slot,
};
use crate::semantics::{Objection, SHRUNK_OBJECT, has_shrunk};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

/// The pointers that the second version's prologue sets up.
#[derive(Clone, Copy)]
pub struct Shape {
    has_frame_pointer: bool,
    is_realigned: bool,
    pub has_base_pointer: bool,
}

impl Shape {
    fn of(function: &Function, info: &Info) -> Self {
        let mut shape = Shape {
            has_frame_pointer: function.frame.is_frame_address_taken,
            is_realigned: false,
            has_base_pointer: false,
        };
        for instr in function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_inline_asm()) {
            let sets_frame_pointer = info.frame.is_some_and(|frame| instr.writes(frame));
            let is_from_stack = instr.flags.contains(InstFlags::FRAME_SETUP) && instr.reads(info.stack);
            shape.has_frame_pointer |= sets_frame_pointer && (is_from_stack || info.role != Role::Callable);
            shape.is_realigned |=
                sets_frame_pointer && instr.opcode == S_AND_B32 && instr.flags.contains(InstFlags::FRAME_SETUP);
            shape.has_base_pointer |= is_from_stack && instr.writes(BP);
        }
        shape
    }
}

/// The frame that the second version has.
pub struct Framing {
    pub shape: Shape,
    role: Role,
    /// For each object of the first version, the second's.
    pub counterparts: SecondaryMap<Slot, Option<Slot>>,
    /// The objects of the second version that only hold registers.
    pub private: EntitySet<Slot>,
    sets_scratch_base: bool,
    size: u64,
}

/// Values of the function's entry.
#[derive(Default)]
pub struct EntryValues {
    pub stack: Option<RegOperand>,
    /// Absent where it is zero and no register holds it.
    pub base: Option<RegOperand>,
    /// Each with the place that must hold it at an exit.
    kept: Vec<(RegOperand, RegOperand, &'static str)>,
    /// The low halves that a kernel's resource and scratch base must get, until the prologue has made them.
    resource: Option<Option<RegOperand>>,
    scratch_base: Option<Option<RegOperand>>,
}

/// A slot for SGPRs that have gone to lanes is in no stack.
pub fn is_in_scratch(object: &FrameObject) -> bool {
    object.size > 0 && object.stack_id.is_none()
}

/// The bytes by which the frame moves SP. llc leaves the room for realignment out of its `stackSize`.
fn frame_size(gpu: &AmdGpu, function: &Function, stack: PReg) -> u64 {
    let bumps = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| {
        instr.opcode == S_ADD_I32
            && instr.flags.contains(InstFlags::FRAME_SETUP)
            && instr.writes(stack)
            && instr.reads(stack)
    });
    let bump = bumps.filter_map(|instr| u64::try_from(instr.imm_at(2)? / gpu.chip.stack_scale()).ok()).next();
    bump.unwrap_or(0).max(function.frame.stack_size)
}

/// Objects keep their order, but for fixed ones, which each reading reverses. Those are known by where they lie.
fn partners(before: &Function, after: &Function) -> Vec<(Slot, Slot)> {
    let [(old_fixed, old_rest), (new_fixed, new_rest)]: [(Vec<Slot>, Vec<Slot>); 2] =
        [before, after].map(|function| function.frame.objects.keys().partition(|&slot| function[slot].is_fixed));
    let by_place: FxHashMap<_, _> =
        new_fixed.into_iter().map(|new| ((after[new].offset, after[new].size), new)).collect();
    let in_place = |old: Slot| Some((old, *by_place.get(&(before[old].offset, before[old].size))?));
    old_rest.into_iter().zip(new_rest).chain(old_fixed.into_iter().filter_map(in_place)).collect()
}

impl Framing {
    pub fn new(gpu: &AmdGpu, before: &Function, after: &Function) -> Result<Self, Objection> {
        let mut counterparts = SecondaryMap::new();
        let mut private = EntitySet::new();
        for slot in after.frame.objects.keys().filter(|&slot| !after[slot].is_fixed) {
            private.insert(slot);
        }
        let spilled_to: Vec<Slot> = before
            .all_insts()
            .filter_map(|inst| Spill::of(gpu.machine, before.instr(inst)))
            .map(|spill| spill.slot)
            .collect();
        for (old, new) in partners(before, after) {
            counterparts[old] = Some(new);
            if spilled_to.contains(&old) {
                private.insert(new);
            } else {
                private.remove(new);
            }
        }
        let info = gpu.info(after);
        let shape = Shape::of(after, &info);
        let sets_scratch_base = info.role == Role::Entry && abi::needs_scratch_base(gpu, after, &info);
        let framing = Framing {
            shape,
            role: info.role,
            counterparts,
            private,
            sets_scratch_base,
            size: frame_size(gpu, after, info.stack),
        };
        framing
            .layout_fault(before, after)
            .map_or(Ok(framing), |fault| Err(Objection::Wrong(Problem::new(fault).at(after.source))))
    }

    /// The pointers that the frame has taken over, and must hand back.
    pub fn own_pointers(&self) -> Vec<PReg> {
        let taken = [(FP, self.shape.has_frame_pointer), (BP, self.shape.has_base_pointer)];
        taken.into_iter().filter(|&(_, is_taken)| is_taken && self.role == Role::Callable).map(|(reg, _)| reg).collect()
    }

    fn layout_fault(&self, before: &Function, after: &Function) -> Option<&'static str> {
        let end = |object: &FrameObject| object.offset.saturating_add_unsigned(object.size);
        let (fixed, mut placed): (Vec<&FrameObject>, Vec<_>) =
            after.frame.objects.values().filter(|object| is_in_scratch(object)).partition(|object| object.is_fixed);
        placed.retain(|object| object.kind != ObjectKind::VariableSized);
        placed.sort_by_key(|object| object.offset);
        let lowest = fixed.into_iter().map(end).fold(0, i64::max);
        let gap = if self.shape.is_realigned { after.frame.max_alignment.saturating_sub(STACK_ALIGNMENT) } else { 0 };
        let highest = self.size.saturating_sub(gap) as i64;
        let assured = if self.role == Role::Callable && !self.shape.is_realigned {
            STACK_ALIGNMENT
        } else {
            after.frame.max_alignment
        };
        let shift = |(old, object): (Slot, &FrameObject)| {
            if object.size == 0 {
                return None;
            }
            Some(after[self.counterparts[old]?].offset - object.local_offset?)
        };
        let shifts: Vec<i64> = before.frame.objects.iter().filter_map(shift).collect();
        // Partners go by position, so a spill slot may stand in the place of a local that was dropped.
        let is_shrunk = |(old, object): (Slot, &FrameObject)| {
            let now = self.counterparts[old].map(|new| &after[new]);
            now.is_some_and(|now| now.kind != ObjectKind::Spill && has_shrunk(object, now))
        };
        let faults = [
            (before.frame.objects.iter().any(is_shrunk), SHRUNK_OBJECT),
            (placed.windows(2).any(|pair| end(pair[0]) > pair[1].offset), "two stack objects overlap"),
            (
                placed.iter().any(|object| object.offset < lowest || end(object) > highest),
                "a stack object lies outside the frame, or among the arguments",
            ),
            (
                placed.iter().any(|object| object.alignment > assured || object.offset % object.alignment as i64 != 0),
                "a stack object is misaligned",
            ),
            (
                abi::makes_calls(after) && !self.size.is_multiple_of(STACK_ALIGNMENT),
                "the frame leaves SP misaligned for calls",
            ),
            (
                shifts.windows(2).any(|pair| pair[0] != pair[1]),
                "objects with a local offset have not kept their distances",
            ),
        ];
        faults.into_iter().find(|&(is_there, _)| is_there).map(|(_, fault)| fault)
    }
}

impl Restater<'_> {
    pub(super) fn enter(&mut self) {
        let pair = self.pair;
        for &reg in if self.is_after { &pair.promised[..] } else { &[] } {
            let value = self.snapshot(reg);
            self.entry_values.kept.push((
                value,
                RegOperand::read(reg),
                "a callee-saved register or the return address has not come back",
            ));
        }
        let Some(framing) = &pair.framing else { return };
        if self.is_after && !self.original.attributes.has("naked") {
            self.note_idle_lanes();
        }
        self.find_base(framing);
        if framing.role == Role::Entry {
            self.enter_kernel(framing);
        }
    }

    fn note_idle_lanes(&mut self) {
        let registers = self.cells.tracked_registers();
        for reg in
            registers.filter(|&reg| abi::preserves_idle_lanes(self.original, &self.info, reg)).collect::<Vec<_>>()
        {
            let value = self.compute(VGPR_32, G_FREEZE, [reg.into()]);
            let cell = self.cell(Holder::Reg(reg.into()), Cell::Idle);
            self.assign(cell, value);
            self.entry_values.kept.push((value, cell, "the lanes that were off on entry have not come back"));
        }
    }

    /// The first version's body sees SP and FP as the prologue leaves them.
    fn find_base(&mut self, framing: &Framing) {
        let after = self.pair.after;
        let scale = self.pair.gpu.chip.stack_scale();
        let info = self.pair.gpu.info(after);
        let shape = framing.shape;
        let entry = if framing.role == Role::Callable { self.snapshot(info.stack) } else { self.sum(0, []) };
        let mut base = entry;
        if shape.is_realigned {
            let alignment = after.frame.max_alignment as i64;
            let above = self.sum((alignment - 1) * scale, [(entry, 1)]);
            let bits = self.sum(-alignment * scale, []);
            base = self.compute(VGPR_32, S_AND_B32, [above.into(), bits.into()]);
        }
        self.entry_values.stack = Some(entry);
        self.entry_values.base = (framing.role == Role::Callable || shape.has_frame_pointer).then_some(base);
        if self.is_after {
            let stack = RegOperand::read(info.stack);
            return self.entry_values.kept.extend((framing.role == Role::Callable).then_some((
                entry,
                stack,
                "SP is not back where it was on entry",
            )));
        } else if after.attributes.has("naked") {
            return;
        }
        // Callees and dynamic objects take the memory at SP.
        let is_moved = abi::makes_calls(after)
            || after.frame.has_variable_sized_objects()
            || shape.has_frame_pointer && framing.role == Role::Callable;
        if is_moved {
            let top = self.sum((framing.size as i64).wrapping_mul(scale), [(entry, 1)]);
            self.assign(RegOperand::read(info.stack), top);
        }
        if let Some(frame) = info.frame
            && shape.has_frame_pointer
        {
            self.assign(RegOperand::read(frame), base);
        }
    }

    /// What a kernel's prologue makes for its wave is a constant of its own.
    fn set_for_wave(&mut self, reg: PReg) {
        self.emit(G_CONSTANT, [RegOperand::write(reg).into(), Operand::Imm((reg == FLAT_SCR).into())]);
    }

    fn enter_kernel(&mut self, framing: &Framing) {
        let gpu = self.pair.gpu;
        let original = self.original;
        let resource = if gpu.chip.has_flat_scratch { None } else { self.info.resource };
        if !self.is_after {
            for reg in resource.into_iter().chain(framing.sets_scratch_base.then_some(FLAT_SCR)) {
                self.set_for_wave(reg);
            }
            return;
        }
        let is_base_given = gpu.chip.system != System::Pal && gpu.chip.features.has("gfx9-insts");
        let given_base = if is_base_given { info::argument(original, abi::GIVEN_BASE) } else { None };
        let given = [abi::given_resource(gpu, original), given_base];
        let [for_resource, for_base] = given.map(|given| {
            let terms = [words(gpu.machine, given?)[0], info::argument(original, abi::WAVE_OFFSET)?];
            Some(self.sum(0, terms.map(|reg| (RegOperand::read(reg), 1))))
        });
        self.entry_values.resource = resource.map(|_| for_resource);
        self.entry_values.scratch_base = framing.sets_scratch_base.then_some(for_base);
    }

    pub(super) fn awaits_set_up(&self) -> bool {
        self.entry_values.resource.is_some() || self.entry_values.scratch_base.is_some()
    }

    /// Follows a kernel's prologue. The low half of each address is checked, and the last step stands for the rest.
    pub(super) fn follow_set_up(&mut self, inst: Inst) {
        let original = self.original;
        let instr = self.original.instr(inst);
        if original.block_of(inst) != original.entry() {
            return;
        }
        let Some(first) = instr.operands.first().and_then(Operand::phys) else { return };
        let is_for_resource = self
            .entry_values
            .resource
            .and(self.info.resource)
            .is_some_and(|resource| original.machine.overlap(resource, first));
        let is_for_base = self.entry_values.scratch_base.is_some() && self.pair.gpu.chip.system == System::Pal;
        if (is_for_resource || is_for_base)
            && instr.memory.iter().any(|access| access.flags.contains(MemFlags::INVARIANT))
        {
            // PAL keeps the resource in a table.
            let loaded = RegOperand::write(first).into();
            self.emit(G_CONSTANT, [loaded, Operand::Imm(-1)]);
            return self.function.remove(inst);
        }
        self.follow_resource(instr.opcode, first);
        self.follow_scratch_base(inst, first);
    }

    /// `first` is the instruction's first operand.
    fn follow_resource(&mut self, opcode: Opcode, first: PReg) {
        let Some((expected, resource)) = self.entry_values.resource.zip(self.info.resource) else { return };
        match (opcode, words(self.original.machine, resource).iter().position(|&word| word == first)) {
            (S_ADD_U32, Some(0)) => self.claim_scratch_start(expected, first),
            (S_ADDC_U32, Some(1)) => {
                self.entry_values.resource = None;
                self.set_for_wave(resource);
            }
            _ => {}
        }
    }

    fn follow_scratch_base(&mut self, inst: Inst, first: PReg) {
        let Some(expected) = self.entry_values.scratch_base else { return };
        let instr = self.original.instr(inst);
        let field = if instr.opcode == S_SETREG_B32 { instr.imm_at(1) } else { None };
        let is_half =
            |half: usize| field == Some(abi::BASE_HALVES[half]) || instr.writes([FLAT_SCR_LO, FLAT_SCR_HI][half]);
        if is_half(0) {
            self.claim_scratch_start(expected, first);
        } else if is_half(1) {
            self.entry_values.scratch_base = None;
            self.set_for_wave(FLAT_SCR);
        } else {
            return;
        }
        if field.is_some() {
            self.function.remove(inst);
        }
    }

    fn claim_scratch_start(&mut self, expected: Option<RegOperand>, found: PReg) {
        if let Some(expected) = expected {
            self.claim(expected, RegOperand::read(found), "this is not the start of the wave's scratch memory");
        }
    }

    /// An exit also hands on the mask, and whatever both versions preserve.
    pub(super) fn exit(&mut self, inst: Inst) {
        for (expected, found, complaint) in self.entry_values.kept.clone() {
            self.claim(expected, found, complaint);
        }
        let handed_on = self.pair.passed_on.iter().copied().chain([self.pair.gpu.chip.exec()]);
        let operands = handed_on.map(|reg| Operand::from(RegOperand::read(reg).with(RegFlags::IMPLICIT)));
        self.function.edit(inst, |instr| instr.operands.extend(operands));
    }

    /// A callee's frame starts at SP.
    pub(super) fn pass_stack_pointer(&mut self, call: Inst) {
        let stack = self.compute(VGPR_32, Opcode::COPY, [self.info.stack.into()]);
        self.function.push_operand(call, stack.with(RegFlags::IMPLICIT));
    }
}
