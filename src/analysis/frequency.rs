//! How often each block runs for one run of the entry, as the branch probabilities imply.
//!
//! Each cycle is solved once, innermost first, for the share of its header's runs that come back;
//! that gives its trip count. A last pass over the whole function applies the trip counts.
//! In a deep nest, a solved cycle is now and then *sealed*: those around it see only its header and its exits.

use super::{Cycle, Cycles, Order};
use crate::mir::{Block, Function};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Index;

/// The trip count of a loop that never ends, as llc reckons it.
const ENDLESS_TRIPS: f64 = 4096.0;
/// Keeps sums and products of frequencies finite and non-zero.
const BOUNDS: (f64, f64) = (1e-12, 1e18);

/// Cycles are sealed at every so many levels, which bounds how often a block is visited.
const SEALED_LEVELS: u32 = 16;

pub struct Frequencies(SecondaryMap<Block, f64>);

struct Solver<'a> {
    function: &'a Function,
    order: &'a Order,
    cycles: &'a Cycles,
    trips: SecondaryMap<Cycle, f64>,
    mass: SecondaryMap<Block, f64>,
    /// For the header of a sealed cycle: where it is left for, and how often for one run of the header.
    exits: FxHashMap<Block, Vec<(Block, f64)>>,
}

impl Solver<'_> {
    /// Each way on from `block`, with its share.
    fn ways_on<'s>(
        function: &'s Function,
        exits: &'s FxHashMap<Block, Vec<(Block, f64)>>,
        block: Block,
    ) -> impl Iterator<Item = (Block, f64)> {
        let (edges, exits) = exits.get(&block).map_or((&function[block].successors[..], &[][..]), |exits| (&[], exits));
        edges.iter().map(|edge| (edge.to, edge.probability.fraction())).chain(exits.iter().copied())
    }

    /// Sends one unit from the first of `blocks` through the rest, and returns how much comes back.
    fn spread(&mut self, blocks: &[Block], within: Option<Cycle>) -> f64 {
        blocks.iter().for_each(|&block| self.mass[block] = 0.0);
        self.mass[blocks[0]] = self.entering(None, blocks[0], within);
        let mut returning = 0.0;
        for &block in blocks {
            for (to, share) in Self::ways_on(self.function, &self.exits, block) {
                let flow = self.mass[block] * share;
                if to == blocks[0] {
                    returning += flow;
                } else if self.order.position(to) > self.order.position(block) {
                    self.mass[to] += flow * self.entering(Some(block), to, within);
                }
            }
        }
        returning
    }

    /// `blocks` are those of `cycle`, which has just been solved.
    fn seal(&mut self, cycle: Cycle, blocks: &[Block]) {
        let mut exits = BTreeMap::new();
        for &block in blocks {
            for (to, share) in Self::ways_on(self.function, &self.exits, block) {
                if !self.cycles.contains(cycle, to) {
                    *exits.entry(to).or_default() += self.mass[block] * share;
                }
            }
        }
        self.exits.insert(blocks[0], exits.into_iter().collect());
    }

    /// The product of the trip counts of the cycles that an edge enters, inside `within`.
    fn entering(&self, from: Option<Block>, to: Block, within: Option<Cycle>) -> f64 {
        let is_entered =
            |&cycle: &Cycle| Some(cycle) != within && !from.is_some_and(|from| self.cycles.contains(cycle, from));
        self.cycles.around(to).take_while(is_entered).map(|cycle| self.trips[cycle]).product()
    }
}

impl Frequencies {
    pub fn new(function: &Function, order: &Order, cycles: &Cycles) -> Self {
        let seals = |cycle| cycles.height(cycle).is_multiple_of(SEALED_LEVELS) && cycles.is_reducible(cycle);
        let mut members = SecondaryMap::<Cycle, Vec<Block>>::new();
        for &block in &order.reverse_postorder {
            for cycle in cycles.around(block) {
                members[cycle].push(block);
                if seals(cycle) && block != cycles.header(cycle) {
                    break;
                }
            }
        }
        let (trips, mass) = (SecondaryMap::with_default(1.0), SecondaryMap::with_capacity(function.block_count()));
        let mut solver = Solver { function, order, cycles, trips, mass, exits: FxHashMap::default() };
        for cycle in cycles.all() {
            let leaving = 1.0 - solver.spread(&members[cycle], Some(cycle));
            solver.trips[cycle] = if leaving > 1e-9 { 1.0 / leaving } else { ENDLESS_TRIPS };
            if seals(cycle) {
                solver.seal(cycle, &members[cycle]);
            }
        }
        solver.exits.clear();
        solver.spread(&order.reverse_postorder, None);
        function.blocks().for_each(|block| solver.mass[block] = solver.mass[block].max(BOUNDS.0).min(BOUNDS.1));
        Frequencies(solver.mass)
    }
}

impl Index<Block> for Frequencies {
    type Output = f64;
    fn index(&self, block: Block) -> &f64 {
        &self.0[block]
    }
}
