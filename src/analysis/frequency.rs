//! How often each block runs for one run of the entry, as the branch probabilities imply.
//!
//! Each cycle is solved once, innermost first, for the share of its header's runs that come back;
//! that gives its trip count. A last pass over the whole function applies the trip counts.
//! In a deep nest, a solved cycle is now and then *sealed*: those around it see only its header and its exits.
//!
//! An outermost cycle with an irreducible one anywhere in it has no trip counts. The last pass solves it as a whole.

use super::side_table;
use super::{Cycle, Cycles, Order, irreducible};
use crate::mir::{Block, Function};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Index;

/// The trip count of a loop that never ends, as llc reckons it.
const ENDLESS_TRIPS: f64 = 4096.0;
/// Keeps sums and products of frequencies finite and non-zero.
const BOUNDS: (f64, f64) = (1e-12, 1e18);

/// Cycles are sealed at every so many levels, which bounds how often a block is visited.
const SEALED_LEVELS: u32 = 16;

#[derive(Default)]
pub struct Frequencies(SecondaryMap<Block, f64>);

struct Solver<'a> {
    function: &'a Function,
    order: &'a Order,
    cycles: &'a Cycles,
    /// The blocks of each outermost cycle that is, or holds, an irreducible one.
    components: SecondaryMap<Cycle, Vec<Block>>,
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
        let (edges, exits) = exits.get(&block).map_or((function.edges(block), &[][..]), |exits| (&[], exits));
        edges.iter().map(|edge| (edge.to, edge.probability.fraction())).chain(exits.iter().copied())
    }

    /// Sends one unit from the first of `blocks` through the rest, and returns how much comes back.
    fn spread(&mut self, blocks: &[Block], within: Option<Cycle>) -> f64 {
        for &block in blocks {
            self.mass[block] = 0.0;
        }
        self.mass[blocks[0]] = self.entering(None, blocks[0], within);
        let mut returning = 0.0;
        for &block in blocks {
            let component = self.component_of(block);
            // In reverse postorder, all that leads into a component comes before its header.
            if let Some(component) = component
                && self.cycles.header(component) == block
            {
                self.solve_component(component);
            }
            for (to, share) in Self::ways_on(self.function, &self.exits, block) {
                let flow = self.mass[block] * share;
                let is_solved = component.is_some_and(|component| self.cycles.contains(component, to));
                if to == blocks[0] {
                    returning += flow;
                } else if !is_solved && self.order.position(to) > self.order.position(block) {
                    self.mass[to] += flow * self.entering(Some(block), to, within);
                }
            }
        }
        returning
    }

    fn component_of(&self, block: Block) -> Option<Cycle> {
        if self.components.is_empty() {
            return None;
        }
        self.cycles.outermost(block).filter(|&cycle| !self.components[cycle].is_empty())
    }

    /// Turns the mass that has arrived in the blocks of `component` into their frequencies.
    fn solve_component(&mut self, component: Cycle) {
        let arrives: Vec<(Block, f64)> =
            self.components[component].iter().map(|&block| (block, self.mass[block])).collect();
        for (block, frequency) in irreducible::frequencies(self.function, &arrives, ENDLESS_TRIPS) {
            self.mass[block] = frequency;
        }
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
        // Outside a component, a cycle is entered only at its header.
        if !self.cycles.is_header(to) || self.component_of(to).is_some() {
            return 1.0;
        }
        let is_entered =
            |&cycle: &Cycle| Some(cycle) != within && !from.is_some_and(|from| self.cycles.contains(cycle, from));
        self.cycles.around(to).take_while(is_entered).map(|cycle| self.trips[cycle]).product()
    }
}

fn irreducible_components(order: &Order, cycles: &Cycles) -> SecondaryMap<Cycle, Vec<Block>> {
    let mut holds_irreducible = EntitySet::new();
    for cycle in cycles.all().filter(|&cycle| !cycles.is_reducible(cycle)) {
        holds_irreducible.extend(cycles.outermost(cycles.header(cycle)));
    }
    let mut components = SecondaryMap::<Cycle, Vec<Block>>::new();
    for &block in &order.reverse_postorder {
        if let Some(cycle) = cycles.outermost(block)
            && holds_irreducible.contains(cycle)
        {
            components[cycle].push(block);
        }
    }
    components
}

impl Frequencies {
    pub fn new(function: &Function, order: &Order, cycles: &Cycles) -> Self {
        let mut solver = Solver {
            function,
            order,
            cycles,
            components: irreducible_components(order, cycles),
            trips: SecondaryMap::with_default(1.0),
            mass: side_table(function.block_count()),
            exits: FxHashMap::default(),
        };
        let seals = |cycle| cycles.height(cycle).is_multiple_of(SEALED_LEVELS);
        let mut members = SecondaryMap::<Cycle, Vec<Block>>::new();
        for &block in order.reverse_postorder.iter().filter(|&&block| solver.component_of(block).is_none()) {
            for cycle in cycles.around(block) {
                members[cycle].push(block);
                if seals(cycle) && block != cycles.header(cycle) {
                    break;
                }
            }
        }
        for cycle in cycles.all().filter(|&cycle| !members[cycle].is_empty()) {
            let leaving = 1.0 - solver.spread(&members[cycle], Some(cycle));
            solver.trips[cycle] = if leaving > 1e-9 { 1.0 / leaving } else { ENDLESS_TRIPS };
            if seals(cycle) {
                solver.seal(cycle, &members[cycle]);
            }
        }
        solver.exits.clear();
        solver.spread(&order.reverse_postorder, None);
        for block in function.blocks() {
            solver.mass[block] = solver.mass[block].max(BOUNDS.0).min(BOUNDS.1);
        }
        Frequencies(solver.mass)
    }
}

impl Index<Block> for Frequencies {
    type Output = f64;
    fn index(&self, block: Block) -> &f64 {
        &self.0[block]
    }
}
