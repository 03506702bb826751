//! Makes liveness true again after a step has removed code: a read that has lost its value becomes `undef`, and
//! live-in lists keep only what is both provided and needed.

use crate::analysis::{DominatorTree, live_out_units, step_back};
use crate::check::verify::always_live;
use crate::machine::{Opcode, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, Instr, RegFlags, RegOperand, VReg};
use crate::target::Target;
use cranelift_entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;

pub fn repair(function: &mut Function, target: &dyn Target) {
    undefine_virtual_reads(function);
    if !function.flags.contains(FunctionFlags::SSA) {
        define_on_entry(function);
    }
    if function.flags.contains(FunctionFlags::TRACKS_LIVENESS) {
        let given = always_live(function, target);
        while drop_unprovided(function, &given) {}
        while drop_unneeded(function) {}
        let entry = function[function.entry()].live_ins.clone();
        function.live_ins.retain(|&(reg, _)| entry.iter().any(|live| live.reg == reg));
    }
}

fn undefine(operand: &mut RegOperand) {
    operand.flags = (operand.flags | RegFlags::UNDEF) - RegFlags::KILL;
}

/// A register without a definition cannot be read, nor in SSA form one whose definition does not dominate the read.
fn undefine_virtual_reads(function: &mut Function) {
    let mut homes = SecondaryMap::<VReg, Option<Block>>::new();
    for inst in function.all_insts() {
        for reg in function.instr(inst).defs().filter_map(|def| def.reg.virt()) {
            homes[reg] = Some(function.block_of(inst));
        }
    }
    let dominators = function.flags.contains(FunctionFlags::SSA).then(|| DominatorTree::new(function));
    for inst in function.all_inst_list() {
        let instr = function.instr(inst);
        let is_lost = |&(index, operand): &(usize, &RegOperand)| {
            let Some(reg) = operand.reg.virt() else { return false };
            if !operand.is_use() {
                return false;
            }
            let incoming = instr.phi_inputs().find(|&(at, _)| at == index && instr.is_phi());
            let block = incoming.map_or(function.block_of(inst), |(_, from)| from);
            homes[reg].is_none_or(|home| dominators.as_ref().is_some_and(|tree| !tree.dominates(home, block)))
        };
        for index in instr.indexed_regs().filter(is_lost).map(|(index, _)| index).collect::<Vec<_>>() {
            undefine(function.instr_mut(inst).reg_at_mut(index));
        }
    }
    for (_, receiver) in &mut function.live_ins {
        *receiver = receiver.filter(|&reg| homes[reg].is_some());
    }
}

/// Outside SSA form, a register may be left with a definition on only some paths.
fn define_on_entry(function: &mut Function) {
    let mut live_in =
        SecondaryMap::<Block, FixedBitSet>::with_default(FixedBitSet::with_capacity(function.vregs.len()));
    let mut pending = function.block_list();
    while let Some(block) = pending.pop() {
        let mut live = FixedBitSet::with_capacity(function.vregs.len());
        for next in function.successors(block) {
            live.union_with(&live_in[next]);
        }
        for instr in function.insts_reversed(block).map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug()) {
            for reg in instr.defs().filter_map(|def| def.reg.virt()) {
                live.remove(reg.index());
            }
            let reads = instr.regs().filter(|operand| operand.reads() && !instr.is_phi());
            live.extend(reads.filter_map(|operand| operand.reg.virt()).map(VReg::index));
        }
        if live != live_in[block] {
            live_in[block] = live;
            pending.extend(function.predecessors(block));
        }
    }
    let start = function.start_of(function.entry());
    for reg in live_in[function.entry()].ones() {
        function.insert(start, Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(VReg::new(reg)).into()]));
    }
}

/// Follows each block forwards. Returns whether a live-in list has changed.
fn drop_unprovided(function: &mut Function, given: &UnitSet) -> bool {
    let machine = function.machine;
    let mut has_changed = false;
    for block in function.block_list() {
        let mut defined = UnitSet::of(machine, function[block].live_ins.iter().map(|live| live.reg));
        for inst in function.inst_list(block) {
            defined.union_with(given);
            step_forward(function, inst, &mut defined);
        }
        defined.union_with(given);
        for next in
            function.successors(block).filter(|&next| !function[next].is_entered_abnormally()).collect::<Vec<_>>()
        {
            let count = function[next].live_ins.len();
            function[next].live_ins.retain(|live| defined.meets(machine, live.reg));
            has_changed |= function[next].live_ins.len() < count;
        }
    }
    has_changed
}

fn step_forward(function: &mut Function, inst: Inst, defined: &mut UnitSet) {
    let machine = function.machine;
    if function.instr(inst).is_debug() {
        return;
    }
    for operand in function.instr_mut(inst).regs_mut().filter(|operand| operand.is_use() && operand.reads()) {
        if operand.reg.phys().is_some_and(|reg| !defined.meets(machine, reg)) {
            undefine(operand);
        }
    }
    let instr = function.instr(inst);
    let ending = instr.regs().filter(|operand| operand.flags.intersects(RegFlags::KILL | RegFlags::DEAD));
    for reg in ending.filter_map(|operand| operand.reg.phys()) {
        defined.subtract(machine, reg);
    }
    for mask in instr.masks() {
        defined.intersect_with(&function.preserved_units(mask));
    }
    for reg in instr.defs().filter(|def| !def.is_dead()).filter_map(|def| def.reg.phys()) {
        defined.add(machine, reg);
    }
}

/// Follows each block backwards. Returns whether a live-in list has changed.
fn drop_unneeded(function: &mut Function) -> bool {
    let machine = function.machine;
    // A return reads the restored registers without naming them.
    let saved = UnitSet::of(machine, function.frame.callee_saves().map(|(_, save)| save.reg));
    let mut has_changed = false;
    for block in function.block_list().into_iter().rev() {
        let mut live = live_out_units(function, block);
        for inst in function.insts_reversed(block) {
            step_back(function, function.instr(inst), &mut live);
        }
        live.union_with(&saved);
        let count = function[block].live_ins.len();
        function[block].live_ins.retain(|entry| live.meets(machine, entry.reg));
        has_changed |= function[block].live_ins.len() < count;
    }
    has_changed
}
