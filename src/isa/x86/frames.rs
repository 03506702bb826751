//! x86-64 frames. From the top: the return address, the pushed saves (RBP first, if it is the frame
//! pointer), saved vector registers, then the locals, the last 128 bytes of which a leaf need not allocate.

use super::X86;
use super::names::*;
use super::spills::{DISPLACEMENT, address};
use crate::isa::Subtarget;
use crate::isa::common::{call_frame_marker, def};
use crate::machine::{Class, PReg, Property};
use crate::mir::{
    FrameObject, Function, FunctionFlags, Inst, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, Reg,
    RegOperand, Slot,
};
use crate::target::{
    Base, CallFrameMarker, Emitter, FrameCode, FramePlan, FrameRegisters, FrameShape, Frames, Instructions, Platform,
    SaveArea, Stack, StackOffset, UnwindFormat, UnwindRepair,
};

const WORD: u64 = 8;
const ABI_ALIGNMENT: u64 = 16;
const NOT_EQUAL: i64 = 5;

type Save = (PReg, Slot);

/// The System V ABI has a red zone, and Microsoft's has a home area for four register arguments.
pub fn platform(subtarget: &Subtarget) -> Platform {
    let system = subtarget.platform();
    match system.unwind_format {
        UnwindFormat::Dwarf | UnwindFormat::Compact => Platform { red_zone: 128, ..system },
        UnwindFormat::Seh => Platform { home_area: 4 * WORD, ..system },
    }
}

/// The alignment of SP at calls, unless the module asks for one that makes no sense.
pub fn stack_alignment(function: &Function) -> Option<u64> {
    match function.attributes.module_flag("override-stack-alignment") {
        None | Some("0") => Some(ABI_ALIGNMENT),
        Some(bytes) => bytes.parse().ok().filter(|&bytes: &u64| bytes.is_power_of_two() && bytes <= 1 << 30),
    }
}

impl X86 {
    fn bank(&self, reg: PReg) -> Class {
        [GR64, VR128X, VR256X].into_iter().find(|&class| self.machine.contains(class, reg)).unwrap_or(VR512)
    }

    /// The saves that are pushed, and the others.
    fn split_saves<'p>(&self, plan: &'p FramePlan) -> (&'p [Save], &'p [Save]) {
        plan.area.saves.split_at(plan.area.saves.partition_point(|&(reg, _)| self.bank(reg) == GR64))
    }

    /// A tail call runs after the epilogue, with SP at the return address. Locals last only in the red zone below it.
    fn rebase_tail_call(&self, function: &mut Function, inst: Inst, operand: usize) -> Result<(), Problem> {
        let has_red_zone = !self.frame_shape(function).is_realigned && !function.attributes.has("noredzone");
        let lowest = -((WORD + self.platform.red_zone) as i64);
        let lasts = |object: &FrameObject| object.is_fixed || has_red_zone && object.offset >= lowest;
        let Some(slot) = function.instr(inst).operands[operand].slot().filter(|&slot| lasts(&function[slot])) else {
            return Err(function.problem_at(inst, "a tail call cannot read a local that lies beyond the red zone"));
        };
        let sum = |own: i64| i32::try_from(own.checked_add(function[slot].offset + WORD as i64)?).ok();
        let Some(displacement) = function.instr(inst).imm_at(operand + DISPLACEMENT).and_then(sum) else {
            return Err(function.problem_at(inst, "the offset from a stack object must be a 32-bit number"));
        };
        function.instr_mut(inst).operands[operand] = RSP.into();
        function.instr_mut(inst).operands[operand + DISPLACEMENT] = Operand::Imm(displacement.into());
        Ok(())
    }

    fn realign(&self, emitter: &mut Emitter, alignment: u64) -> Result<(), Problem> {
        let mask = match i32::try_from(-(alignment as i64)) {
            Ok(mask) if !emitter.keeps_flags => i64::from(mask),
            _ => return Err(Problem::new("the stack cannot be realigned here")),
        };
        emitter.probe_around(alignment, |emitter| {
            emitter.push(emitter.build(AND64ri32, [def(RSP), RSP.into(), mask.into()]).with_dead(EFLAGS))
        })
    }

    /// These keep their frame indices until all others are resolved.
    fn transfer_vectors(&self, emitter: &mut Emitter, saves: &[(PReg, Slot)], operand: impl Fn(PReg) -> RegOperand) {
        for &(reg, slot) in saves {
            if let Some(transfer) = self.slot_transfer(emitter.function, operand(reg), self.bank(reg), slot) {
                emitter.push(transfer);
            }
        }
    }
}

