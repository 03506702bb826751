//! Dominators and post-dominators, by the semi-NCA algorithm.

use super::side_table;
use crate::mir::{Block, Function};
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

/// The vertex that stands above all roots. Blocks outside the tree also map to it.
const TOP: usize = 0;

pub struct DominatorTree {
    vertices: SecondaryMap<Block, usize>,
    /// Indexed by vertex, as are the following; the top's entry is a placeholder.
    blocks: Vec<Block>,
    parents: Vec<usize>,
    /// The span of each subtree in a preorder of the tree.
    spans: Vec<(u32, u32)>,
    preorder: Vec<Block>,
}

/// A depth-first numbering that grows one root at a time.
struct Walk {
    vertices: SecondaryMap<Block, usize>,
    blocks: Vec<Block>,
    parents: Vec<usize>,
}

impl Walk {
    fn new(count: usize) -> Self {
        let mut blocks = Vec::with_capacity(count + 1);
        let mut parents = Vec::with_capacity(count + 1);
        blocks.push(Block::from_u32(0));
        parents.push(TOP);
        Walk { vertices: side_table(count), blocks, parents }
    }

    fn visit<I: Iterator<Item = Block>>(&mut self, root: Block, next: impl Fn(Block) -> I) {
        let mut stack: SmallVec<[(Block, usize); 32]> = smallvec![(root, TOP)];
        while let Some((block, parent)) = stack.pop() {
            if self.vertices[block] == TOP {
                let vertex = self.blocks.len();
                self.vertices[block] = vertex;
                self.blocks.push(block);
                self.parents.push(parent);
                for next in next(block).filter(|&next| self.vertices[next] == TOP) {
                    stack.push((next, vertex));
                }
            }
        }
    }

    fn immediate_dominators<I: Iterator<Item = Block>>(&self, previous: impl Fn(Block) -> I) -> Vec<usize> {
        let mut semi: Vec<usize> = (0..self.blocks.len()).collect();
        let mut lowest = semi.clone();
        let mut ancestors = self.parents.clone();
        let mut path = Vec::new();
        for vertex in (1..self.blocks.len()).rev() {
            semi[vertex] = self.parents[vertex];
            for source in
                previous(self.blocks[vertex]).map(|block| self.vertices[block]).filter(|&source| source != TOP)
            {
                // Compress the path through the vertices already done, keeping its lowest semidominator.
                let mut top = source;
                while top > vertex && ancestors[top] > vertex {
                    path.push(top);
                    top = ancestors[top];
                }
                while let Some(below) = path.pop() {
                    lowest[below] = lowest[below].min(lowest[top]);
                    ancestors[below] = ancestors[top];
                    top = below;
                }
                semi[vertex] = semi[vertex].min(lowest[source]);
            }
            lowest[vertex] = semi[vertex];
        }
        let mut dominators = self.parents.clone();
        for vertex in 1..dominators.len() {
            while dominators[vertex] > semi[vertex] {
                dominators[vertex] = dominators[dominators[vertex]];
            }
        }
        dominators
    }

    fn into_tree<I: Iterator<Item = Block>>(self, previous: impl Fn(Block) -> I) -> DominatorTree {
        let parents = self.immediate_dominators(previous);
        let mut sizes = vec![1; parents.len()];
        for vertex in (1..parents.len()).rev() {
            sizes[parents[vertex]] += sizes[vertex];
        }
        // Each span's end serves as the cursor for placing its children.
        let mut spans = vec![(0, 1); parents.len()];
        let mut preorder = self.blocks.clone();
        for vertex in 1..parents.len() {
            let start = spans[parents[vertex]].1;
            spans[parents[vertex]].1 += sizes[vertex];
            spans[vertex] = (start, start + 1);
            preorder[start as usize] = self.blocks[vertex];
        }
        DominatorTree { vertices: self.vertices, blocks: self.blocks, parents, spans, preorder }
    }
}

impl DominatorTree {
    pub fn new(function: &Function) -> Self {
        let mut walk = Walk::new(function.block_count());
        walk.visit(function.entry(), |block| function.successors(block));
        walk.into_tree(|block| function.predecessors(block).iter().copied())
    }

    /// The post-dominator tree. The last block of an endless loop counts as an exit.
    pub fn reversed(function: &Function) -> Self {
        let mut walk = Walk::new(function.block_count());
        let blocks = function.block_list();
        let exits = blocks.iter().filter(|&&block| function.successors(block).len() == 0);
        for &root in exits.chain(blocks.iter().rev()) {
            if walk.vertices[root] == TOP {
                walk.visit(root, |block| function.predecessors(block).iter().copied());
            }
        }
        walk.into_tree(|block| function.successors(block))
    }

    pub fn contains(&self, block: Block) -> bool {
        self.vertices[block] != TOP
    }

    /// Every block dominates itself, and the blocks that cannot be reached.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.spans[self.vertices[above]];
        let (position, _) = self.spans[self.vertices[below]];
        !self.contains(below) || self.contains(above) && (start..end).contains(&position)
    }

    pub fn parent(&self, block: Block) -> Option<Block> {
        Some(self.parents[self.vertices[block]]).filter(|&parent| parent != TOP).map(|parent| self.blocks[parent])
    }

    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> {
        let (start, end) = self.spans[self.vertices[block]];
        let at = move |position: u32| (position < end).then(|| self.preorder[position as usize]);
        std::iter::successors(at(start + 1), move |&child| at(self.spans[self.vertices[child]].1))
    }

    /// Sorting by this puts each block before those that it dominates, and keeps subtrees together.
    pub fn rank(&self, block: Block) -> u32 {
        self.spans[self.vertices[block]].0
    }

    /// The nearest block that dominates both.
    pub fn meet(&self, a: Block, b: Block) -> Option<Block> {
        std::iter::successors(Some(a), |&block| self.parent(block)).find(|&block| self.dominates(block, b))
    }
}
