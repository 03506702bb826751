//! Hints: the registers that would make a range's copies vanish, and mending them after allocation.

use super::state::State;
use super::{HINTS_MENDED, record, saves};
use crate::machine::{Opcode, PReg, SubReg};
use crate::mir::{Inst, Reg, RegOperand, VReg};
use crate::pass::decisions::Step;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// Copies join part `own` of a range to part `other` of `partner`, this often.
#[derive(Clone, Copy)]
pub struct Hint {
    partner: Reg,
    own: SubReg,
    other: SubReg,
    frequency: f32,
}

/// How many instructions may be looked at for the sake of one other range's hint. A wide PHI leaves a range with
/// thousands of copies, each to a range that could ask about it. Few functions have this many for one register.
const MOST_WEIGHED: usize = 1024;

pub type Candidates = SmallVec<[PReg; 32]>;

fn copies(state: &State, reg: VReg) -> impl Iterator<Item = Inst> {
    let is_copy = |&inst: &Inst| matches!(state.function.instr(inst).opcode, Opcode::COPY | Opcode::SUBREG_TO_REG);
    state.occurrences[reg].iter().copied().filter(is_copy)
}

fn hint_of(state: &State, inst: Inst, reg: VReg) -> Option<Hint> {
    let instr = state.function.instr(inst);
    let (to, from): (RegOperand, RegOperand) = match instr.opcode {
        Opcode::SUBREG_TO_REG => (instr.reg_at(0).part(SubReg(instr.imm_at(3)? as u16)), *instr.reg_at(2)),
        _ => instr.as_copy()?,
    };
    let (own, other) = if to.reg == reg { (to, from) } else { (from, to) };
    let is_usable = other.reg != reg
        && other.reg.phys().is_none_or(|partner| !state.registers.reserved.meets(state.function.machine, partner));
    is_usable.then(|| Hint {
        partner: other.reg,
        own: own.sub,
        other: other.sub,
        frequency: state.frequency_at(inst) as f32,
    })
}

/// The hints of `reg`, the most valuable first.
pub fn collect(state: &State, reg: VReg) -> SmallVec<[Hint; 4]> {
    let mut hints = SmallVec::<[Hint; 4]>::new();
    copies(state, reg).filter_map(|inst| hint_of(state, inst, reg)).for_each(|hint| hints.push(hint));
    let given = state.function.vregs[reg].hint;
    if given != Reg::NONE {
        hints.push(Hint { partner: given, own: SubReg::WHOLE, other: SubReg::WHOLE, frequency: 0.0 });
    }
    if hints.len() > 1 {
        let key = |hint: &Hint| (hint.partner, hint.own, hint.other);
        hints.sort_by_key(key);
        hints.dedup_by(|later, first| (key(later) == key(first)).then(|| first.frequency += later.frequency).is_some());
        hints.sort_by(|a, b| {
            a.partner.is_virtual().cmp(&b.partner.is_virtual()).then(b.frequency.total_cmp(&a.frequency))
        });
    }
    hints
}

/// The register in which `reg` would satisfy `hint`, as things stand.
fn resolve(state: &State, reg: VReg, hint: Hint) -> Option<PReg> {
    let machine = state.function.machine;
    let partner = hint.partner.virt().map_or(hint.partner.phys(), |partner| state.ranges[partner].assigned)?;
    machine.super_register(machine.sub_register(partner, hint.other)?, hint.own, state.function.class(reg))
}

pub fn preferred(state: &State, reg: VReg) -> Option<PReg> {
    resolve(state, reg, state.ranges[reg].hint?)
}

/// Whether `reg` has so many instructions that it is not moved for the sake of another range's hint or convenience.
pub fn is_unwieldy(state: &State, reg: VReg) -> bool {
    state.occurrences[reg].len() > MOST_WEIGHED
}

/// How often the copies run that vanish if `reg` is in `candidate`.
pub fn saving(state: &State, reg: VReg, candidate: PReg, counts: impl Fn(Inst) -> bool) -> f64 {
    let hints = copies(state, reg).filter(|&inst| counts(inst)).filter_map(|inst| hint_of(state, inst, reg));
    hints.filter(|&hint| resolve(state, reg, hint) == Some(candidate)).map(|hint| f64::from(hint.frequency)).sum()
}

