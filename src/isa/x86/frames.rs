//! x86 frames. From the top: the return address, the pushed saves (RBP first, if it is the frame
//! pointer), saved vector registers, then the locals, the last 128 bytes of which a leaf need not allocate.

use super::names::*;
use super::spills::{DISPLACEMENT, address};
use super::width::Width;
use super::{X86, windows};
use crate::analysis::is_live_at;
use crate::ir::external_symbol;
use crate::isa::Subtarget;
use crate::isa::common::{call_frame_marker, def, unsupported};
use crate::machine::{Class, PReg, Property};
use crate::mir::{
    Cfi, FrameObject, Function, FunctionFlags, Inst, Instr, InstrRef, MemFlags, MemOperand, Operand, Problem, Reg,
    RegFlags, RegOperand, Slot, SymbolKind,
};
use crate::target::{
    Backend, Base, CallFrameMarker, Clearable, Emitter, FrameCode, FramePlan, FrameRegisters, FrameShape, Frames,
    Instructions, Platform, SaveArea, Stack, StackOffset, UnwindFormat, UnwindRepair,
};

/// What Windows allocates without a probe, and the default for a probe function.
const PAGE: u64 = 4096;
const NOT_EQUAL: i64 = 5;

type Save = (PReg, Slot);

/// The System V ABI has a red zone, and Microsoft's has a home area for four register arguments.
pub fn platform(subtarget: &Subtarget) -> Platform {
    let system = subtarget.platform();
    match system.unwind_format {
        _ if !subtarget.architecture().contains("64") => system,
        UnwindFormat::Dwarf | UnwindFormat::Compact => Platform { red_zone: 128, ..system },
        UnwindFormat::Seh => Platform { home_area: 32, ..system },
    }
}

/// The alignment of SP at calls, unless the module asks for one that makes no sense.
pub fn stack_alignment(function: &Function, usual: u64) -> Option<u64> {
    match function.attributes.module_flag("override-stack-alignment") {
        None | Some("0") => Some(usual),
        Some(bytes) => bytes.parse().ok().filter(|&bytes: &u64| bytes.is_power_of_two() && bytes <= 1 << 30),
    }
}

/// The hardware enters an interrupt handler with no return address, a frame of its own, and perhaps an error code.
pub fn is_handler(function: &Function) -> bool {
    function.attributes.convention == "x86_intrcc"
}

impl X86 {
    /// Only the 64-bit handler that gets an error code has a word of padding to push. With that or without, the
    /// word at SP then stands for a return address.
    fn enter_handler(&self, emitter: &mut Emitter) {
        if self.width.bytes == 8 && emitter.function.attributes.argument_count == 2 {
            emitter.emit(PUSH64r, [RegOperand::read(RAX).with(RegFlags::UNDEF).into()]);
        }
        emitter.emit(CLD, []);
    }

    fn bank(&self, reg: PReg) -> Class {
        [self.width.general, VK64, VR128X, VR256X]
            .into_iter()
            .find(|&class| self.machine.contains(class, reg))
            .map_or(VR512, |class| if class == VK64 && !self.features.has("avx512bw") { VK16 } else { class })
    }

