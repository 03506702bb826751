//! The last resorts for a range that must have a register: moving the ranges in its way to other
//! registers, then spilling them, then colouring its instruction anew, and finally a diagnosis of why registers ran out.

use super::standing::Stage;
use super::state::{Outcome, State};
use super::{evict, operands, record, spill};
use crate::context::counters;
use crate::context::decisions::Step;
use crate::machine::PReg;
use crate::mir::{Problem, VReg};
use crate::regalloc::colouring::Failure;
use crate::regalloc::{Editor, Interferers};

counters! { "regalloc":
    RECOLORED "NumRecolored" "Number of live ranges placed by last-chance recoloring",
}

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
        if let Some(to) = to {
            state.assign(reg, to);
        }
    }

    fn limits_hit(&self) -> impl Iterator<Item = &'static str> {
        let limits = [(self.hit_depth, "-lcr-max-depth"), (self.hit_interference, "-lcr-max-interf")];
        limits.into_iter().filter_map(|(was_hit, knob)| was_hit.then_some(knob))
    }

    fn roll_back(&mut self, state: &mut State, length: usize) {
        for (reg, former) in self.moves.drain(length..).rev() {
            state.unassign(reg);
            if let Some(former) = former {
                state.assign(reg, former);
            }
        }
    }

    /// Assigns `reg`, moving others as needed, or changes nothing.
    fn place(&mut self, state: &mut State, reg: VReg, depth: usize) -> bool {
        let order = state.order(reg).to_vec();
        if let Some(&free) = order.iter().find(|&&candidate| state.probe(reg).is_free(candidate)) {
            self.put(state, reg, Some(free));
            return true;
        }
        if depth >= state.options.recolor_depth {
            self.hit_depth = true;
            return false;
        }
        order.iter().any(|&candidate| self.displace(state, reg, candidate, depth))
    }

    fn displace(&mut self, state: &mut State, reg: VReg, candidate: PReg, depth: usize) -> bool {
        self.attempts += 1;
        if self.attempts > state.options.recolor_attempts || state.probe(reg).is_blocked(candidate) {
            return false;
        }
        let Some(displaced) = state.probe(reg).interferers(candidate, state.options.recolor_interference, |_| true)
        else {
            self.hit_interference = true;
            return false;
        };
        if displaced.iter().any(|other| self.pinned.contains(other)) {
            return false;
        }
        let moves = self.moves.len();
        let pinned = self.pinned.len();
        for &other in &displaced {
            self.put(state, other, None);
        }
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
        state.count(RECOLORED);
        return Ok(state.unassign(reg).map_or(Outcome::Deferred, Outcome::Register));
    }
    for knob in search.limits_hit() {
        record::step(state, reg, |_| Step::HitLimit(knob));
    }
    // A tiny range frees no register by being spilled, but each of its ends then has a class of its own.
    if state.standing[reg].stage != Stage::Final {
        spill::spill(state, reg)?;
        return Ok(Outcome::Deferred);
    }
    if let Some((candidate, victims)) = least_crowded(state, reg, candidates) {
        evict::evict(state, reg, &victims);
        return Ok(Outcome::Register(candidate));
    }
    let colour = operands::recolour(state, reg).map_err(|failure| exhausted(state, reg, candidates, failure))?;
    state.count(RECOLORED);
    Ok(Outcome::Register(colour))
}

/// The candidate with the fewest holders, of those whose holders can all be spilled.
fn least_crowded(state: &State, reg: VReg, candidates: &[PReg]) -> Option<(PReg, Interferers)> {
    let probe = state.probe(reg);
    let can_spill = |other: VReg| state.standing[other].stage != Stage::Final;
    let open = candidates.iter().filter(|&&candidate| !probe.is_blocked(candidate));
    open.filter_map(|&candidate| Some((candidate, probe.interferers(candidate, usize::MAX, can_spill)?)))
        .min_by_key(|(_, victims)| victims.len())
}

fn exhausted(editor: &Editor, reg: VReg, candidates: &[PReg], failure: Failure) -> Problem {
    let function = editor.function();
    let class = function.machine.class_name(function.class(reg));
    let mut help: Vec<String> = candidates.iter().map(|&candidate| why_taken(editor, reg, candidate)).collect();
    if candidates.is_empty() {
        help.push(format!("every register of {class} is reserved"));
    }
    if failure == Failure::OverBudget {
        help.push("the search for a way to fit all operands was cut short; there may be one".into());
    }
    let busiest =
        editor.insts_of(reg).iter().map(|&inst| function.instr(inst)).max_by_key(|instr| instr.regs().count());
    Problem::new(format!("ran out of registers of class {class} for %{}", editor.original_of(reg).as_u32()))
        .at(busiest.and_then(|instr| instr.notes.source).or(function.source))
        .help(help.join("\n"))
}

fn why_taken(editor: &Editor, reg: VReg, candidate: PReg) -> String {
    let name = editor.function().machine.reg_name(candidate);
    if editor.probe(reg).is_blocked(candidate) {
        return format!("${name}: named or clobbered by the code");
    }
    let holders = editor.probe(reg).all_interferers(candidate);
    let holders: Vec<String> =
        holders.iter().map(|&other| format!("%{}", editor.original_of(other).as_u32())).collect();
    format!("${name}: holds {}", holders.join(", "))
}
