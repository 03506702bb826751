//! Emits frame code at one place, with the call-frame information and stack probes that go with it.

use super::{FramePlan, Frames};
use crate::machine::{Opcode, PReg};
use crate::mir::{Block, Edge, Function, InstFlags, Instr, MemFlags, MemOperand, Operand, Place, Probability, Problem};
use crate::mir::{RegFlags, RegOperand, Slot, SymbolKind, Text, VReg};

const DEFAULT_PROBE_INTERVAL: u64 = 4096;
/// Beyond this many probes, a loop is shorter.
const MOST_UNROLLED_PROBES: u64 = 4;
/// The same, where a loop is not possible.
const MOST_FORCED_PROBES: u64 = 4096;

#[derive(Clone, Copy)]
pub enum Cfi {
    /// The canonical frame address is this far above a register.
    Define(PReg, i64),
    DefineOffset(i64),
    DefineRegister(PReg),
    Adjust(i64),
    /// The register is saved at this offset from the canonical frame address.
    Saved(PReg, i64),
    Restored(PReg),
    RememberState,
    RestoreState,
    /// The bytes of arguments that are on the stack for the next call.
    ArgumentSize(u64),
}

const DEFINE_OFFSET: u8 = 0x0e;
const ARGUMENT_SIZE: u8 = 0x2e;

/// A DWARF instruction with one LEB128 operand.
fn escape(instruction: u8, operand: u64) -> String {
    let rests = std::iter::successors(Some(operand), |rest| Some(rest >> 7).filter(|&rest| rest != 0));
    rests.fold(format!("escape {instruction:#04x}"), |text, rest| {
        format!("{text}, {:#04x}", rest & 0x7f | u64::from(rest > 0x7f) << 7)
    })
}