    /// The saves that are pushed, and the others.
    pub(super) fn split_saves<'p>(&self, plan: &'p FramePlan) -> (&'p [Save], &'p [Save]) {
        plan.area.saves.split_at(plan.area.saves.partition_point(|&(reg, _)| self.bank(reg) == self.width.general))
    }

    /// A tail call runs after the epilogue, with SP at the return address. Locals last only in the red zone below it.
    fn rebase_tail_call(&self, function: &mut Function, inst: Inst, operand: usize) -> Result<(), Problem> {
        let has_red_zone = !self.frame_shape(function).is_realigned && self.has_red_zone(function);
        let lowest = -((self.width.bytes + self.platform.red_zone) as i64);
        let lasts = |object: &FrameObject| object.is_fixed || has_red_zone && object.offset >= lowest;
        let Some(slot) = function.instr(inst).operands[operand].slot().filter(|&slot| lasts(&function[slot])) else {
            return Err(function.problem_at(inst, "a tail call cannot read a local that lies beyond the red zone"));
        };
        let sum = |own: i64| i32::try_from(own.checked_add(function[slot].offset + self.width.bytes as i64)?).ok();
        let Some(displacement) = function.instr(inst).imm_at(operand + DISPLACEMENT).and_then(sum) else {
            return Err(function.problem_at(inst, "the offset from a stack object must be a 32-bit number"));
        };
        function.instr_mut(inst).operands[operand] = self.width.stack.into();
        function.instr_mut(inst).operands[operand + DISPLACEMENT] = Operand::Imm(displacement.into());
        Ok(())
    }

    fn has_red_zone(&self, function: &Function) -> bool {
        self.platform.red_zone > 0
            && !function.attributes.has("noredzone")
            && !self.follows_microsoft(function)
            && !is_handler(function)
    }

    /// How far below the caller's SP the pushes end.
    pub(super) fn pushed_depth(&self, plan: &FramePlan) -> u64 {
        self.width.bytes * (1 + self.split_saves(plan).0.len() as u64)
    }

    pub(super) fn push_save(&self, emitter: &mut Emitter, reg: PReg) {
        let push = emitter.build(self.width.push, [emitter.saved_value(reg)]);
        emitter.push_step(push, self.width.stack.into(), -(self.width.bytes as i64));
    }

    /// The function that must probe `size` bytes before they are allocated, if any.
    fn probe_function<'f>(&self, function: &'f Function, size: u64) -> Option<&'f str> {
        let attributes = &function.attributes;
        let least = attributes.get("stack-probe-size").and_then(|bytes| bytes.parse().ok()).unwrap_or(PAGE);
        if size < least.max(1) {
            return None;
        }
        let by_system =
            if self.subtarget.triple_mentions(&["gnu", "mingw", "cyg"]) { "___chkstk_ms" } else { "__chkstk" };
        let by_system = (self.platform.is_windows() && !attributes.has("no-stack-arg-probe")).then_some(by_system);
        attributes.get("probe-stack").filter(|&name| name != "inline-asm").or(by_system)
    }

    /// Lowers SP from the pushes to the bottom of the frame. A probe function takes the size in the accumulator.
    pub(super) fn allocate_locals(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let size = plan.depth - self.pushed_depth(plan);
        let function = &*emitter.function;
        let probed = size + if plan.shape.is_realigned { plan.alignment } else { 0 };
        let prober = if size > 0 { self.probe_function(function, probed) } else { None };
        let Some(name) = prober else {
            return emitter.allocate_rest(plan, self.pushed_depth(plan), u64::MAX);
        };
        let Width { accumulator, stack, .. } = *self.width;
        let is_far = self.width.bytes == 8 && function.attributes.module_flag("Code Model") == Some("4");
        let is_taken =
            is_live_at(function, emitter.place, accumulator) || self.callee_saved(function)?.contains(&accumulator);
        if is_taken || emitter.keeps_flags || is_far || size > i32::MAX as u64 {
            return Err(Problem::new("the stack-probe function cannot be called here"));
        }
        let routine = Operand::Symbol(SymbolKind::External, emitter.function.keep(&external_symbol(name)));
        emitter.emit(if self.width.bytes == 8 { MOV32ri64 } else { MOV32ri }, [def(accumulator), (size as i64).into()]);
        let mut call = emitter.build(self.width.call, [routine]);
        call.operands.extend(
            [RegOperand::read(accumulator), RegOperand::write(EFLAGS)]
                .map(|reg| Operand::from(reg.with(RegFlags::IMPLICIT))),
        );
        emitter.push(call);
        self.add(emitter, stack.into(), stack, -StackOffset::fixed(size as i64));
        Ok(())
    }

    /// Realigns SP, and sets the base pointer.
    pub(super) fn set_bottom(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        if plan.shape.is_realigned {
            emitter
                .probe_around(plan.alignment, |emitter| self.align_down(emitter, self.width.stack, plan.alignment))?;
        }
        if plan.shape.has_base_pointer {
            self.add(emitter, self.width.base.into(), self.width.stack, StackOffset::ZERO);
        }
        Ok(())
    }

    /// Compact unwind takes the saves from the lowest up, and a large size from the instruction after the pushes.
    /// Where that is another, a directive that it does not know makes llc keep DWARF.
    fn describe_pushes(&self, emitter: &mut Emitter, plan: &FramePlan, pushed: &[Save]) {
        if self.platform.unwind_format != UnwindFormat::Compact {
            return emitter.describe_saves(pushed);
        }
        emitter.describe_saves(&pushed.iter().rev().copied().collect::<Vec<_>>());
        let attributes = &emitter.function.attributes;
        let has_other_code = ["probe-stack", "patchable-function-entry", "fentry-call"]
            .iter()
            .any(|name| attributes.own_or_inherited(name).is_some())
            || attributes.module_flag("cf-protection-branch").is_some();
        if !plan.shape.has_frame_pointer && (has_other_code && plan.depth >= 2048 || plan.depth > i32::MAX as u64) {
            emitter.cfi(Cfi::AdjustCfaOffset(0));
        }
    }

    /// These keep their frame indices until all others are resolved.
    pub(super) fn transfer_vectors(
        &self,
        emitter: &mut Emitter,
        saves: &[(PReg, Slot)],
        operand: impl Fn(PReg) -> RegOperand,
    ) {
        for &(reg, slot) in saves {
            if let Some(transfer) = self.slot_transfer(emitter.function, operand(reg), self.bank(reg), slot) {
                emitter.push(transfer);
            }
        }
    }
}

