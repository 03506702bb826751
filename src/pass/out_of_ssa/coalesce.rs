//! The coalescer: joins the two sides of each copy, hottest first, where they never hold different
//! values at once. All joins are decided on the unchanged code, which is then renamed in one sweep.
//! A copy that stays is replaced by the definition of its value, if that is as cheap.

use super::groups::Groups;
use super::{rename, reorder, reserved_copies};
use crate::analysis::{Flow, Occurrences, Origin};
use crate::knobs::Knob;
use crate::machine::Opcode;
use crate::mir::{Function, FunctionFlags, Inst, InstrRef, Operand, Problem, VReg};
use crate::pass::context::counters;
use crate::pass::decisions::Decision;
use crate::pass::{Context, remat};

const JOIN: Knob = Knob::flag("join-liveintervals", true, "Coalesce copies");
const REORDER: Knob =
    Knob::flag("twoaddr-reschedule", true, "Move an instruction a short way within its block if that saves a copy");
pub const KNOBS: &[&Knob] = &[&JOIN, &REORDER];

counters! { "regalloc":
    JOINED "numJoins" "Number of interval joins performed",
    REORDERED "NumReSchedDowns" "Number of copies for which instructions were reordered",
    REPEATED "NumReMats" "Number of instructions re-materialized",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    function.flags -= FunctionFlags::SSA;
    if !cx.settings.flag(&JOIN) {
        return Ok(());
    }
    let reserved = cx.backend.reserved(function);
    reserved_copies::forward(function, &reserved);
    let mut groups = Groups::new(function);
    let (mut cheap_values, mut kept) = (Vec::new(), Vec::new());
    for copy in copies_by_heat(function) {
        let (to, from) = (*function.instr(copy).reg_at(0), *function.instr(copy).reg_at(1));
        if groups.join(function, to, from) {
            cx.count(JOINED);
        } else if let Some(def) = cheap_definition(function, cx, &mut groups, copy) {
            cheap_values.push((copy, function.instr(def).to_instr()));
        } else if to.reg.is_virtual() && cx.settings.flag(&REORDER) {
            kept.push(copy);
        }
    }
    let joined = rename::apply(function, &mut groups);
    if cx.is_recording() {
        let moves = function.vregs.keys().map(|member| (member, groups.place(member).0));
        moves
            .filter(|(member, leader)| member != leader)
            .for_each(|(member, leader)| cx.record(|| Decision::Joined { member, leader }));
    }
    for copy in kept {
        let source =
            function.instr(copy).operands.get(1).and_then(Operand::virt).filter(|_| !function.is_removed(copy));
        if source.is_some_and(|source| reorder::around(function, &reserved, copy, |inst| groups.dies_at(source, inst)))
        {
            cx.count(REORDERED);
        }
    }
    let mut unused = Vec::new();
    cheap_values.retain(|&(copy, _)| !function.is_removed(copy));
    for (copy, def) in cheap_values {
        if let Some((repeat, class)) =
            remat::repeat(function, cx.backend, def.view(), *function.instr(copy).reg_at(0), function.before(copy))
        {
            function.instr(copy).operands[0]
                .virt()
                .zip(class)
                .into_iter()
                .for_each(|(reg, class)| function.set_class(reg, class));
            unused.extend(function.instr(copy).operands[1].virt());
            function.replace(copy, repeat);
            cx.count(REPEATED);
        }
    }
    tidy(function, unused, joined);
    Ok(())
}

fn copies_by_heat(function: &Function) -> Vec<Inst> {
    let (flow, mut blocks) = (Flow::new(function), function.block_list());
    // A block that only holds an edge's copies disappears with them, which also saves its jump.
    let is_edge = |block| {
        function.predecessors(block).len() == 1
            && function.insts(block).all(|inst| {
                function.instr(inst).is_debug()
                    || function.instr(inst).opcode == Opcode::COPY
                    || function.instr(inst).blocks().count() == 1 && function.instr(inst).operands.len() == 1
            })
    };
    let heat = |block| flow.frequency[block] * if is_edge(block) { 2.0 } else { 1.0 };
    blocks.sort_by_cached_key(|&block| std::cmp::Reverse(heat(block).to_bits()));
    let is_plain = |instr: InstrRef| {
        instr.operands.len() == 2 && instr.as_copy().is_some_and(|(_, from)| from.reg.is_virtual() && from.reads())
    };
    blocks.into_iter().flat_map(|block| function.insts(block)).filter(|&inst| is_plain(function.instr(inst))).collect()
}

/// The instruction that computes all that `copy` moves, if repeating it costs no more than the copy.
fn cheap_definition(function: &Function, cx: &Context, groups: &mut Groups, copy: Inst) -> Option<Inst> {
    let (machine, from) = (function.machine, *function.instr(copy).reg_at(1));
    let intervals = &mut groups.intervals;
    let value =
        intervals.value_at(function, from.reg.virt()?, machine.subreg_lanes(from.sub), intervals.numbering.of(copy))?;
    let root = intervals.root(function, value);
    let Origin::Inst(def) = root.origin else { return None };
    let class = function.class(root.reg);
    let to = *function.instr(copy).reg_at(0);
    let fits = match to.reg.virt() {
        Some(reg) => machine.subclass_with_part(function.class(reg), to.sub, Some(class)).is_some(),
        None => machine.contains(class, to.reg.phys()?),
    };
    let is_cheap = function.instr(def).opcode == Opcode::COPY || cx.backend.is_cheap(function, function.instr(def));
    (fits
        && from.sub.is_whole()
        && root.lanes == machine.class_lanes(class)
        && is_cheap
        && cx.backend.is_rematerializable(function, def))
    .then_some(def)
}

/// Deletes the definitions of registers that nothing reads any more, and widens the classes that
/// only vanished copies had narrowed.
fn tidy(function: &mut Function, mut unused: Vec<VReg>, mut joined: Vec<VReg>) {
    joined.retain(|&reg| function.machine.widest_class(function.class(reg)) != function.class(reg));
    if unused.is_empty() && joined.is_empty() {
        return;
    }
    let mut occurrences = Occurrences::new(function);
    while let Some(reg) = unused.pop() {
        let is_mere_def = |&inst: &Inst| {
            let instr = function.instr(inst);
            !instr.uses().any(|operand| operand.reg == reg)
                && instr.defs().all(|def| def.reg == reg || def.is_dead())
                && function.is_removable(inst)
        };
        if occurrences[reg].iter().all(is_mere_def) {
            for def in std::mem::take(&mut occurrences[reg]) {
                unused.extend(function.instr(def).uses().filter_map(|operand| operand.reg.virt()));
                occurrences.forget(def, function.instr(def));
                function.remove(def);
            }
        }
    }
    for reg in joined {
        let widest = function.machine.widest_class(function.class(reg));
        let allowed = occurrences[reg]
            .iter()
            .try_fold(widest, |class, &inst| function.class_allowed_by(function.instr(inst), reg, class));
        allowed.into_iter().for_each(|class| function.set_class(reg, class));
    }
}
