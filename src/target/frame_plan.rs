//! One frame of a CPU as data: all that a target needs to write its prologue and epilogue.

use super::{FrameRegisters, FrameShape, StackOffset};
use crate::machine::{Class, PReg};
use crate::mir::{CalleeSave, Cfa, FrameObject, Function, ObjectKind, Slot};

/// The top of the frame, where a target has placed the callee saves.
#[derive(Default)]
pub struct SaveArea {
    /// Each saved register and its slot, whose offset is final.
    pub saves: Vec<(PReg, Slot)>,
    /// How far below the caller's SP the area ends.
    pub depth: u64,
    /// Where FP points, from the caller's SP.
    pub frame_pointer_offset: i64,
}

impl SaveArea {
    /// An empty area below the fixed objects, and below `depth` in any case.
    pub fn below_fixed_objects(function: &Function, depth: u64) -> Self {
        let fixed = function.frame.objects.values().filter(|object| object.is_fixed);
        let depths = fixed.map(|object| object.offset.min(0).unsigned_abs());
        SaveArea { depth: depths.fold(depth, u64::max), ..SaveArea::default() }
    }

    /// Adds a slot for `reg` at the bottom, and returns its offset.
    pub fn push(&mut self, function: &mut Function, reg: PReg, size: u64, is_fixed: bool) -> i64 {
        let alignment = size.min(16);
        self.depth = (self.depth + size).next_multiple_of(alignment);
        let offset = -(self.depth as i64);
        let saves = Some(CalleeSave { reg, is_restored: true });
        let object =
            FrameObject { kind: ObjectKind::Spill, is_fixed, offset, size, alignment, saves, ..FrameObject::default() };
        self.saves.push((reg, function.frame.add(object)));
        offset
    }
}

#[derive(Clone, Copy)]
pub struct ScalableSave {
    pub reg: PReg,
    pub class: Class,
    pub slot: Slot,
}

/// The part of the frame whose size is a multiple of `vscale`. As in llc, the offsets of the other objects leave it
/// out, and those of its own count from its top.
#[derive(Default)]
pub struct ScalableArea {
    /// How far below the caller's SP it starts.
    pub top: u64,
    /// These come first.
    pub saves: Vec<ScalableSave>,
    pub saves_size: u64,
    pub size: u64,
}

pub struct FramePlan {
    pub shape: FrameShape,
    pub area: SaveArea,
    pub scalable: ScalableArea,
    /// How far below the caller's SP the prologue leaves SP, realignment and the scalable area aside.
    pub depth: u64,
    pub alignment: u64,
    /// The function's own code overwrites FP, so no object is reached through it.
    pub is_frame_pointer_clobbered: bool,
}

impl FramePlan {
    /// How far the bottom of the frame lies below a point that is `above` bytes below the caller's SP.
    pub fn size_below(&self, above: u64) -> StackOffset {
        StackOffset { fixed: (self.depth - above) as i64, scalable: self.scalable.size as i64 }
    }

    /// How far SP may fall before the saves. Scalable ones are stored as soon as their area is reached.
    pub fn first_drop_limit(&self) -> u64 {
        if self.scalable.saves.is_empty() { self.depth } else { self.scalable.top }
    }

    /// Where `object` lies, from the caller's SP, realignment aside.
    pub fn offset_of(&self, object: &FrameObject) -> StackOffset {
        let top = -(self.scalable.top as i64);
        if object.is_scalable() {
            StackOffset { fixed: top, scalable: object.offset }
        } else if object.is_fixed || object.offset >= top {
            StackOffset::fixed(object.offset)
        } else {
            StackOffset { fixed: object.offset, scalable: -(self.scalable.size as i64) }
        }
    }

    /// What [`FramePlan::cfa`] leaves out.
    pub fn scalable_cfa_offset(&self) -> i64 {
        if self.has_usable_frame_pointer() { 0 } else { self.scalable.size as i64 }
    }

    pub fn has_usable_frame_pointer(&self) -> bool {
        self.shape.has_frame_pointer && !self.is_frame_pointer_clobbered
    }

    /// The rule for the canonical frame address between prologue and epilogue, outside call sequences.
    pub fn cfa(&self, registers: FrameRegisters) -> Cfa {
        if self.has_usable_frame_pointer() {
            Cfa { reg: registers.frame, offset: -self.area.frame_pointer_offset }
        } else {
            Cfa { reg: registers.stack, offset: self.depth as i64 }
        }
    }
}
