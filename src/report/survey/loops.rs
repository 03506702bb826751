//! What allocation adds to each loop.

use crate::analysis::Cycle;
use crate::machine::Property;
use crate::mir::Inst;
use crate::report::allocated::Allocated;
use crate::report::stats::{Figures, rounded};
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize, JsonSchema)]
pub struct LoopCost {
    pub header: String,
    /// The `file:line:column` of its start.
    pub source: Option<String>,
    /// One for an outermost loop.
    pub depth: u32,
    /// How often its header runs in one call.
    pub runs: f64,
    /// How many calls it has. As in `figures`, inner loops do not count.
    pub calls: u64,
    pub figures: Figures,
}

/// The costliest first.
pub fn loop_costs(allocated: &Allocated) -> Vec<LoopCost> {
    let Allocated { history, function, cycles, .. } = allocated;
    let mut bodies = BTreeMap::<Cycle, Vec<Inst>>::new();
    for block in function.blocks() {
        if let Some(cycle) = cycles.of(block) {
            let code = function.insts(block).filter(|&inst| !function.is(inst, Property::Meta));
            bodies.entry(cycle).or_default().extend(code);
        }
    }
    let describe = |(cycle, body): (Cycle, Vec<Inst>)| {
        let header = cycles.header(cycle);
        LoopCost {
            header: history.block(header),
            source: function.first(header).and_then(|first| history.site(function, first).source),
            depth: cycles.depth(header),
            runs: rounded(allocated.frequency[header]),
            calls: body.iter().filter(|&&inst| function.is(inst, Property::Call)).count() as u64,
            figures: Figures::of_added(&allocated.tallies(body)),
        }
    };
    let mut loops: Vec<LoopCost> = bodies.into_iter().map(describe).collect();
    loops.sort_by(|a, b| b.figures.cost.total_cmp(&a.figures.cost));
    loops
}
