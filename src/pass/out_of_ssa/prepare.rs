//! Tidies an SSA function before it leaves SSA form: unreachable blocks, undefined values, dead code,
//! and the constants and loads that are better placed elsewhere.

use super::{compares, constants, pairs};
use crate::analysis::{Flow, Occurrences, Order, PhiInputs};
use crate::knobs::Knob;
use crate::machine::Opcode;
use crate::mir::{Function, FunctionFlags, Inst, InstrRef, Problem, RegFlags, VReg};
use crate::pass::Context;
use crate::pass::context::counters;
use crate::target::Stage;

pub const SPREAD_CONSTANTS: Knob =
    Knob::flag("spread-constants", true, "Repeat a constant in the colder places that use it, before allocation");
pub const PAIR_LOADS: Knob =
    Knob::flag("gather-load-pairs", true, "Bring together loads that the target can pair, before allocation");
pub const SIMPLIFY_COMPARES: Knob = Knob::flag(
    "simplify-compares",
    true,
    "Drop a comparison's unread result, and a test of a result that has set the flags, before allocation",
);

counters! { "phi-node-elimination":
    SPREAD "NumConstantsSpread" "Number of constants moved to colder blocks",
    COMPARES "NumCmps" "Number of comparisons simplified or dropped",
    PAIRED "NumLoadsGathered" "Number of loads moved next to their partner",
}

pub fn prepare(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    cx.backend.check_supported(function, Stage::Allocation)?;
    remove_unreachable_blocks(function);
    if function.flags.contains(FunctionFlags::SSA) {
        let mut occurrences = Occurrences::new(function);
        propagate_undefined(function, &mut occurrences);
        remove_dead_code(function, &mut occurrences);
        if cx.settings.flag(&SIMPLIFY_COMPARES) {
            (0..compares::simplify(function, cx.backend, &mut occurrences)).for_each(|_| cx.count(COMPARES));
        }
        if cx.settings.flag(&SPREAD_CONSTANTS) && function.block_count() > 1 {
            let flow = Flow::new(function);
            (0..constants::spread(function, &flow, &mut occurrences)).for_each(|_| cx.count(SPREAD));
        }
        if cx.settings.flag(&PAIR_LOADS) {
            (0..pairs::gather(function, cx.backend)).for_each(|_| cx.count(PAIRED));
        }
    }
    cx.backend.expand_early_pseudos(function);
    Ok(())
}

fn remove_unreachable_blocks(function: &mut Function) {
    let order = Order::new(function);
    // A block that something else names has to stay, and with it all that it leads to.
    let mut kept: Vec<_> = function
        .blocks()
        .filter(|&block| !function[block].flags.is_empty())
        .chain(function.jump_tables.concat())
        .collect();
    let mut doomed: rustc_hash::FxHashSet<_> = function.blocks().filter(|&block| !order.is_reachable(block)).collect();
    let named_in = |block| {
        function
            .insts(block)
            .filter(|&inst| !function.instr(inst).is_phi())
            .flat_map(|inst| function.instr(inst).blocks())
    };
    if !doomed.is_empty() {
        kept.extend(order.preorder.iter().copied().flat_map(named_in));
    }
    while let Some(block) = kept.pop() {
        if doomed.remove(&block) {
            kept.extend(function.successors(block).chain(named_in(block)));
        }
    }
    for block in function.block_list().into_iter().filter(|block| doomed.contains(block)) {
        for phi in function.successors(block).flat_map(|next| function.phis(next)).collect::<Vec<_>>() {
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
}

/// Turns each `IMPLICIT_DEF` into `undef` flags on its users, so that it takes no register.
fn propagate_undefined(function: &mut Function, occurrences: &mut Occurrences) {
    let mut pending: Vec<Inst> =
        function.all_insts().filter(|&inst| function.instr(inst).opcode == Opcode::IMPLICIT_DEF).collect();
    if pending.is_empty() {
        return;
    }
    let inputs = PhiInputs::new(function);
    while let Some(def) = pending.pop() {
        let Some(reg) = function.instr(def).operands[0].virt().filter(|_| !function.is_removed(def)) else { continue };
        function.remove(def);
        occurrences[reg].retain(|each| *each != def);
        for &user in &occurrences[reg] {
            for index in inputs.uses(function, user, reg) {
                function.instr_mut(user).reg_at_mut(index).flags |= RegFlags::UNDEF;
            }
            let instr = function.instr(user);
            let only_moves =
                matches!(instr.opcode, Opcode::COPY | Opcode::PHI | Opcode::INSERT_SUBREG | Opcode::REG_SEQUENCE);
            if only_moves
                && !instr.uses().any(|operand| operand.reads())
                && !function.is_removed(user)
                && function.instr(user).operands[0].virt().is_some()
            {
                pending.push(user);
            }
        }
    }
}

fn remove_dead_code(function: &mut Function, occurrences: &mut Occurrences) {
    let mut pending = function.all_inst_list();
    while let Some(inst) = pending.pop() {
        let instr: InstrRef = function.instr(inst);
        let is_unread = |reg: VReg| occurrences[reg].iter().all(|&other| other == inst || function.is_removed(other));
        let is_dead = instr.defs().all(|def| def.reg.virt().map_or(def.is_dead(), is_unread))
            && instr.defs().any(|def| def.reg.is_virtual());
        if is_dead && !function.is_removed(inst) && function.is_removable(inst) {
            let sources = instr.uses().filter_map(|operand| operand.reg.virt());
            pending.extend(
                sources.filter_map(|reg| occurrences[reg].iter().copied().find(|&def| function.instr(def).writes(reg))),
            );
            occurrences.forget(inst, instr);
            function.remove(inst);
        }
    }
}
