//! Lays out the scalable area. From its top: the saves, the stack protector if llc has put it there, the program's
//! objects, then spill slots.

use crate::machine::PReg;
use crate::mir::{CalleeSave, FrameObject, Function, ObjectKind, Problem, Slot};
use crate::target::{Frames, ScalableArea, ScalableSave, Scaling};
use std::cmp::Reverse;

/// Code moves over the area in steps of some thirty registers, so this bounds its length.
const LARGEST_AREA: u64 = 1 << 20;

/// Takes the scalable registers out of `saved`. Where the area's top lies is still to be decided.
pub fn place_objects(
    function: &mut Function,
    backend: &dyn Frames,
    saved: &mut Vec<PReg>,
) -> Result<ScalableArea, Problem> {
    let mut area = ScalableArea::default();
    let mut locals: Vec<Slot> = function.frame.objects.keys().filter(|&slot| function[slot].is_scalable()).collect();
    let refusal = |function: &Function, message: &str| Err(Problem::new(message).at(function.source));
    let Some(scaling) = backend.scaling() else {
        return if locals.is_empty() {
            Ok(area)
        } else {
            refusal(function, "this target has no scalable stack objects")
        };
    };
    if locals.iter().any(|&slot| function[slot].is_fixed || function[slot].kind == ObjectKind::VariableSized) {
        return refusal(function, "a scalable stack object cannot be fixed or of variable size");
    }
    for (reg, class) in scaling.take_saves(saved) {
        let size = function.machine.spill_size(class);
        let slot = function.frame.add_spill_slot(size, size.min(scaling.granule()));
        function[slot].stack_id = Some(FrameObject::SCALABLE_VECTOR);
        function[slot].saves = Some(CalleeSave { reg, is_restored: true });
        place(function, scaling, slot, &mut area);
        area.saves.push(ScalableSave { reg, class, slot });
    }
    area.saves_size = area.size.next_multiple_of(scaling.granule());
    area.size = area.saves_size;
    locals.sort_by_key(|&slot| {
        let object = &function[slot];
        (function.frame.stack_protector != Some(slot), object.kind == ObjectKind::Spill, Reverse(object.alignment))
    });
    for slot in locals {
        place(function, scaling, slot, &mut area);
        if area.size > LARGEST_AREA {
            return refusal(function, "the scalable objects take more than 2^20 bytes for each unit of vscale");
        }
    }
    area.size = area.size.next_multiple_of(alignment(function).max(scaling.granule()));
    Ok(area)
}

/// Each offset is a multiple of the length register's unit, since code and DWARF count in those.
fn place(function: &mut Function, scaling: &dyn Scaling, slot: Slot, area: &mut ScalableArea) {
    let object = &mut function[slot];
    area.size = (area.size + object.size).next_multiple_of(object.alignment.max(scaling.length_register().unit as u64));
    object.offset = -(area.size as i64);
}

/// The most that a scalable object asks for.
pub fn alignment(function: &Function) -> u64 {
    function
        .frame
        .objects
        .values()
        .filter(|object| object.is_scalable())
        .map(|object| object.alignment)
        .fold(1, u64::max)
}
