//! What keeps a load from sinking: stores that may alias, calls, and barriers.

use super::{LOAD_BLOCKS, LOAD_INSTRUCTIONS, Sinker};
use crate::machine::Property::{Call, MayLoad, MayStore};
use crate::mir::{Block, Inst};
use rustc_hash::FxHashSet;

/// The search for stores seldom sees more blocks than this.
const USUAL_BLOCKS: usize = 48;

impl Sinker<'_, '_> {
    /// Whether no ordinary load of the same block may move past `inst`.
    pub(super) fn orders_loads(&self, inst: Inst) -> bool {
        let function = &*self.function;
        function.is_any(inst, [MayStore, Call])
            || function.is_ordered_access(inst)
                && (function.is(inst, MayLoad) || !self.cx.backend.spares_memory(function.instr(inst)))
    }

    /// Whether a block on some path from `from` to `to`, around cycles too, may change what `load` reads.
    pub(super) fn may_be_clobbered_between(&self, load: Inst, from: Block, to: Block) -> bool {
        if !self.post_dominators().dominates(to, from) {
            return true;
        }
        let function = &*self.function;
        let most_blocks = self.cx.settings.number(&LOAD_BLOCKS);
        let most_instructions = self.cx.settings.number(&LOAD_INSTRUCTIONS);
        let outermost = self.flow.cycles.outermost(to);
        let may_lead_to_end = |block| {
            self.post_dominators().dominates(to, block)
                || outermost.is_some_and(|cycle| self.flow.cycles.contains(cycle, block))
        };
        let mut seen = FxHashSet::with_capacity_and_hasher(USUAL_BLOCKS, Default::default());
        seen.insert(from);
        let mut pending = vec![from];
        let mut passed = 0;
        while let Some(block) = pending.pop() {
            pending.extend(function.successors(block).filter(|&next| may_lead_to_end(next) && seen.insert(next)));
            if block == from || block == to || !self.post_dominators().dominates(to, block) {
                continue;
            }
            passed += 1;
            let mut code = function.insts(block).filter(|&inst| !function.instr(inst).is_debug()).zip(1..);
            let stops = |(inst, count)| {
                count > most_instructions || self.orders_loads(inst) && self.aliases.may_clobber(function, inst, load)
            };
            if passed > most_blocks || code.any(stops) {
                return true;
            }
        }
        false
    }
}
