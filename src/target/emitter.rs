//! Emits frame code at one place, with the call-frame information and stack probes that go with it.
//!
//! The emitter knows the rule for the canonical frame address where it stands. Code that moves the
//! rule's register goes through [`Emitter::push_step`], so no instruction runs under a stale rule.

use super::{FramePlan, Platform, Stack, StackOffset};
use crate::machine::{Opcode, PReg};
use crate::mir::{Block, Cfa, Cfi, Edge, Function, InstFlags, Instr, MemFlags, MemOperand, Operand, Place};
use crate::mir::{Probability, Problem, Reg, RegFlags, RegOperand, Slot, Text, VReg};

/// Beyond this many probes, of two instructions each, a loop is shorter.
const MOST_UNROLLED_PROBES: u64 = 4;
/// Where a loop is not possible, this only bounds the code: 16 MiB of frame at the default interval.
const MOST_FORCED_PROBES: u64 = 4096;

const DW_CFA_GNU_ARGS_SIZE: u8 = 0x2e;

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
}

pub struct Emitter<'a> {
    pub function: &'a mut Function,
    backend: &'a dyn FrameCode,
    pub place: Place,
    pub flags: InstFlags,
    pub location: Text,
    /// Absent where the code leaves the rule alone.
    pub cfa: Option<Cfa>,
    /// The condition codes are live here.
    pub keeps_flags: bool,
    /// The block must stay in one piece, so probes are never a loop.
    pub keeps_block: bool,
    /// A register that is free throughout, for a probe loop.
    pub loop_scratch: Option<PReg>,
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
            keeps_flags: false,
            keeps_block: false,
            loop_scratch: None,
            new_blocks: Vec::new(),
        }
    }

    pub fn build<const N: usize>(&self, opcode: Opcode, operands: [Operand; N]) -> Instr {
        Instr::new(self.function.machine, opcode, operands)
    }

    pub fn push(&mut self, instr: Instr) {
        self.function.insert(self.place, instr.flagged(self.flags).with_debug_location(self.location));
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
    pub fn push_step(&mut self, instr: Instr, changed: Reg, amount: i64) {
        self.push(instr);
        if let Some(cfa) = self.cfa
            && changed == cfa.reg
        {
            self.define_cfa(cfa.reg, cfa.offset - amount);
        }
    }

    /// From here on, the canonical frame address is found `offset` bytes above `reg`.
    pub fn define_cfa(&mut self, reg: PReg, offset: i64) {
        let Some(old) = self.cfa else { return };
        let new = Cfa { reg, offset };
        self.cfa = Some(new);
        for directive in self.in_dwarf_names(old).directives_to(self.in_dwarf_names(new)) {
            self.cfi(directive);
        }
    }

    /// From here on, `reg` stands in for the rule's register, of which it is a copy.
    pub fn define_cfa_register(&mut self, reg: PReg) {
        if let Some(cfa) = &mut self.cfa {
            cfa.reg = reg;
            self.cfi(Cfi::DefCfaRegister(self.dwarf_name(reg)));
        }
    }

    fn in_dwarf_names(&self, cfa: Cfa) -> Cfa {
        Cfa { reg: self.dwarf_name(cfa.reg), ..cfa }
    }

    fn dwarf_name(&self, reg: PReg) -> PReg {
        self.function.machine.cfi_register(reg).unwrap_or(reg)
    }

    fn cfi(&mut self, directive: Cfi) {
        if self.function.attributes.needs_call_frame_information() {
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
        let mut text = format!("{DW_CFA_GNU_ARGS_SIZE:#04x}");
        // Unsigned LEB128.
        let mut rest = bytes;
        while rest > 0x7f {
            text += &format!(", {:#04x}", rest & 0x7f | 0x80);
            rest >>= 7;
        }
        text += &format!(", {rest:#04x}");
        let bytes = self.function.keep(&text);
        self.cfi(Cfi::Escape(bytes));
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
        let is_read = self.function.live_ins.iter().any(|&(argument, _)| machine.overlap(argument, reg))
            || self.function.frame.is_return_address_taken;
        RegOperand::read(reg).with(if is_read { RegFlags::empty() } else { RegFlags::KILL }).into()
    }

    pub fn move_stack_pointer(&mut self, amount: StackOffset) {
        let stack = self.backend.frame_registers().stack;
        if amount != StackOffset::ZERO {
            self.backend.add(self, stack.into(), stack, amount);
        }
    }

    fn lower_stack_pointer(&mut self, bytes: u64) {
        self.move_stack_pointer(-StackOffset::fixed(bytes as i64));
    }

    /// Touches the memory at SP. A probe counts as frame set-up wherever it stands.
    pub fn probe(&mut self) {
        let store = self.backend.probe();
        self.push(store.flagged(InstFlags::FRAME_SETUP));
    }

    /// The distance between probes, if the function has them.
    pub fn probe_interval(&self) -> Option<u64> {
        self.backend.platform().probe_interval(self.function)
    }

    /// Lowers SP by `bytes`, probing where the function asks for it. A remainder of more than `unprobed`
    /// bytes is probed too.
    pub fn allocate(&mut self, bytes: u64, unprobed: u64) -> Result<(), Problem> {
        let Some(interval) = self.probe_interval() else {
            self.lower_stack_pointer(bytes);
            return Ok(());
        };
        let pages = bytes / interval;
        if pages > MOST_UNROLLED_PROBES && !self.keeps_block {
            self.probe_loop(pages, interval)?;
        } else if pages > MOST_FORCED_PROBES {
            return Err(Problem::new("the frame is too large to probe without a loop, and its block cannot be split"));
        } else {
            for _ in 0..pages {
                self.lower_stack_pointer(interval);
                self.probe();
            }
        }
        let remainder = bytes % interval;
        self.lower_stack_pointer(remainder);
        if remainder > unprobed {
            self.probe();
        }
        Ok(())
    }

    /// Lowers SP from `above` bytes below the caller's to the bottom of the frame.
    pub fn allocate_rest(&mut self, plan: &FramePlan, above: u64, unprobed: u64) -> Result<(), Problem> {
        // A dynamic allocation probes on from SP, and counts on that having been touched.
        let unprobed = if self.function.frame.has_variable_sized_objects() { 0 } else { unprobed };
        self.allocate(plan.depth - above, unprobed)
    }

    /// Undoes [`Emitter::allocate_rest`], and makes SP define the canonical frame address.
    pub fn release_rest(&mut self, plan: &FramePlan, above: u64) {
        let registers = self.backend.frame_registers();
        if plan.shape.loses_stack_pointer() {
            let distance = above as i64 + plan.area.frame_pointer_offset;
            self.backend.add(self, registers.stack.into(), registers.frame, -StackOffset::fixed(distance));
        } else {
            self.move_stack_pointer(plan.size_below(above));
        }
        self.define_cfa(registers.stack, above as i64);
    }

    fn probe_loop(&mut self, pages: u64, interval: u64) -> Result<(), Problem> {
        let stack = self.backend.frame_registers().stack;
        let limit = self.loop_scratch.ok_or_else(|| Problem::new("no register is free for the stack-probe loop"))?;
        let bytes = (pages * interval) as i64;
        self.backend.add(self, limit.into(), stack, -StackOffset::fixed(bytes));
        // SP differs on each trip, so the limit stands in for it.
        let final_offset = self.cfa.filter(|cfa| cfa.reg == stack).map(|cfa| cfa.offset + bytes);
        if let Some(offset) = final_offset {
            self.define_cfa(limit, offset);
        }
        let head = self.place.block;
        let tail = self.function.split_block(self.place);
        let body = self.function.add_block_after(head);
        self.function.add_edge(head, Edge { to: body, probability: Probability::ONE });
        self.function.add_edge(body, Edge { to: body, probability: Probability::ratio(pages - 1, pages) });
        self.function.add_edge(body, Edge { to: tail, probability: Probability::ratio(1, pages) });
        self.place = self.function.end_of(body);
        self.lower_stack_pointer(interval);
        self.probe();
        self.backend.repeat_until(self, limit);
        self.place = self.function.start_of(tail);
        self.new_blocks.extend([body, tail]);
        if final_offset.is_some() {
            self.define_cfa_register(stack);
        }
        Ok(())
    }

    /// Realignment lowers SP by up to `alignment` bytes at once, which must not skip a guard page.
    pub fn probe_around(&mut self, alignment: u64, realign: impl FnOnce(&mut Self)) -> Result<(), Problem> {
        let Some(interval) = self.probe_interval() else {
            realign(self);
            return Ok(());
        };
        if alignment > interval {
            return Err(Problem::new(format!(
                "stack probes cannot cover an alignment above their interval of {interval} bytes"
            )));
        }
        self.probe();
        realign(self);
        self.probe();
        Ok(())
    }
}
