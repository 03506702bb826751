//! Makes room for a range by moving the ranges in its way to registers that are free for them.
//!
//! Ranges choose one at a time, so there may be a free register at every point and yet none throughout.
//! Unlike an eviction, a shift takes nothing from anyone, and so pays no heed to weights.

use super::state::State;
use super::{SHIFTED, hints, record, saves};
use crate::machine::PReg;
use crate::mir::VReg;
use crate::pass::decisions::Step;
use smallvec::SmallVec;

/// A register with this many ranges in the way is passed over.
const TOO_MANY: usize = 4;
/// The search is not worth its time for less than this many instructions a run of the function.
const LEAST_STAKE: f64 = 0.5;
/// The share of the stake that may go into copies whose hints a shift breaks.
const COPY_SHARE: f64 = 0.9;

#[derive(Clone, Copy)]
struct Shift {
    reg: VReg,
    from: PReg,
    to: PReg,
}

/// Clears a register that needs no new save. `stake` is how often the instructions run that this would spare `reg`.
pub fn make_room(state: &mut State, reg: VReg, candidates: &[PReg], stake: f64) -> Option<PReg> {
    if !state.options.shifts || stake < LEAST_STAKE {
        return None;
    }
    let heat = saves::heat(state, reg);
    let (cleared, shifts) = candidates.iter().find_map(|&candidate| {
        let is_open = !state.matrix.is_clobbered(state.ranges[reg].crossed, candidate)
            && state.saves.price(state, candidate, heat) == 0.0;
        Some((candidate, is_open.then(|| plan(state, reg, candidate, stake * COPY_SHARE))??))
    })?;
    for Shift { reg: other, to, .. } in shifts {
        state.unassign(other);
        state.assign(other, to);
        record::step(state, other, |_| Step::Shifted(to));
        state.cx.count(SHIFTED);
    }
    Some(cleared)
}

fn plan(state: &mut State, reg: VReg, candidate: PReg, mut allowance: f64) -> Option<SmallVec<[Shift; TOO_MANY]>> {
    let may_move = |other: VReg| !state.ranges[other].is_stuck && !hints::is_unwieldy(state, other);
    let others = state.interferers(reg, candidate, TOO_MANY, may_move)?;
    if state.is_blocked(reg, candidate) {
        return None;
    }
    let mut shifts = SmallVec::new();
    for other in others {
        let Some(shift) = way_out(state, other, candidate, &shifts) else {
            state.ranges[other].is_stuck = true;
            return None;
        };
        allowance +=
            hints::saving(state, other, shift.to, |_| true) - hints::saving(state, other, shift.from, |_| true);
        shifts.push(shift);
    }
    (allowance >= 0.0).then_some(shifts)
}

fn way_out(state: &State, reg: VReg, wanted: PReg, planned: &[Shift]) -> Option<Shift> {
    let (machine, range) = (state.function.machine, &state.ranges[reg]);
    let (from, is_free) = (range.assigned?, state.vacancy(reg));
    // Ranges that share the whole of one register now can share another.
    let is_clear_of = |to: PReg, other: &Shift| {
        !machine.overlap(other.to, to)
            || other.from == from
                && range.interval.parts.is_empty()
                && state.ranges[other.reg].interval.parts.is_empty()
    };
    let is_home = |&to: &PReg| {
        is_free(to)
            && !machine.overlap(to, wanted)
            && planned.iter().all(|other| is_clear_of(to, other))
            && (state.registers.save_for(to).is_none() || state.saves.price(state, to, saves::heat(state, reg)) == 0.0)
    };
    let order = state.registers.order(state.function.class(reg));
    let preferred = hints::preferred(state, reg).filter(|hint| order.contains(hint));
    preferred.into_iter().chain(order.iter().copied()).find(is_home).map(|to| Shift { reg, from, to })
}
