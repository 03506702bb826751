//! Lowers the markers of call sequences, and turns each frame index into a register and an offset.

use crate::analysis::{Order, side_table};
use crate::machine::{Opcode, PReg, Property};
use crate::mir::{Block, Cfa, Cfi, Function, Inst, InstFlags, Instr, Operand, Problem, Slot, debug_values};
use crate::target::{Base, CallFrameMarker, Emitter, FramePlan, Frames, Scaling, StackOffset, dwarf};
use smallvec::SmallVec;

/// AArch64's ABI lets a caller leave this much unprobed, and llc leaves more on RISC-V.
const UNPROBED_ARGUMENTS: u64 = 1024;

pub fn eliminate(
    function: &mut Function,
    backend: &dyn Frames,
    plan: &FramePlan,
    order: &Order,
) -> Result<(), Problem> {
    let unreachable: Vec<Block> = function.blocks().filter(|&block| !order.is_reachable(block)).collect();
    let mut lowered_on_entry = side_table::<Block, i64>(function.block_count());
    let mut insts = Vec::new();
    close_sequences_at_their_calls(function, backend);
    let mut walker =
        Walker { is_dynamic: function.frame.has_variable_sized_objects(), function, backend, plan, lowered: 0 };
    for block in order.reverse_postorder.iter().copied().chain(unreachable) {
        walker.lowered = lowered_on_entry[block];
        walker.function[block].call_frame_size = 0;
        insts.extend(walker.function.insts(block));
        for inst in insts.drain(..) {
            walker.visit(inst)?;
        }
        for next in walker.function.successors(block) {
            lowered_on_entry[next] = walker.lowered;
        }
    }
    Ok(())
}

/// A callee that pops its arguments has moved SP as soon as it returns.
fn close_sequences_at_their_calls(function: &mut Function, backend: &dyn Frames) {
    let markers = backend.all_call_frame_markers(function);
    for (marker, _) in markers.into_iter().filter(|(_, marker)| !marker.opens && marker.moved_by_others > 0) {
        let call = function.preceding(function.before(marker)).find(|&inst| function.is(inst, Property::Call));
        if let Some(call) = call.filter(|&call| function.next(call) != Some(marker)) {
            function.move_to(marker, function.after(call));
        }
    }
}

/// The registers through which `slot` can be reached, best first. `lowered` is how far call sequences have moved
/// SP, if that is known.
pub fn bases(
    function: &Function,
    backend: &dyn Frames,
    plan: &FramePlan,
    slot: Slot,
    lowered: Option<i64>,
) -> SmallVec<[Base; 3]> {
    let registers = backend.frame_registers();
    let object = &function[slot];
    let shape = plan.shape;
    // Realignment leaves a gap of unknown size between the save area and the locals, which no offset can cross.
    let is_above_gap = object.is_fixed || object.saves.is_some();
    let mut bases = SmallVec::new();
    if !shape.is_realigned || !is_above_gap {
        let offset = plan.offset_of(object) + plan.size_below(0);
        if let Some(lowered) = lowered {
            bases.push(Base { reg: registers.stack, offset: offset + StackOffset::fixed(lowered) });
        }
        if shape.has_base_pointer {
            bases.push(Base { reg: registers.base, offset });
        }
    }
    if plan.has_usable_frame_pointer() && (!shape.is_realigned || is_above_gap) {
        let offset = plan.offset_of(object) - StackOffset::fixed(plan.area.frame_pointer_offset);
        bases.push(Base { reg: registers.frame, offset });
    }
    bases
}

struct Walker<'a> {
    function: &'a mut Function,
    backend: &'a dyn Frames,
    plan: &'a FramePlan,
    is_dynamic: bool,
    /// How far the open call sequence has moved SP.
    lowered: i64,
}

