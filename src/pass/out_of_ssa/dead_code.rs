//! Removes what should take no register: unreachable blocks and, in SSA form, undefined values and instructions whose
//! results nothing reads. As the first step towards allocation, it refuses what the allocator does not support.

use super::analyses::Analyses;
use crate::analysis::{DefUse, Order, PhiInputs};
use crate::context::Context;
use crate::machine::Opcode;
use crate::mir::{Block, Function, FunctionFlags, Inst, InstrRef, Problem, RegFlags, VReg};
use crate::target::Stage;
use rustc_hash::FxHashSet;

pub fn run(function: &mut Function, cx: &mut Context, analyses: &mut Analyses) -> Result<(), Problem> {
    cx.backend.check_supported(function, Stage::Allocation)?;
    *analyses = Analyses::default();
    for block in removable_blocks(function, &cx.flow(function).order) {
        remove_block(function, block);
    }
    if function.flags.contains(FunctionFlags::SSA) {
        let def_use = analyses.def_use(function);
        propagate_undefined(function, def_use);
        remove_dead_instructions(function, def_use);
    }
    Ok(())
}

/// The unreachable blocks, in layout order. One that something else names has to stay, with all that it leads to.
fn removable_blocks(function: &Function, order: &Order) -> Vec<Block> {
    let mut removable: FxHashSet<Block> = function.blocks().filter(|&block| !order.is_reachable(block)).collect();
    if removable.is_empty() {
        return Vec::new();
    }
    let named_in = |block| {
        let code = function.insts(block).map(|inst| function.instr(inst));
        code.filter(|instr| !instr.is_phi()).flat_map(|instr| instr.blocks())
    };
    let mut kept = function.jump_tables.concat();
    kept.extend(function.blocks().filter(|&block| !function[block].flags.is_empty()));
    kept.extend(order.preorder.iter().copied().flat_map(named_in));
    while let Some(block) = kept.pop() {
        if removable.remove(&block) {
            kept.extend(function.successors(block).chain(named_in(block)));
        }
    }
    function.blocks().filter(|block| removable.contains(block)).collect()
}

/// Removes `block`, and the inputs that PHIs take from it.
fn remove_block(function: &mut Function, block: Block) {
    let phis: Vec<Inst> = function.successors(block).flat_map(|next| function.phis(next)).collect();
    for phi in phis {
        let inputs: Vec<usize> =
            function.instr(phi).phi_inputs().filter(|&(_, pred)| pred == block).map(|(index, _)| index).collect();
        function.edit(phi, |phi| {
            for index in inputs.into_iter().rev() {
                phi.operands.drain(index..index + 2);
            }
        });
    }
    function.remove_block(block);
}

/// Turns each `IMPLICIT_DEF` into `undef` flags on its users, so that it takes no register.
fn propagate_undefined(function: &mut Function, def_use: &mut DefUse) {
    let is_implicit_def = |inst: Inst| function.instr(inst).opcode == Opcode::IMPLICIT_DEF;
    if !function.may_have(Opcode::IMPLICIT_DEF) {
        return;
    }
    let mut pending: Vec<Inst> = function.all_insts().filter(|&inst| is_implicit_def(inst)).collect();
    let inputs = PhiInputs::new(function);
    while let Some(def) = pending.pop() {
        if function.is_removed(def) {
            continue;
        }
        let Some(reg) = function.instr(def).operands[0].virt() else { continue };
        function.remove(def);
        def_use[reg].retain(|each| *each != def);
        for &user in &def_use[reg] {
            for index in inputs.uses(function, user, reg) {
                function.instr_mut(user).reg_at_mut(index).flags |= RegFlags::UNDEF;
            }
            if moves_only_undefined(function.instr(user)) {
                pending.push(user);
            }
        }
    }
}

fn moves_only_undefined(instr: InstrRef) -> bool {
    matches!(instr.opcode, Opcode::COPY | Opcode::PHI | Opcode::INSERT_SUBREG | Opcode::REG_SEQUENCE)
        && !instr.uses().any(|operand| operand.reads())
}

fn remove_dead_instructions(function: &mut Function, def_use: &mut DefUse) {
    let mut pending = function.all_inst_list();
    while let Some(inst) = pending.pop() {
        if !is_dead(function, def_use, inst) {
            continue;
        }
        let instr = function.instr(inst);
        for source in instr.uses().filter_map(|operand| operand.reg.virt()) {
            pending.extend(def_use[source].iter().copied().find(|&def| function.instr(def).writes(source)));
        }
        def_use.forget(inst, instr);
        function.remove(inst);
    }
}

fn is_dead(function: &Function, def_use: &DefUse, inst: Inst) -> bool {
    let instr = function.instr(inst);
    let is_unread = |reg: VReg| def_use[reg].iter().all(|&other| other == inst || function.is_removed(other));
    instr.defs().all(|def| def.reg.virt().map_or(def.is_dead(), is_unread))
        && instr.defs().any(|def| def.reg.is_virtual())
        && !function.is_removed(inst)
        && function.is_removable(inst)
}
