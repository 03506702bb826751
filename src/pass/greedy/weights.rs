//! Spill weights: how much each instruction's worth of a range would cost to keep in memory.

use super::hints;
use super::state::{Stage, State};
use crate::analysis::Segment;
use crate::mir::VReg;

/// Added to every length, so that the weight of a short range follows its uses and not its exact length.
const LENGTH_BIAS: f32 = 25.0;
/// A value that is written where a loop exits and lives on is probably the loop's counter.
const INDUCTION_FACTOR: f64 = 3.0;
const HINTED_FACTOR: f64 = 1.01;
const REMATERIALISABLE_FACTOR: f64 = 0.5;

pub fn normalised(frequency: f64, length: f32) -> f32 {
    frequency as f32 / (length + LENGTH_BIAS)
}

pub fn weigh(state: &mut State, reg: VReg) {
    state.ranges[reg].hint = hints::collect(state, reg).first().copied();
    let range = &state.ranges[reg];
    let is_unspillable = range.stage == Stage::Final || is_tiny(state, reg) || state.is_defined_by_terminator(reg);
    state.ranges[reg].weight =
        if is_unspillable { f32::INFINITY } else { normalised(use_frequency(state, reg), range.size) };
}

/// Whether no instruction lies strictly inside the range, so that a spill would shorten nothing.
fn is_tiny(state: &State, reg: VReg) -> bool {
    let (function, range) = (&*state.function, &state.ranges[reg]);
    let is_empty_inside = |segment: &Segment| {
        let Some(def) = range.interval.whole.values[segment.value as usize]
            .inst()
            .filter(|&def| state.numbering.of(def) == segment.start.base())
        else {
            return false;
        };
        state.numbering.at(function, function.after(def)).dead() >= segment.end
            && segment.end < state.numbering.span(function.block_of(def)).end
    };
    range.size <= range.interval.whole.segments.len() as f32 + 0.5
        && range.crossed.is_empty()
        && range.interval.whole.segments.iter().all(is_empty_inside)
}

fn use_frequency(state: &State, reg: VReg) -> f64 {
    let (function, range) = (&*state.function, &state.ranges[reg]);
    let mut total = 0.0;
    for &inst in &state.occurrences[reg] {
        let (reads, writes, block) = (function[inst].reads(reg), function[inst].writes(reg), function.block_of(inst));
        let is_live_out = || range.interval.whole.is_live_at(state.numbering.span(block).end.just_before());
        let factor = if writes && !range.is_local && state.flow.cycles.is_exiting(function, block) && is_live_out() {
            INDUCTION_FACTOR
        } else {
            1.0
        };
        total += f64::from(u8::from(reads) + u8::from(writes)) * state.flow.frequency[block] * factor;
    }
    let hinted = if range.hint.is_some() { HINTED_FACTOR } else { 1.0 };
    total * hinted * if is_rematerialisable(state, reg) { REMATERIALISABLE_FACTOR } else { 1.0 }
}

pub fn is_rematerialisable(state: &State, reg: VReg) -> bool {
    let mut values = state.ranges[reg].interval.whole.values.iter();
    match state.family(reg) {
        Some(family) => values.all(|value| {
            family.values.value_at(value.at).is_some_and(|value| family.recipes[value as usize].is_some())
        }),
        None => values
            .all(|value| value.inst().is_some_and(|def| state.cx.backend.is_rematerializable(state.function, def))),
    }
}
