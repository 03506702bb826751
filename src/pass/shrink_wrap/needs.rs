//! Which blocks need the frame: those that touch a callee-saved register, SP or the stack's memory.

use crate::analysis::Aliases;
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, Problem};
use crate::pass::Context;
use cranelift_entity::EntitySet;

/// Returns nothing where the entry block is among them.
pub fn blocks_needing_frame(function: &Function, cx: &Context) -> Result<Option<Vec<Block>>, Problem> {
    let (machine, registers) = (function.machine, cx.backend.frame_registers());
    let callee_saved = cx.backend.callee_saved(function)?;
    let guarded = UnitSet::of(machine, callee_saved.iter().copied().chain([registers.stack, registers.frame]));
    let needs_frame = |inst: Inst| {
        let instr = &function[inst];
        let is_return = function.is(inst, Property::Return);
        let is_part_of_return = |reg: PReg| is_return && (reg == registers.stack || Some(reg) == registers.link);
        !instr.is_debug()
            && (instr.operands.iter().any(|operand| {
                operand.slot().is_some()
                    || operand.phys().is_some_and(|reg| guarded.meets(machine, reg) && !is_part_of_return(reg))
            }) || function.is(inst, Property::Call) && !is_return
                || cx.backend.call_frame_marker(instr).is_some())
    };
    if function.insts(function.entry()).any(needs_frame) {
        return Ok(None);
    }
    let mut needy: Vec<Block> = function
        .blocks()
        .filter(|&block| function[block].is_landing_pad() || function.insts(block).any(needs_frame))
        .collect();
    let aliases = Aliases::new(cx.ir);
    let exposed = after_address_escapes(function, registers.stack, &needy);
    needy.extend(
        exposed.iter().filter(|&block| function.insts(block).any(|inst| aliases.may_touch_stack(function, inst))),
    );
    Ok(Some(needy))
}

/// The blocks in which a pointer into the frame may be about.
fn after_address_escapes(function: &Function, stack: PReg, needy: &[Block]) -> EntitySet<Block> {
    let takes_address = |inst: Inst| {
        let instr = &function[inst];
        let is_access =
            (function.is(inst, Property::MayLoad) || function.is(inst, Property::MayStore)) && !instr.is_inline_asm();
        let names_stack = instr
            .operands
            .iter()
            .any(|operand| operand.slot().is_some() || operand.phys() == Some(stack) && !operand.is_implicit());
        names_stack && !is_access && !instr.is_debug()
    };
    let mut pending: Vec<Block> =
        needy.iter().copied().filter(|&block| function.insts(block).any(takes_address)).collect();
    let mut reached = EntitySet::new();
    while let Some(block) = pending.pop() {
        pending.extend(function.successors(block).filter(|&next| reached.insert(next)));
    }
    reached
}
