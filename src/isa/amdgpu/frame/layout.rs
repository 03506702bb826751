//! Gives every stack object its offset, and the frame its size.

use super::{STACK_ALIGNMENT, makes_calls, realignment_gap, takes_space};
use crate::isa::amdgpu::registers::WORD;
use crate::isa::amdgpu::{AmdGpu, SCALAR_STACK, info};
use crate::mir::{FrameObject, Function, ObjectKind, Problem, Slot, Value};
use crate::target::{FrameShape, Stack};

/// Objects from `first_save` on belong to the prologue. Returns the emergency slots.
pub fn place_objects(
    gpu: &AmdGpu,
    function: &mut Function,
    shape: FrameShape,
    first_save: Slot,
) -> Result<Vec<Slot>, Problem> {
    let markers: Vec<u64> = function
        .all_insts()
        .filter_map(|inst| gpu.call_frame_marker(function.instr(inst)))
        .map(|marker| marker.bytes)
        .collect();
    let frame = &mut function.frame;
    frame.adjusts_stack |= !markers.is_empty();
    frame.max_call_frame_size = Some(markers.into_iter().max().unwrap_or(0));
    frame
        .objects
        .values_mut()
        .filter(|object| object.stack_id == Some(SCALAR_STACK))
        .for_each(|object| object.stack_id = None);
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
    emergency.first().into_iter().for_each(|&slot| info::set(function, "scavengeFI", Value::Slot(slot)));
    Ok(emergency)
}

/// Objects with a local offset keep their distances, since code may reach one from the address of another.
fn assign_offsets(function: &mut Function, slots: &[Slot]) -> u64 {
    let end_of = |object: &FrameObject| (object.offset + object.size as i64).max(0) as u64;
    let mut end = function.frame.objects.values().filter(|object| object.is_fixed).map(end_of).max().unwrap_or(0);
    let block: Vec<(Slot, i64)> = slots.iter().filter_map(|&slot| Some((slot, function[slot].local_offset?))).collect();
    for &slot in slots {
        let members = match function[slot].local_offset {
            None => &[(slot, 0)][..],
            Some(_) if slot == block[0].0 => &block,
            Some(_) => continue,
        };
        let alignment = members.iter().map(|&(member, _)| function[member].alignment).max().unwrap_or(1);
        let below = members.iter().map(|&(_, offset)| offset.min(0).unsigned_abs()).max().unwrap_or(0);
        let start = (end + below).next_multiple_of(alignment) as i64;
        for &(member, offset) in members {
            function[member].offset = start + offset;
            end = end.max(end_of(&function[member]));
        }
    }
    end
}

/// The size includes the gap that realignment may leave, since llc reports it as the scratch that is needed.
fn finish(function: &mut Function, shape: FrameShape, end: u64) {
    let outgoing = function.frame.max_call_frame_size.filter(|_| shape.reserves_call_frame).unwrap_or(0);
    let moves_on =
        makes_calls(function) || function.frame.adjusts_stack || !shape.reserves_call_frame || shape.is_realigned;
    let alignment = if moves_on { STACK_ALIGNMENT } else { WORD.into() };
    function.frame.stack_size = (end + outgoing).next_multiple_of(alignment) + realignment_gap(function, shape);
}
