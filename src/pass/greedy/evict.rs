//! Eviction: taking a physical register from those that need it less.
//!
//! A register *bids* for a candidate, and each holder is asked three things. May it be moved at all? What damage would
//! that do? Is the trade fair? The candidate whose holders all give way with the least damage is cleared.

use super::hints::{self, Candidates};
use super::policy::{Contest, custom};
use super::standing::Stage;
use super::state::State;
use super::{record, saves};
use crate::context::counters;
use crate::context::decisions::Step;
use crate::machine::PReg;
use crate::mir::VReg;
use crate::regalloc::Interferers;
use std::cmp::Ordering;

counters! { "regalloc":
    EVICTED "NumEvicted" "Number of interferences evicted",
}

/// Going against the cascade order risks repeated work, so it counts as this many broken hints. The figure is LLVM's.
const CASCADE_PENALTY: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Motive {
    /// The bidder would otherwise be split or spilled.
    Need,
    /// It has a register, or a cheap spill, to fall back on.
    Thrift,
    /// The candidate would make its copies vanish.
    Hint,
}

/// What an eviction does to its victims. It is compared field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Damage {
    broken_hints: u32,
    heaviest: f32,
}

impl Damage {
    const NONE: Damage = Damage { broken_hints: 0, heaviest: 0.0 };

    fn add(&mut self, other: Damage) {
        self.broken_hints += other.broken_hints;
        self.heaviest = self.heaviest.max(other.heaviest);
    }
}

struct Bid {
    reg: VReg,
    motive: Motive,
    cascade: u32,
    /// Only less damage than this is of interest.
    limit: Damage,
}

/// A register gets its number when it first evicts: higher than all before it.
fn cascade_of(state: &State, reg: VReg) -> u32 {
    match state.standing[reg].cascade {
        0 => state.last_cascade + 1,
        known => known,
    }
}

impl Bid {
    fn new(state: &State, reg: VReg, motive: Motive) -> Self {
        let weight = state.standing[reg].weight;
        let limit = match motive {
            Motive::Need => Damage { broken_hints: u32::MAX, heaviest: weight },
            Motive::Thrift => Damage { broken_hints: 0, heaviest: weight },
            Motive::Hint => Damage { broken_hints: 1, heaviest: 0.0 },
        };
        Bid { reg, motive, cascade: cascade_of(state, reg), limit }
    }

    /// Who would have to leave `candidate`, if all of them give way.
    fn victims(&self, state: &State, candidate: PReg) -> Option<(Interferers, Damage)> {
        let probe = state.probe(self.reg);
        if probe.is_clobbered(candidate) {
            return None;
        }
        let mut total = Damage::NONE;
        let gives_way = |holder: VReg| {
            let Some(damage) = self.damage_to(state, holder) else { return false };
            total.add(damage);
            total < self.limit && (self.has_fewer_ways_out(state, holder) || self.is_fair(state, holder, candidate))
        };
        let victims = probe.interferers(candidate, state.options.eviction_cutoff, gives_way)?;
        if probe.is_blocked(candidate) {
            return None;
        }
        Some((victims, total))
    }

    /// `None` if evicting `holder` could keep the allocator from ending.
    fn damage_to(&self, state: &State, holder: VReg) -> Option<Damage> {
        let standing = &state.standing[holder];
        if standing.stage == Stage::Final {
            return None;
        }
        let penalty = match standing.cascade.cmp(&self.cascade) {
            Ordering::Less => 0,
            Ordering::Greater if self.has_fewer_ways_out(state, holder) => CASCADE_PENALTY,
            _ => return None,
        };
        Some(Damage { broken_hints: penalty + u32::from(has_its_hint(state, holder)), heaviest: standing.weight })
    }

    /// The bidder cannot be spilled, and `holder` can, or has more registers to choose from.
    fn has_fewer_ways_out(&self, state: &State, holder: VReg) -> bool {
        !state.standing[self.reg].is_spillable()
            && (state.standing[holder].is_spillable() || state.order(self.reg).len() < state.order(holder).len())
    }

