//! Gives every stack object its offset. From the top: the target's save area, the stack protector,
//! the pre-allocated block of locals, other locals and spill slots, emergency slots, outgoing arguments.

use crate::machine::Property;
use crate::mir::{Function, ObjectKind, Operand, Problem, Slot};
use crate::target::{Emitter, FramePlan, FrameShape, Frames, SaveArea};
use cranelift_entity::{EntitySet, SecondaryMap};

/// Within this many bytes of their base, all objects have the shortest encoding and order is moot.
const SHORT_REACH: u64 = 128;
const LARGEST_FRAME: u64 = 1 << 40;
/// MIR gives the place of a save in 32 bits. Half of that range leaves room for padding.
pub const UNWINDING_REACH: u64 = 1 << 30;

struct Cursor<'a> {
    function: &'a mut Function,
    depth: u64,
}

impl Cursor<'_> {
    fn place(&mut self, slot: Slot) {
        let object = &mut self.function[slot];
        self.depth = (self.depth + object.size).next_multiple_of(object.alignment);
        object.offset = -(self.depth as i64);
    }

    /// The padding that rounds the frame to `alignment` goes above `slots`, so that only `below` bytes part them from SP.
    fn place_at_bottom(&mut self, slots: &[Slot], below: u64, alignment: u64) {
        let Some(&first) = slots.first() else { return };
        let size = self.function[first].size;
        let rest = size * slots.len() as u64 + below.next_multiple_of(size);
        self.depth = (self.depth + rest).next_multiple_of(alignment) - rest;
        slots.iter().for_each(|&slot| self.place(slot));
    }

    /// Code may already reach one of these objects from the address of another, so they keep their distances.
    fn place_local_block(&mut self, members: &[Slot]) {
        let Some(alignment) = members.iter().map(|&slot| self.function[slot].alignment).max() else { return };
        // Offsets are negative as llc gives them; an object that reaches above zero must not land on what is there.
        let end = |&slot: &Slot| {
            self.function[slot].local_offset.unwrap_or(0).saturating_add_unsigned(self.function[slot].size)
        };
        let overhang = members.iter().map(end).fold(0, i64::max).unsigned_abs();
        let top = (self.depth + overhang).next_multiple_of(alignment) as i64;
        for &slot in members {
            let object = &mut self.function[slot];
            object.offset = object.local_offset.unwrap_or(0) - top;
            self.depth = self.depth.max(object.offset.unsigned_abs());
        }
    }
}

/// An upper bound on the room that the objects take.
pub fn extent_of_objects(function: &Function) -> u64 {
    function.frame.objects.values().fold(0, |sum: u64, object| {
        sum.saturating_add(
            object.size + object.alignment + if object.is_fixed { object.offset.unsigned_abs() } else { 0 },
        )
    })
}

/// Also returns the emergency slots, one for each scratch register that may be needed at once.
pub fn plan(
    function: &mut Function,
    backend: &dyn Frames,
    shape: FrameShape,
    area: SaveArea,
) -> Result<(FramePlan, Vec<Slot>), Problem> {
    let is_local = |&slot: &Slot| {
        let object = &function[slot];
        !object.is_fixed
            && object.kind != ObjectKind::VariableSized
            && object.stack_id.is_none()
            && !area.saves.iter().any(|&(_, save)| save == slot)
    };
    let (block, mut loose): (Vec<Slot>, Vec<Slot>) =
        function.frame.objects.keys().filter(is_local).partition(|&slot| function[slot].local_offset.is_some());
    let call_frame = function.frame.max_call_frame_size.filter(|_| shape.reserves_call_frame).unwrap_or(0);
    let extent = extent_of_objects(function).saturating_add(area.depth + call_frame);
    if extent > LARGEST_FRAME {
        return Err(Problem::new("the stack frame is larger than 2^40 bytes").at(function.source));
    } else if area.depth > UNWINDING_REACH && !area.saves.is_empty() {
        return Err(
            Problem::new("a fixed object lies too far below the arguments for saves to follow").at(function.source)
        );
    }
    let is_frame_based = function.frame.has_variable_sized_objects() && !shape.has_base_pointer;
    order_locals(function, &mut loose, is_frame_based);
    let emergency_slots = add_emergency_slots(
        function,
        backend,
        extent + function.frame.max_call_frame_size.unwrap_or(0) + shape.stack_alignment,
    );
    let protector = function.frame.stack_protector.filter(|slot| loose.contains(slot));
    let (first, last) = if is_frame_based { (&emergency_slots[..], &[][..]) } else { (&[][..], &emergency_slots[..]) };
    let alignment = function.frame.max_alignment.max(shape.stack_alignment);
    let mut cursor = Cursor { function, depth: area.depth };
    first.iter().copied().chain(protector).for_each(|slot| cursor.place(slot));
    cursor.place_local_block(&block);
    loose.iter().filter(|&&slot| Some(slot) != protector).for_each(|&slot| cursor.place(slot));
    cursor.place_at_bottom(last, call_frame, if shape.is_realigned { alignment } else { 1 });
    let used = cursor.depth + call_frame;
    // The probes around realignment write at SP, which must not point at a save.
    let probes_bottom = shape.is_realigned && Emitter::probe_interval(function).is_some();
    let used = used.max(area.depth + u64::from(probes_bottom));
    let mut plan = finish(function, backend, shape, area, used);
    backend.refine(function, &mut plan);
    Ok((plan, emergency_slots))
}

