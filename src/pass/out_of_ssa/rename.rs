//! Carries out the coalescer's joins: renames members to their leaders, repairs `undef` flags, and
//! deletes the copies whose two sides have become one.

use super::groups::Groups;
use crate::analysis::Point;
use crate::machine::Opcode;
use crate::mir::{Function, Inst, Instr, Operand, RegFlags, RegOperand, VReg, debug_values};

/// Returns the leaders.
pub fn apply(function: &mut Function, groups: &mut Groups) -> Vec<VReg> {
    let inst_count = function.inst_count();
    // Liveness is asked of the old names, so debug instructions are judged before anything changes.
    let mut stale = groups.intervals.numbering.debug_points(function);
    stale.retain(|&(debug, point)| names_dead_value(function, groups, debug, point));
    for (debug, _) in stale {
        debug_values::abandon(function, debug);
    }
    for inst in (0..inst_count as u32).map(Inst::from_u32) {
        if function.is_removed(inst) {
            continue;
        }
        if would_undefine_member(function, groups, inst) {
            function.remove(inst);
        } else {
            rename_operands(function, groups, inst);
            simplify_copy(function, inst);
        }
    }
    let mut leaders = Vec::new();
    for reg in function.vregs.keys() {
        if let Some(group) = groups.joined(reg) {
            function.set_class(reg, group.class);
            groups.intervals.known.take(reg);
            leaders.push(reg);
        }
    }
    for (_, receiver) in &mut function.live_ins {
        *receiver = receiver.map(|reg| groups.place(reg).0);
    }
    leaders
}

/// After a join, the register may hold another member's value where this one is dead.
fn names_dead_value(function: &Function, groups: &mut Groups, debug: Inst, point: Point) -> bool {
    function.instr(debug).regs().filter_map(|operand| operand.reg.virt()).any(|reg| {
        let is_joined = groups.joined(groups.place(reg).0).is_some();
        is_joined && !groups.intervals.of(function, reg).whole.is_live_at(point)
    })
}

/// An `IMPLICIT_DEF` conflicts with nothing, so another member's value may be live across it.
fn would_undefine_member(function: &Function, groups: &Groups, inst: Inst) -> bool {
    let instr = function.instr(inst);
    if instr.opcode != Opcode::IMPLICIT_DEF {
        return false;
    }
    let Some((leader, sub)) = groups.resolve(*instr.reg_at(0)) else { return false };
    let Some(group) = groups.joined(leader) else { return false };
    group.live_lanes(groups.intervals.numbering.of(inst).dead()).meets(function.machine.subreg_lanes(sub))
}

fn rename_operands(function: &mut Function, groups: &Groups, inst: Inst) {
    let is_debug = function.instr(inst).is_debug();
    for operand in function.operands_mut(inst).iter_mut().filter_map(Operand::reg_mut) {
        if operand.reg.is_virtual() {
            rename_operand(groups, (!is_debug).then_some(inst), operand);
        }
    }
}

/// `inst` is absent for a debug instruction, which has no program point.
fn rename_operand(groups: &Groups, inst: Option<Inst>, operand: &mut RegOperand) {
    operand.flags -= RegFlags::KILL;
    let Some((leader, sub)) = groups.resolve(*operand) else { return };
    let Some(group) = groups.joined(leader) else { return };
    operand.reg = leader.into();
    operand.sub = sub;
    operand.flags -= RegFlags::DEAD;
    let Some(point) = inst.map(|inst| groups.intervals.numbering.of(inst)) else { return };
    let named = groups.machine.subreg_lanes(sub);
    if operand.is_def() {
        operand.flags.set(RegFlags::UNDEF, !sub.is_whole() && (group.live_lanes(point) & !named).is_empty());
        return;
    }
    let is_defined = sub.is_whole() && group.is_fully_defined() || group.live_lanes(point).meets(named);
    if !is_defined {
        operand.flags |= RegFlags::UNDEF;
    }
}

fn simplify_copy(function: &mut Function, inst: Inst) {
    let Some((to, from)) = function.instr(inst).as_copy() else { return };
    if function.instr(inst).operands.len() != 2 {
        return;
    }
    if !from.reads() {
        function
            .overwrite(inst, &Instr::bare(Opcode::IMPLICIT_DEF, [to.into()]).located_as(function.instr(inst).notes));
    } else if to.reg.is_virtual() && (to.reg, to.sub) == (from.reg, from.sub) {
        function.remove(inst);
    }
}
