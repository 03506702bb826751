//! Moves an allocated instruction into a successor, with its debug values, kill flags and live-ins kept right.

use super::debug_values;
use crate::analysis::live_in_units;
use crate::machine::{Lanes, PReg, UnitSet};
use crate::mir::{Block, Function, Inst, LiveIn, Place, RegFlags};

/// `place` is at the top of a block that only the block of `inst` leads to.
pub fn move_down(function: &mut Function, inst: Inst, place: Place) {
    let (machine, to) = (function.machine, place.block);
    let results = UnitSet::of(machine, function.instr(inst).phys_defs());
    let sources: Vec<PReg> = function.instr(inst).phys_reads().filter(|&reg| !machine.is_constant(reg)).collect();
    let mut followers = Vec::new();
    for later in function.following(inst).collect::<Vec<_>>() {
        if function.instr(later).is_debug()
            && function
                .instr(later)
                .regs()
                .filter_map(|operand| operand.reg.phys())
                .any(|reg| results.meets(machine, reg))
        {
            followers.push(later);
        }
        let is_source = |reg: PReg| sources.iter().any(|&source| machine.overlap(source, reg));
        function
            .instr_mut(later)
            .regs_mut()
            .filter(|operand| operand.reg.phys().is_some_and(is_source))
            .for_each(|operand| operand.flags -= RegFlags::KILL);
    }
    let live = live_in_units(function, to);
    for operand in function
        .instr_mut(inst)
        .regs_mut()
        .filter(|operand| operand.reg.phys().is_some_and(|reg| live.meets(machine, reg)))
    {
        operand.flags -= RegFlags::KILL;
    }
    debug_values::move_with_followers(function, inst, place, &followers);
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
