//! Reorders instructions to save a copy. Its two sides interfere if one is defined just before the last read of the
//! other. Exchanging that definition and that read ends the interference, and the allocator's hints remove the copy.
//!
//! Only instructions without effects move, and only a short way within their block, never past an early way out of it.

use crate::analysis::is_live_at;
use crate::machine::{Opcode, Property, UnitSet};
use crate::mir::{Function, Inst, InstrRef, Reg, RegFlags, RegOperand, debug_values};
use smallvec::SmallVec;
use std::iter::successors;

/// How many instructions apart the two may be. Our own bound on the search.
const REACH: usize = 16;

/// Neighbouring instructions, in order.
type Window = SmallVec<[Inst; REACH]>;

/// Returns whether anything moved. `dies_at` tells whether the source of `copy` dies at an instruction.
pub fn around(function: &mut Function, reserved: &UnitSet, copy: Inst, dies_at: impl Fn(Inst) -> bool) -> bool {
    let Some((to, from)) = function.instr(copy).as_copy().map(|(to, from)| (to.reg, from.reg)) else { return false };
    let window = late_read_of_result(function, copy, to, from)
        .or_else(|| late_read_of_source(function, copy, to, from).filter(|window| dies_at(window[window.len() - 1])));
    window.is_some_and(|window| delay(function, reserved, &window) || advance(function, reserved, &window))
}

fn nearby(function: &Function, insts: impl Iterator<Item = Inst>) -> Window {
    let is_barrier = |inst| function.is(inst, Property::Call) || function.instr(inst).opcode == Opcode::INLINEASM_BR;
    insts.take(REACH).take_while(|&inst| !is_barrier(inst)).collect()
}

/// `from = ...; read to; to = COPY from`, as at the step of a loop: from the definition to the read.
fn late_read_of_result(function: &Function, copy: Inst, to: Reg, from: Reg) -> Option<Window> {
    let previous = |&inst: &Inst| function.code_before(function.before(inst));
    let earlier = nearby(function, successors(previous(&copy), previous));
    let read = earlier.iter().position(|&inst| function.instr(inst).mentions(to))?;
    let def =
        earlier.iter().position(|&inst| function.instr(inst).writes(from) && !function.instr(inst).reads(from))?;
    (read < def && !function.instr(earlier[read]).writes(to))
        .then(|| earlier[read..=def].iter().rev().copied().collect())
}

/// `to = COPY from; to = ...; read from`, as at a tied instruction: from the copy to the read.
fn late_read_of_source(function: &Function, copy: Inst, to: Reg, from: Reg) -> Option<Window> {
    let mut later = nearby(function, successors(Some(copy), |&inst| function.code_from(function.after(inst))));
    let overwrite = later.iter().position(|&inst| function.instr(inst).writes(from)).unwrap_or(later.len());
    let read = later[..overwrite].iter().rposition(|&inst| function.instr(inst).reads(from))?;
    later.truncate(read + 1);
    // Another copy of the source would only take this one's place.
    let is_copied_again = function.instr(later[read]).as_copy().is_some_and(|(other, _)| other.reg.is_virtual());
    (later[1..].iter().any(|&inst| function.instr(inst).writes(to)) && !is_copied_again).then_some(later)
}

/// Whether the two must keep their order for the sake of a register or of memory.
fn depend(function: &Function, a: Inst, b: Inst) -> bool {
    let feeds = |writer: InstrRef, other: InstrRef| {
        writer.defs().any(|def| match def.reg.phys() {
            Some(written) => other.phys_reads().any(|read| function.machine.overlap(written, read)),
            None => other.mentions(def.reg),
        })
    };
    let may_change = |writer: Inst, load: Inst| {
        function.is(load, Property::MayLoad) && function.has_effects(writer) && !function.is_invariant_load(load)
    };
    feeds(function.instr(a), function.instr(b))
        || feeds(function.instr(b), function.instr(a))
        || may_change(a, b)
        || may_change(b, a)
}

/// Whether `inst` could stand just before `next`, or at the end of its block, as far as physical registers go.
fn may_stand_before(function: &Function, reserved: &UnitSet, inst: Inst, next: Option<Inst>) -> bool {
    let place = next.map_or(function.end_of(function.block_of(inst)), |next| function.before(next));
    let is_harmless = |operand: &RegOperand| match operand.reg.phys() {
        Some(reg) if operand.is_def() => operand.is_dead() && !is_live_at(function, place, reg),
        Some(reg) => reserved.covers(function.machine, reg),
        None => true,
    };
    function.is_removable(inst)
        && !function.is(inst, Property::Convergent)
        && function.instr(inst).regs().all(is_harmless)
}

/// Moves the first of `window`, with all that depends on it, to just after the last.
fn delay(function: &mut Function, reserved: &UnitSet, window: &[Inst]) -> bool {
    let last = window[window.len() - 1];
    let mut moving = Window::from_slice(&window[..1]);
    for &inst in &window[1..] {
        if moving.iter().any(|&earlier| depend(function, earlier, inst)) {
            moving.push(inst);
        }
    }
    let place = function.after(last);
    let is_legal = !moving.contains(&last)
        && !window.iter().any(|&inst| function.is(inst, Property::Terminator) || function.instr(inst).is_label())
        && moving.iter().all(|&inst| may_stand_before(function, reserved, inst, place.before));
    // If a copy that stays reads a source of the moved code, that source would then interfere with its result.
    let spoils_copy = |&inst: &Inst| {
        let Some((_, source)) = function.instr(inst).as_copy() else { return false };
        !moving.contains(&inst) && moving.iter().any(|&moved| function.instr(moved).reads(source.reg))
    };
    if !is_legal || window.iter().any(spoils_copy) {
        return false;
    }
    for &inst in &moving {
        let names_result = |debug: Inst| function.instr(inst).defs().any(|def| function.instr(debug).mentions(def.reg));
        let followers: Vec<Inst> = function
            .following(inst)
            .take_while(|&later| later != last)
            .filter(|&debug| function.instr(debug).is_debug() && names_result(debug))
            .collect();
        let location = function.instr(inst).notes.debug_location;
        debug_values::move_with_followers(function, inst, place, &followers);
        function.instr_mut(inst).notes.debug_location = location;
    }
    forget_kills(function, window);
    true
}

/// Moves the last of `window` to just before the first.
fn advance(function: &mut Function, reserved: &UnitSet, window: &[Inst]) -> bool {
    let Some((&last, passed)) = window.split_last() else { return false };
    let is_legal = may_stand_before(function, reserved, last, Some(window[0]))
        && !passed.iter().any(|&inst| depend(function, inst, last) || function.instr(inst).is_label());
    if is_legal {
        function.move_to(last, function.before(window[0]));
        forget_kills(function, window);
    }
    is_legal
}

fn forget_kills(function: &mut Function, window: &[Inst]) {
    for &inst in window {
        for operand in function.instr_mut(inst).regs_mut() {
            operand.flags -= RegFlags::KILL;
        }
    }
}
