//! Edge bundles. The end of a block and the starts of its successors form one bundle, so a value's
//! place is chosen once for each bundle and no copy ever has to sit on an edge.

use crate::mir::{Block, Function};

pub struct Bundles {
    /// The bundle at the start of block N is at 2N, that at its end at 2N + 1.
    numbers: Vec<u32>,
    blocks: Vec<Vec<Block>>,
}

fn root(parents: &mut [u32], mut node: usize) -> usize {
    while parents[node] as usize != node {
        parents[node] = parents[parents[node] as usize];
        node = parents[node] as usize;
    }
    node
}

fn start_of(block: Block) -> usize {
    2 * block.as_u32() as usize
}

impl Bundles {
    pub fn new(function: &Function) -> Self {
        let mut parents: Vec<u32> = (0..2 * function.block_count() as u32).collect();
        for (from, to) in function.blocks().flat_map(|from| function.successors(from).map(move |to| (from, to))) {
            let (a, b) = (root(&mut parents, start_of(from) + 1), root(&mut parents, start_of(to)));
            parents[a.max(b)] = a.min(b) as u32;
        }
        let mut bundles = Bundles { numbers: Vec::with_capacity(parents.len()), blocks: Vec::new() };
        for node in 0..parents.len() {
            let number = bundles.numbers.get(root(&mut parents, node)).copied().unwrap_or_else(|| {
                bundles.blocks.push(Vec::new());
                bundles.blocks.len() as u32 - 1
            });
            bundles.numbers.push(number);
            let (members, block) = (&mut bundles.blocks[number as usize], Block::from_u32(node as u32 / 2));
            members.extend(Some(block).filter(|block| members.last() != Some(block)));
        }
        bundles
    }

    pub fn count(&self) -> usize {
        self.blocks.len()
    }

    /// The bundles at the start and at the end of `block`.
    pub fn around(&self, block: Block) -> [usize; 2] {
        [self.numbers[start_of(block)] as usize, self.numbers[start_of(block) + 1] as usize]
    }

    /// The blocks that start or end in `bundle`.
    pub fn blocks(&self, bundle: usize) -> &[Block] {
        &self.blocks[bundle]
    }
}
