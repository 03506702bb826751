//! Replaces virtual registers by their assignments, with live-in lists and kill and dead flags to match.

use super::state::State;
use super::{IDENTITY_COPIES, debug};
use crate::analysis::{Origin, live_out_units};
use crate::machine::{Lanes, Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, LiveIn, Operand, Problem, RegFlags, RegOperand, VReg};
use smallvec::SmallVec;

pub fn apply(state: &mut State) -> Result<(), Problem> {
    debug::relocate_all(state);
    state.function.vregs.keys().for_each(|reg| add_live_ins(state, reg));
    for block in state.function.block_list() {
        let live_ins = &mut state.function[block].live_ins;
        live_ins.sort_unstable();
        live_ins.dedup_by(|later, first| (later.reg == first.reg).then(|| first.lanes |= later.lanes).is_some());
    }
    state.function.block_list().into_iter().try_for_each(|block| rewrite_block(state, block))
}

/// Follows the last rewrite.
pub fn finish(function: &mut Function) {
    function.forget_vregs();
    function.flags -= FunctionFlags::SSA;
    function.flags |= FunctionFlags::NO_VREGS | FunctionFlags::NO_PHIS | FunctionFlags::TRACKS_DEBUG_VALUES;
}

fn add_live_ins(state: &mut State, reg: VReg) {
    let range = &state.ranges[reg];
    let Some(assigned) = range.assigned.filter(|_| !range.is_local) else { return };
    for segment in &range.interval.whole.segments {
        let mut next = Some(state.numbering.block_at(segment.start));
        while let Some((block, start)) =
            next.map(|block| (block, state.numbering.span(block).start)).filter(|&(_, start)| start < segment.end)
        {
            let lanes = range.interval.live_lanes(start);
            if start >= segment.start && !lanes.is_empty() {
                let is_whole = lanes.covers(state.function.machine.class_lanes(state.function.class(reg)));
                state.function[block]
                    .live_ins
                    .push(LiveIn { reg: assigned, lanes: if is_whole { Lanes::ALL } else { lanes } });
            }
            next = state.function.next_block(block);
        }
    }
}

fn rewrite_block(state: &mut State, block: Block) -> Result<(), Problem> {
    let mut live = live_out_units(state.function, block);
    let mut cursor = state.function.last(block);
    while let Some(inst) = cursor {
        cursor = state.function.previous(inst);
        let rewritten = rewrite_operands(state, inst)?;
        if !rewritten.is_empty() && remove_if_idle(state, inst) {
            continue;
        }
        set_flags(state, inst, &rewritten, &mut live);
    }
    Ok(())
}

/// A register that is only ever read as `undef` has no assignment, and any will do that is not written early.
fn any_register(state: &State, inst: Inst, reg: VReg) -> Result<PReg, Problem> {
    let (function, class) = (&*state.function, state.function.class(reg));
    let early = || {
        function
            .instr(inst)
            .defs()
            .filter(|def| def.is_early_clobber())
            .filter_map(|def| def.reg.virt().map_or(def.reg.phys(), |def| state.ranges[def].assigned))
    };
    let order = state.registers.order(class).iter().chain(function.machine.members(class));
    let found = order.copied().find(|&candidate| !early().any(|def| function.machine.overlap(def, candidate)));
    found.ok_or_else(|| {
        function.problem_at(inst, format!("ran out of registers of class {}", function.machine.class_name(class)))
    })
}

