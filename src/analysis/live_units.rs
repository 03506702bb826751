//! Liveness of physical registers, unit by unit, from the live-in lists of blocks.

use crate::machine::{Lanes, PReg, UnitSet};
use crate::mir::{Block, Function, InstrRef, LiveIn, Operand, Place};

fn add_live_ins(function: &Function, block: Block, live: &mut UnitSet) {
    for entry in function[block].live_ins.iter() {
        live.add_lanes(function.machine, entry.reg, entry.lanes);
    }
}

pub fn live_in_units(function: &Function, block: Block) -> UnitSet {
    let mut live = UnitSet::new(function.machine);
    add_live_ins(function, block, &mut live);
    live
}

/// What the successors need. Callee-saved registers are not counted at a return.
pub fn live_out_units(function: &Function, block: Block) -> UnitSet {
    let mut live = UnitSet::new(function.machine);
    for next in function.successors(block) {
        add_live_ins(function, next, &mut live);
    }
    live
}

/// Takes what `instr` defines or clobbers out of `live`.
#[inline]
pub fn step_over_writes(function: &Function, instr: InstrRef, live: &mut UnitSet) {
    for operand in instr.operands {
        match *operand {
            Operand::Mask(mask) => live.intersect_with(&function.preserved_units(mask)),
            Operand::Reg(def)
                if def.is_def()
                    && let Some(reg) = def.reg.phys() =>
            {
                live.subtract(function.machine, reg)
            }
            _ => {}
        }
    }
}

/// Turns the units live after `instr` into those live before it.
pub fn step_back(function: &Function, instr: InstrRef, live: &mut UnitSet) {
    if instr.is_debug() {
        return;
    }
    step_over_writes(function, instr, live);
    for reg in instr.phys_reads() {
        live.add(function.machine, reg);
    }
}

/// Whether the value that `reg` holds at `place` may still be read. Looks forwards, so it is quick
/// for registers that are often overwritten, such as flags.
pub fn is_live_at(function: &Function, place: Place, reg: PReg) -> bool {
    let machine = function.machine;
    let covers = |def: PReg| machine.units(reg).iter().all(|unit| machine.units(def).contains(unit));
    for instr in std::iter::successors(place.before, |&inst| function.next(inst)).map(|inst| function.instr(inst)) {
        if !instr.is_debug() && instr.phys_reads().any(|read| machine.overlap(read, reg)) {
            return true;
        } else if instr.phys_defs().any(covers)
            || instr.masks().any(|mask| !function.preserved_units(mask).meets(machine, reg))
        {
            return false;
        }
    }
    live_out_units(function, place.block).meets(machine, reg)
}

/// The live-in list of `block` that its instructions and its successors' lists imply.
pub fn live_in_list(function: &Function, block: Block, reserved: &UnitSet) -> Vec<LiveIn> {
    let machine = function.machine;
    let mut live = live_out_units(function, block);
    let mut named: Vec<PReg> =
        function.successors(block).flat_map(|next| &function[next].live_ins).map(|entry| entry.reg).collect();
    for instr in function.insts_reversed(block).map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug()) {
        step_back(function, instr, &mut live);
        named.extend(instr.phys_reads());
    }
    named.sort_unstable();
    named.dedup();
    let entry = |reg: PReg| {
        let lanes = machine
            .unit_lanes(reg)
            .filter(|&(unit, _)| live.contains(unit))
            .fold(Lanes::NONE, |all, (_, lanes)| all | lanes);
        (!lanes.is_empty() && !reserved.meets(machine, reg))
            .then(|| if live.covers(machine, reg) { LiveIn::whole(reg) } else { LiveIn { reg, lanes } })
    };
    named.into_iter().filter_map(entry).collect()
}
