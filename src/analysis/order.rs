//! A depth-first walk of the control-flow graph from its entry.

use super::side_table;
use crate::mir::{Block, Function};
use cranelift_entity::{EntitySet, SecondaryMap};
use std::ops::Range;

#[derive(Clone, Copy, Default)]
struct Visit {
    /// Counted from one; zero marks an unreachable block.
    entered: u32,
    last_descendant: u32,
    position: u32,
}

pub struct Order {
    pub preorder: Vec<Block>,
    pub reverse_postorder: Vec<Block>,
    visits: SecondaryMap<Block, Visit>,
}

impl Order {
    pub fn new(function: &Function) -> Self {
        let mut visits = side_table::<Block, Visit>(function.block_count());
        let [mut preorder, mut postorder] = [(); 2].map(|()| Vec::with_capacity(function.block_count()));
        let mut stack = Vec::with_capacity(function.block_count());
        preorder.push(function.entry());
        stack.push((function.entry(), function.successors(function.entry())));
        visits[function.entry()].entered = 1;
        while let Some((block, successors)) = stack.last_mut() {
            if let Some(next) = successors.find(|&next| visits[next].entered == 0) {
                preorder.push(next);
                visits[next].entered = preorder.len() as u32;
                stack.push((next, function.successors(next)));
            } else {
                visits[*block].last_descendant = preorder.len() as u32;
                postorder.push(*block);
                stack.pop();
            }
        }
        postorder.reverse();
        for (&block, position) in postorder.iter().zip(0..) {
            visits[block].position = position;
        }
        Order { preorder, reverse_postorder: postorder, visits }
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.visits[block].entered != 0
    }

    /// The place of a reachable block in reverse postorder.
    pub fn position(&self, block: Block) -> u32 {
        self.visits[block].position
    }

    /// The places in `preorder` of a reachable block and of its descendants in the spanning tree.
    pub fn subtree(&self, block: Block) -> Range<u32> {
        self.visits[block].entered - 1..self.visits[block].last_descendant
    }

    /// In the spanning tree of the walk, in which a block is its own ancestor.
    pub fn is_ancestor(&self, ancestor: Block, block: Block) -> bool {
        (self.visits[ancestor].entered..=self.visits[ancestor].last_descendant).contains(&self.visits[block].entered)
    }
}

/// The blocks that a path of at least one edge leads to from `starts`.
pub fn reached_from(function: &Function, starts: impl IntoIterator<Item = Block>) -> EntitySet<Block> {
    let mut pending = Vec::from_iter(starts);
    let mut reached = EntitySet::new();
    while let Some(block) = pending.pop() {
        pending.extend(function.successors(block).filter(|&next| reached.insert(next)));
    }
    reached
}
