//! Higher effort: a function is allocated in several ways on trial, and what would run in the end decides between them.

use crate::analysis::FlowCache;
use crate::context::{Context, Log};
use crate::cost::{Cost, Kind};
use crate::mir::{Function, Problem};

/// What an access to the stack adds to the price of its instruction. From 0.1 to 1, the benchmarks vary by 0.1%.
const ACCESS: f64 = 0.5;
/// What an instruction costs for its size, in runs of the entry block.
const SIZE: f64 = 0.005;

const ACCESSES: [Kind; 4] = [Kind::Spill, Kind::Reload, Kind::Folded, Kind::Save];

/// Unlike the cost model's figure, this counts every instruction, and so the jumps and steps of SP that a choice adds.
fn score(cost: &Cost) -> f64 {
    let accesses: f64 = ACCESSES.into_iter().map(|kind| cost.tallies[kind].runs).sum();
    cost.instructions.runs + ACCESS * accesses + SIZE * cost.instructions.count as f64
}

/// Tries each of `changes` on the best options so far, starting from `given`, and returns the best. `compile` should take
/// the function as far as the run will. Trials leave no trace in statistics or explanations.
pub fn cheapest<V: Copy>(
    function: &Function,
    cx: &Context,
    given: V,
    changes: &[fn(&mut V)],
    compile: impl Fn(&mut Function, &mut Context, V) -> Result<(), Problem>,
) -> V {
    let try_out = |options: V| {
        let mut copy = function.clone();
        let mut log = Log::default();
        compile(&mut copy, &mut Context { flows: &FlowCache::default(), traced: &[], log: &mut log, ..*cx }, options)
            .ok()?;
        Some(Cost::of(&copy, cx.backend))
    };
    if changes.is_empty() {
        return given;
    }
    let touches_stack = |cost: &Cost| ACCESSES.into_iter().any(|kind| cost.tallies[kind].count > 0);
    let Some(first) = try_out(given).filter(touches_stack) else { return given };
    let mut best = given;
    let mut lowest = score(&first);
    for change in changes {
        let mut options = best;
        change(&mut options);
        if let Some(cost) = try_out(options)
            && score(&cost) < lowest
        {
            lowest = score(&cost);
            best = options;
        }
    }
    best
}