impl Stack for X86 {
    fn frame_registers(&self) -> FrameRegisters {
        FrameRegisters {
            stack: self.width.stack,
            frame: self.width.frame,
            base: self.width.base,
            link: None,
            class: self.width.addresses,
        }
    }

    fn frame_shape(&self, function: &Function) -> FrameShape {
        let alignment = if self.width.bytes == 8 || self.subtarget.triple_mentions(&["linux", "kfreebsd", "hurd"]) {
            16
        } else {
            4
        };
        let mut usual = FrameShape::usual(function, stack_alignment(function, alignment).unwrap_or(alignment));
        // In 32 bits, an interrupt comes with SP at any alignment.
        if self.width.bytes == 4 && is_handler(function) {
            usual =
                FrameShape { is_realigned: true, has_frame_pointer: true, has_base_pointer: usual.is_dynamic, ..usual };
        }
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
        self.width.bytes
    }

    fn red_zone(&self, function: &Function) -> u64 {
        let frame = &function.frame;
        let shape = self.frame_shape(function);
        // Some pseudos push and pop. `RDFLAGS64` names only ESP; the short constants of `-Oz` do not even that, and
        // llc cannot tell from the text that they would hit a red zone.
        let moves_stack = |inst: Inst| {
            matches!(function.instr(inst).opcode, MOV32ImmSExti8 | MOV64ImmSExti8)
                || function.instr(inst).phys_defs().any(|def| self.machine.overlap(def, self.width.stack))
        };
        let uses_stack = |inst: Inst| {
            !function.is(inst, Property::Return) && (moves_stack(inst) || function.is(inst, Property::Call))
        };
        let is_plain_leaf = !frame.adjusts_stack
            && !frame.has_calls
            && !frame.has_opaque_sp_adjustment
            && !shape.is_realigned
            && shape.reserves_call_frame;
        if is_plain_leaf && self.has_red_zone(function) && !function.unordered_insts().any(uses_stack) {
            self.platform.red_zone
        } else {
            0
        }
    }

    fn call_frame_marker(&self, instr: InstrRef) -> Option<CallFrameMarker> {
        call_frame_marker(instr, self.width.call_frame, 2)
    }

    fn stack_growth(&self, instr: InstrRef) -> i64 {
        match instr.opcode {
            PUSH64r | PUSH64i8 | PUSH64i32 | PUSH64rmm | PUSHF64 => 8,
            PUSH32r | PUSH32i8 | PUSH32i | PUSH32rmm | PUSHF32 => 4,
            POP64r | POPF64 => -8,
            POP32r | POPF32 => -4,
            _ => 0,
        }
    }
}

