//! The last resorts for a range that must have a register: moving the ranges in its way to other
//! registers, then spilling them, then colouring its instruction anew, and finally a diagnosis of why registers ran out.

use super::colouring::Failure;
use super::state::{Outcome, Stage, State};
use super::{RECOLORED, evict, operands, record, spill};
use crate::machine::PReg;
use crate::mir::{Problem, VReg};
use crate::pass::decisions::Step;
use std::fmt::Write;

#[derive(Default)]
struct Search {
    /// The ranges that the search has placed, and that deeper levels must leave alone.
    pinned: Vec<VReg>,
    /// Each move's range and former register, for rolling back.
    moves: Vec<(VReg, Option<PReg>)>,
    attempts: usize,
    hit_depth: bool,
    hit_interference: bool,
}

impl Search {
    fn put(&mut self, state: &mut State, reg: VReg, to: Option<PReg>) {
        self.moves.push((reg, state.unassign(reg)));
        to.into_iter().for_each(|to| state.assign(reg, to));
    }

    fn limits_hit(&self) -> impl Iterator<Item = &'static str> {
        let limits = [(self.hit_depth, "-lcr-max-depth"), (self.hit_interference, "-lcr-max-interf")];
        limits.into_iter().filter_map(|(was_hit, knob)| was_hit.then_some(knob))
    }

    fn roll_back(&mut self, state: &mut State, length: usize) {
        for (reg, former) in self.moves.drain(length..).rev() {
            state.unassign(reg);
            former.into_iter().for_each(|former| state.assign(reg, former));
        }
    }

    /// Assigns `reg`, moving others as needed, or changes nothing.
    fn place(&mut self, state: &mut State, reg: VReg, depth: usize) -> bool {
        let order = state.registers.order(state.function.class(reg)).clone();
        if let Some(&free) = order.iter().find(|&&candidate| state.is_free(reg, candidate)) {
            self.put(state, reg, Some(free));
            return true;
        }
        self.hit_depth |= depth >= state.options.recolor_depth;
        depth < state.options.recolor_depth
            && order.iter().any(|&candidate| self.displace(state, reg, candidate, depth))
    }

    fn displace(&mut self, state: &mut State, reg: VReg, candidate: PReg, depth: usize) -> bool {
        self.attempts += 1;
        if self.attempts > state.options.recolor_attempts || state.is_blocked(reg, candidate) {
            return false;
        }
        let Some(displaced) = state.interferers(reg, candidate, state.options.recolor_interference, |_| true) else {
            self.hit_interference = true;
            return false;
        };
        if displaced.iter().any(|other| self.pinned.contains(other)) {
            return false;
        }
        let (moves, pinned) = (self.moves.len(), self.pinned.len());
        displaced.iter().for_each(|&other| self.put(state, other, None));
        self.put(state, reg, Some(candidate));
        self.pinned.push(reg);
        let succeeded = displaced.iter().all(|&other| self.place(state, other, depth + 1));
        if !succeeded {
            self.roll_back(state, moves);
            self.pinned.truncate(pinned);
        }
        succeeded
    }
}

pub fn last_chance(state: &mut State, reg: VReg, candidates: &[PReg]) -> Result<Outcome, Problem> {
    let mut search = Search::default();
    if search.place(state, reg, 0) {
        state.cx.count(RECOLORED);
        return Ok(state.unassign(reg).map_or(Outcome::Deferred, Outcome::Register));
    }
    search.limits_hit().for_each(|knob| record::step(state, reg, |_| Step::HitLimit(knob)));
    // A tiny range frees no register by being spilled, but each of its ends then has a class of its own.
    if state.ranges[reg].stage != Stage::Final {
        return spill::spill(state, reg).map(|()| Outcome::Deferred);
    }
    let clearable = |&candidate: &PReg| {
        let victims =
            state.interferers(reg, candidate, usize::MAX, |other| state.ranges[other].stage != Stage::Final)?;
        (!state.is_blocked(reg, candidate)).then_some((candidate, victims))
    };
    if let Some((candidate, victims)) = candidates.iter().filter_map(clearable).min_by_key(|(_, victims)| victims.len())
    {
        evict::evict(state, reg, &victims);
        return Ok(Outcome::Register(candidate));
    }
    operands::recolour(state, reg).map(Outcome::Register).map_err(|failure| exhausted(state, reg, candidates, failure))
}

fn exhausted(state: &State, reg: VReg, candidates: &[PReg], failure: Failure) -> Problem {
    let (function, machine) = (&*state.function, state.function.machine);
    let class = machine.class_name(function.class(reg));
    let mut help = if candidates.is_empty() { format!("every register of {class} is reserved") } else { String::new() };
    for &candidate in candidates {
        let holders = state.interferers(reg, candidate, usize::MAX, |_| true).unwrap_or_default();
        let names: Vec<String> = holders.iter().map(|&other| format!("%{}", state.original(other).as_u32())).collect();
        let holder = if state.is_blocked(reg, candidate) {
            "named or clobbered by the code".into()
        } else {
            format!("holds {}", names.join(", "))
        };
        _ = writeln!(help, "${}: {holder}", machine.reg_name(candidate));
    }
    if failure == Failure::OverBudget {
        help += "the search for a way to fit all operands was cut short; there may be one";
    }
    let insts = || state.occurrences[reg].iter().copied();
    let busiest = insts().max_by_key(|&inst| function.instr(inst).regs().count());
    let message = format!("ran out of registers of class {class} for %{}", state.original(reg).as_u32());
    Problem::new(message)
        .at(busiest.and_then(|inst| function.instr(inst).notes.source).or(function.source))
        .help(help.trim_end())
}
