//! Whether a load that has moved still sees the memory that it saw.

use super::{Claim, Comparison};
use crate::check::prove::forms::Form;
use crate::check::prove::steps::MEMORY_RESULT;
use crate::check::prove::storage::{Chunk, Root};
use crate::check::prove::{AFTER, BEFORE};
use rustc_hash::FxHashSet;

impl Comparison<'_> {
    /// If `claim` is about the memory that a load sees: whether nothing that could change what it
    /// loads lies between the state that it saw before and its new place.
    pub(super) fn judge_memory(&self, claim: Claim) -> Option<bool> {
        let (graph, old_load, load) = (self.graph, claim.readers[BEFORE]?, claim.readers[AFTER]?);
        let [before, after] = graph.programs;
        let (station, anchors_before) = match *self.numbers.form(claim.values[BEFORE].node) {
            Form::Anchor(station, place) if claim.values[BEFORE].result == MEMORY_RESULT => {
                (station, place as usize + 1)
            }
            Form::Merge(node) if self.graph.merges_memory(node) => (self.merge_inputs(node).0, 0),
            Form::Entry(Root::Memory) => (0, 0),
            _ => return None,
        };
        let (mut pending, mut seen) = (vec![(after.block_of(load), load)], FxHashSet::default());
        while let Some((block, end)) = pending.pop() {
            let (own, anchors) = (graph.pairing.station_of(AFTER, block), after.anchors_in(block));
            let passed = anchors.partition_point(|&anchor| anchor < end);
            let has_arrived = own == Some(station) && passed >= anchors_before;
            let clobbers = |place: usize| {
                let writer = before.anchors_in(graph.pairing.stations[own.unwrap_or(0) as usize].blocks[BEFORE])[place];
                before.last_write(Chunk::MEMORY, writer..writer + 1).is_some()
                    && self.aliases.may_clobber(
                        before.function,
                        before.steps[writer as usize].inst,
                        before.steps[old_load as usize].inst,
                    )
            };
            if (if has_arrived { anchors_before } else { 0 }..passed).any(clobbers) || !has_arrived && own == Some(0) {
                return Some(false);
            }
            let preds =
                after.function.predecessors(block).iter().filter(|&&pred| {
                    !has_arrived && graph.pairing.orders[AFTER].is_reachable(pred) && seen.insert(pred)
                });
            pending.extend(preds.map(|&pred| (pred, after.spans[pred].end)));
        }
        Some(true)
    }
}
