//! Sinks copies of allocated code into the one successor in which their result is live, so that an
//! early exit need not touch a callee-saved register and can do without a frame.

use super::moving::move_down;
use crate::context::{Context, counters};
use crate::machine::{Machine, Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, InstrRef, Place, Problem, RegFlags};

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

/// Whether `block` is entered only from its one predecessor, and has a register live into it.
fn is_private_successor(function: &Function, block: Block) -> bool {
    function.predecessors(block).len() == 1
        && !function[block].live_ins.is_empty()
        && !function[block].is_entered_abnormally()
        && block != function.entry()
}

/// The register units that the instructions below a point of a block touch.
struct Accesses {
    written: UnitSet,
    read: UnitSet,
}

impl Accesses {
    fn add(&mut self, machine: Machine, instr: InstrRef) {
        for reg in instr.phys_defs().filter(|&reg| !machine.is_constant(reg)) {
            self.written.add(machine, reg);
        }
        for reg in instr.uses().filter_map(|operand| operand.reg.phys()) {
            self.read.add(machine, reg);
        }
    }

    /// Whether `instr` has to stay above these instructions.
    fn depend_on(&self, machine: Machine, instr: InstrRef) -> bool {
        instr.regs().any(|operand| {
            let Some(reg) = operand.reg.phys() else { return false };
            self.written.meets(machine, reg) || operand.is_def() && self.read.meets(machine, reg)
        })
    }
}

/// Goes up from the end of `block` as far as its last call.
fn sink_copies(function: &mut Function, cx: &mut Context, block: Block) {
    let machine = function.machine;
    let mut below = Accesses { written: UnitSet::new(machine), read: UnitSet::new(machine) };
    let mut cursor = function.last(block);
    while let Some(inst) = cursor {
        cursor = function.previous(inst);
        let instr = function.instr(inst);
        if instr.is_debug() {
            continue;
        }
        if function.is(inst, Property::Call) || instr.masks().next().is_some() {
            return;
        }
        if instr.opcode == Opcode::COPY
            && instr.reg_at(0).flags.contains(RegFlags::RENAMABLE)
            && !below.depend_on(machine, instr)
            && let Some(to) = only_user(function, block, inst)
            && let Some(place) = arrival(function, cx, inst, to)
        {
            move_down(function, inst, place);
            cx.count(SUNK);
        } else {
            below.add(machine, instr);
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
        let (Some(only), None) = (users.next(), users.next()) else { return None };
        Some(only)
    };
    let mut users = function.instr(copy).phys_defs().map(user_of);
    let first = users.next()??;
    (users.all(|user| user == Some(first)) && is_private_successor(function, first)).then_some(first)
}

/// Where `copy` may stand in `to`.
fn arrival(function: &Function, cx: &Context, copy: Inst, to: Block) -> Option<Place> {
    let Some(waves) = cx.backend.waves() else { return Some(function.after_labels(to)) };
    if waves.prologue_interferes(function, copy, to, |_| false) {
        return None;
    }
    Some(waves.after_prologue(function, to))
}