/// The registers to try for `reg`, hints first, and how many of them are hints.
pub fn candidates(state: &mut State, reg: VReg) -> (Candidates, usize) {
    let hints = collect(state, reg);
    let order = state.registers.order(state.function.class(reg));
    let mut list = Candidates::new();
    let mut best = None;
    for (hint, hinted) in hints.iter().filter_map(|&hint| Some((hint, resolve(state, reg, hint)?))) {
        if order.contains(&hinted) && !list.contains(&hinted) {
            best.get_or_insert(hint);
            list.push(hinted);
        }
    }
    for shorter in short_form_hints(state, reg) {
        if order.contains(&shorter) && !list.contains(&shorter) {
            list.push(shorter);
        }
    }
    let hinted = list.len();
    list.extend_from_slice(order);
    for position in 0..hinted {
        if let Some(repeat) = list[hinted..].iter().position(|&candidate| candidate == list[position]) {
            list.remove(hinted + repeat);
        }
    }
    state.ranges[reg].hint = best.or(hints.first().copied());
    (list, hinted)
}

/// Registers that give an instruction of `reg` its shorter encoding, by reusing a source for the result.
fn short_form_hints(state: &State, reg: VReg) -> impl Iterator<Item = PReg> {
    let (function, machine) = (&*state.function, state.function.machine);
    state.occurrences[reg].iter().flat_map(move |&inst| {
        let instr = function.instr(inst);
        let (sources, class) = state.cx.backend.short_form(instr).unwrap_or((0, None));
        let is_result = sources > 0 && instr.operands[0].virt() == Some(reg);
        let is_source = instr.operands.iter().skip(1).take(sources).any(|operand| operand.virt() == Some(reg));
        let partners = if is_result { 1..1 + sources } else { 0..usize::from(is_source) };
        let assigned = partners.filter_map(move |index| state.ranges[instr.operands[index].virt()?].assigned);
        assigned.filter(move |&partner| class.is_none_or(|class| machine.contains(class, partner)))
    })
}

/// Evictions and splits may have freed a register since a hint was missed. This spreads the register
/// of each such range to the ranges that copies join it to, wherever that makes no copies dearer.
pub fn mend(state: &mut State) {
    let mut seeds = std::mem::take(&mut state.missed_hints);
    seeds.sort_unstable();
    seeds.dedup();
    for seed in seeds {
        let Some(colour) = state.ranges[seed].assigned else { continue };
        let (mut seen, mut pending) = (FxHashSet::from_iter([seed]), vec![seed]);
        let mut budget = MOST_WEIGHED + state.occurrences[seed].len();
        while let Some(reg) = pending.pop() {
            let Some(rest) = budget.checked_sub(state.occurrences[reg].len()) else { continue };
            budget = rest;
            if recolour(state, reg, colour) {
                pending.extend(
                    collect(state, reg)
                        .iter()
                        .filter_map(|hint| hint.partner.virt())
                        .filter(|&partner| seen.insert(partner)),
                );
            }
        }
    }
}

/// Returns whether `reg` ends up in `colour`.
fn recolour(state: &mut State, reg: VReg, colour: PReg) -> bool {
    let Some(current) = state.ranges[reg].assigned.filter(|&current| current != colour) else {
        return state.ranges[reg].assigned.is_some();
    };
    // Otherwise it would undo the splits that keep a callee-saved register off the hot paths.
    let save_price = || state.saves.price(state, colour, saves::heat(state, reg)) * state.options.first_use_cost;
    let is_worthwhile = state.registers.order(state.function.class(reg)).contains(&colour)
        && state.is_free(reg, colour)
        && saving(state, reg, colour, |_| true) - save_price() >= saving(state, reg, current, |_| true);
    if is_worthwhile {
        state.unassign(reg);
        state.assign(reg, colour);
        record::step(state, reg, |_| Step::Recoloured(colour));
        state.cx.count(HINTS_MENDED);
    }
    is_worthwhile
}
