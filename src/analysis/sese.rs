//! Single-entry single-exit (SESE) regions: runs of blocks that a backward walk can pass in one step.
//!
//! A *region* is a run of the layout that control enters only from the block before it, and always leaves
//! from its last block for the block after it. Every block in it lies on such a path. So what is live at
//! its end, and is not touched inside, is live throughout with the value that it had before.
//!
//! Two gaps between blocks enclose a region if control falls through both, and the same other edges pass over both.

use super::Order;
use crate::mir::{Block, Function};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub struct SeseRegions {
    /// The blocks after which the gaps lie. Those that enclose regions stand together, in layout order.
    borders: Vec<Block>,
    /// For each block, the borders from which a region leads to its end.
    earlier: SecondaryMap<Block, Range<u32>>,
}

/// The blocks that lead on, along a path from the entry to an end of the function.
fn passable(function: &Function) -> EntitySet<Block> {
    let order = Order::new(function);
    let mut found = EntitySet::with_capacity(function.block_count());
    let mut pending: Vec<Block> = function.blocks().filter(|&block| function.successors(block).len() == 0).collect();
    while let Some(block) = pending.pop() {
        pending.extend(
            function.predecessors(block).iter().filter(|&&pred| order.is_reachable(pred) && found.insert(pred)),
        );
    }
    found
}

/// Blocks are given by position. Each that falls through comes with a number that the other borders of its regions share.
fn classify(is_passable: &[bool], mut edges: Vec<(u32, u32)>) -> Vec<(u32, u32)> {
    edges.sort_unstable_by_key(|&(from, to)| from.min(to));
    let mut edges = edges.into_iter().zip(0u32..).peekable();
    let mut ending = vec![0u32; is_passable.len()];
    // The edges that pass over a gap are known by their count and by the one that began last.
    let mut passing = Vec::new();
    let mut count = 0;
    let mut barriers = 0;
    let mut classes = FxHashMap::default();
    let mut borders = Vec::new();
    for (position, &is_passable) in (0..).zip(is_passable) {
        let mut falls_through = false;
        while let Some(((from, to), number)) = edges.next_if(|&((from, to), _)| from.min(to) == position) {
            falls_through |= to == from + 1;
            if to != from + 1 {
                passing.push((number, from.max(to)));
                ending[from.max(to) as usize] += 1;
                count += 1;
            }
        }
        while passing.pop_if(|&mut (_, until)| until <= position).is_some() {}
        count -= ending[position as usize];
        barriers += u32::from(!is_passable);
        if falls_through {
            let key = (barriers, count, passing.last().map(|&(number, _)| number));
            let fresh = classes.len() as u32;
            borders.push((*classes.entry(key).or_insert(fresh), position));
        }
    }
    borders
}

impl SeseRegions {
    pub fn new(function: &Function) -> Self {
        let layout = function.block_list();
        let passable = passable(function);
        let mut positions = SecondaryMap::new();
        for (&block, position) in layout.iter().zip(0..) {
            positions[block] = position;
        }
        let edges = layout.iter().flat_map(|&from| function.successors(from).map(move |to| (from, to)));
        let is_passable: Vec<bool> = layout.iter().map(|&block| passable.contains(block)).collect();
        let mut classified = classify(&is_passable, edges.map(|(from, to)| (positions[from], positions[to])).collect());
        classified.sort_unstable();
        let mut borders = Vec::with_capacity(classified.len());
        let mut earlier = SecondaryMap::new();
        for class in classified.chunk_by(|a, b| a.0 == b.0) {
            let first = borders.len() as u32;
            for block in class.iter().map(|&(_, position)| layout[position as usize]) {
                earlier[block] = first..borders.len() as u32;
                borders.push(block);
            }
        }
        SeseRegions { borders, earlier }
    }

    /// The blocks after which a region starts that ends with `last`, in layout order.
    pub fn entering_blocks(&self, last: Block) -> &[Block] {
        &self.borders[self.earlier[last].start as usize..self.earlier[last].end as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::classify;

    #[test]
    fn borders_are_alike_just_where_no_other_edge_enters_or_leaves_between_them() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let is_passable: Vec<bool> = (0..12).map(|_| rng.u8(..12) > 0).collect();
            let mut edges: Vec<_> = (0..11).filter(|_| rng.u8(..8) > 0).map(|from| (from, from + 1)).collect();
            edges.extend((0..seed % 7).map(|_| (rng.u32(..12), rng.u32(..12))));
            let borders = classify(&is_passable, edges.clone());
            for (index, &(class, before)) in borders.iter().enumerate() {
                for &(other, last) in &borders[index + 1..] {
                    let inside = before + 1..=last;
                    let is_harmless =
                        |&(from, to): &_| to == from + 1 || inside.contains(&from) == inside.contains(&to);
                    let is_region = edges.iter().all(is_harmless) && inside.clone().all(|at| is_passable[at as usize]);
                    assert_eq!(class == other, is_region, "seed {seed}");
                }
            }
        }
    }
}