pub struct Emitter<'a> {
    pub function: &'a mut Function,
    pub backend: &'a dyn Frames,
    pub place: Place,
    pub flags: InstFlags,
    pub location: Text,
    pub wants_cfi: bool,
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
    pub fn new(function: &'a mut Function, backend: &'a dyn Frames, place: Place, flags: InstFlags) -> Self {
        let wants_cfi = function.attributes.needs_call_frame_information();
        let location = place
            .before
            .filter(|_| flags != InstFlags::FRAME_SETUP)
            .map_or(Text::EMPTY, |inst| function[inst].debug_location);
        Emitter {
            function,
            backend,
            place,
            flags,
            location,
            wants_cfi,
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
        self.function.insert(self.place, Instr { debug_location: self.location, ..instr.flagged(self.flags) });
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

    pub fn cfi(&mut self, directive: Cfi) {
        if !self.wants_cfi {
            return;
        }
        let machine = self.function.machine;
        let name = |reg| machine.reg_name(machine.cfi_register(reg).unwrap_or(reg));
        let text = match directive {
            // MIR has no syntax for offsets beyond 32 bits, so these are spelled out in DWARF.
            Cfi::DefineOffset(offset) if i32::try_from(offset).is_err() => escape(DEFINE_OFFSET, offset as u64),
            Cfi::Define(reg, offset) if i32::try_from(offset).is_err() => {
                return [Cfi::DefineRegister(reg), Cfi::DefineOffset(offset)]
                    .into_iter()
                    .for_each(|part| self.cfi(part));
            }
            Cfi::Define(reg, offset) => format!("def_cfa ${}, {offset}", name(reg)),
            Cfi::DefineOffset(offset) => format!("def_cfa_offset {offset}"),
            Cfi::DefineRegister(reg) => format!("def_cfa_register ${}", name(reg)),
            Cfi::Adjust(amount) => format!("adjust_cfa_offset {amount}"),
            Cfi::Saved(reg, offset) => format!("offset ${}, {offset}", name(reg)),
            Cfi::Restored(reg) => format!("restore ${}", name(reg)),
            Cfi::RememberState => "remember_state".into(),
            Cfi::RestoreState => "restore_state".into(),
            Cfi::ArgumentSize(size) => escape(ARGUMENT_SIZE, size),
        };
        let operand = Operand::Symbol(SymbolKind::Cfi, self.function.keep(&text));
        self.function.insert(self.place, Instr::bare(Opcode::CFI_INSTRUCTION, [operand]).flagged(self.flags));
    }

    /// Says where each of `saves` is.
    pub fn describe_saves(&mut self, saves: &[(PReg, Slot)]) {
        saves.iter().for_each(|&(reg, slot)| self.cfi(Cfi::Saved(reg, self.function[slot].offset)));
    }

    pub fn describe_restores(&mut self, saves: &[(PReg, Slot)]) {
        saves.iter().for_each(|&(reg, _)| self.cfi(Cfi::Restored(reg)));
    }

    /// `reg` as the source of its own save: it dies there, unless the function reads the caller's value.
    pub fn saved_value(&self, reg: PReg) -> Operand {
        let machine = self.function.machine;
        let is_read = self.function.live_ins.iter().any(|&(argument, _)| machine.overlap(argument, reg))
            || self.function.frame.is_return_address_taken;
        RegOperand::read(reg).with(if is_read { RegFlags::empty() } else { RegFlags::KILL }).into()
    }

    pub fn move_stack_pointer(&mut self, amount: i64) {
        let stack = self.backend.frame_registers().stack;
        if amount != 0 {
            self.backend.add(self, stack.into(), stack, amount);
        }
    }

    /// Touches the memory at SP. A probe counts as frame set-up wherever it stands.
    pub fn probe(&mut self) {
        let store = self.backend.probe();
        self.push(store.flagged(InstFlags::FRAME_SETUP));
    }

    /// The distance between probes, if the function asks for them.
    pub fn probe_interval(function: &Function) -> Option<u64> {
        let size = function
            .attributes
            .get("stack-probe-size")
            .and_then(|size| size.parse().ok())
            .unwrap_or(DEFAULT_PROBE_INTERVAL);
        (function.attributes.get("probe-stack") == Some("inline-asm")).then_some((size & !15).max(16))
    }

    /// Lowers SP by `bytes`, probing where the function asks for it. `depth` is the distance of the
    /// canonical frame address above SP before, if it is still defined by SP. A remainder of more
    /// than `unprobed` bytes is probed too.
    pub fn allocate(&mut self, bytes: u64, mut depth: Option<u64>, unprobed: u64) -> Result<(), Problem> {
        let interval = Self::probe_interval(self.function);
        let (pages, remainder) = interval.map_or((0, bytes), |interval| (bytes / interval, bytes % interval));
        let mut step = |emitter: &mut Self, bytes: u64, is_probed: bool| {
            emitter.move_stack_pointer(-(bytes as i64));
            depth = depth.map(|depth| depth + bytes);
            depth.into_iter().for_each(|depth| emitter.cfi(Cfi::DefineOffset(depth as i64)));
            if is_probed {
                emitter.probe();
            }
        };
        if self.keeps_block && pages > MOST_FORCED_PROBES {
            return Err(Problem::new("the frame is too large to probe without a loop, and its block cannot be split"));
        }
        if let Some(interval) = interval.filter(|_| pages > MOST_UNROLLED_PROBES && !self.keeps_block) {
            let depth = depth.map(|depth| depth + pages * interval);
            self.probe_loop(pages, interval, depth)?;
            return self.allocate(remainder, depth, unprobed);
        }
        (0..pages).for_each(|_| step(self, interval.unwrap_or_default(), true));
        if remainder != 0 {
            step(self, remainder, interval.is_some() && remainder > unprobed);
        }
        Ok(())
    }

    /// Lowers SP from `above` bytes below the caller's to the bottom of the frame.
    pub fn allocate_rest(&mut self, plan: &FramePlan, above: u64, unprobed: u64) -> Result<(), Problem> {
        // A dynamic allocation probes on from SP, and counts on that having been touched.
        let unprobed = if self.function.frame.has_variable_sized_objects() { 0 } else { unprobed };
        self.allocate(plan.depth - above, (!plan.shape.has_frame_pointer).then_some(above), unprobed)
    }

    /// Undoes [`Emitter::allocate_rest`], and makes SP define the canonical frame address.
    pub fn release_rest(&mut self, plan: &FramePlan, above: u64) {
        let registers = self.backend.frame_registers();
        if plan.shape.loses_stack_pointer(self.function) {
            let distance = above as i64 + plan.area.frame_pointer_offset;
            self.backend.add(self, registers.stack.into(), registers.frame, -distance);
        } else {
            self.move_stack_pointer((plan.depth - above) as i64);
        }
        if plan.shape.has_frame_pointer {
            self.cfi(Cfi::Define(registers.stack, above as i64));
        } else if plan.depth > above {
            self.cfi(Cfi::DefineOffset(above as i64));
        }
    }

    fn probe_loop(&mut self, pages: u64, interval: u64, final_depth: Option<u64>) -> Result<(), Problem> {
        let stack = self.backend.frame_registers().stack;
        let limit = self.loop_scratch.ok_or_else(|| Problem::new("no register is free for the stack-probe loop"))?;
        self.backend.add(self, limit.into(), stack, -((pages * interval) as i64));
        final_depth.into_iter().for_each(|depth| self.cfi(Cfi::Define(limit, depth as i64)));
        let (head, tail) = (self.place.block, self.function.split_block(self.place));
        let body = self.function.add_block_after(head);
        self.function.add_edge(head, Edge { to: body, probability: Probability::ONE });
        self.function.add_edge(body, Edge { to: body, probability: Probability::ratio(pages - 1, pages) });
        self.function.add_edge(body, Edge { to: tail, probability: Probability::ratio(1, pages) });
        self.place = self.function.end_of(body);
        self.move_stack_pointer(-(interval as i64));
        self.probe();
        self.backend.repeat_until(self, limit);
        self.place = self.function.start_of(tail);
        self.new_blocks.extend([body, tail]);
        final_depth.into_iter().for_each(|_| self.cfi(Cfi::DefineRegister(stack)));
        Ok(())
    }

    /// Realignment lowers SP by up to `alignment` bytes at once, which must not skip a guard page.
    pub fn probe_around(&mut self, alignment: u64, realign: impl FnOnce(&mut Self)) -> Result<(), Problem> {
        let Some(interval) = Self::probe_interval(self.function) else {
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