/// Returns the positions of the operands that it changed or added.
fn rewrite_operands(state: &mut State, inst: Inst) -> Result<SmallVec<[usize; 4]>, Problem> {
    let (machine, mut rewritten) = (state.function.machine, SmallVec::new());
    let mut extra = SmallVec::<[RegOperand; 2]>::new();
    for index in 0..state.function.instr(inst).operands.len() {
        let Some(reg) = state.function.instr(inst).operands[index].virt().filter(|&reg| state.allocates(reg)) else {
            continue;
        };
        let operand = *state.function.instr(inst).reg_at(index);
        let whole = state.ranges[reg].assigned.map_or_else(|| any_register(state, inst, reg), Ok)?;
        let part = machine
            .sub_register(whole, operand.sub)
            .ok_or_else(|| state.function.problem_at(inst, "the register's class has no such sub-register"))?;
        let mut flags = operand.flags - RegFlags::KILL - RegFlags::DEAD;
        if operand.is_def() && !operand.sub.is_whole() {
            flags -= RegFlags::UNDEF;
            extra.extend(
                rest_of_register(state, inst, operand, reg, whole)
                    .into_iter()
                    .filter(|new| !extra.contains(new))
                    .collect::<Vec<_>>(),
            );
        }
        flags.set(
            RegFlags::RENAMABLE,
            !state.function.is(inst, if operand.is_def() { Property::FixedResults } else { Property::FixedSources }),
        );
        *state.function.instr_mut(inst).reg_at_mut(index) =
            RegOperand { flags, tie: operand.tie, ..RegOperand::read(part) };
        rewritten.push(index);
    }
    for operand in extra {
        rewritten.push(state.function.instr(inst).operands.len());
        state.function.push_operand(inst, Operand::from(operand.with(RegFlags::IMPLICIT)));
    }
    Ok(rewritten)
}

/// The implicit operands that say what a partial definition does to the rest of its register.
fn rest_of_register(state: &State, inst: Inst, def: RegOperand, reg: VReg, whole: PReg) -> Vec<RegOperand> {
    let (machine, interval) = (state.function.machine, &state.ranges[reg].interval);
    if interval.parts.is_empty() {
        return def.reads().then(|| RegOperand::read(whole)).into_iter().chain([RegOperand::write(whole)]).collect();
    }
    // Lanes that start here undefined and are read later must count as defined.
    let after = state.numbering.of(inst).dead();
    let starts_here = |range: &crate::analysis::LiveRange| {
        range
            .value_at(after)
            .map(|value| range.values[value as usize])
            .is_some_and(|value| value.origin == Origin::Undefined && value.at.dead() == after)
    };
    let lanes =
        interval.parts.iter().filter(|(_, range)| starts_here(range)).fold(Lanes::NONE, |all, (lanes, _)| all | *lanes);
    match machine.indices_covering(state.function.class(reg), lanes) {
        Some(indices) => {
            indices.into_iter().filter_map(|index| machine.sub_register(whole, index)).map(RegOperand::write).collect()
        }
        None => vec![RegOperand::write(whole)],
    }
}

fn remove_if_idle(state: &mut State, inst: Inst) -> bool {
    let Some((_, from)) = state.function.instr(inst).as_copy().filter(|(to, from)| to.reg == from.reg) else {
        return false;
    };
    state.cx.count(IDENTITY_COPIES);
    // With more operands, or an undefined source, it still tells later passes what becomes live.
    let still_informs = from.is_undef() || state.function.instr(inst).operands.len() > 2;
    if still_informs {
        state.function.edit(inst, |instr| instr.opcode = Opcode::KILL)
    } else {
        state.function.remove(inst)
    }
    !still_informs
}

/// `live` holds the units live after `inst`, and is stepped to those before it.
fn set_flags(state: &mut State, inst: Inst, rewritten: &[usize], live: &mut UnitSet) {
    let (machine, function) = (state.function.machine, &mut *state.function);
    if function.instr(inst).is_debug() {
        return;
    }
    for (index, operand) in function.instr_mut(inst).operands.iter_mut().enumerate() {
        if let Some(def) = operand.reg_mut().filter(|operand| operand.is_def() && rewritten.contains(&index)) {
            def.flags.set(RegFlags::DEAD, def.reg.phys().is_some_and(|reg| !live.meets(machine, reg)));
        }
    }
    function.instr(inst).phys_defs().for_each(|reg| live.subtract(machine, reg));
    function.instr(inst).masks().for_each(|mask| live.intersect_with(&function.preserved_units(mask)));
    for (index, operand) in function.instr_mut(inst).operands.iter_mut().enumerate() {
        let Some((reg, operand)) = operand.phys().zip(operand.reg_mut()).filter(|(_, operand)| operand.is_use()) else {
            continue;
        };
        if live.meets(machine, reg) {
            operand.flags -= RegFlags::KILL;
        } else if operand.reads() && rewritten.contains(&index) {
            operand.flags |= RegFlags::KILL;
        }
        if operand.reads() {
            live.add(machine, reg);
        }
    }
}
