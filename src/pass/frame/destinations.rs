//! The control flow that llc's branch folding will work on, once it has removed the blocks that only pass control on.

use crate::machine::Property;
use crate::mir::{Block, Function, Inst};
use crate::target::{Branch, Frames};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Destinations {
    /// For each block that llc will remove, the first block after it that stays.
    beyond: FxHashMap<Block, Block>,
    /// How many two-way branches lead to each pair of blocks.
    forks: FxHashMap<[Block; 2], usize>,
}

impl Destinations {
    pub fn new(function: &Function, backend: &dyn Frames) -> Self {
        let mut destinations = Destinations { beyond: FxHashMap::default(), forks: FxHashMap::default() };
        // llc folds no branches under `optnone`.
        if !function.attributes.has("optnone") {
            for block in function.blocks() {
                destinations.follow(function, backend, block);
            }
        }
        for block in function.blocks() {
            if let Some(pair) = destinations.fork(function, block) {
                *destinations.forks.entry(pair).or_default() += 1;
            }
        }
        destinations
    }

    /// Records the chain of empty blocks that starts at `block`. Of a ring of them, one stays.
    fn follow(&mut self, function: &Function, backend: &dyn Frames, mut block: Block) {
        let mut chain = FxHashSet::default();
        while !self.is_skipped(block)
            && let Some(next) = passes_on_to(function, backend, block)
            && chain.insert(block)
        {
            block = next;
        }
        let last = self.resolve(block);
        chain.remove(&last);
        self.beyond.extend(chain.into_iter().map(|skipped| (skipped, last)));
    }

    pub fn is_skipped(&self, block: Block) -> bool {
        self.beyond.contains_key(&block)
    }

    fn resolve(&self, block: Block) -> Block {
        self.beyond.get(&block).copied().unwrap_or(block)
    }

    /// The two blocks that `block` chooses between, if it ends in such a choice.
    pub fn fork(&self, function: &Function, block: Block) -> Option<[Block; 2]> {
        let [first, second] = *function.edges(block) else { return None };
        let mut pair = [self.resolve(first.to), self.resolve(second.to)];
        pair.sort_unstable();
        let is_branch = pair[0] != pair[1] && !pair.iter().any(|&next| function[next].is_entered_abnormally());
        is_branch.then_some(pair)
    }

    /// A tail that ends in a two-way branch can only be shared with a block that branches the same ways.
    pub fn may_share_tail(&self, function: &Function, block: Block) -> bool {
        self.fork(function, block).is_none_or(|pair| self.forks[&pair] > 1)
    }
}

/// The successor of a block that does nothing but go there, and that nothing names but branches.
fn passes_on_to(function: &Function, backend: &dyn Frames, block: Block) -> Option<Block> {
    let [only] = *function.edges(block) else { return None };
    let does_nothing = |inst: Inst| {
        function.instr(inst).is_debug()
            || function.is(inst, Property::Terminator) && backend.branch(function.instr(inst)) == Some(Branch::Jump)
    };
    let is_empty =
        block != function.entry() && function[block].flags.is_empty() && function.insts(block).all(does_nothing);
    is_empty.then_some(only.to)
}
