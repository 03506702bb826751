//! How often each block runs for one run of the entry, as the branch probabilities imply.
//!
//! Each cycle is solved once, innermost first, for the share of its header's runs that come back;
//! that gives its trip count. A last pass over the whole function applies the trip counts.

use super::{Cycle, Cycles, Order};
use crate::mir::{Block, Function};
use cranelift_entity::SecondaryMap;
use std::ops::Index;

/// The trip count of a loop that never ends, as llc reckons it.
const ENDLESS_TRIPS: f64 = 4096.0;
/// Keeps sums and products of frequencies finite and non-zero.
const BOUNDS: (f64, f64) = (1e-12, 1e18);

pub struct Frequencies(SecondaryMap<Block, f64>);

struct Solver<'a> {
    function: &'a Function,
    order: &'a Order,
    cycles: &'a Cycles,
    trips: SecondaryMap<Cycle, f64>,
    mass: SecondaryMap<Block, f64>,
}

impl Solver<'_> {
    /// Sends one unit from the first of `blocks` through the rest, and returns how much comes back.
    fn spread(&mut self, blocks: &[Block], within: Option<Cycle>) -> f64 {
        blocks.iter().for_each(|&block| self.mass[block] = 0.0);
        self.mass[blocks[0]] = self.entering(None, blocks[0], within);
        let mut returning = 0.0;
        for &block in blocks {
            for edge in &self.function[block].successors {
                let flow = self.mass[block] * edge.probability.fraction();
                if edge.to == blocks[0] {
                    returning += flow;
                } else if self.order.position(edge.to) > self.order.position(block) {
                    self.mass[edge.to] += flow * self.entering(Some(block), edge.to, within);
                }
            }
        }
        returning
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
        let mut members = SecondaryMap::<Cycle, Vec<Block>>::new();
        for &block in &order.reverse_postorder {
            cycles.around(block).for_each(|cycle| members[cycle].push(block));
        }
        let mass = SecondaryMap::with_capacity(function.block_count());
        let mut solver = Solver { function, order, cycles, trips: SecondaryMap::with_default(1.0), mass };
        for cycle in cycles.all() {
            let leaving = 1.0 - solver.spread(&members[cycle], Some(cycle));
            solver.trips[cycle] = if leaving > 1e-9 { 1.0 / leaving } else { ENDLESS_TRIPS };
        }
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
