//! Moves an allocated instruction into a successor, with its debug values, kill flags and live-ins kept right.

use crate::analysis::live_in_units;
use crate::machine::{Lanes, PReg, UnitSet};
use crate::mir::{Block, Function, Inst, LiveIn, Place, RegFlags, debug_values};
use smallvec::SmallVec;

/// `place` is at the top of a block that only the block of `inst` leads to.
pub fn move_down(function: &mut Function, inst: Inst, place: Place) {
    let machine = function.machine;
    let results = UnitSet::of(machine, function.instr(inst).phys_defs());
    let sources: SmallVec<[PReg; 4]> =
        function.instr(inst).phys_reads().filter(|&reg| !machine.is_constant(reg)).collect();
    let mut followers = Vec::new();
    let mut cursor = function.next(inst);
    while let Some(later) = cursor {
        cursor = function.next(later);
        let instr = function.instr(later);
        if instr.is_debug() && instr.regs().filter_map(|each| each.reg.phys()).any(|reg| results.meets(machine, reg)) {
            followers.push(later);
        }
        clear_kills(function, later, |reg| sources.iter().any(|&source| machine.overlap(source, reg)));
    }
    let live = live_in_units(function, place.block);
    clear_kills(function, inst, |reg| live.meets(machine, reg));
    debug_values::move_with_followers(function, inst, place, &followers);
    update_live_ins(function, place.block, &results, &sources);
}

fn clear_kills(function: &mut Function, inst: Inst, lives_on: impl Fn(PReg) -> bool) {
    for operand in function.instr_mut(inst).regs_mut() {
        if operand.reg.phys().is_some_and(&lives_on) {
            operand.flags -= RegFlags::KILL;
        }
    }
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
    for &reg in sources {
        data.add_live_in(reg);
    }
    data.live_ins.sort_unstable();
}
