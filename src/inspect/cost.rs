//! The cost model's figures for one function. docs/costs.md has the model.

use crate::cost::{self, Kind};

/// How many there are in the code, and how often they run in one call of the function.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    pub count: u64,
    pub runs: f64,
}

/// The figures that `mirtool stats` prints.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The executed instructions and memory accesses that the allocation adds to one call.
    pub total: f64,
    pub spills: Tally,
    pub reloads: Tally,
    /// Accesses to spill slots by instructions that do other work.
    pub folded: Tally,
    pub copies: Tally,
    pub remats: Tally,
    /// Saves and restores of callee-saved registers.
    pub saves: Tally,
    pub instructions: Tally,
    pub registers: u64,
    pub frame_bytes: u64,
}

impl Cost {
    pub(super) fn new(cost: &cost::Cost) -> Self {
        let tally = |cost::Tally { count, runs }| Tally { count, runs };
        Cost {
            total: cost.tallies.cost(),
            spills: tally(cost.tallies[Kind::Spill]),
            reloads: tally(cost.tallies[Kind::Reload]),
            folded: tally(cost.tallies[Kind::Folded]),
            copies: tally(cost.tallies[Kind::Copy]),
            remats: tally(cost.tallies[Kind::Remat]),
            saves: tally(cost.tallies[Kind::Save]),
            instructions: tally(cost.instructions),
            registers: cost.registers,
            frame_bytes: cost.frame.size(),
        }
    }
}