impl Walker<'_> {
    fn visit(&mut self, inst: Inst) -> Result<(), Problem> {
        let instr = self.function.instr(inst);
        if let Some(marker) = self.backend.call_frame_marker(instr) {
            return self.lower_marker(inst, marker);
        }
        if matches!(instr.opcode, Opcode::LIFETIME_START | Opcode::LIFETIME_END) {
            self.function.remove(inst);
            return Ok(());
        }
        let is_frame_code = instr.flags.intersects(InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY);
        let growth = if is_frame_code { 0 } else { self.backend.stack_growth(instr) };
        let first_slot = instr.operands.iter().position(|operand| operand.slot().is_some());
        for index in first_slot.unwrap_or(usize::MAX)..instr.operands.len() {
            // Resolving an earlier index may have replaced or removed the instruction.
            if let Some(slot) = self.function.instr(inst).operands.get(index).and_then(Operand::slot)
                && !self.function.is_removed(inst)
            {
                self.resolve(inst, index, slot)?;
            }
        }
        if growth != 0 {
            self.describe_push(inst, growth);
        }
        self.lowered += growth;
        Ok(())
    }

    /// The rule for the canonical frame address where the walk stands.
    fn cfa(&self) -> Cfa {
        let cfa = self.plan.cfa(self.backend.frame_registers());
        if self.plan.has_usable_frame_pointer() { cfa } else { Cfa { offset: cfa.offset + self.lowered, ..cfa } }
    }

    /// llc has described the push already, but by its own guess at whether SP defines the canonical frame address.
    fn describe_push(&mut self, push: Inst, growth: i64) {
        let function = &mut *self.function;
        // The allocator may have put code between the two.
        let leaves_stack = |&inst: &Inst| {
            let instr = function.instr(inst);
            let is_step = self.backend.stack_growth(instr) != 0 || self.backend.call_frame_marker(instr).is_some();
            !is_step && !function.is(inst, Property::Call)
        };
        let is_guess = |&inst: &Inst| matches!(function.instr(inst).as_cfi(), Some(Cfi::AdjustCfaOffset(_)));
        let guess = function.following(push).take_while(leaves_stack).find(is_guess);
        if let Some(guess) = guess {
            function.remove(guess);
        }
        if !self.plan.has_usable_frame_pointer() && function.attributes.needs_call_frame_information() {
            function.insert(function.after(push), Instr::cfi(Cfi::AdjustCfaOffset(growth as i32)));
        }
    }

    fn lower_marker(&mut self, inst: Inst, marker: CallFrameMarker) -> Result<(), Problem> {
        let shape = self.plan.shape;
        let space =
            if shape.reserves_call_frame { 0 } else { marker.bytes.next_multiple_of(shape.stack_alignment) as i64 };
        let own_part = space - marker.moved_by_others as i64;
        let growth = if marker.opens { own_part } else { -own_part };
        let place = self.function.before(inst);
        let cfa = self.cfa();
        let mut emitter = Emitter::new(self.function, self.backend, place, InstFlags::empty());
        emitter.cfa = Some(cfa);
        emitter.scalable_cfa_offset = self.plan.scalable_cfa_offset();
        emitter.keeps_block = true;
        if !marker.opens && !self.plan.has_usable_frame_pointer() {
            // The callee has popped its arguments.
            let fixed = cfa.offset - marker.moved_by_others as i64;
            if fixed != cfa.offset {
                emitter.define_cfa(cfa.reg, StackOffset { fixed, scalable: emitter.scalable_cfa_offset });
            }
        }
        match u64::try_from(growth) {
            Ok(bytes) => {
                // A call that pushes its return address touches the stack by itself.
                let unprobed = if self.backend.return_address_size() > 0 { u64::MAX } else { UNPROBED_ARGUMENTS };
                emitter
                    .allocate(bytes, unprobed)
                    .map_err(|problem| problem.at(emitter.function.instr(inst).notes.source))?
            }
            Err(_) => emitter.move_stack_pointer(-StackOffset::fixed(growth)),
        }
        // The unwinder must pop pushed arguments on its way to a landing pad.
        if marker.opens && !shape.reserves_call_frame && !self.is_dynamic && emitter.function.attributes.has_personality
        {
            emitter.describe_pushed_arguments(space as u64);
        }
        self.lowered = if marker.opens { self.lowered + growth } else { 0 };
        self.function.remove(inst);
        Ok(())
    }

    fn resolve(&mut self, inst: Inst, index: usize, slot: Slot) -> Result<(), Problem> {
        let knows_stack_pointer = !self.plan.shape.is_dynamic;
        let bases = bases(self.function, self.backend, self.plan, slot, knows_stack_pointer.then_some(self.lowered));
        let nearest = bases.iter().copied().min_by_key(|base| {
            let StackOffset { fixed, scalable } = base.offset;
            (u8::from(fixed != 0) + 2 * u8::from(scalable != 0), fixed.unsigned_abs())
        });
        let nearest = nearest.ok_or_else(|| self.function.problem_at(inst, "no register reaches this stack object"))?;
        let rebased = |&base: &Base| self.backend.rebased(self.function, self.function.instr(inst), index, base);
        if self.function.instr(inst).is_debug() {
            let base = bases.last().copied().unwrap_or(nearest);
            let length = self.backend.scaling().map(Scaling::length_register);
            describe_address(self.function, inst, index, base.reg, dwarf::debug_operations(base.offset, length));
        } else if let Some(own) =
            self.function.instr(inst).first_location().and(self.function.instr(inst).imm_at(index + 1))
        {
            // A runtime reads these from SP where it can.
            let fixed = bases.iter().find_map(|base| Some((base.reg, base.offset.as_fixed()?.checked_add(own)?)));
            let (reg, offset) =
                fixed.ok_or_else(|| self.function.problem_at(inst, "a stack map cannot record a scalable offset"))?;
            self.function.instr_mut(inst).operands[index] = reg.into();
            self.function.instr_mut(inst).operands[index + 1] = offset.into();
        } else if let Some(instr) = bases.iter().find_map(rebased) {
            self.function.overwrite(inst, &instr);
        } else {
            let place = self.function.before(inst);
            let flags = self.function.instr(inst).flags & (InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY);
            let mut emitter = Emitter::new(self.function, self.backend, place, flags);
            emitter.keeps_flags = true;
            self.backend.rebase_far(&mut emitter, inst, index, nearest)?;
        }
        Ok(())
    }
}

/// llc resolves the slot of a `DBG_PHI` itself, so that stays.
fn describe_address(function: &mut Function, inst: Inst, index: usize, base: PReg, mut operations: Vec<String>) {
    if !function.instr(inst).is_debug_value() {
        return;
    }
    let is_plain = debug_values::expression(function, function.instr(inst))
        .is_some_and(|old| old.is_empty() || old.starts_with("DW_OP_LLVM_fragment"));
    if function.instr(inst).opcode == Opcode::DBG_VALUE && !debug_values::is_indirect(function.instr(inst)) && is_plain
    {
        operations.push("DW_OP_stack_value".into());
    }
    function.instr_mut(inst).operands[index] = base.into();
    if !debug_values::prepend(function, inst, index, &operations.join(", ")) {
        debug_values::abandon(function, inst);
    }
}
