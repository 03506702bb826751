//! The blocks to which code may sink from one block, in the order in which they are tried.

use crate::analysis::{DominatorTree, Flow};
use crate::mir::{Block, Function};
use rustc_hash::FxHashMap;

/// Up to this many candidates are simply tried in turn. Our own choice; it affects only speed.
const FEW: usize = 8;

pub struct Candidates {
    /// The block's successors, and the other blocks that it immediately dominates, coldest first.
    pub blocks: Vec<Block>,
    /// The position of each, unless they are few.
    positions: FxHashMap<Block, usize>,
}

impl Candidates {
    /// Cycle depth stands in for frequency unless `by_frequency` is set.
    pub fn new(function: &Function, flow: &Flow, from: Block, by_frequency: bool) -> Self {
        let dominated = flow.dominators.children(from).filter(|&child| !function.has_edge(from, child));
        let mut blocks: Vec<Block> = function.successors(from).chain(dominated).collect();
        let rank = |block| if by_frequency { flow.frequency[block] as f32 } else { flow.cycles.depth(block) as f32 };
        blocks.sort_by(|&a, &b| rank(a).total_cmp(&rank(b)));
        let mut positions = FxHashMap::default();
        if blocks.len() > FEW {
            positions.extend(blocks.iter().copied().zip(0..));
        }
        Candidates { blocks, positions }
    }

    pub fn are_few(&self) -> bool {
        self.positions.is_empty()
    }

    /// The candidates that could serve one use, in order: the block of the user, and those that dominate `reader`, where
    /// the value is read. At a switch of thousands of cases that leaves a few. `None` if trying all is as quick.
    pub fn serving(&self, dominators: &DominatorTree, user: Block, reader: Block) -> Option<Vec<Block>> {
        let above = std::iter::successors(Some(reader), |&block| dominators.parent(block));
        let mut blocks: Vec<Block> = above.take(self.blocks.len()).collect();
        if blocks.len() == self.blocks.len() || !dominators.contains(reader) {
            return None;
        }
        blocks.push(user);
        blocks.retain(|block| self.positions.contains_key(block));
        blocks.sort_by_key(|block| self.positions[block]);
        Some(blocks)
    }
}