    fn is_fair(&self, state: &State, holder: VReg, candidate: PReg) -> bool {
        let follows_hint = self.motive == Motive::Hint;
        let contest = Contest {
            evictor: &state.standing[self.reg],
            victim: &state.standing[holder],
            follows_hint,
            breaks_hint: follows_hint && has_its_hint(state, holder),
        };
        let is_allowed = match &state.cx.policies.eviction {
            Some(eviction) => custom::allows(eviction, state, (self.reg, contest.evictor), (holder, contest.victim)),
            None => state.options.eviction.allows(contest),
        };
        if !is_allowed {
            return false;
        }
        match self.motive {
            Motive::Need => true,
            Motive::Thrift => !self.upsets_local_order(state, holder, candidate),
            Motive::Hint => {
                !self.upsets_local_order(state, holder, candidate) && self.saves_more(state, holder, candidate)
            }
        }
    }

    /// The registers of one block are coloured in order, and a slight gain is no reason to disturb that.
    fn upsets_local_order(&self, state: &State, holder: VReg, candidate: PReg) -> bool {
        let are_local = state.liveness(self.reg).is_local && state.liveness(holder).is_local;
        are_local && !(state.options.reassigns_local && can_reassign(state, holder, candidate))
    }

    /// One copy saved is no reason to break another, or to leave a heavier register with nowhere to go.
    fn saves_more(&self, state: &State, holder: VReg, candidate: PReg) -> bool {
        if hints::is_unwieldy(state, holder) {
            return false;
        }
        let loss = state.assigned(holder).map_or(0.0, |home| hints::saving(state, holder, home));
        if loss >= hints::saving(state, self.reg, candidate) {
            return false;
        }
        state.standing[holder].weight <= state.standing[self.reg].weight || can_reassign(state, holder, candidate)
    }

    /// Clears the candidate that takes the least damage. One of the first `hinted` is taken on sight.
    fn clear_best(
        mut self,
        state: &mut State,
        candidates: &[PReg],
        hinted: usize,
        is_wanted: impl Fn(&State, PReg) -> bool,
    ) -> Option<PReg> {
        let mut best = None;
        for (position, &candidate) in candidates.iter().enumerate() {
            if is_wanted(state, candidate)
                && let Some((victims, damage)) = self.victims(state, candidate)
            {
                best = Some((candidate, victims));
                self.limit = damage;
                if position < hinted {
                    break;
                }
            }
        }
        let (candidate, victims) = best?;
        evict(state, self.reg, &victims);
        Some(candidate)
    }
}

fn has_its_hint(state: &State, reg: VReg) -> bool {
    state.preferred(reg) == state.assigned(reg)
}

/// Whether a register apart from `lost` is free for `reg`, and needs no new save.
fn can_reassign(state: &State, reg: VReg, lost: PReg) -> bool {
    let is_free = state.probe(reg).vacancy();
    let machine = state.function().machine;
    let is_home = |&other: &PReg| is_free(other) && !machine.overlap(other, lost) && !saves::is_first_use(state, other);
    state.order(reg).iter().any(is_home)
}

pub fn evict(state: &mut State, reg: VReg, victims: &[VReg]) {
    let cascade = cascade_of(state, reg);
    state.standing[reg].cascade = cascade;
    state.last_cascade = state.last_cascade.max(cascade);
    for &victim in victims {
        record::step(state, victim, |state| Step::Evicted {
            from: state.assigned(victim).unwrap_or_default(),
            by: reg,
            weight: state.standing[reg].weight,
        });
        state.unassign(victim);
        state.standing[victim].cascade = cascade;
        state.waiting.push(victim);
        state.count(EVICTED);
    }
}

/// Clears a register for `reg`, which has no other.
pub fn for_need(state: &mut State, reg: VReg, candidates: &Candidates) -> Option<PReg> {
    Bid::new(state, reg, Motive::Need).clear_best(state, &candidates.list, candidates.hinted, |_, _| true)
}

/// Clears a register that needs no new save and whose cost per use is below `cost`, if that breaks no hint.
pub fn for_cheaper(state: &mut State, reg: VReg, candidates: &[PReg], hinted: usize, cost: u16) -> Option<PReg> {
    let is_cheaper = |state: &State, candidate| {
        state.function().machine.cost_per_use(candidate) < cost && !saves::is_first_use(state, candidate)
    };
    Bid::new(state, reg, Motive::Thrift).clear_best(state, candidates, hinted, is_cheaper)
}

/// Clears `hint` for `reg` if that breaks no other hint.
pub fn for_hint(state: &mut State, reg: VReg, hint: PReg) -> bool {
    Bid::new(state, reg, Motive::Hint).clear_best(state, &[hint], 1, |_, _| true).is_some()
}
