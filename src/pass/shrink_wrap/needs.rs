//! Which blocks need the frame: those that touch a callee-saved register, SP or the stack's memory.

use crate::analysis::{Aliases, reached_from};
use crate::context::Context;
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, Operand, Problem};
use crate::target::{Backend, FrameRegisters};
use cranelift_entity::EntitySet;

/// Returns nothing where the entry block is among them.
pub fn blocks_needing_frame(function: &Function, cx: &Context) -> Result<Option<Vec<Block>>, Problem> {
    let machine = function.machine;
    let registers = cx.backend.frame_registers();
    let callee_saved = cx.backend.callee_saved(function)?;
    let guarded = UnitSet::of(machine, callee_saved.iter().copied().chain([registers.stack, registers.frame]));
    let needs_frame = |inst: Inst| {
        let instr = function.instr(inst);
        let is_return = function.is(inst, Property::Return);
        let is_part_of_return = |reg: PReg| is_return && (reg == registers.stack || Some(reg) == registers.link);
        let touches_frame = |operand: &Operand| {
            operand.slot().is_some()
                || operand.phys().is_some_and(|reg| guarded.meets(machine, reg) && !is_part_of_return(reg))
        };
        let is_calling =
            || function.is(inst, Property::Call) && !is_return || cx.backend.call_frame_marker(instr).is_some();
        !instr.is_debug() && (instr.operands.iter().any(touches_frame) || is_calling())
    };
    if function.insts(function.entry()).any(needs_frame) {
        return Ok(None);
    }
    let mut needy: Vec<Block> = function
        .blocks()
        .filter(|&block| function[block].is_landing_pad() || function.insts(block).any(needs_frame))
        .collect();
    let aliases = Aliases::new(cx.ir);
    let exposed = after_address_escapes(function, registers, &needy);
    needy.extend(
        exposed.iter().filter(|&block| function.insts(block).any(|inst| aliases.may_touch_stack(function, inst))),
    );
    Ok(Some(needy))
}

/// The blocks in which a pointer into the frame may be in use.
fn after_address_escapes(function: &Function, registers: FrameRegisters, needy: &[Block]) -> EntitySet<Block> {
    let takes_address = |inst: Inst| {
        let instr = function.instr(inst);
        let is_access =
            (function.is(inst, Property::MayLoad) || function.is(inst, Property::MayStore)) && !instr.is_inline_asm();
        let names_stack = instr.operands.iter().any(|operand| {
            operand.slot().is_some() || operand.phys() == Some(registers.stack) && !operand.is_implicit()
        });
        let reads_frame_address = function.frame.is_frame_address_taken
            && instr.phys_reads().any(|reg| function.machine.overlap(reg, registers.frame));
        (names_stack && !is_access || reads_frame_address) && !instr.is_debug()
    };
    reached_from(function, needy.iter().copied().filter(|&block| function.insts(block).any(takes_address)))
}

/// Whether `block` is a noreturn block that wants a frame only for calls whose arguments are all in registers.
/// `pei` can give such a block a frame of its own.
pub fn is_light_noreturn_block(
    function: &Function,
    backend: &dyn Backend,
    callee_saved: &[PReg],
    block: Block,
) -> bool {
    let machine = function.machine;
    let registers = backend.frame_registers();
    let is_guarded = |reg: PReg| {
        callee_saved.iter().chain([&registers.stack, &registers.frame]).any(|&other| machine.overlap(other, reg))
    };
    let is_light = |inst: Inst| {
        let instr = function.instr(inst);
        let marker = backend.call_frame_marker(instr);
        let is_calling = marker.is_some() || function.is(inst, Property::Call);
        let is_part_of_call =
            |reg: PReg| is_calling && (machine.overlap(reg, registers.stack) || Some(reg) == registers.link);
        let is_harmless = |operand: &Operand| match *operand {
            Operand::Mask(mask) => {
                callee_saved.iter().all(|&reg| function.mask(mask).preserves(reg) || Some(reg) == registers.link)
            }
            _ => operand.slot().is_none() && operand.phys().is_none_or(|reg| !is_guarded(reg) || is_part_of_call(reg)),
        };
        instr.is_debug()
            || marker.is_none_or(|marker| marker.bytes == 0)
                && !instr.is_label()
                && instr.operands.iter().all(is_harmless)
    };
    function.successors(block).len() == 0
        && function.terminators(block).next().is_none()
        && !function[block].is_entered_abnormally()
        && function.insts(block).any(|inst| function.is(inst, Property::Call))
        && function.insts(block).all(is_light)
}
