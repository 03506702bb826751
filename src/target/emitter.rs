//! Emits frame code at one place, with the call-frame information and stack probes that go with it.
//!
//! The emitter knows the rule for the canonical frame address where it stands. Code that moves the
//! rule's register goes through [`Emitter::push_step`], so no instruction runs under a stale rule.

use super::dwarf::{self, LengthRegister};
use super::{Base, FramePlan, FrameRegisters, Platform, ScalableSave, Stack, StackOffset};
use crate::machine::{Class, Opcode, PReg};
use crate::mir::{Block, Cfa, Cfi, Function, Inst, InstFlags, Instr, MemFlags, MemOperand, Operand, Place};
use crate::mir::{Problem, Reg, RegFlags, RegOperand, Slot, Text, VReg};

/// The few instructions that the emitter needs from a target. Prologues and epilogues are built from them.
pub trait FrameCode: Stack {
    fn platform(&self) -> Platform;

    /// Emits `to = from + amount`. Any scratch register is a new virtual one. Each instruction that adds to a
    /// register in place goes through [`Emitter::push_step`].
    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: StackOffset);

    /// A store to the memory at SP.
    fn probe(&self) -> Instr;

    /// Emits a branch to the start of the emitter's block, taken while SP differs from `limit`.
    fn repeat_until(&self, emitter: &mut Emitter, limit: PReg);

    /// The number by which DWARF knows `reg`, on a target whose frames need more than MIR's directives.
    fn dwarf_number(&self, _reg: PReg) -> u64 {
        0
    }

    fn scaling(&self) -> Option<&dyn Scaling> {
        None
    }
}

/// What a target with scalable registers adds.
pub trait Scaling {
    fn length_register(&self) -> LengthRegister;

    fn largest_scale(&self) -> u64;

    /// The least scalable size that keeps SP aligned.
    fn granule(&self) -> u64;

    /// Takes the scalable registers out of `saved`, and returns them as they are stored, from the top down.
    fn take_saves(&self, saved: &mut Vec<PReg>) -> Vec<(PReg, Class)>;

    /// What an unwinder restores from the save of `reg`, each with its scalable offset in the slot.
    fn unwound_parts(&self, reg: PReg) -> Vec<(PReg, i64)>;

    /// Emits the store or the load of a save, through `base`.
    fn transfer_save(
        &self,
        emitter: &mut Emitter,
        reg: RegOperand,
        save: ScalableSave,
        base: Base,
    ) -> Result<(), Problem>;
}

pub struct Emitter<'a> {
    pub function: &'a mut Function,
    pub(super) backend: &'a dyn FrameCode,
    pub place: Place,
    pub flags: InstFlags,
    pub location: Text,
    /// Absent where the code leaves the rule alone.
    pub cfa: Option<Cfa>,
    /// The part of the rule's offset that depends on the vector length.
    pub scalable_cfa_offset: i64,
    /// The condition codes are live here.
    pub keeps_flags: bool,
    /// The block must stay in one piece, so probes are never a loop.
    pub keeps_block: bool,
    /// A register that is free throughout, for a probe loop.
    pub loop_scratch: Option<PReg>,
    /// The registers whose values on entry the function may read.
    pub arguments: &'a [PReg],
    /// Blocks made on the way, in layout order; they have no live-ins yet.
    pub new_blocks: Vec<Block>,
}

impl<'a> Emitter<'a> {
    pub fn new(function: &'a mut Function, backend: &'a dyn FrameCode, place: Place, flags: InstFlags) -> Self {
        let location = match place.before {
            Some(inst) if flags != InstFlags::FRAME_SETUP => function.instr(inst).notes.debug_location,
            _ => Text::EMPTY,
        };
        Emitter {
            function,
            backend,
            place,
            flags,
            location,
            cfa: None,
            scalable_cfa_offset: 0,
            keeps_flags: false,
            keeps_block: false,
            loop_scratch: None,
            arguments: &[],
            new_blocks: Vec::new(),
        }
    }

    pub fn registers(&self) -> FrameRegisters {
        self.backend.frame_registers()
    }

    pub fn build<const N: usize>(&self, opcode: Opcode, operands: [Operand; N]) -> Instr {
        Instr::new(self.function.machine, opcode, operands)
    }

    pub fn push(&mut self, instr: Instr) -> Inst {
        self.function.insert(self.place, instr.flagged(self.flags).with_debug_location(self.location))
    }

    pub fn emit<const N: usize>(&mut self, opcode: Opcode, operands: [Operand; N]) {
        self.push(self.build(opcode, operands));
    }

    /// A register for the scavenger to choose. It must be dead by the end of the block.
    pub fn scratch(&mut self) -> VReg {
        self.function.new_vreg(self.backend.frame_registers().class)
    }

    pub fn access(&self, slot: Slot, flags: MemFlags) -> MemOperand {
        MemOperand::of_slot(slot, flags, self.function[slot].size, self.function[slot].alignment)
    }

    /// Emits `instr`, which adds `amount` to the register `changed`.
    pub fn push_step(&mut self, instr: Instr, changed: Reg, amount: impl Into<StackOffset>) {
        self.push(instr);
        if let (Some(offset), Some(reg)) = (self.cfa_offset_from(changed), changed.phys()) {
            self.define_cfa(reg, offset - amount.into());
        }
    }

    /// The offset of the rule, if `reg` is its register.
    pub(super) fn cfa_offset_from(&self, reg: Reg) -> Option<StackOffset> {
        let cfa = self.cfa.filter(|cfa| reg == cfa.reg)?;
        Some(StackOffset { fixed: cfa.offset, scalable: self.scalable_cfa_offset })
    }

