//! Gives every stack object its offset. From the top: the target's save area, the stack protector,
//! the pre-allocated block of locals, other locals and spill slots, emergency slots, outgoing arguments. A scalable area
//! lies on the side of the locals that is away from their base register.

use super::extent::{UNWINDING_REACH, extent_of_objects, most_frame_indices};
use super::separate::SeparateSave;
use crate::machine::Property;
use crate::mir::{Function, InstrRef, ObjectKind, Operand, Problem, Slot};
use crate::target::{FramePlan, FrameShape, Frames, LocalBlock, SaveArea, ScalableArea};
use cranelift_entity::{EntitySet, SecondaryMap};

/// Within this many bytes of their base, which is what x86's one-byte displacement reaches, all objects have the
/// shortest encoding and order is moot.
const SHORT_REACH: u64 = 128;
/// Far beyond any real stack, and small enough that no sum of offsets overflows.
const LARGEST_FRAME: u64 = 1 << 40;

/// Hands out the frame's bytes from the top down.
struct Cursor<'a> {
    function: &'a mut Function,
    depth: u64,
}

impl Cursor<'_> {
    fn place(&mut self, slots: &[Slot]) {
        for &slot in slots {
            let object = &mut self.function[slot];
            self.depth = (self.depth + object.size).next_multiple_of(object.alignment);
            object.offset = -(self.depth as i64);
        }
    }

    fn place_locals(&mut self, locals: &Locals) {
        self.place(locals.protector.as_slice());
        if let Some(block) = LocalBlock::new(self.function, &locals.in_block) {
            self.depth = block.place_below(self.function, self.depth);
        }
        self.place(&locals.loose);
    }

    fn place_scalable(&mut self, area: &mut ScalableArea, shape: FrameShape) {
        if area.size > 0 {
            self.depth =
                self.depth.next_multiple_of(shape.stack_alignment.max(super::scalable::alignment(self.function)));
            area.top = self.depth;
        }
    }

    /// The padding that rounds the frame to `alignment` goes above `slots`, so that only `below` bytes part them from SP.
    fn place_at_bottom(&mut self, slots: &[Slot], below: u64, alignment: u64) {
        let Some(&first) = slots.first() else { return };
        let size = self.function[first].size;
        let rest = size * slots.len() as u64 + below.next_multiple_of(size);
        self.depth = (self.depth + rest).next_multiple_of(alignment) - rest;
        self.place(slots);
    }
}

/// The objects that have no offset yet, from the top down.
struct Locals {
    protector: Option<Slot>,
    in_block: Vec<Slot>,
    loose: Vec<Slot>,
}

impl Locals {
    fn new(function: &Function, area: &SaveArea) -> Self {
        let mut locals = Locals { protector: None, in_block: Vec::new(), loose: Vec::new() };
        for (slot, object) in function.frame.objects.iter() {
            let is_save = area.saves.iter().any(|&(_, save)| save == slot);
            if object.is_fixed || is_save || object.kind == ObjectKind::VariableSized || object.stack_id.is_some() {
                continue;
            }
            if object.local_offset.is_some() {
                locals.in_block.push(slot);
            } else if function.frame.stack_protector == Some(slot) {
                locals.protector = Some(slot);
            } else {
                locals.loose.push(slot);
            }
        }
        locals
    }
}

/// Also returns the emergency slots. The code of the `separate` saves does not exist yet, but counts as if it did.
pub fn place_objects(
    function: &mut Function,
    backend: &dyn Frames,
    shape: FrameShape,
    (area, mut scalable): (SaveArea, ScalableArea),
    separate: &[SeparateSave],
    has_spare_register: bool,
) -> Result<(FramePlan, Vec<Slot>), Problem> {
    let platform = backend.platform();
    let home_area = if function.frame.has_calls { platform.home_area } else { 0 };
    let largest_call = function.frame.max_call_frame_size.unwrap_or(0).max(home_area);
    let outgoing = if shape.reserves_call_frame { largest_call } else { 0 };
    let extent = extent_of_objects(function).saturating_add(area.depth + outgoing);
    check_size(function, extent, &area)?;

    let is_frame_based = reaches_locals_from_frame_pointer(function, backend, shape, &scalable);
    let mut locals = Locals::new(function, &area);
    if function.frame.stack_protector.is_some() {
        order_by_danger(function, &mut locals.loose);
    } else {
        order_by_density(function, &mut locals.loose, separate, is_frame_based);
    }
    let farthest = if scalable.size > 0 { u64::MAX } else { extent + largest_call + shape.stack_alignment };
    let emergency_slots =
        if has_spare_register { Vec::new() } else { add_emergency_slots(function, backend, farthest, separate) };

    // The emergency slots lie next to the base register, so that they are reached without a scratch register.
    let realignment = if shape.is_realigned { function.frame.max_alignment.max(shape.stack_alignment) } else { 1 };
    let mut cursor = Cursor { function, depth: area.depth };
    if is_frame_based {
        cursor.place(&emergency_slots);
        cursor.place_locals(&locals);
        cursor.place_scalable(&mut scalable, shape);
    } else {
        cursor.place_scalable(&mut scalable, shape);
        cursor.place_locals(&locals);
        cursor.place_at_bottom(&emergency_slots, outgoing, realignment);
    }
    let mut used = cursor.depth + outgoing;
    if shape.is_realigned && platform.probe_interval(function).is_some() {
        // The probes around realignment write at SP, which must not point at a save.
        used = used.max(area.depth.max(scalable.top) + 1);
    }
    let mut plan = FramePlan { scalable, ..finish(function, backend, shape, area, used) };
    backend.adjust_offsets(function, &mut plan);
    Ok((plan, emergency_slots))
}

