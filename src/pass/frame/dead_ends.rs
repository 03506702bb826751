//! Gives a frame of its own to each block outside the function's frame that calls and never goes on,
//! as after a failed assertion. Such a frame holds only what unwinding needs, and is never taken down.

use super::saves::framed_blocks;
use super::unwinding::make_unique;
use crate::analysis::is_live_at;
use crate::machine::{Opcode, PReg, Property};
use crate::mir::{Block, Function, Inst, InstFlags, Problem};
use crate::target::{Cfi, Emitter, FramePlan, FrameShape, Frames};

/// Returns how many there were. It must run before the function's own frame is planned, which will save `saved`.
pub fn insert(
    function: &mut Function,
    backend: &dyn Frames,
    shape: FrameShape,
    saved: &[PReg],
) -> Result<usize, Problem> {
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
        .and_then(|plan| blocks.iter().try_for_each(|&block| emit(function, backend, &plan, saved, block)));
    function.frame = own;
    if function.attributes.needs_call_frame_information() {
        let lasts: Vec<Inst> = blocks.iter().filter_map(|&block| last_code(function, backend, block)).collect();
        lasts.into_iter().enumerate().for_each(|(number, last)| make_unique(function, last, "dead_end", number));
    }
    result.map(|()| blocks.len())
}

/// The last instruction that will be in the program, where llc would start to merge this block with another.
fn last_code(function: &Function, backend: &dyn Frames, block: Block) -> Option<Inst> {
    let is_code =
        |&inst: &Inst| !function.is(inst, Property::Meta) && backend.call_frame_marker(&function[inst]).is_none();
    function.insts_reversed(block).find(is_code)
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

/// Most targets' llc repairs unwind state around one prologue only, which it knows by the flag on its
/// directives. So these have none, assume nothing of the block before, and leave the state as they found it.
fn emit(
    function: &mut Function,
    backend: &dyn Frames,
    plan: &FramePlan,
    saved: &[PReg],
    block: Block,
) -> Result<(), Problem> {
    let (place, first_new) = (function.start_of(block), function.inst_count());
    let keeps_flags = backend.flags_register().is_some_and(|flags| is_live_at(function, place, flags));
    let mut emitter = Emitter { keeps_flags, ..Emitter::new(function, backend, place, InstFlags::FRAME_SETUP) };
    let on_entry = Cfi::Define(backend.frame_registers().stack, backend.return_address_size() as i64);
    let stands_alone = !backend.llc_tracks_unwind_state();
    let opening = [Cfi::RememberState, on_entry].into_iter().chain(saved.iter().copied().map(Cfi::Restored));
    opening.filter(|_| stands_alone).for_each(|directive| emitter.cfi(directive));
    backend.prologue(&mut emitter, plan)?;
    if stands_alone {
        emitter.place = emitter.function.before_terminators(block);
        emitter.cfi(Cfi::RestoreState);
    }
    let added = function.inst_list(block).into_iter().filter(|inst| inst.as_u32() as usize >= first_new);
    for inst in added {
        function[inst].memory.clear();
        if function[inst].opcode == Opcode::CFI_INSTRUCTION {
            function[inst].flags = InstFlags::empty();
        }
    }
    Ok(())
}
