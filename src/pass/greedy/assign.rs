//! Decides the fate of one range: the cheapest remedy that works, in the order of its stages.

use super::evict::{self, Budget};
use super::split::Splitter;
use super::state::{Outcome, Stage, State};
use super::{hints, recolor, record, saves, shift, spill};
use crate::machine::PReg;
use crate::mir::{Problem, VReg};
use crate::pass::decisions::Step;

/// Bounds the splits that one range of the input can lead to.
const LAST_GENERATION: u8 = 24;

pub fn select(state: &mut State, splitter: &mut Splitter, reg: VReg) -> Result<Outcome, Problem> {
    let (candidates, hinted) = hints::candidates(state, reg);
    let mut budget = Budget::Unlimited;
    if let Some(position) = candidates.iter().copied().position(state.vacancy(reg)) {
        let free = candidates[position];
        let outcome =
            if position < hinted { Outcome::Register(free) } else { improve(state, splitter, reg, free, &candidates) };
        match outcome {
            Outcome::Register(chosen)
                if state.options.first_use_cost > 0.0 && state.registers.save_for(chosen).is_some() =>
            {
                let (chosen, price) = cheapest_to_save(state, reg, chosen, &candidates);
                let stage = state.ranges[reg].stage;
                if let Some(cleared) = shift::make_room(state, reg, &candidates, price) {
                    return Ok(Outcome::Register(cleared));
                } else if price > 0.0
                    && stage == Stage::Assign
                    && splitter.avoid_first_use(state, reg, &candidates, price)
                {
                    return Ok(Outcome::Deferred);
                } else if price == 0.0 || stage != Stage::Spill || spill::cost(state, reg) >= price {
                    return Ok(Outcome::Register(chosen));
                }
                budget = Budget::CheaperThan(1);
            }
            _ => return Ok(outcome),
        }
    }
    let stage = state.ranges[reg].stage;
    // A range that waited for its split has already failed to evict.
    if stage != Stage::Split
        && let Some(taken) = evict::for_best(state, reg, &candidates, hinted, budget)
    {
        if state.ranges[reg].hint.is_some() {
            state.missed_hints.push(reg);
        }
        return Ok(Outcome::Register(taken));
    }
    if budget == Budget::Unlimited
        && let Some(cleared) = shift::make_room(state, reg, &candidates, spill::cost(state, reg))
    {
        return Ok(Outcome::Register(cleared));
    }
    if stage == Stage::Assign {
        record::blocked(state, reg);
        record::step(state, reg, |_| Step::Waits);
        state.ranges[reg].stage = Stage::Split;
        state.waiting.push(reg);
    } else if !(stage < Stage::Spill
        && state.ranges[reg].generation < LAST_GENERATION
        && splitter.split(state, reg, &candidates))
    {
        if !state.ranges[reg].is_spillable() {
            return recolor::last_chance(state, reg, &candidates);
        }
        if state.ranges[reg].generation >= LAST_GENERATION {
            record::step(state, reg, |_| Step::HitLimit("the limit on repeated splits"));
        }
        spill::spill(state, reg)?;
    }
    Ok(Outcome::Deferred)
}

/// The free register that adds least to the saves, `chosen` if no other is better, and how often those would run.
fn cheapest_to_save(state: &State, reg: VReg, chosen: PReg, candidates: &[PReg]) -> (PReg, f64) {
    let heat = saves::heat(state, reg);
    let priced = |candidate| (candidate, state.saves.price(state, candidate, heat) * state.options.first_use_cost);
    let mut best = priced(chosen);
    // Giving up a hint brings back its copies.
    let loss = if best.1 > 0.0 { hints::saving(state, reg, chosen, |_| true) } else { 0.0 };
    if best.1 <= loss {
        return best;
    }
    let is_free = state.vacancy(reg);
    for &candidate in candidates {
        if priced(candidate).1 + loss < best.1 && is_free(candidate) {
            best = priced(candidate);
        }
    }
    best
}

/// `free` is no hint: looks for a way to the hint after all, or to a register that is cheaper to use.
fn improve(state: &mut State, splitter: &mut Splitter, reg: VReg, free: PReg, candidates: &[PReg]) -> Outcome {
    if let Some(hint) = hints::preferred(state, reg).filter(|hint| candidates.contains(hint)) {
        if evict::for_hint(state, reg, hint) {
            return Outcome::Register(hint);
        } else if state.ranges[reg].generation < LAST_GENERATION && splitter.around_hint(state, reg, hint) {
            return Outcome::Deferred;
        }
        state.missed_hints.push(reg);
    }
    let cost = state.function.machine.cost_per_use(free);
    let cheaper = (cost > 0).then(|| evict::for_best(state, reg, candidates, 0, Budget::CheaperThan(cost))).flatten();
    Outcome::Register(cheaper.unwrap_or(free))
}
