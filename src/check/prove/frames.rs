//! Where the second version has a frame and the first has none: checks the layout, and says where things lie.

use super::Doubt;
use super::noreturn_frames::{NoreturnFrames, with_own_frame};
use super::steps::Origin;
use crate::machine::{PReg, Property};
use crate::mir::{FrameObject, Function, Inst, InstFlags, MemOperand, ObjectKind};
use crate::target::{Backend, CallFrameMarker};

pub struct FrameFacts {
    /// The address of each object that is not fixed, in their order.
    pub objects: Vec<(Origin, i64)>,
    /// SP between prologue and epilogue.
    pub bottom: (Origin, i64),
    /// The frame pointer there, from the caller's SP, if the function's own code asks for it.
    pub frame_address: Option<i64>,
    pub callee_saved: Vec<PReg>,
    pub noreturn_frames: NoreturnFrames,
    reserves_call_frame: bool,
    stack_alignment: u64,
}

impl FrameFacts {
    /// What the ABI has a call sequence's marker add to SP.
    pub fn stack_change(&self, marker: CallFrameMarker) -> i64 {
        let space =
            if self.reserves_call_frame { 0 } else { marker.bytes.next_multiple_of(self.stack_alignment) as i64 };
        if marker.opens { marker.moved_by_others as i64 - space } else { space - marker.moved_by_others as i64 }
    }
}

fn floating(function: &Function) -> impl Iterator<Item = &FrameObject> {
    function.frame.objects.values().filter(|object| !object.is_fixed)
}

pub fn check_objects(before: &Function, after: &Function) -> Result<(), Doubt> {
    let mut kept = floating(before).zip(floating(after).map(Some).chain(std::iter::repeat(None)));
    if kept.any(|(old, new)| {
        old.kind != ObjectKind::Spill && new.is_none_or(|new| new.size < old.size || new.alignment < old.alignment)
    }) {
        return Err(Doubt::wrong("a stack object is gone, or has lost size or alignment", None, after.source));
    }
    Ok(())
}

/// A frame without a frame pointer counts on the function's own code to leave SP as it found it. Whether assembly or
/// a named register does so is not in the text, so then a difference is no proof of a fault.
pub fn excuse_own_stack_pointer(
    verdict: Result<(), Doubt>,
    before: &Function,
    backend: &dyn Backend,
) -> Result<(), Doubt> {
    let Err(Doubt::Wrong(_)) = verdict else { return verdict };
    let stack = backend.frame_registers().stack;
    let writes_stack_pointer = |&inst: &Inst| {
        let instr = before.instr(inst);
        let mut defs = instr.defs().filter(|def| !def.is_implicit() || instr.is_inline_asm());
        defs.any(|def| def.reg.phys().is_some_and(|reg| before.machine.overlap(reg, stack)))
    };
    match before.all_insts().find(writes_stack_pointer) {
        Some(inst) if !backend.frame_shape(before).loses_stack_pointer() => {
            Err(Doubt::unsupported("this writes SP, which the frame relies on", before.instr(inst).notes.source, None))
        }
        _ => verdict,
    }
}

/// Whether the prologue's last store is a probe, though SP may still point at a save. Realignment need not move it.
fn probes_over_save(function: &Function, depth: i64) -> bool {
    let prologue = function.all_insts().take_while(|&inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP));
    let last_store = prologue.filter(|&inst| function.is(inst, Property::MayStore)).last();
    last_store.is_some_and(|inst| function.instr(inst).memory.iter().any(MemOperand::is_ordered))
        && function.frame.callee_saves().any(|(slot, _)| function[slot].offset == depth.wrapping_neg())
}

pub fn check(before: &Function, after: &Function, backend: &dyn Backend) -> Result<Option<FrameFacts>, Doubt> {
    let wrong = |message: &str| Err(Doubt::wrong(message, None, after.source));
    if before.frame.is_callee_saved_info_valid || !after.frame.is_callee_saved_info_valid {
        return Ok(None);
    } else if floating(after).count() < floating(before).count() {
        return Err(Doubt::unsupported("spill slots have been merged or dropped", None, after.source));
    }
    let shape = backend.frame_shape(after);
    let depth = after.frame.stack_size.wrapping_add(backend.return_address_size()) as i64;
    let markers = || before.all_insts().filter_map(|inst| backend.call_frame_marker(before.instr(inst)));
    let reserves_call_frame =
        shape.reserves_call_frame && !markers().any(|marker| marker.opens && marker.moved_by_others > 0);
    let outgoing = markers().map(|marker| marker.bytes as i64).max().filter(|_| reserves_call_frame).unwrap_or(0);
    let lowest = outgoing.wrapping_sub(depth).wrapping_sub(if markers().next().is_none() {
        backend.red_zone(before) as i64
    } else {
        0
    });
    // Above the frame lie the arguments, and the return address where a call pushes it.
    let top = -(backend.return_address_size() as i64);
    let is_placed = |object: &&FrameObject| {
        object.size > 0 && object.stack_id.is_none() && (!object.is_fixed || object.offset < top)
    };
    let mut placed: Vec<&FrameObject> = after.frame.objects.values().filter(is_placed).collect();
    placed.sort_by_key(|object| object.offset);
    if placed.windows(2).any(|pair| pair[0].offset + pair[0].size as i64 > pair[1].offset) {
        return wrong("two stack objects overlap");
    } else if placed.iter().any(|object| object.offset < lowest || object.offset + object.size as i64 > top) {
        return wrong("a stack object lies outside the frame, or among the outgoing arguments");
    } else if markers().next().is_some() && depth % shape.stack_alignment as i64 != 0 {
        return wrong("the frame leaves SP misaligned for calls");
    } else if probes_over_save(after, depth) {
        return wrong("a stack probe may overwrite the save at the bottom of the frame");
    }
    let bottom = if shape.is_realigned { (Origin::Realigned, 0) } else { (Origin::Caller, depth.wrapping_neg()) };
    let address = |object: &FrameObject| {
        if shape.is_realigned && object.saves.is_none() {
            (Origin::Realigned, object.offset.wrapping_add(depth))
        } else {
            (Origin::Caller, object.offset)
        }
    };
    let assured = if shape.is_realigned { u64::MAX } else { shape.stack_alignment };
    if placed.iter().any(|object| !object.is_fixed && address(object).1 % object.alignment.min(assured) as i64 != 0) {
        return wrong("a stack object is misaligned");
    }
    let callee_saved = if after.attributes.has("naked") {
        Vec::new()
    } else {
        backend.callee_saved(before).map_err(Doubt::from_problem)?
    };
    let saved_pointer = after.frame.callee_saves().find(|(_, save)| save.reg == backend.frame_registers().frame);
    let frame_address = saved_pointer.map(|(slot, _)| after[slot].offset + backend.frame_pointer_bias());
    Ok(Some(FrameFacts {
        objects: floating(after).map(address).collect(),
        bottom,
        frame_address: frame_address.filter(|_| before.frame.is_frame_address_taken),
        callee_saved,
        noreturn_frames: if reserves_call_frame {
            with_own_frame(after, backend, shape)
        } else {
            NoreturnFrames::default()
        },
        reserves_call_frame,
        stack_alignment: shape.stack_alignment,
    }))
}
