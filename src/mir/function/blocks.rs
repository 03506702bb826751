//! The layout of a function's blocks and the edges between them, which these edits keep consistent.

use super::{Function, Place};
use crate::mir::{Block, BlockData, Edge, Inst, Probability};
use std::iter::successors;

impl Function {
    pub fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    /// Changes whenever the blocks, their order or their edges do.
    pub fn flow_version(&self) -> u64 {
        self.flow_edits
    }

    pub fn reserve_blocks(&mut self, count: usize) {
        self.blocks.reserve(count);
    }

    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.blocks[block].successors
    }

    /// One more than the highest block index.
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The blocks in layout order.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        successors(self.blocks.keys().next(), |&block| self.next_block(block))
    }

    /// The layout order as a list, for loops that edit the function.
    pub fn block_list(&self) -> Vec<Block> {
        let mut list = Vec::with_capacity(self.block_count());
        list.extend(self.blocks());
        list
    }

    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.blocks[block].next.expand()
    }

    pub fn append_block(&mut self) -> Block {
        self.flow_edits += 1;
        match self.last_block.expand() {
            Some(last) => self.add_block_after(last),
            None => {
                self.last_block = self.blocks.push(BlockData::default()).into();
                self.entry()
            }
        }
    }

    pub fn add_block_after(&mut self, previous: Block) -> Block {
        self.flow_edits += 1;
        let next = self.blocks[previous].next;
        let block = self.blocks.push(BlockData { previous: previous.into(), next, ..BlockData::default() });
        self.blocks[previous].next = block.into();
        match next.expand() {
            Some(next) => self.blocks[next].previous = block.into(),
            None => self.last_block = block.into(),
        }
        block
    }

    /// Takes a block other than the entry out of the layout, with its instructions and outgoing edges.
    pub fn remove_block(&mut self, block: Block) {
        for inst in self.inst_list(block) {
            self.remove(inst);
        }
        self.take_edges(block);
        let BlockData { previous, next, .. } = self.blocks[block];
        self.blocks[previous.expect("the entry block stays")].next = next;
        match next.expand() {
            Some(next) => self.blocks[next].previous = previous,
            None => self.last_block = previous,
        }
    }

    /// Moves all from `place` on, and the outgoing edges, to a new block that follows. No edge joins the two.
    pub fn split_block(&mut self, place: Place) -> Block {
        let tail = self.add_block_after(place.block);
        let moved: Vec<Inst> = successors(place.before, |&inst| self.next(inst)).collect();
        for inst in moved {
            self.move_to(inst, self.end_of(tail));
        }
        for edge in self.take_edges(place.block) {
            self.add_edge(tail, edge);
        }
        tail
    }

    pub fn successors(&self, block: Block) -> impl ExactSizeIterator<Item = Block> + DoubleEndedIterator + Clone {
        self.blocks[block].successors.iter().map(|edge| edge.to)
    }

    pub fn predecessors(&self, block: Block) -> &[Block] {
        let data = &self.blocks[block];
        &data.predecessors[data.former_predecessors..]
    }

    pub fn has_edge(&self, from: Block, to: Block) -> bool {
        let preds = self.predecessors(to);
        if preds.len() < self.successors(from).len() {
            preds.contains(&from)
        } else {
            self.successors(from).any(|succ| succ == to)
        }
    }

    pub fn edge_probability(&self, from: Block, to: Block) -> Probability {
        self.blocks[from].successors.iter().find(|edge| edge.to == to).map(|edge| edge.probability).unwrap_or_default()
    }

    pub fn add_edge(&mut self, from: Block, edge: Edge) {
        self.flow_edits += 1;
        self.blocks[from].successors.push(edge);
        self.blocks[edge.to].predecessors.push(from);
    }

    /// Removes and returns the outgoing edges of `from`.
    pub fn take_edges(&mut self, from: Block) -> Vec<Edge> {
        self.flow_edits += 1;
        let edges = std::mem::take(&mut self.blocks[from].successors).into_vec();
        for edge in &edges {
            self.remove_predecessor(edge.to, from);
        }
        edges
    }

    /// Points the edge `from → old` at `new`. Branch instructions are the caller's concern.
    pub fn redirect_edge(&mut self, from: Block, old: Block, new: Block) {
        self.flow_edits += 1;
        for position in 0..self.blocks[from].successors.len() {
            if self.blocks[from].successors[position].to == old {
                self.blocks[from].successors[position].to = new;
                self.remove_predecessor(old, from);
            }
        }
        self.blocks[new].predecessors.push(from);
    }

    /// Edges into a large join are mostly removed in order, so this takes only as long as `pred` is from the front.
    fn remove_predecessor(&mut self, block: Block, pred: Block) {
        if let Some(position) = self.predecessors(block).iter().position(|&each| each == pred) {
            let data = &mut self.blocks[block];
            data.predecessors[data.former_predecessors..][..=position].rotate_right(1);
            data.former_predecessors += 1;
        }
    }
}
