//! An order in which to eliminate the nodes of a graph, so that each has few neighbours at its turn.
//!
//! The neighbours of an eliminated node become neighbours of each other. The node with the fewest goes first. Where even
//! that one has too many, it is merged with a neighbour instead, and the two get one answer.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The edge bundles of structured code need two, and those of the benchmarks' state machines five.
pub const MOST_NEIGHBOURS: usize = 6;

struct Graph(Vec<FxHashSet<u32>>);

impl Graph {
    fn connect(&mut self, a: u32, b: u32) {
        if a != b && self.0[a as usize].insert(b) {
            self.0[b as usize].insert(a);
        }
    }

    fn degree(&self, node: u32) -> usize {
        self.0[node as usize].len()
    }

    /// Returns its neighbours.
    fn remove(&mut self, node: u32) -> SmallVec<[u32; MOST_NEIGHBOURS]> {
        let neighbours: SmallVec<[u32; MOST_NEIGHBOURS]> =
            std::mem::take(&mut self.0[node as usize]).into_iter().collect();
        for &neighbour in &neighbours {
            self.0[neighbour as usize].remove(&node);
        }
        neighbours
    }
}

/// The turn of each of `count` nodes. Nodes that were merged have the same. No part of the graph, taken in this order, has a
/// node with more than [`MOST_NEIGHBOURS`].
pub fn elimination_order(count: usize, edges: impl Iterator<Item = [u32; 2]>) -> Vec<u32> {
    let mut graph = Graph(vec![FxHashSet::default(); count]);
    for [a, b] in edges {
        graph.connect(a, b);
    }
    let mut queue: BinaryHeap<_> = (0..count as u32).map(|node| Reverse((graph.degree(node) as u32, node))).collect();
    let mut turns = vec![u32::MAX; count];
    let mut turn = 0;
    let mut merges = Vec::new();
    while let Some(Reverse((degree, node))) = queue.pop() {
        if turns[node as usize] != u32::MAX || degree as usize != graph.degree(node) {
            continue;
        }
        turns[node as usize] = turn;
        turn += 1;
        let neighbours = graph.remove(node);
        let mut heirs = &neighbours[..];
        if neighbours.len() > MOST_NEIGHBOURS
            && let Some(heir) = neighbours.iter().min_by_key(|&&other| (graph.degree(other), other))
        {
            merges.push((node, *heir));
            heirs = std::slice::from_ref(heir);
        }
        for &neighbour in &neighbours {
            for &heir in heirs {
                graph.connect(heir, neighbour);
            }
        }
        queue.extend(neighbours.iter().map(|&neighbour| Reverse((graph.degree(neighbour) as u32, neighbour))));
    }
    for (node, heir) in merges.into_iter().rev() {
        turns[node as usize] = turns[heir as usize];
    }
    turns
}