impl FrameCode for X86 {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: StackOffset) {
        let amount = if self.width.bytes == 8 { amount.fixed } else { (amount.fixed as i32).into() };
        let sum = |index: Reg, displacement: i64| {
            [def(to), from.into(), 1.into(), index.into(), displacement.into(), Reg::NONE.into()]
        };
        let instr = if amount == 0 {
            emitter.build(self.width.copy, [def(to), from.into()])
        } else if self.width.bytes == 8 && i32::try_from(amount.abs()).is_err() {
            let scratch = if to == from { emitter.scratch().into() } else { to };
            emitter.emit(MOV64ri, [def(scratch), amount.into()]);
            emitter.build(self.width.lea, sum(scratch, 0))
        } else if to != from || emitter.keeps_flags {
            emitter.build(self.width.lea, sum(Reg::NONE, amount))
        } else {
            let opcode = if amount < 0 { self.width.subtract } else { self.width.add };
            emitter.build(opcode, [def(to), from.into(), amount.abs().into()]).with_dead(EFLAGS)
        };
        emitter.push_step(instr, to, amount);
    }

    fn probe(&self) -> Instr {
        let store = Instr::bare(self.width.store_immediate, address(self.width.stack, 0).into_iter().chain([0.into()]));
        store.accessing(MemOperand::anywhere(MemFlags::STORE | MemFlags::VOLATILE, self.width.bytes, self.width.bytes))
    }

    fn repeat_until(&self, emitter: &mut Emitter, limit: PReg) {
        emitter.emit(self.width.compare, [self.width.stack.into(), limit.into()]);
        emitter.emit(JCC_1, [emitter.place.block.into(), NOT_EQUAL.into()]);
    }
}

impl Frames for X86 {
    fn sure_reach(&self, _: &Function) -> u64 {
        i32::MAX as u64
    }

    fn save_class(&self, reg: PReg) -> Option<Class> {
        self.machine.contains(self.width.general, reg).then_some(self.width.general)
    }

    /// Without locals, an odd number of pushes leaves SP aligned for calls, and a leaf has the red zone.
    fn price_of_a_slot(&self, function: &Function, saves: usize) -> f64 {
        f64::from(!function.frame.has_locals() && function.frame.adjusts_stack && saves % 2 == 1)
    }

    fn unwind_repair(&self, _: &Function) -> UnwindRepair {
        if self.platform.unwind_format == UnwindFormat::Dwarf {
            UnwindRepair::AlongEdges
        } else {
            UnwindRepair::CallsOnly
        }
    }

    fn needs_plain_frame(&self, function: &Function) -> bool {
        self.platform.needs_plain_frame(function)
            || is_handler(function)
            || self.probe_function(function, u64::MAX).is_some()
    }

    fn align_down(&self, emitter: &mut Emitter, reg: PReg, alignment: u64) -> Result<(), Problem> {
        let mask = match i32::try_from(-(alignment as i64)) {
            Ok(mask) if !emitter.keeps_flags => mask,
            _ => return Err(Problem::new("the stack cannot be realigned here")),
        };
        emitter.push(emitter.build(self.width.and, [def(reg), reg.into(), i64::from(mask).into()]).with_dead(EFLAGS));
        Ok(())
    }

    fn clearable(&self, function: &Function) -> Vec<Clearable> {
        self.clearable_registers(function)
    }

    fn clear(&self, emitter: &mut Emitter, regs: &[PReg]) {
        self.clear_registers(emitter, regs);
    }

    fn adjust_offsets(&self, _: &mut Function, plan: &mut FramePlan) {
        if self.platform.is_windows() {
            self.place_windows_frame_pointer(plan);
        }
    }

