//! Edge bundles. The end of a block and the starts of its successors form one bundle, so a value's
//! place is chosen once for each bundle and no copy ever has to sit on an edge.

use super::{Frequencies, UnionFind};
use crate::mir::{Block, Function};

pub type EdgeBundle = u32;

/// A block as seen from a bundle at one of its ends.
#[derive(Clone, Copy)]
pub struct BundleBlock {
    pub block: Block,
    /// The bundle at its other end.
    pub far: EdgeBundle,
    pub frequency: f32,
    pub starts_here: bool,
}

pub struct EdgeBundles {
    /// The bundles at the start and at the end of each block.
    ends: Vec<[EdgeBundle; 2]>,
    /// The neighbours of bundle N lie from `firsts[N]` to `firsts[N + 1]`.
    neighbours: Vec<BundleBlock>,
    firsts: Vec<u32>,
}

/// The bundle at each block's start and end, and how many bundles there are.
fn number_ends(function: &Function) -> (Vec<[EdgeBundle; 2]>, usize) {
    let ends = 2 * function.block_count();
    let mut sets = UnionFind::new(ends);
    for (from, to) in function.blocks().flat_map(|from| function.successors(from).map(move |to| (from, to))) {
        sets.join(2 * from.as_u32() + 1, 2 * to.as_u32());
    }
    let mut numbers = Vec::with_capacity(ends);
    let mut count = 0;
    for node in 0..ends as u32 {
        let known = numbers.get(sets.root(node) as usize).copied();
        numbers.push(known.unwrap_or(count));
        count += u32::from(known.is_none());
    }
    (numbers.as_chunks().0.to_vec(), count as usize)
}

impl EdgeBundles {
    pub fn new(function: &Function, frequency: &Frequencies) -> Self {
        let (ends, count) = number_ends(function);
        // Each bundle's entry starts at the end of its list, which is then filled from the back.
        let mut firsts = vec![0; count + 1];
        let blocks = function.block_list();
        for block in &blocks {
            let [start, end] = ends[block.as_u32() as usize];
            firsts[start as usize] += 1;
            firsts[end as usize] += u32::from(start != end);
        }
        for bundle in 0..count {
            firsts[bundle + 1] += firsts[bundle];
        }
        let unset = BundleBlock { block: function.entry(), far: 0, frequency: 0.0, starts_here: false };
        let mut neighbours = vec![unset; firsts[count] as usize];
        for &block in blocks.iter().rev() {
            let [start, end] = ends[block.as_u32() as usize];
            let mut add = |near: EdgeBundle, far: EdgeBundle, starts_here: bool| {
                firsts[near as usize] -= 1;
                neighbours[firsts[near as usize] as usize] =
                    BundleBlock { block, far, frequency: frequency[block] as f32, starts_here };
            };
            add(start, end, true);
            if start != end {
                add(end, start, false);
            }
        }
        EdgeBundles { ends, neighbours, firsts }
    }

    pub fn count(&self) -> usize {
        self.firsts.len() - 1
    }

    /// The bundles at the start and at the end of `block`.
    #[inline]
    pub fn around(&self, block: Block) -> [EdgeBundle; 2] {
        self.ends[block.as_u32() as usize]
    }

    /// The blocks that start or end in `bundle`.
    #[inline]
    pub fn blocks_at(&self, bundle: EdgeBundle) -> &[BundleBlock] {
        &self.neighbours[self.firsts[bundle as usize] as usize..self.firsts[bundle as usize + 1] as usize]
    }
}