/// FP lies above the locals. It is their base where SP moves and there is no base pointer, and on some targets where
/// there is a scalable area.
fn reaches_locals_from_frame_pointer(
    function: &Function,
    backend: &dyn Frames,
    shape: FrameShape,
    scalable: &ScalableArea,
) -> bool {
    function.frame.has_variable_sized_objects() && !shape.has_base_pointer
        || scalable.size > 0
            && shape.has_frame_pointer
            && !shape.is_realigned
            && backend.keeps_locals_by_frame_pointer()
}

fn check_size(function: &Function, extent: u64, area: &SaveArea) -> Result<(), Problem> {
    let message = if extent > LARGEST_FRAME {
        "the stack frame is larger than 2^40 bytes"
    } else if area.depth > UNWINDING_REACH && !area.saves.is_empty() {
        "a fixed object lies too far below the arguments for saves to follow"
    } else {
        return Ok(());
    };
    Err(Problem::new(message).at(function.source))
}

/// Rounds the `used` bytes to the frame's size.
fn finish(function: &mut Function, backend: &dyn Frames, shape: FrameShape, area: SaveArea, used: u64) -> FramePlan {
    let frame = &function.frame;
    let pushed = backend.return_address_size();
    let alignment =
        if shape.is_realigned { frame.max_alignment.max(shape.stack_alignment) } else { shape.stack_alignment };
    // Windows' unwind codes count a vector save's distance from SP in vectors.
    let counts_vectors =
        backend.platform().is_windows() && area.saves.iter().any(|&(_, slot)| function[slot].size > pushed);
    // Where calls push, SP is misaligned on entry anyway, and only calls need it put right.
    let may_stay_misaligned = pushed > 0
        && !counts_vectors
        && !frame.adjusts_stack
        && !frame.has_calls
        && !shape.is_realigned
        && !frame.has_variable_sized_objects();
    let depth = if may_stay_misaligned { used.next_multiple_of(pushed) } else { used.next_multiple_of(alignment) };
    let depth = depth.saturating_sub(backend.red_zone(function)).max(area.depth);
    function.frame.stack_size = depth - pushed;
    FramePlan { shape, area, scalable: ScalableArea::default(), depth, alignment, is_frame_pointer_clobbered: false }
}

/// Arrays go next to the guard, where an overflow hits it first; then the other objects that a stray pointer may start
/// from.
fn order_by_danger(function: &Function, locals: &mut [Slot]) {
    let escaping = objects_with_address_taken(function);
    locals.sort_by_key(|&slot| {
        (function[slot].kind == ObjectKind::Spill, function[slot].ssp_layout, !escaping.contains(slot))
    });
}

/// The most used bytes go nearest to the base register.
fn order_by_density(function: &Function, locals: &mut [Slot], separate: &[SeparateSave], is_frame_based: bool) {
    if locals.iter().map(|&slot| function[slot].size).sum::<u64>() <= SHORT_REACH {
        return;
    }
    let mut uses = SecondaryMap::<Slot, u32>::new();
    for instr in code(function) {
        for slot in instr.operands.iter().filter_map(Operand::slot) {
            uses[slot] += 1;
        }
    }
    for save in separate {
        uses[save.slot] += save.access_count();
    }
    let density = |&slot: &Slot| f64::from(uses[slot]) / function[slot].size.max(1) as f64;
    if is_frame_based {
        locals.sort_by(|a, b| density(b).total_cmp(&density(a)));
    } else {
        locals.sort_by(|a, b| density(a).total_cmp(&density(b)));
    }
}

fn code(function: &Function) -> impl Iterator<Item = InstrRef<'_>> {
    function.unordered_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug())
}

fn objects_with_address_taken(function: &Function) -> EntitySet<Slot> {
    let mut taken = EntitySet::new();
    for inst in function.unordered_insts() {
        if !function.instr(inst).is_debug() && !function.is_any(inst, [Property::MayLoad, Property::MayStore]) {
            taken.extend(function.instr(inst).operands.iter().filter_map(Operand::slot));
        }
    }
    taken
}

/// If an object may be out of reach, each frame index of one instruction may need a scratch register, and so a slot.
fn add_emergency_slots(
    function: &mut Function,
    backend: &dyn Frames,
    farthest: u64,
    separate: &[SeparateSave],
) -> Vec<Slot> {
    if function.frame.objects.is_empty() || farthest <= backend.sure_reach(function) {
        return Vec::new();
    }
    let has_separate_code = separate.iter().any(|save| save.access_count() > 0);
    let peak = most_frame_indices(function).max(has_separate_code.into());
    // Scaling an offset takes a second register.
    let peak = if function.frame.has_scalable_objects() { peak + peak.min(1) } else { peak };
    let size = function.machine.spill_size(backend.frame_registers().class);
    (0..peak).map(|_| function.frame.add_spill_slot(size, size)).collect()
}