    fn place_saves(&self, function: &mut Function, shape: FrameShape, saved: &[PReg]) -> Result<SaveArea, Problem> {
        let mut area =
            SaveArea { depth: self.width.bytes, frame_pointer_offset: -2 * self.width.bytes as i64, saves: Vec::new() };
        if !saved.iter().all(|&reg| self.machine.contains(self.bank(reg), reg)) {
            return Err(unsupported(function, "saving a register that this mode lacks"));
        }
        let mut ordered: Vec<PReg> = saved.iter().rev().copied().collect();
        ordered.sort_by_key(|&reg| {
            (self.bank(reg) != self.width.general, !(reg == self.width.frame && shape.has_frame_pointer))
        });
        for reg in ordered {
            // Unwind rules count in words, which a mask register may not fill.
            area.push(function, reg, self.machine.spill_size(self.bank(reg)).max(self.width.bytes), true);
        }
        // The saves lie above any realignment.
        for &(_, slot) in &area.saves {
            function[slot].alignment = function[slot].alignment.min(shape.stack_alignment);
        }
        Ok(area)
    }

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        if self.width.bytes == 4 && plan.depth > i32::MAX as u64 {
            return Err(Problem::new("the stack frame is larger than 2 GiB"));
        } else if self.platform.is_windows() {
            return self.windows_prologue(emitter, plan);
        }
        if is_handler(emitter.function) {
            self.enter_handler(emitter);
        }
        let (pushed, vectors) = self.split_saves(plan);
        let shape = plan.shape;
        for &(reg, _) in pushed {
            self.push_save(emitter, reg);
            if shape.has_frame_pointer && reg == self.width.frame {
                emitter.describe_saves(&pushed[..1]);
                emitter.emit(self.width.copy, [def(self.width.frame), self.width.stack.into()]);
                if plan.has_usable_frame_pointer() {
                    emitter.define_cfa_register(self.width.frame);
                }
            }
        }
        self.describe_pushes(emitter, plan, &pushed[usize::from(shape.has_frame_pointer)..]);
        // llc expands the saves of variadic vector arguments in the entry block only, and drops them elsewhere.
        let function = &*emitter.function;
        emitter.keeps_block =
            function.insts(function.entry()).any(|inst| function.instr(inst).opcode == VASTART_SAVE_XMM_REGS);
        self.allocate_locals(emitter, plan)?;
        self.set_bottom(emitter, plan)?;
        self.transfer_vectors(emitter, vectors, RegOperand::read);
        emitter.describe_saves(vectors);
        Ok(())
    }

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let (pushed, vectors) = self.split_saves(plan);
        let depth = self.pushed_depth(plan);
        let has_notes = self.platform.is_windows() && plan.depth > self.width.bytes;
        self.transfer_vectors(emitter, vectors, RegOperand::write);
        emitter.describe_restores(vectors);
        if has_notes {
            windows::note(emitter, SEH_BeginEpilogue, []);
        }
        if plan.shape.loses_stack_pointer() {
            self.add(
                emitter,
                self.width.stack.into(),
                self.width.frame,
                -StackOffset::fixed(depth as i64 + plan.area.frame_pointer_offset),
            );
        } else {
            emitter.move_stack_pointer(plan.size_below(depth));
        }
        // A popped slot stays good in the red zone until the return, so its rule may stay that long.
        let slots_last = self.has_red_zone(emitter.function) && depth <= self.platform.red_zone;
        for &(reg, slot) in pushed.iter().rev() {
            emitter.push_step(
                emitter.build(self.width.pop, [def(reg)]),
                self.width.stack.into(),
                self.width.bytes as i64,
            );
            if plan.shape.has_frame_pointer && reg == self.width.frame {
                emitter.define_cfa(self.width.stack, self.width.bytes as i64);
            }
            if !slots_last {
                emitter.describe_restores(&[(reg, slot)]);
            }
        }
        if slots_last && frameless_code_may_follow(emitter) {
            emitter.describe_restores(&pushed.iter().rev().copied().collect::<Vec<_>>());
        }
        if has_notes {
            windows::note(emitter, SEH_EndEpilogue, []);
        }
        Ok(())
    }

    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr> {
        // A tail call reads its target after the epilogue has moved every base.
        if self.machine.desc(instr.opcode).is(Property::Return) {
            return None;
        }
        // llc asks for the address of the arguments so, where assembly names the base pointer.
        if matches!(instr.opcode, PLEA64r | PLEA32r) {
            let arguments = address(self.width.frame, 2 * self.width.bytes as i64);
            return Some(Instr::bare(self.width.lea, [instr.operands[0]].into_iter().chain(arguments)));
        }
        let object = &function[instr.operands[operand].slot()?];
        let is_hardwares = is_handler(function) && object.is_fixed && object.offset >= 0;
        let own = instr.imm_at(operand + DISPLACEMENT)?.checked_sub(if is_hardwares {
            self.width.bytes as i64
        } else {
            0
        })?;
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

/// Whether an unwinder may meet code after this epilogue that a path without the frame runs too. llc may merge even the
/// return with such a path's, but only an asynchronous table has to be right there.
fn frameless_code_may_follow(emitter: &Emitter) -> bool {
    let function = &*emitter.function;
    let returns = function.is_return_block(emitter.place.block);
    !function.frame.save_points.is_empty() && (!returns || function.attributes.has_asynchronous_unwind_table())
}
