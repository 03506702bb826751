//! Sinks copies of allocated code into the one successor in which their result is live, so that an
//! early exit need not touch a callee-saved register and can do without a frame.

use super::context::counters;
use super::{Context, debug_values};
use crate::analysis::live_in_units;
use crate::machine::{Lanes, Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, LiveIn, Place, Problem, RegFlags};

counters! { "machine-sink":
    SUNK "NumPostRACopySink" "Number of copies sunk after RA",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    for block in function.block_list() {
        if function.successors(block).any(|next| is_private_successor(function, next)) {
            sink_copies(function, cx, block);
        }
    }
    Ok(())
}

fn is_private_successor(function: &Function, block: Block) -> bool {
    function.predecessors(block).len() == 1
        && !function[block].live_ins.is_empty()
        && !function[block].is_entered_abnormally()
        && block != function.entry()
}

fn sink_copies(function: &mut Function, cx: &mut Context, block: Block) {
    let machine = function.machine;
    let (mut written, mut read) = (UnitSet::new(machine), UnitSet::new(machine));
    for inst in function.inst_list(block).into_iter().rev() {
        let instr = &function[inst];
        if function.is_removed(inst) || instr.is_debug() {
            continue;
        } else if function.is(inst, Property::Call) || instr.masks().next().is_some() {
            return;
        }
        let is_free = || {
            let mut operands = instr.regs().filter_map(|operand| Some((operand.is_def(), operand.reg.phys()?)));
            operands.all(|(is_def, reg)| !(written.meets(machine, reg) || is_def && read.meets(machine, reg)))
        };
        let is_candidate = instr.opcode == Opcode::COPY && instr.reg_at(0).flags.contains(RegFlags::RENAMABLE);
        let user = (is_candidate && is_free()).then(|| only_user(function, block, inst)).flatten();
        if let Some(place) = user.and_then(|to| arrival(function, cx, inst, to)) {
            move_copy(function, inst, place);
            cx.count(SUNK);
        } else {
            instr.phys_defs().filter(|&reg| !machine.is_constant(reg)).for_each(|reg| written.add(machine, reg));
            instr.uses().filter_map(|operand| operand.reg.phys()).for_each(|reg| read.add(machine, reg));
        }
    }
}

/// The one successor into which the results of `copy` are live.
fn only_user(function: &Function, block: Block, copy: Inst) -> Option<Block> {
    let machine = function.machine;
    let user_of = |reg: PReg| {
        let mut users = function
            .successors(block)
            .filter(|&next| function[next].live_ins.iter().any(|live| machine.overlap(live.reg, reg)));
        users.next().filter(|_| users.next().is_none())
    };
    let mut users = function[copy].phys_defs().map(user_of);
    let first = users.next()??;
    (users.all(|user| user == Some(first)) && is_private_successor(function, first)).then_some(first)
}

/// Where `copy` may stand in `to`.
fn arrival(function: &Function, cx: &Context, copy: Inst, to: Block) -> Option<Place> {
    let Some(waves) = cx.backend.waves() else { return Some(function.after_labels(to)) };
    (!waves.prologue_interferes(function, copy, to, |_| false)).then(|| waves.after_prologue(function, to))
}

fn move_copy(function: &mut Function, copy: Inst, place: Place) {
    let (machine, to) = (function.machine, place.block);
    let results = UnitSet::of(machine, function[copy].phys_defs());
    let sources: Vec<PReg> = function[copy].phys_reads().collect();
    let mut followers = Vec::new();
    for later in function.following(copy).collect::<Vec<_>>() {
        if function[later].is_debug()
            && function[later].regs().filter_map(|operand| operand.reg.phys()).any(|reg| results.meets(machine, reg))
        {
            followers.push(later);
        }
        let is_source = |reg: PReg| sources.iter().any(|&source| machine.overlap(source, reg));
        function[later]
            .regs_mut()
            .filter(|operand| operand.reg.phys().is_some_and(is_source))
            .for_each(|operand| operand.flags -= RegFlags::KILL);
    }
    let live = live_in_units(function, to);
    for operand in
        function[copy].regs_mut().filter(|operand| operand.reg.phys().is_some_and(|reg| live.meets(machine, reg)))
    {
        operand.flags -= RegFlags::KILL;
    }
    debug_values::move_with_followers(function, copy, place, &followers);
    update_live_ins(function, to, &results, &sources);
}

/// Works lane by lane, so that a larger register around a result stays live only in its other parts.
fn update_live_ins(function: &mut Function, block: Block, results: &UnitSet, sources: &[PReg]) {
    let machine = function.machine;
    let data = &mut function[block];
    data.live_ins.retain_mut(|LiveIn { reg, lanes }| {
        if results.meets(machine, *reg) {
            let others = machine.unit_lanes(*reg).filter(|&(unit, _)| !results.contains(unit));
            *lanes = *lanes & others.fold(Lanes::NONE, |all, (_, lanes)| all | lanes);
        }
        !lanes.is_empty()
    });
    sources.iter().for_each(|&reg| data.add_live_in(reg));
    data.live_ins.sort_unstable();
}