    /// From here on, the canonical frame address is found `offset` bytes above `reg`.
    pub fn define_cfa(&mut self, reg: PReg, offset: impl Into<StackOffset>) {
        let Some(mut old) = self.cfa else { return };
        let offset = offset.into();
        let new = Cfa { reg, offset: offset.fixed };
        self.cfa = Some(new);
        // No directive builds on an expression.
        if std::mem::replace(&mut self.scalable_cfa_offset, offset.scalable) != 0 {
            old.reg = PReg::NONE;
        }
        if let Some(scaling) = self.backend.scaling()
            && offset.scalable != 0
        {
            return self.escape(&scaling.length_register().cfa_rule(self.backend.dwarf_number(reg), offset));
        }
        for directive in self.in_dwarf_names(old).directives_to(self.in_dwarf_names(new)) {
            self.cfi(directive);
        }
    }

    /// From here on, `reg` stands in for the rule's register, of which it is a copy.
    pub fn define_cfa_register(&mut self, reg: PReg) {
        let Some(cfa) = &mut self.cfa else { return };
        if self.scalable_cfa_offset == 0 {
            cfa.reg = reg;
            self.cfi(Cfi::DefCfaRegister(self.dwarf_name(reg)));
        } else {
            let offset = StackOffset { fixed: cfa.offset, scalable: self.scalable_cfa_offset };
            self.define_cfa(reg, offset);
        }
    }

    fn in_dwarf_names(&self, cfa: Cfa) -> Cfa {
        Cfa { reg: self.dwarf_name(cfa.reg), ..cfa }
    }

    fn dwarf_name(&self, reg: PReg) -> PReg {
        self.function.machine.cfi_register(reg).unwrap_or(reg)
    }

    pub fn escape(&mut self, bytes: &str) {
        let bytes = self.function.keep(bytes);
        self.cfi(Cfi::Escape(bytes));
    }

    pub fn cfi(&mut self, directive: Cfi) {
        if self.function.attributes.needs_call_frame_information() && !self.backend.platform().is_windows() {
            self.function.insert(self.place, Instr::cfi(directive).flagged(self.flags));
        }
    }

    /// Says where each of `saves` is. Layout keeps saves within the 32 bits that MIR has for that.
    pub fn describe_saves(&mut self, saves: &[(PReg, Slot)]) {
        for &(reg, slot) in saves {
            self.cfi(Cfi::Offset(self.dwarf_name(reg), self.function[slot].offset as i32));
        }
    }

    pub fn describe_restores(&mut self, saves: &[(PReg, Slot)]) {
        for &(reg, _) in saves {
            self.cfi(Cfi::Restore(self.dwarf_name(reg)));
        }
    }

    /// Says how many bytes of arguments an unwinder must pop on its way from the next call to a landing pad.
    pub fn describe_pushed_arguments(&mut self, bytes: u64) {
        self.escape(&dwarf::arguments_size(bytes));
    }

    /// Points FP into the frame, `above` bytes above SP, and has it define the canonical frame address.
    pub fn set_frame_pointer(&mut self, plan: &FramePlan, above: i64) {
        let registers = self.backend.frame_registers();
        self.backend.add(self, registers.frame.into(), registers.stack, StackOffset::fixed(above));
        if plan.has_usable_frame_pointer() {
            self.define_cfa(registers.frame, -plan.area.frame_pointer_offset);
        }
    }

    /// `reg` as the source of its own save: it dies there, unless the function reads the caller's value.
    pub fn saved_value(&self, reg: PReg) -> Operand {
        let machine = self.function.machine;
        let is_read = self.arguments.iter().any(|&argument| machine.overlap(argument, reg))
            || self.function.frame.is_return_address_taken;
        RegOperand::read(reg).with(if is_read { RegFlags::empty() } else { RegFlags::KILL }).into()
    }

    pub fn move_stack_pointer(&mut self, amount: StackOffset) {
        let stack = self.backend.frame_registers().stack;
        if amount != StackOffset::ZERO {
            self.backend.add(self, stack.into(), stack, amount);
        }
    }

    /// Lowers SP from `above` bytes below the caller's to the bottom of the frame.
    pub fn allocate_rest(&mut self, plan: &FramePlan, above: u64, unprobed: u64) -> Result<(), Problem> {
        // Dynamic allocations and call sequences go on from SP, and count on that having been touched.
        let unprobed = if plan.shape.reserves_call_frame { unprobed } else { 0 };
        let above = self.allocate_scalable_area(plan, above)?;
        self.allocate(plan.depth - above, unprobed)
    }

    /// Undoes [`Emitter::allocate_rest`], and makes SP define the canonical frame address.
    pub fn release_rest(&mut self, plan: &FramePlan, above: u64) -> Result<(), Problem> {
        let stop = StackOffset::fixed(above as i64);
        if plan.scalable.saves.is_empty() {
            self.raise_stack_pointer(plan, stop);
        } else {
            let saves = StackOffset { fixed: plan.scalable.top as i64, scalable: plan.scalable.saves_size as i64 };
            self.raise_stack_pointer(plan, saves);
            self.restore_scalable(plan)?;
            self.move_stack_pointer(saves - stop);
        }
        self.define_cfa(self.backend.frame_registers().stack, stop);
        Ok(())
    }

    /// Moves SP from the bottom of the frame to `depth` below the caller's.
    fn raise_stack_pointer(&mut self, plan: &FramePlan, depth: StackOffset) {
        let registers = self.backend.frame_registers();
        if plan.shape.loses_stack_pointer() {
            let distance = depth + StackOffset::fixed(plan.area.frame_pointer_offset);
            self.backend.add(self, registers.stack.into(), registers.frame, -distance);
        } else {
            self.move_stack_pointer(plan.size_below(0) - depth);
        }
    }
}
