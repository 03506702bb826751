//! Higher effort: a function that spills is allocated in several ways on trial, and the cost model picks one.

use crate::analysis::FlowCache;
use crate::context::{Context, Log};
use crate::cost::Cost;
use crate::mir::{Function, Problem};

/// The one of `variants` to allocate `function` with; the first, if that spills nothing. Trials leave no trace in
/// statistics or explanations.
pub fn cheapest<V: Copy>(
    function: &Function,
    cx: &Context,
    variants: &[V],
    allocate: impl Fn(&mut Function, &mut Context, V) -> Result<(), Problem>,
) -> V {
    let try_out = |variant: V| {
        let mut copy = function.clone();
        let mut log = Log::default();
        allocate(&mut copy, &mut Context { flows: &FlowCache::default(), traced: &[], log: &mut log, ..*cx }, variant)
            .ok()?;
        Some(copy)
    };
    let cost = |allocated: &Function| Cost::of(allocated, cx.backend).tallies.cost();
    let mut best = variants[0];
    if variants.len() == 1 {
        return best;
    }
    let has_spills = |allocated: &Function| allocated.frame.objects.len() > function.frame.objects.len();
    let Some(usual) = try_out(best).filter(has_spills) else { return best };
    let mut lowest = cost(&usual);
    for &variant in &variants[1..] {
        if let Some(allocated) = try_out(variant)
            && cost(&allocated) < lowest
        {
            lowest = cost(&allocated);
            best = variant;
        }
    }
    best
}
