//! The coalescer: joins the two sides of each copy, hottest first, where they never hold different
//! values at once. All joins are decided on the unchanged code, which is then renamed in one sweep.
//! A copy that stays is replaced by a rematerialisation of its value, if that is as cheap.

use super::analyses::Analyses;
use super::groups::Groups;
use super::values::{root, value_at};
use super::{rename, reorder, reserved_copies};
use crate::analysis::{DefUse, Frequencies, LiveIntervals, Origin};
use crate::context::decisions::Decision;
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::{Opcode, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, Instr, InstrRef, Operand, Problem, VReg};
use crate::regalloc::remat;

const JOIN: Knob = Knob::flag("join-liveintervals", true, "Coalesce copies");
const REORDER: Knob =
    Knob::flag("twoaddr-reschedule", true, "Move an instruction a short way within its block if that saves a copy");
pub const KNOBS: &[&Knob] = &[&JOIN, &REORDER];

/// A block that only holds an edge's copies disappears with them, which also saves its jump. So its copies count
/// this many times their frequency. Our own choice.
const EDGE_BLOCK_WEIGHT: f64 = 2.0;

/// A register of more instructions than this is not searched for a cheap definition at each of its copies.
const MOST_SCREENED: usize = 16;

counters! { "regalloc":
    JOINED "numJoins" "Number of interval joins performed",
    REORDERED "NumReSchedDowns" "Number of copies for which instructions were reordered",
    REMATERIALIZED "NumReMats" "Number of instructions re-materialized",
}

/// The copies that could not be joined.
#[derive(Default)]
struct Leftovers {
    /// Each with the cheap instruction that computes its value.
    rematerializable: Vec<(Inst, Instr)>,
    /// Those that a change of order might yet save.
    reorderable: Vec<Inst>,
}

pub fn run(function: &mut Function, cx: &mut Context, analyses: &mut Analyses) -> Result<(), Problem> {
    let known = analyses.take_intervals();
    function.flags -= FunctionFlags::SSA;
    if !cx.settings.flag(&JOIN) {
        return Ok(());
    }
    let reserved = cx.backend.reserved(function);
    let mut intervals = known.unwrap_or_else(|| LiveIntervals::new(function));
    reserved_copies::forward(function, &cx.flow(function).order, &reserved, &mut intervals.def_use);
    let mut groups = Groups::new(function, intervals);
    let leftovers = join_copies(function, cx, &mut groups);
    let leaders = rename::apply(function, &mut groups);
    record_joins(function, cx, &groups);
    for copy in leftovers.reorderable {
        if reorder_around(function, &reserved, &groups, copy) {
            cx.count(REORDERED);
        }
    }
    let sources = rematerialize(function, cx, leftovers.rematerializable);
    let mut def_use = DefUse::new(function);
    remove_unread(function, &mut def_use, sources);
    if cx.backend.trusts_operand_classes() {
        widen_classes(function, &def_use, leaders);
    }
    analyses.keep_intervals(function, groups.intervals, def_use);
    Ok(())
}

fn join_copies(function: &Function, cx: &mut Context, groups: &mut Groups) -> Leftovers {
    let may_reorder = cx.settings.flag(&REORDER);
    let mut leftovers = Leftovers::default();
    for copy in copies_by_frequency(function, &cx.flow(function).frequency) {
        let to = *function.instr(copy).reg_at(0);
        let from = *function.instr(copy).reg_at(1);
        if groups.join(function, to, from) {
            cx.count(JOINED);
        } else if let Some(def) = cheap_definition(function, cx, groups, copy) {
            leftovers.rematerializable.push((copy, function.instr(def).to_instr()));
        } else if to.reg.is_virtual() && may_reorder {
            leftovers.reorderable.push(copy);
        }
    }
    leftovers
}

fn record_joins(function: &Function, cx: &mut Context, groups: &Groups) {
    if !cx.is_recording() {
        return;
    }
    for member in function.vregs.keys() {
        let (leader, _) = groups.place(member);
        if member != leader {
            cx.record(|| Decision::Joined { member, leader });
        }
    }
}

fn reorder_around(function: &mut Function, reserved: &UnitSet, groups: &Groups, copy: Inst) -> bool {
    if function.is_removed(copy) {
        return false;
    }
    let Some(source) = function.instr(copy).operands.get(1).and_then(Operand::virt) else { return false };
    reorder::around(function, reserved, copy, |inst| groups.dies_at(source, inst))
}

/// Replaces each copy by the instruction that goes with it. Returns the registers that those copies read.
fn rematerialize(function: &mut Function, cx: &mut Context, copies: Vec<(Inst, Instr)>) -> Vec<VReg> {
    let mut sources = Vec::new();
    for (copy, def) in copies {
        // Renaming leaves an `IMPLICIT_DEF` for a copy whose source has turned out undefined.
        if function.is_removed(copy) || function.instr(copy).as_copy().is_none() {
            continue;
        }
        let result = *function.instr(copy).reg_at(0);
        let Some((instr, class)) =
            remat::rematerialise(function, cx.backend, def.view(), result, function.before(copy))
        else {
            continue;
        };
        if let (Some(reg), Some(class)) = (result.reg.virt(), class) {
            function.set_class(reg, class);
        }
        sources.extend(function.instr(copy).operands[1].virt());
        function.replace(copy, instr);
        cx.count(REMATERIALIZED);
    }
    sources
}