impl Stack for X86 {
    fn frame_registers(&self) -> FrameRegisters {
        FrameRegisters { stack: RSP, frame: RBP, base: RBX, link: None, class: GR64_NOSP }
    }

    fn frame_shape(&self, function: &Function) -> FrameShape {
        let usual = FrameShape::usual(function, stack_alignment(function).unwrap_or(ABI_ALIGNMENT));
        let frame = &function.frame;
        let unwinds = function.flags.intersects(FunctionFlags::CALLS_UNWIND_INIT | FunctionFlags::CALLS_EH_RETURN);
        FrameShape {
            has_frame_pointer: usual.has_frame_pointer
                || frame.has_opaque_sp_adjustment
                || frame.has_stack_map
                || frame.has_patch_point
                || unwinds,
            is_dynamic: usual.is_dynamic || frame.has_opaque_sp_adjustment,
            has_base_pointer: usual.has_base_pointer || usual.is_realigned && frame.has_opaque_sp_adjustment,
            ..usual
        }
    }

    fn return_address_size(&self) -> u64 {
        WORD
    }

    fn red_zone(&self, function: &Function) -> u64 {
        let frame = &function.frame;
        let shape = self.frame_shape(function);
        // Some pseudos push and pop. `RDFLAGS64` names only ESP; the short constants of `-Oz` do not even that, and
        // llc cannot tell from the text that they would hit a red zone.
        let moves_stack = |inst: Inst| {
            matches!(function.instr(inst).opcode, MOV32ImmSExti8 | MOV64ImmSExti8)
                || function.instr(inst).phys_defs().any(|def| self.machine.overlap(def, RSP))
        };
        let uses_stack = |inst: Inst| {
            !function.is(inst, Property::Return) && (moves_stack(inst) || function.is(inst, Property::Call))
        };
        let is_plain_leaf = !frame.adjusts_stack
            && !frame.has_calls
            && !frame.has_opaque_sp_adjustment
            && !shape.is_realigned
            && shape.reserves_call_frame;
        if is_plain_leaf && !function.attributes.has("noredzone") && !function.unordered_insts().any(uses_stack) {
            self.platform.red_zone
        } else {
            0
        }
    }

    fn call_frame_marker(&self, instr: InstrRef) -> Option<CallFrameMarker> {
        call_frame_marker(instr, [ADJCALLSTACKDOWN64, ADJCALLSTACKUP64], 2)
    }

    fn stack_growth(&self, instr: InstrRef) -> i64 {
        match instr.opcode {
            PUSH64r | PUSH64i8 | PUSH64i32 | PUSH64rmm | PUSHF64 => WORD as i64,
            POP64r | POPF64 => -(WORD as i64),
            _ => 0,
        }
    }
}

impl FrameCode for X86 {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: StackOffset) {
        let amount = amount.expect_fixed();
        let sum = |index: Reg, displacement: i64| {
            [def(to), from.into(), 1.into(), index.into(), displacement.into(), Reg::NONE.into()]
        };
        let instr = if amount == 0 {
            emitter.build(MOV64rr, [def(to), from.into()])
        } else if i32::try_from(amount.abs()).is_err() {
            let scratch = if to == from { emitter.scratch().into() } else { to };
            emitter.emit(MOV64ri, [def(scratch), amount.into()]);
            emitter.build(LEA64r, sum(scratch, 0))
        } else if to != from || emitter.keeps_flags {
            emitter.build(LEA64r, sum(Reg::NONE, amount))
        } else {
            let opcode = if amount < 0 { SUB64ri32 } else { ADD64ri32 };
            emitter.build(opcode, [def(to), from.into(), amount.abs().into()]).with_dead(EFLAGS)
        };
        emitter.push_step(instr, to, amount);
    }

    fn probe(&self) -> Instr {
        let store = Instr::bare(MOV64mi32, address(RSP, 0).into_iter().chain([0.into()]));
        store.accessing(MemOperand::anywhere(MemFlags::STORE | MemFlags::VOLATILE, WORD, WORD))
    }

    fn repeat_until(&self, emitter: &mut Emitter, limit: PReg) {
        emitter.emit(CMP64rr, [RSP.into(), limit.into()]);
        emitter.emit(JCC_1, [emitter.place.block.into(), NOT_EQUAL.into()]);
    }
}

impl Frames for X86 {
    fn sure_reach(&self, _: &Function) -> u64 {
        i32::MAX as u64
    }

    fn save_class(&self, reg: PReg) -> Option<Class> {
        self.machine.contains(GR64, reg).then_some(GR64)
    }

