//! Gives a frame of its own to each block outside the function's frame that calls and never goes on,
//! as after a failed assertion. Such a frame holds only what unwinding needs, and is never taken down.

use super::saves::framed_blocks;
use crate::analysis::is_live_at;
use crate::machine::{PReg, Property};
use crate::mir::{Block, Function, InstFlags, Problem};
use crate::target::{Emitter, FramePlan, FrameShape, Frames};

/// Returns how many there were. It must run before the function's own frame is planned.
pub fn insert(function: &mut Function, backend: &dyn Frames, shape: FrameShape) -> Result<usize, Problem> {
    if function.frame.save_points.is_empty() {
        return Ok(0);
    }
    let framed = framed_blocks(function)?;
    let is_dead_end = |&block: &Block| function.successors(block).len() == 0 && !function.is_return_block(block);
    let outside = function.blocks().filter(|&block| !framed.contains(block)).filter(is_dead_end);
    let blocks: Vec<Block> =
        outside.filter(|&block| function.insts(block).any(|inst| function.is(inst, Property::Call))).collect();
    if blocks.is_empty() {
        return Ok(0);
    }
    // These frames share nothing with the function's, so their slots leave no trace in it.
    let own = std::mem::take(&mut function.frame);
    let result = plan(function, backend, shape)
        .and_then(|plan| blocks.iter().try_for_each(|&block| emit(function, backend, &plan, block)));
    function.frame = own;
    result.map(|()| blocks.len())
}

fn plan(function: &mut Function, backend: &dyn Frames, shape: FrameShape) -> Result<FramePlan, Problem> {
    let (registers, shape) =
        (backend.frame_registers(), FrameShape { is_realigned: false, has_base_pointer: false, ..shape });
    let saved: Vec<PReg> =
        registers.link.into_iter().chain(shape.has_frame_pointer.then_some(registers.frame)).collect();
    let area = backend.place_saves(function, shape, &saved)?;
    let depth = area.depth.next_multiple_of(shape.stack_alignment);
    Ok(FramePlan { shape, area, depth, alignment: shape.stack_alignment, is_frame_pointer_clobbered: false })
}

fn emit(function: &mut Function, backend: &dyn Frames, plan: &FramePlan, block: Block) -> Result<(), Problem> {
    let place = function.start_of(block);
    let first_new = function.inst_count();
    let keeps_flags = backend.flags_register().is_some_and(|flags| is_live_at(function, place, flags));
    let cfa = Some(backend.entry_cfa());
    let mut emitter = Emitter { keeps_flags, cfa, ..Emitter::new(function, backend, place, InstFlags::FRAME_SETUP) };
    backend.prologue(&mut emitter, plan)?;
    // The slots that the saves name are about to go.
    for inst in function.inst_list(block) {
        if inst.as_u32() as usize >= first_new {
            function.edit(inst, |instr| instr.memory.clear());
        }
    }
    Ok(())
}