/// Whether `block` holds only the copies of one edge, and a jump.
fn is_edge_block(function: &Function, block: Block) -> bool {
    let is_jump = |instr: InstrRef| instr.operands.len() == 1 && instr.blocks().count() == 1;
    let mut code = function.insts(block).map(|inst| function.instr(inst));
    function.predecessors(block).len() == 1
        && code.all(|instr| instr.is_debug() || instr.opcode == Opcode::COPY || is_jump(instr))
}

/// The copies of virtual registers, the most frequent first.
fn copies_by_frequency(function: &Function, frequency: &Frequencies) -> Vec<Inst> {
    let is_plain = |instr: InstrRef| {
        instr.operands.len() == 2 && instr.as_copy().is_some_and(|(_, from)| from.reg.is_virtual() && from.reads())
    };
    let mut copies = Vec::new();
    let mut blocks = Vec::new();
    for block in function.blocks() {
        let first = copies.len();
        copies.extend(function.insts(block).filter(|&inst| is_plain(function.instr(inst))));
        if copies.len() > first {
            let weight = frequency[block] * if is_edge_block(function, block) { EDGE_BLOCK_WEIGHT } else { 1.0 };
            blocks.push((std::cmp::Reverse(weight.to_bits()), first, copies.len()));
        }
    }
    blocks.sort_unstable();
    let mut sorted = Vec::with_capacity(copies.len());
    for (_, first, end) in blocks {
        sorted.extend_from_slice(&copies[first..end]);
    }
    sorted
}

/// The instruction that computes all that `copy` moves, if repeating it costs no more than the copy.
fn cheap_definition(function: &Function, cx: &Context, groups: &mut Groups, copy: Inst) -> Option<Inst> {
    let machine = function.machine;
    let from = *function.instr(copy).reg_at(1);
    let intervals = &mut groups.intervals;
    let may_be_cheap = |&def: &Inst| {
        let instr = function.instr(def);
        instr.writes(from.reg) && (instr.opcode == Opcode::COPY || cx.backend.is_cheap(function, instr))
    };
    // This spares most sources their intervals.
    let insts = &intervals.def_use[from.reg.virt()?];
    if insts.len() <= MOST_SCREENED && !insts.iter().any(may_be_cheap) {
        return None;
    }
    let point = intervals.numbering.of(copy);
    let value = value_at(intervals, function, from.reg.virt()?, machine.subreg_lanes(from.sub), point)?;
    let root = root(intervals, function, value);
    let Origin::Inst(def) = root.origin else { return None };
    let class = function.class(root.reg);
    let to = *function.instr(copy).reg_at(0);
    let fits = match to.reg.virt() {
        Some(reg) => machine.subclass_with_part(function.class(reg), to.sub, Some(class)).is_some(),
        None => machine.contains(class, to.reg.phys()?),
    };
    let is_cheap = function.instr(def).opcode == Opcode::COPY || cx.backend.is_cheap(function, function.instr(def));
    let is_whole = from.sub.is_whole() && root.lanes == machine.class_lanes(class);
    (fits && is_whole && is_cheap && cx.backend.is_rematerializable(function, def)).then_some(def)
}

/// Widens the classes that only vanished copies had narrowed.
fn widen_classes(function: &mut Function, def_use: &DefUse, joined: Vec<VReg>) {
    for reg in joined {
        let widest = function.machine.widest_class(function.class(reg));
        if widest == function.class(reg) {
            continue;
        }
        let allowed = def_use[reg]
            .iter()
            .try_fold(widest, |class, &inst| function.class_allowed_by(function.instr(inst), reg, class));
        if let Some(class) = allowed {
            function.set_class(reg, class);
        }
    }
}

/// Removes the definitions of those of `suspects` that nothing reads, and in turn of what only they read.
fn remove_unread(function: &mut Function, def_use: &mut DefUse, mut suspects: Vec<VReg>) {
    while let Some(reg) = suspects.pop() {
        let is_mere_def = |&inst: &Inst| {
            let instr = function.instr(inst);
            !instr.uses().any(|operand| operand.reg == reg)
                && instr.defs().all(|def| def.reg == reg || def.is_dead())
                && function.is_removable(inst)
        };
        if def_use[reg].iter().all(is_mere_def) {
            for def in std::mem::take(&mut def_use[reg]) {
                suspects.extend(function.instr(def).uses().filter_map(|operand| operand.reg.virt()));
                def_use.forget(def, function.instr(def));
                function.remove(def);
            }
        }
    }
}
