//! Gives every stack object its offset, and the frame its size.

use super::{STACK_ALIGNMENT, makes_calls, realignment_gap, takes_space};
use crate::isa::amdgpu::registers::WORD;
use crate::isa::amdgpu::{AmdGpu, SCALAR_STACK, info};
use crate::mir::{FrameObject, Function, ObjectKind, Problem, Slot, Value};
use crate::target::{Calls, FrameShape, LocalBlock};

/// Objects from `first_save` on belong to the prologue. Returns the emergency slots.
pub fn place_objects(
    gpu: &AmdGpu,
    function: &mut Function,
    shape: FrameShape,
    first_save: Slot,
) -> Result<Vec<Slot>, Problem> {
    Calls::measure(function, gpu).record(&mut function.frame);
    let frame = &mut function.frame;
    for object in frame.objects.values_mut() {
        if object.stack_id == Some(SCALAR_STACK) {
            object.stack_id = None;
        }
    }
    let extent = frame.objects.values().filter(|object| takes_space(object)).fold(0u64, |sum, object| {
        let lead = if object.is_fixed { object.offset } else { object.local_offset.unwrap_or(0).min(0) };
        sum.saturating_add(object.size).saturating_add(object.alignment - 1).saturating_add(lead.unsigned_abs())
    });
    if extent.saturating_add(frame.max_alignment) > i32::MAX as u64 / gpu.chip.stack_scale() as u64 {
        return Err(Problem::new("the stack frame is larger than a wave can address").at(function.source));
    }
    let is_large = extent + u64::from(WORD) > gpu.chip.reach(gpu.chip.has_flat_scratch) as u64;
    let word = FrameObject { size: WORD.into(), alignment: WORD.into(), ..FrameObject::default() };
    let first_emergency = frame.objects.next_key();
    let emergency: Vec<Slot> =
        (0..usize::from(extent > 0) + usize::from(is_large)).map(|_| frame.add(word.clone())).collect();
    let mut slots: Vec<Slot> = frame
        .objects
        .iter()
        .filter(|(_, object)| !object.is_fixed && takes_space(object))
        .map(|(slot, _)| slot)
        .collect();
    // What must be reached without a scratch register comes first, then the small before the large.
    if is_large {
        slots.sort_by_key(|&slot| {
            let object = &function[slot];
            (slot < first_emergency, slot < first_save, object.kind != ObjectKind::Spill, object.size)
        });
    }
    let end = assign_offsets(function, &slots);
    finish(function, shape, end);
    // llc needs the slot if it must make room for a long branch.
    if let Some(&slot) = emergency.first() {
        info::set(function, "scavengeFI", Value::Slot(slot));
    }
    Ok(emergency)
}

/// Places `slots` in order above the fixed objects, and the block of locals where its first member comes. Returns where
/// they end.
fn assign_offsets(function: &mut Function, slots: &[Slot]) -> u64 {
    let end_of = |object: &FrameObject| (object.offset + object.size as i64).max(0) as u64;
    let mut end = function.frame.objects.values().filter(|object| object.is_fixed).map(end_of).max().unwrap_or(0);
    let in_block: Vec<Slot> = slots.iter().copied().filter(|&slot| function[slot].local_offset.is_some()).collect();
    for &slot in slots {
        let members = match function[slot].local_offset {
            None => &[slot][..],
            Some(_) if slot == in_block[0] => &in_block,
            Some(_) => continue,
        };
        if let Some(block) = LocalBlock::new(function, members) {
            end = block.place_above(function, end);
        }
    }
    end
}

/// The size includes the gap that realignment may leave, since llc reports it as the scratch that is needed.
fn finish(function: &mut Function, shape: FrameShape, end: u64) {
    let outgoing = if shape.reserves_call_frame { function.frame.max_call_frame_size.unwrap_or(0) } else { 0 };
    let moves_on =
        makes_calls(function) || function.frame.adjusts_stack || !shape.reserves_call_frame || shape.is_realigned;
    let alignment = if moves_on { STACK_ALIGNMENT } else { WORD.into() };
    function.frame.stack_size = (end + outgoing).next_multiple_of(alignment) + realignment_gap(function, shape);
}