fn finish(function: &mut Function, backend: &dyn Frames, shape: FrameShape, area: SaveArea, used: u64) -> FramePlan {
    let (frame, pushed) = (&function.frame, backend.return_address_size());
    let alignment =
        if shape.is_realigned { frame.max_alignment.max(shape.stack_alignment) } else { shape.stack_alignment };
    // Where calls push, SP is misaligned on entry anyway, and only calls need it put right.
    let may_stay_misaligned = pushed > 0
        && !frame.adjusts_stack
        && !frame.has_calls
        && !shape.is_realigned
        && !frame.has_variable_sized_objects();
    let depth = if may_stay_misaligned { used.next_multiple_of(pushed) } else { used.next_multiple_of(alignment) };
    let depth = depth.saturating_sub(backend.red_zone(function)).max(area.depth);
    function.frame.stack_size = depth - pushed;
    FramePlan { shape, area, depth, alignment, is_frame_pointer_clobbered: false }
}

/// Under a stack protector, arrays go next to the guard, where an overflow hits it first; then the other objects that
/// a stray pointer may start from. Otherwise the most used bytes go nearest to the base register.
fn order_locals(function: &Function, locals: &mut [Slot], is_frame_based: bool) {
    if function.frame.stack_protector.is_some() {
        let escaping = objects_with_address_taken(function);
        locals.sort_by_key(|&slot| {
            (function[slot].kind == ObjectKind::Spill, function[slot].ssp_layout, !escaping.contains(slot))
        });
    } else if locals.iter().map(|&slot| function[slot].size).sum::<u64>() > SHORT_REACH {
        let mut uses = SecondaryMap::<Slot, u32>::new();
        let code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
        code.flat_map(|instr| instr.operands).filter_map(Operand::slot).for_each(|slot| uses[slot] += 1);
        let density = |&slot: &Slot| f64::from(uses[slot]) / function[slot].size.max(1) as f64;
        locals.sort_by(|a, b| {
            if is_frame_based { density(b).total_cmp(&density(a)) } else { density(a).total_cmp(&density(b)) }
        });
    }
}

fn objects_with_address_taken(function: &Function) -> EntitySet<Slot> {
    let mut taken = EntitySet::new();
    for inst in function.all_insts() {
        if !function.instr(inst).is_debug() && !function.is_any(inst, [Property::MayLoad, Property::MayStore]) {
            taken.extend(function.instr(inst).operands.iter().filter_map(Operand::slot));
        }
    }
    taken
}

fn add_emergency_slots(function: &mut Function, backend: &dyn Frames, extent: u64) -> Vec<Slot> {
    if function.frame.objects.is_empty() || extent <= backend.sure_reach(function) {
        return Vec::new();
    }
    let code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    let peak = code.map(|instr| instr.operands.iter().filter_map(Operand::slot).count()).max().unwrap_or(0);
    let size = function.machine.spill_size(backend.frame_registers().class);
    (0..peak).map(|_| function.frame.add_spill_slot(size, size)).collect()
}
