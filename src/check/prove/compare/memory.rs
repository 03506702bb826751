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
        let graph = self.graph;
        let old_load = claim.readers[BEFORE]?;
        let load = claim.readers[AFTER]?;
        let [before, after] = graph.programs;
        let (station, side_effects_before) = match *self.numbers.form(claim.values[BEFORE].node) {
            Form::SideEffect(station, place) if claim.values[BEFORE].result == MEMORY_RESULT => {
                (station, place as usize + 1)
            }
            Form::Merge(node) if self.graph.merges_memory(node) => (self.merge_inputs(node).0, 0),
            Form::Entry(Root::Memory) => (0, 0),
            _ => return None,
        };
        let mut pending = vec![(after.block_of(load), load)];
        let mut seen = FxHashSet::default();
        while let Some((block, end)) = pending.pop() {
            let own = graph.pairing.station_of(AFTER, block);
            let side_effects = after.side_effects_in(block);
            let passed = side_effects.partition_point(|&side_effect| side_effect < end);
            let has_arrived = own == Some(station) && passed >= side_effects_before;
            let clobbers = |place: usize| {
                let writer =
                    before.side_effects_in(graph.pairing.stations[own.unwrap_or(0) as usize].blocks[BEFORE])[place];
                before.last_write(Chunk::MEMORY, writer..writer + 1).is_some()
                    && self.aliases.may_clobber(
                        before.function,
                        before.steps[writer as usize].inst,
                        before.steps[old_load as usize].inst,
                    )
            };
            if (if has_arrived { side_effects_before } else { 0 }..passed).any(clobbers)
                || !has_arrived && own == Some(0)
            {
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
