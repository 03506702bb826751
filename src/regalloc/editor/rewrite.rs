//! Replaces virtual registers by their assignments, with live-in lists and kill and dead flags to match.

use super::{Editor, debug_locations};
use crate::analysis::{LiveRange, Origin, live_out_units, step_over_writes};
use crate::context::counters;
use crate::machine::{Lanes, Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, Inst, LiveIn, Operand, Problem, RegFlags, RegOperand, VReg};
use smallvec::SmallVec;

counters! { "regalloc":
    IDENTITY_COPIES "NumIdCopies" "Number of identity moves eliminated after rewriting",
}

/// Most blocks that have any live-in registers have no more than this.
const USUAL_LIVE_INS: usize = 12;

impl Editor<'_, '_> {
    /// Ends the allocation. Every register must be assigned or spilled.
    pub(in crate::regalloc) fn rewrite(mut self) -> Result<(), Problem> {
        if cfg!(debug_assertions) {
            self.assert_invariants();
        }
        debug_locations::relocate_all(&mut self);
        // In this order the lists come out sorted.
        let global = self.function.vregs.keys().filter(|&reg| !self.liveness(reg).is_local);
        let mut global: Vec<(PReg, VReg)> = global.filter_map(|reg| Some((self.assigned(reg)?, reg))).collect();
        global.sort_unstable();
        for (assigned, reg) in global {
            add_live_ins(&mut self, reg, assigned);
        }
        let blocks = self.function.block_list();
        for &block in &blocks {
            merge_live_ins(&mut self.function[block].live_ins);
        }
        for block in blocks {
            rewrite_block(&mut self, block)?;
        }
        Ok(())
    }
}

fn merge_live_ins(live_ins: &mut Vec<LiveIn>) {
    live_ins.sort_unstable();
    live_ins.dedup_by(|later, first| {
        let is_same = later.reg == first.reg;
        if is_same {
            first.lanes |= later.lanes;
        }
        is_same
    });
}

fn add_live_ins(editor: &mut Editor, reg: VReg, assigned: PReg) {
    let interval = &editor.regs[reg].liveness.interval;
    let numbering = &editor.numbering;
    let all_lanes = editor.function.machine.class_lanes(editor.function.class(reg));
    for segment in interval.whole.segments.iter().filter(|segment| segment.start < segment.end) {
        for rank in numbering.ranks_during(segment.start, segment.end) {
            let start = numbering.start_of_rank(rank);
            let lanes = if interval.parts.is_empty() { Lanes::ALL } else { interval.live_lanes(start) };
            if start < segment.start || lanes.is_empty() {
                continue;
            }
            let live_ins = &mut editor.function[numbering.block_of_rank(rank)].live_ins;
            if live_ins.is_empty() {
                live_ins.reserve(USUAL_LIVE_INS);
            }
            live_ins.push(LiveIn { reg: assigned, lanes: if lanes.covers(all_lanes) { Lanes::ALL } else { lanes } });
        }
    }
}

fn rewrite_block(editor: &mut Editor, block: Block) -> Result<(), Problem> {
    let mut live = live_out_units(editor.function, block);
    let mut cursor = editor.function.last(block);
    while let Some(inst) = cursor {
        cursor = editor.function.previous(inst);
        let rewritten = rewrite_operands(editor, inst)?;
        if !rewritten.is_empty() && remove_if_idle(editor, inst) {
            continue;
        }
        set_flags(editor, inst, &rewritten, &mut live);
    }
    Ok(())
}

/// A register that is only ever read as `undef` has no assignment, and any will do that is not written early.
fn any_register(editor: &Editor, inst: Inst, reg: VReg) -> Result<PReg, Problem> {
    let function = editor.function();
    let class = function.class(reg);
    let early = || {
        function
            .instr(inst)
            .defs()
            .filter(|def| def.is_early_clobber())
            .filter_map(|def| def.reg.virt().map_or(def.reg.phys(), |def| editor.assigned(def)))
    };
    let order = editor.registers.order(class).iter().chain(function.machine.members(class));
    let found = order.copied().find(|&candidate| {
        function.machine.can_encode(candidate) && !early().any(|def| function.machine.overlap(def, candidate))
    });
    found.ok_or_else(|| {
        function.problem_at(inst, format!("ran out of registers of class {}", function.machine.class_name(class)))
    })
}

/// The first operand from position `start` on that names a virtual register.
#[inline]
fn next_virtual(operands: &[Operand], start: usize) -> Option<(usize, RegOperand, VReg)> {
    (start..operands.len()).find_map(|index| Some((index, *operands[index].reg()?, operands[index].virt()?)))
}

