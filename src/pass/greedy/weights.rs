//! Spill weights: what a range would cost to keep in memory, for its length.

use super::hints;
use super::state::{Stage, State};
use crate::analysis::Segment;
use crate::mir::{Inst, VReg};

/// Added to every length, so that the weight of a short range follows its uses and not its exact length.
const LENGTH_BIAS: f32 = 25.0;
/// A copy that is spilled turns into the load or store, and so costs less than another use.
const COPY_FACTOR: f64 = 0.5;
const HINTED_FACTOR: f64 = 1.01;
const REMATERIALISABLE_FACTOR: f64 = 0.25;

/// The root, because a range that is twice as long is seldom in the way at twice as many crowded points.
pub fn normalised(frequency: f64, length: f32) -> f32 {
    frequency as f32 / (length + LENGTH_BIAS).sqrt()
}

/// The frequency that a weight was made from.
pub fn undivided(weight: f32, length: f32) -> f32 {
    weight * (length + LENGTH_BIAS).sqrt()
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
    let of_use = |&inst: &Inst| {
        let instr = function.instr(inst);
        let accesses = f64::from(u8::from(instr.reads(reg)) + u8::from(instr.writes(reg)));
        accesses * state.frequency_at(inst) * if instr.as_copy().is_some() { COPY_FACTOR } else { 1.0 }
    };
    let total: f64 = state.occurrences[reg].iter().map(of_use).sum();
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
