//! Eviction: taking a register from ranges that need it less.

use super::policy::Contest;
use super::state::{Interferers, Stage, State};
use super::{EVICTED, hints, record};
use crate::machine::PReg;
use crate::mir::VReg;
use crate::pass::decisions::Step;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    Unlimited,
    /// The range has a register already, and wants one whose cost per use is below this.
    CheaperThan(u16),
}

/// Compared field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Cost {
    broken_hints: u32,
    heaviest: f32,
}

/// Going against the cascade order risks repeated work, so it is the last choice.
const CASCADE_PENALTY: u32 = 10;

struct Request {
    reg: VReg,
    follows_hint: bool,
    /// The range could do without the eviction.
    is_optional: bool,
}

fn cascade_of(state: &State, reg: VReg) -> u32 {
    Some(state.ranges[reg].cascade).filter(|&cascade| cascade != 0).unwrap_or(state.last_cascade + 1)
}

/// Who would have to leave `candidate`, if they may be made to and that costs less than `limit`.
fn victims(state: &State, request: &Request, candidate: PReg, limit: Cost) -> Option<(Interferers, Cost)> {
    let (evictor, cascade) = (&state.ranges[request.reg], cascade_of(state, request.reg));
    let choices = |reg| state.registers.order(state.function.class(reg)).len();
    let mut cost = Cost { broken_hints: 0, heaviest: 0.0 };
    let accept = |other: VReg| {
        let victim = &state.ranges[other];
        let is_urgent = !evictor.is_spillable() && (victim.is_spillable() || choices(request.reg) < choices(other));
        if victim.stage == Stage::Final || cascade == victim.cascade || cascade < victim.cascade && !is_urgent {
            return false;
        }
        let breaks_hint = hints::preferred(state, other) == victim.assigned;
        cost.broken_hints += u32::from(breaks_hint) + if cascade < victim.cascade { CASCADE_PENALTY } else { 0 };
        cost.heaviest = cost.heaviest.max(victim.weight);
        // Shuffling local ranges for a slight gain upsets their in-order colouring.
        let is_shuffle = || {
            request.is_optional
                && evictor.is_local
                && victim.is_local
                && !(state.options.reassigns_local && has_other_home(state, other, candidate))
        };
        // One copy saved is no reason to break another, or to send a range to a register that needs saving.
        let is_bad_trade = || {
            let loss = || victim.assigned.map_or(0.0, |home| hints::saving(state, other, home, |_| true));
            request.follows_hint
                && (hints::is_unwieldy(state, other)
                    || loss() >= hints::saving(state, request.reg, candidate, |_| true)
                    || victim.weight > evictor.weight && !has_other_home(state, other, candidate))
        };
        let contest = Contest { evictor, victim, follows_hint: request.follows_hint, breaks_hint };
        cost < limit && (is_urgent || state.options.eviction.allows(contest) && !is_shuffle() && !is_bad_trade())
    };
    if state.matrix.is_clobbered(evictor.crossed, candidate) {
        return None;
    }
    let found = state.interferers(request.reg, candidate, state.options.eviction_cutoff, accept)?;
    (!state.is_blocked(request.reg, candidate)).then_some((found, cost))
}

fn has_other_home(state: &State, reg: VReg, lost: PReg) -> bool {
    let mut order = state.registers.order(state.function.class(reg)).iter();
    let is_free = state.vacancy(reg);
    order.any(|&candidate| {
        is_free(candidate) && !state.function.machine.overlap(candidate, lost) && !state.is_first_use(candidate)
    })
}

pub fn evict(state: &mut State, reg: VReg, victims: &[VReg]) {
    let cascade = cascade_of(state, reg);
    (state.ranges[reg].cascade, state.last_cascade) = (cascade, state.last_cascade.max(cascade));
    for &victim in victims {
        record::step(state, victim, |state| Step::Evicted {
            from: state.ranges[victim].assigned.unwrap_or_default(),
            by: reg,
            weight: state.ranges[reg].weight,
        });
        state.unassign(victim);
        state.ranges[victim].cascade = cascade;
        state.waiting.push(victim);
        state.cx.count(EVICTED);
    }
}

/// Clears `hint` for `reg` if that breaks no other hint.
pub fn for_hint(state: &mut State, reg: VReg, hint: PReg) -> bool {
    let found = victims(
        state,
        &Request { reg, follows_hint: true, is_optional: true },
        hint,
        Cost { broken_hints: 1, heaviest: 0.0 },
    );
    found.map(|(victims, _)| evict(state, reg, &victims)).is_some()
}

/// Clears the register that costs least to clear. The first `hinted` candidates are taken on sight.
pub fn for_best(state: &mut State, reg: VReg, candidates: &[PReg], hinted: usize, budget: Budget) -> Option<PReg> {
    let request = Request { reg, follows_hint: false, is_optional: budget != Budget::Unlimited };
    let mut limit =
        Cost { broken_hints: if request.is_optional { 0 } else { u32::MAX }, heaviest: state.ranges[reg].weight };
    let mut best = None;
    for (position, &candidate) in candidates.iter().enumerate() {
        let is_too_dear =
            |cost| state.function.machine.cost_per_use(candidate) >= cost || state.is_first_use(candidate);
        if matches!(budget, Budget::CheaperThan(cost) if is_too_dear(cost)) {
            continue;
        }
        if let Some((victims, cost)) = victims(state, &request, candidate, limit) {
            (best, limit) = (Some((candidate, victims)), cost);
            if position < hinted {
                break;
            }
        }
    }
    let (candidate, victims) = best?;
    evict(state, reg, &victims);
    Some(candidate)
}