/// Returns the positions of the operands that it changed or added.
fn rewrite_operands(editor: &mut Editor, inst: Inst) -> Result<SmallVec<[usize; 4]>, Problem> {
    let machine = editor.function.machine;
    let mut rewritten = SmallVec::new();
    let mut extra = SmallVec::<[RegOperand; 2]>::new();
    let renames_results = !editor.function.is(inst, Property::FixedResults);
    let renames_sources = !editor.function.is(inst, Property::FixedSources);
    let mut next = 0;
    while let Some((index, operand, reg)) = next_virtual(editor.function.instr(inst).operands, next) {
        next = index + 1;
        if !editor.allocates(reg) {
            continue;
        }
        let whole = editor.assigned(reg).map_or_else(|| any_register(editor, inst, reg), Ok)?;
        let part = machine
            .sub_register(whole, operand.sub)
            .ok_or_else(|| editor.function.problem_at(inst, "the register's class has no such sub-register"))?;
        let mut flags = operand.flags - RegFlags::KILL - RegFlags::DEAD;
        if operand.is_def() && !operand.sub.is_whole() {
            flags -= RegFlags::UNDEF;
            for implicit in rest_of_register(editor, inst, operand, reg, whole) {
                if !extra.contains(&implicit) {
                    extra.push(implicit);
                }
            }
        }
        flags.set(RegFlags::RENAMABLE, if operand.is_def() { renames_results } else { renames_sources });
        editor.function.operands_mut(inst)[index] =
            RegOperand { flags, tie: operand.tie, ..RegOperand::read(part) }.into();
        rewritten.push(index);
    }
    for operand in extra {
        rewritten.push(editor.function.instr(inst).operands.len());
        editor.function.push_operand(inst, operand.with(RegFlags::IMPLICIT));
    }
    Ok(rewritten)
}

/// The implicit operands that say what a partial definition does to the rest of its register.
fn rest_of_register(editor: &Editor, inst: Inst, def: RegOperand, reg: VReg, whole: PReg) -> Vec<RegOperand> {
    let machine = editor.function.machine;
    let interval = &editor.liveness(reg).interval;
    if interval.parts.is_empty() {
        let written = RegOperand::write(whole);
        return if def.reads() { vec![RegOperand::read(whole), written] } else { vec![written] };
    }
    // Lanes that start here undefined and are read later must count as defined.
    let after = editor.numbering.of(inst).dead();
    let starts_here = |range: &LiveRange| {
        range
            .value_at(after)
            .map(|value| range.values[value as usize])
            .is_some_and(|value| value.origin == Origin::Undefined && value.at.dead() == after)
    };
    let lanes =
        interval.parts.iter().filter(|(_, range)| starts_here(range)).fold(Lanes::NONE, |all, (lanes, _)| all | *lanes);
    match machine.indices_covering(editor.function.class(reg), lanes) {
        Some(indices) => {
            indices.into_iter().filter_map(|index| machine.sub_register(whole, index)).map(RegOperand::write).collect()
        }
        None => vec![RegOperand::write(whole)],
    }
}

fn remove_if_idle(editor: &mut Editor, inst: Inst) -> bool {
    let Some((_, from)) = editor.function.instr(inst).as_copy().filter(|(to, from)| to.reg == from.reg) else {
        return false;
    };
    editor.cx.count(IDENTITY_COPIES);
    // With more operands, or an undefined source, it still tells later passes what becomes live.
    let still_informs = from.is_undef() || editor.function.instr(inst).operands.len() > 2;
    if still_informs {
        editor.function.edit(inst, |instr| instr.opcode = Opcode::KILL)
    } else {
        editor.function.remove(inst)
    }
    !still_informs
}

/// `live` holds the units live after `inst`, and is stepped to those before it.
fn set_flags(editor: &mut Editor, inst: Inst, rewritten: &[usize], live: &mut UnitSet) {
    let function = &mut *editor.function;
    let machine = function.machine;
    if function.instr(inst).is_debug() {
        return;
    }
    let operands = function.operands_mut(inst);
    for &index in rewritten {
        if let Some(def) = operands[index].reg_mut().filter(|operand| operand.is_def()) {
            def.flags.set(RegFlags::DEAD, def.reg.phys().is_some_and(|reg| !live.meets(machine, reg)));
        }
    }
    step_over_writes(function, function.instr(inst), live);
    for (index, operand) in function.operands_mut(inst).iter_mut().enumerate() {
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
