//! Reassignment: moving assigned registers to others that are free for them, to make room or to satisfy a hint.
//!
//! Registers choose one at a time, so there may be a free one at every point and yet none throughout. Unlike an
//! eviction, a reassignment takes nothing from anyone, and so pays no heed to weights. The one that makes room is called
//! a *shift* in options and reports.

use super::state::State;
use super::{hints, record, saves};
use crate::context::counters;
use crate::context::decisions::Step;
use crate::machine::PReg;
use crate::mir::VReg;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

counters! { "regalloc":
    SHIFTED "NumShifted" "Number of live ranges moved to a free register to make room",
    HINTS_RECOLORED "NumHintsRecolored" "Number of live ranges recolored to mend a hint",
}

/// A candidate with this many registers in the way is passed over: all of them seldom have somewhere to go.
const TOO_MANY: usize = 4;
/// The search is not worth its time for less than this many instructions a run of the function.
const LEAST_STAKE: f64 = 0.5;
/// The share of the stake that may go into copies whose hints a shift breaks. Below 1, so that a tie changes nothing.
const COPY_SHARE: f64 = 0.9;

#[derive(Clone, Copy)]
struct Shift {
    reg: VReg,
    from: PReg,
    to: PReg,
}

type Shifts = SmallVec<[Shift; TOO_MANY]>;

/// Clears a register that needs no new save. `stake` is how often the instructions run that this would spare `reg`.
pub fn make_room(state: &mut State, reg: VReg, candidates: &[PReg], stake: f64) -> Option<PReg> {
    if !state.options.shifts || stake < LEAST_STAKE {
        return None;
    }
    let frequency = saves::peak_frequency(state, reg);
    for &candidate in candidates {
        if state.probe(reg).is_clobbered(candidate) || state.save_price(candidate, frequency) != 0.0 {
            continue;
        }
        let Some(shifts) = plan_shifts(state, reg, candidate, stake * COPY_SHARE) else { continue };
        for shift in shifts {
            state.unassign(shift.reg);
            state.assign(shift.reg, shift.to);
            record::step(state, shift.reg, |_| Step::Shifted(shift.to));
            state.count(SHIFTED);
        }
        return Some(candidate);
    }
    None
}

fn plan_shifts(state: &mut State, reg: VReg, candidate: PReg, mut allowance: f64) -> Option<Shifts> {
    let may_move = |other: VReg| !state.standing[other].is_stuck && !hints::is_unwieldy(state, other);
    let others = state.probe(reg).interferers(candidate, TOO_MANY, may_move)?;
    if state.probe(reg).is_blocked(candidate) {
        return None;
    }
    let mut shifts = Shifts::new();
    for other in others {
        let Some(shift) = way_out(state, other, candidate, &shifts) else {
            state.standing[other].is_stuck = true;
            return None;
        };
        allowance += hints::saving(state, other, shift.to) - hints::saving(state, other, shift.from);
        shifts.push(shift);
    }
    (allowance >= 0.0).then_some(shifts)
}

fn way_out(state: &State, reg: VReg, wanted: PReg, planned: &[Shift]) -> Option<Shift> {
    let from = state.assigned(reg)?;
    let is_free = state.probe(reg).vacancy();
    let needs_no_save =
        |to| state.registers().save_for(to).is_none() || state.save_price(to, saves::peak_frequency(state, reg)) == 0.0;
    let order = state.order(reg);
    let preferred = state.preferred(reg).filter(|hint| order.contains(hint));
    for to in preferred.into_iter().chain(order.iter().copied()) {
        let shift = Shift { reg, from, to };
        if is_free(to)
            && !state.function().machine.overlap(to, wanted)
            && planned.iter().all(|&other| are_compatible(state, shift, other))
            && needs_no_save(to)
        {
            return Some(shift);
        }
    }
    None
}

/// Two that share the whole of one physical register now can share another.
fn are_compatible(state: &State, a: Shift, b: Shift) -> bool {
    let is_whole = |shift: Shift| state.liveness(shift.reg).interval.parts.is_empty();
    !state.function().machine.overlap(a.to, b.to) || a.from == b.from && is_whole(a) && is_whole(b)
}

/// Hint recolouring: evictions and splits may have freed a register since a hint was missed. This spreads the colour of
/// each such register to those that copies join it to, wherever that makes no copies dearer.
pub fn recolour_for_hints(state: &mut State) {
    let mut seeds = std::mem::take(&mut state.missed_hints);
    seeds.sort_unstable();
    seeds.dedup();
    for seed in seeds {
        if let Some(colour) = state.assigned(seed) {
            spread_colour(state, seed, colour);
        }
    }
}

fn spread_colour(state: &mut State, seed: VReg, colour: PReg) {
    let mut seen = FxHashSet::from_iter([seed]);
    let mut pending = vec![seed];
    let mut budget = hints::MOST_WEIGHED + state.insts_of(seed).len();
    while let Some(reg) = pending.pop() {
        let Some(rest) = budget.checked_sub(state.insts_of(reg).len()) else { continue };
        budget = rest;
        if !recolour(state, reg, colour) {
            continue;
        }
        for partner in hints::collect(state, reg).iter().filter_map(|hint| hint.partner.virt()) {
            if seen.insert(partner) {
                pending.push(partner);
            }
        }
    }
}

/// Returns whether `reg` ends up in `colour`.
fn recolour(state: &mut State, reg: VReg, colour: PReg) -> bool {
    let Some(current) = state.assigned(reg) else { return false };
    if current == colour {
        return true;
    }
    if !state.order(reg).contains(&colour) || !state.probe(reg).is_free(colour) {
        return false;
    }
    // Without this price it would undo the splits that keep a callee-saved register off the hot paths.
    let save_price = state.save_price(colour, saves::peak_frequency(state, reg)) * state.options.first_use_cost;
    if hints::saving(state, reg, colour) - save_price < hints::saving(state, reg, current) {
        return false;
    }
    state.unassign(reg);
    state.assign(reg, colour);
    record::step(state, reg, |_| Step::Recoloured(colour));
    state.count(HINTS_RECOLORED);
    true
}
