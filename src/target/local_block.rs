//! Places the block of locals that llc has laid out ahead of the frame, on a stack that grows either way.
//!
//! Code may already reach one of its members from the address of another, so they keep their distances. A member's
//! local offset counts from the block's *origin*, and may lie on either side of it.

use crate::mir::{Function, Slot};

pub struct LocalBlock<'a> {
    members: &'a [Slot],
    alignment: u64,
    /// Where the lowest member starts and the highest ends, from the origin.
    start: i64,
    end: i64,
}

impl<'a> LocalBlock<'a> {
    /// Nothing if there are no members. A member without a local offset lies at the origin.
    pub fn new(function: &Function, members: &'a [Slot]) -> Option<Self> {
        if members.is_empty() {
            return None;
        }
        let mut block = LocalBlock { members, alignment: 1, start: i64::MAX, end: i64::MIN };
        for &slot in members {
            let object = &function[slot];
            let offset = object.local_offset.unwrap_or(0);
            block.alignment = block.alignment.max(object.alignment);
            block.start = block.start.min(offset);
            block.end = block.end.max(offset.saturating_add_unsigned(object.size));
        }
        Some(block)
    }

    /// Places the block below the first `depth` bytes of a frame that grows down. Returns the new depth.
    pub fn place_below(&self, function: &mut Function, depth: u64) -> u64 {
        let above_origin = self.end.max(0).unsigned_abs();
        let origin = -((depth + above_origin).next_multiple_of(self.alignment) as i64);
        self.place_at(function, origin);
        depth.max((origin + self.start).unsigned_abs())
    }

    /// Places the block above the first `height` bytes of a frame that grows up. Returns the new height.
    pub fn place_above(&self, function: &mut Function, height: u64) -> u64 {
        let below_origin = self.start.min(0).unsigned_abs();
        let origin = (height + below_origin).next_multiple_of(self.alignment) as i64;
        self.place_at(function, origin);
        height.max((origin + self.end).unsigned_abs())
    }

    fn place_at(&self, function: &mut Function, origin: i64) {
        for &slot in self.members {
            let object = &mut function[slot];
            object.offset = origin + object.local_offset.unwrap_or(0);
        }
    }
}
