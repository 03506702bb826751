//! Decides the fate of one register: the cheapest remedy that works, in the order of its stages.

use super::hints::{self, Candidates};
use super::split::Splitter;
use super::standing::Stage;
use super::state::{Outcome, State};
use super::{evict, reassign, recolor, record, saves, spill};
use crate::context::decisions::Step;
use crate::machine::PReg;
use crate::mir::{Problem, VReg};

/// Bounds the splits that one register of the input can lead to. A range halves with most splits, so this many take
/// apart one of sixteen million instructions.
const LAST_GENERATION: u8 = 24;

pub fn select(state: &mut State, splitter: &mut Splitter, reg: VReg) -> Result<Outcome, Problem> {
    let candidates = Candidates::of(state, reg);
    state.standing[reg].hint = candidates.best_hint;
    let first_free = candidates.list.iter().copied().position(state.probe(reg).vacancy());
    let outcome = match first_free {
        Some(position) => take_free_or_improve(state, splitter, reg, position, &candidates),
        None => make_room(state, reg, &candidates).map(Outcome::Register),
    };
    match outcome {
        Some(outcome) => Ok(outcome),
        None => go_without(state, splitter, reg, &candidates.list),
    }
}

/// The candidate at `position` is free. `None` means that `reg` is better off in memory than paying for it.
fn take_free_or_improve(
    state: &mut State,
    splitter: &mut Splitter,
    reg: VReg,
    position: usize,
    candidates: &Candidates,
) -> Option<Outcome> {
    let mut chosen = candidates.list[position];
    if position >= candidates.hinted {
        match improve(state, splitter, reg, chosen, candidates) {
            Outcome::Register(better) => chosen = better,
            Outcome::Deferred => return Some(Outcome::Deferred),
        }
    }
    if state.options.first_use_cost > 0.0 && state.registers().save_for(chosen).is_some() {
        return avoid_save(state, splitter, reg, chosen, candidates);
    }
    Some(Outcome::Register(chosen))
}

/// `free` is no hint: looks for a way to the hint after all, or to a register that is cheaper to use.
fn improve(state: &mut State, splitter: &mut Splitter, reg: VReg, free: PReg, candidates: &Candidates) -> Outcome {
    if let Some(hint) = state.preferred(reg).filter(|hint| candidates.list.contains(hint)) {
        if evict::for_hint(state, reg, hint) {
            return Outcome::Register(hint);
        }
        if state.standing[reg].generation < LAST_GENERATION && splitter.around_hint(state, reg, hint) {
            return Outcome::Deferred;
        }
        state.missed_hints.push(reg);
    }
    let cost = state.function().machine.cost_per_use(free);
    if cost > 0
        && let Some(cheaper) = evict::for_cheaper(state, reg, &candidates.list, 0, cost)
    {
        return Outcome::Register(cheaper);
    }
    Outcome::Register(free)
}

/// `free` is callee-saved: takes it, or another, unless a reassignment, a split or a spill costs less than its save.
fn avoid_save(
    state: &mut State,
    splitter: &mut Splitter,
    reg: VReg,
    free: PReg,
    candidates: &Candidates,
) -> Option<Outcome> {
    let (chosen, price) = cheapest_to_save(state, reg, free, &candidates.list);
    if price == 0.0 {
        return Some(Outcome::Register(chosen));
    }
    if let Some(cleared) = reassign::make_room(state, reg, &candidates.list, price) {
        return Some(Outcome::Register(cleared));
    }
    let stage = state.standing[reg].stage;
    let may_split = stage == Stage::Assign && state.standing[reg].generation < LAST_GENERATION;
    if may_split && splitter.avoid_first_use(state, reg, &candidates.list, price) {
        return Some(Outcome::Deferred);
    }
    if stage != Stage::Spill || spill::cost(state, reg) >= price {
        return Some(Outcome::Register(chosen));
    }
    let taken = evict::for_cheaper(state, reg, &candidates.list, candidates.hinted, 1)?;
    note_eviction(state, reg);
    Some(Outcome::Register(taken))
}

/// The free register that adds least to the saves, `chosen` if no other is better, and how often those would run.
fn cheapest_to_save(state: &State, reg: VReg, chosen: PReg, candidates: &[PReg]) -> (PReg, f64) {
    let frequency = saves::peak_frequency(state, reg);
    let price_of = |candidate| state.save_price(candidate, frequency) * state.options.first_use_cost;
    let mut best = chosen;
    let mut lowest = price_of(chosen);
    // Giving up a hint brings back its copies.
    let loss = if lowest > 0.0 { hints::saving(state, reg, chosen) } else { 0.0 };
    if lowest <= loss {
        return (best, lowest);
    }
    let is_free = state.probe(reg).vacancy();
    for &candidate in candidates {
        if price_of(candidate) + loss < lowest && is_free(candidate) {
            best = candidate;
            lowest = price_of(candidate);
        }
    }
    (best, lowest)
}

/// Nothing is free: clears a register by eviction or by reassignment.
fn make_room(state: &mut State, reg: VReg, candidates: &Candidates) -> Option<PReg> {
    // A register that waited for its split has already failed to evict.
    if state.standing[reg].stage != Stage::Split
        && let Some(taken) = evict::for_need(state, reg, candidates)
    {
        note_eviction(state, reg);
        return Some(taken);
    }
    reassign::make_room(state, reg, &candidates.list, spill::cost(state, reg))
}

/// An eviction takes what is cheapest to clear, which is seldom the hint.
fn note_eviction(state: &mut State, reg: VReg) {
    if state.standing[reg].hint.is_some() {
        state.missed_hints.push(reg);
    }
}

/// No register is to be had for the whole of `reg`: it waits, is split, or is spilled.
fn go_without(state: &mut State, splitter: &mut Splitter, reg: VReg, candidates: &[PReg]) -> Result<Outcome, Problem> {
    let standing = state.standing[reg];
    if standing.stage == Stage::Assign {
        record::blocked(state, reg);
        record::step(state, reg, |_| Step::Waits);
        state.standing[reg].stage = Stage::Split;
        state.waiting.push(reg);
        return Ok(Outcome::Deferred);
    }
    let is_last_generation = standing.generation >= LAST_GENERATION;
    if standing.stage < Stage::Spill && !is_last_generation && splitter.split(state, reg, candidates) {
        return Ok(Outcome::Deferred);
    }
    if !standing.is_spillable() {
        return recolor::last_chance(state, reg, candidates);
    }
    if is_last_generation {
        record::step(state, reg, |_| Step::HitLimit("the limit on repeated splits"));
    }
    spill::spill(state, reg)?;
    Ok(Outcome::Deferred)
}
