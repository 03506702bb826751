//! Sinks copies of allocated code into the one successor in which their result is live, so that an
//! early exit need not touch a callee-saved register and can do without a frame.

use super::Context;
use super::context::counters;
use super::moving::move_down;
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, Place, Problem, RegFlags};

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
        let instr = function.instr(inst);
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
            move_down(function, inst, place);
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
    let mut users = function.instr(copy).phys_defs().map(user_of);
    let first = users.next()??;
    (users.all(|user| user == Some(first)) && is_private_successor(function, first)).then_some(first)
}

/// Where `copy` may stand in `to`.
fn arrival(function: &Function, cx: &Context, copy: Inst, to: Block) -> Option<Place> {
    let Some(waves) = cx.backend.waves() else { return Some(function.after_labels(to)) };
    (!waves.prologue_interferes(function, copy, to, |_| false)).then(|| waves.after_prologue(function, to))
}
