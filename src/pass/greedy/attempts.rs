//! Higher effort: a function that spills is allocated in several ways on trial, and the cost model picks one.

use super::options::{EFFORT, Options, SpillMode};
use super::policy;
use crate::cost::Cost;
use crate::mir::Function;
use crate::pass::{Context, Log};

/// A change to the options that the user gave.
pub type Variant = fn(&mut Options);

/// In the order in which they have been seen to pay.
const VARIANTS: [Variant; 8] = [
    |_| {},
    |options| options.priority = policy::PRIORITIES[1],
    |options| options.first_use_cost *= 2.0,
    |options| options.reverses_local ^= true,
    |options| options.first_use_cost /= 4.0,
    |options| options.eviction = policy::EVICTIONS[1],
    |options| options.hint_split_share /= 3.0,
    |options| options.spill_mode = SpillMode::Size,
];

/// The variant to allocate `function` with. Trials leave no trace in statistics or explanations.
pub fn choose(function: &Function, cx: &Context) -> Variant {
    let variants = &VARIANTS[..(cx.settings.number(&EFFORT) as usize).clamp(1, VARIANTS.len())];
    let trial = |variant: Variant| {
        let (mut copy, mut log) = (function.clone(), Log::default());
        super::run_variant(&mut copy, &mut Context { traced: &[], log: &mut log, ..*cx }, variant).ok()?;
        Some((Cost::of(&copy, cx.backend).tallies.cost(), copy.frame.objects.len() > function.frame.objects.len()))
    };
    let Some((usual_cost, true)) = (variants.len() > 1).then(|| trial(variants[0])).flatten() else {
        return variants[0];
    };
    let others = variants[1..].iter().filter_map(|&variant| Some((trial(variant)?.0, variant)));
    others.fold((usual_cost, variants[0]), |best, other| if other.0 < best.0 { other } else { best }).1
}
