//! Spill slots, shared between original registers that are never live at the same time.

use crate::analysis::{IntervalUnion, LiveRange, Point};
use crate::knobs::Knob;
use crate::mir::{Function, FunctionFlags, Slot, VReg};

pub const NO_SLOT_SHARING: Knob =
    Knob::flag("no-stack-slot-sharing", false, "Give each spilled value a slot of its own");

/// How many of the latest slots are tried for sharing, so that a spill takes bounded time.
const SHARING_WINDOW: usize = 256;
/// A frame of this many slots has not been helped much by that search, and gets a shorter one.
const CROWDED_FRAME: usize = 4096;
const SHORT_WINDOW: usize = 16;

/// Each slot, with the original registers that it holds.
#[derive(Default)]
pub struct Slots(Vec<(Slot, IntervalUnion<VReg>)>);

impl Slots {
    /// Gives `original` a slot of this size and alignment, on this stack, that is vacant throughout `range`, if there is one.
    /// With `takes_larger` the slot may have more bytes, which is safe where no instruction folds it.
    pub fn share(
        &mut self,
        function: &Function,
        original: VReg,
        range: &LiveRange,
        shape: (u64, u64, Option<&str>),
        takes_larger: bool,
    ) -> Option<Slot> {
        // After a second return from setjmp, a value may be read that seemed dead.
        if function.flags.contains(FunctionFlags::RETURNS_TWICE) {
            return None;
        }
        let window = if self.0.len() < CROWDED_FRAME { SHARING_WINDOW } else { SHORT_WINDOW };
        let first = self.0.len().saturating_sub(window);
        for (slot, holders) in &mut self.0[first..] {
            let object = &function[*slot];
            let (size, alignment, stack) = shape;
            let fits = object.size == size || takes_larger && object.size > size;
            if fits
                && (object.alignment, object.stack_id) == (alignment, stack)
                && !holders.any_overlap(range, |_, _| true)
            {
                holders.add(range, original);
                return Some(*slot);
            }
        }
        None
    }

    pub fn add(&mut self, slot: Slot, original: VReg, range: &LiveRange) {
        let mut holders = IntervalUnion::default();
        holders.add(range, original);
        self.0.push((slot, holders));
    }

    /// Who holds `slot`, and when, if it is a spill slot of this allocation.
    pub fn holders(&self, slot: Slot) -> Option<&IntervalUnion<VReg>> {
        let position = self.0.binary_search_by_key(&slot, |&(known, _)| known).ok()?;
        Some(&self.0[position].1)
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        for (_, holders) in &mut self.0 {
            holders.move_points(moved);
        }
    }
}