    /// Without locals, an odd number of pushes leaves SP aligned for calls, and a leaf has the red zone.
    fn price_of_a_slot(&self, function: &Function, saves: usize) -> f64 {
        f64::from(!function.frame.has_locals() && function.frame.adjusts_stack && saves % 2 == 1)
    }

    fn unwind_repair(&self, _: &Function) -> UnwindRepair {
        UnwindRepair::AlongEdges
    }

    fn place_saves(&self, function: &mut Function, shape: FrameShape, saved: &[PReg]) -> Result<SaveArea, Problem> {
        let mut area = SaveArea { depth: WORD, frame_pointer_offset: -2 * WORD as i64, saves: Vec::new() };
        let mut ordered: Vec<PReg> = saved.iter().rev().copied().collect();
        ordered.sort_by_key(|&reg| (self.bank(reg) != GR64, !(reg == RBP && shape.has_frame_pointer)));
        for reg in ordered {
            area.push(function, reg, self.machine.spill_size(self.bank(reg)), true);
        }
        // The saves lie above any realignment.
        for &(_, slot) in &area.saves {
            function[slot].alignment = function[slot].alignment.min(shape.stack_alignment);
        }
        Ok(area)
    }

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let (pushed, vectors) = self.split_saves(plan);
        let shape = plan.shape;
        for &(reg, _) in pushed {
            emitter.push_step(emitter.build(PUSH64r, [emitter.saved_value(reg)]), RSP.into(), -(WORD as i64));
            if shape.has_frame_pointer && reg == RBP {
                emitter.describe_saves(&pushed[..1]);
                emitter.emit(MOV64rr, [def(RBP), RSP.into()]);
                if plan.has_usable_frame_pointer() {
                    emitter.define_cfa_register(RBP);
                }
            }
        }
        emitter.describe_saves(&pushed[usize::from(shape.has_frame_pointer)..]);
        // llc expands the saves of variadic vector arguments in the entry block only, and drops them elsewhere.
        let function = &*emitter.function;
        emitter.keeps_block =
            function.insts(function.entry()).any(|inst| function.instr(inst).opcode == VASTART_SAVE_XMM_REGS);
        emitter.allocate_rest(plan, WORD * (1 + pushed.len() as u64), u64::MAX)?;
        if shape.is_realigned {
            self.realign(emitter, plan.alignment)?;
        }
        if shape.has_base_pointer {
            emitter.emit(MOV64rr, [def(RBX), RSP.into()]);
        }
        self.transfer_vectors(emitter, vectors, RegOperand::read);
        emitter.describe_saves(vectors);
        Ok(())
    }

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) {
        let (pushed, vectors) = self.split_saves(plan);
        let depth = WORD * (1 + pushed.len() as u64);
        self.transfer_vectors(emitter, vectors, RegOperand::write);
        emitter.describe_restores(vectors);
        if plan.shape.loses_stack_pointer() {
            self.add(emitter, RSP.into(), RBP, -StackOffset::fixed(depth as i64 + plan.area.frame_pointer_offset));
        } else {
            emitter.move_stack_pointer(plan.size_below(depth));
        }
        // A popped slot stays good in the red zone until the return, so its rule may stay. But llc may merge this
        // epilogue's tail with a path that never wrote the slot.
        let function = &*emitter.function;
        let keeps_rules = function.frame.save_points.is_empty()
            && !function.attributes.has("noredzone")
            && depth <= self.platform.red_zone;
        for &(reg, slot) in pushed.iter().rev() {
            emitter.push_step(emitter.build(POP64r, [def(reg)]), RSP.into(), WORD as i64);
            if plan.shape.has_frame_pointer && reg == RBP {
                emitter.define_cfa(RSP, WORD as i64);
            }
            if !keeps_rules {
                emitter.describe_restores(&[(reg, slot)]);
            }
        }
    }

    fn rebased(&self, _: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr> {
        // A tail call reads its target after the epilogue has moved every base.
        if self.machine.desc(instr.opcode).is(Property::Return) {
            return None;
        }
        let own = instr.imm_at(operand + DISPLACEMENT)?;
        let displacement = i32::try_from(base.offset.as_fixed()?.checked_add(own)?).ok()?;
        let mut rebased = instr.to_instr();
        rebased.operands[operand] = base.reg.into();
        rebased.operands[operand + DISPLACEMENT] = Operand::Imm(displacement.into());
        Some(rebased)
    }

    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem> {
        if emitter.function.is(inst, Property::Return) {
            return self.rebase_tail_call(emitter.function, inst, operand);
        }
        let scratch = emitter.scratch();
        self.add(emitter, scratch.into(), base.reg, base.offset);
        emitter.function.instr_mut(inst).operands[operand] = scratch.into();
        Ok(())
    }
}
