//! Code that llc's verifier lets through, but that has no meaning for a pass to keep. It can be read,
//! verified and printed; it is only refused as the input of a pass that changes code.

use crate::analysis::{Order, side_table};
use crate::machine::{Opcode, PReg, Property, SubReg};
use crate::mir::{Block, Function, Inst, InstFlags, InstrRef, Problem, RegFlags, RegOperand};
use crate::target::Backend;

/// `function` must have passed the verifier. `gets_frame` says that a pass is to add its prologue and epilogues.
pub fn find_nonsense(function: &Function, backend: &dyn Backend, order: &Order, gets_frame: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut open_on_entry = side_table::<Block, Option<u64>>(function.block_count());
    for inst in function.unordered_insts() {
        let complaint = in_operands(function, inst).or_else(|| in_terminator(function, inst, gets_frame));
        problems.extend(
            complaint.map(|complaint| function.problem_at(inst, format!("{} {complaint}", function.opcode_name(inst)))),
        );
    }
    for &block in &order.reverse_postorder {
        let mut open = open_on_entry[block];
        for (inst, marker) in backend.call_frame_markers(function, block) {
            let opened = std::mem::replace(&mut open, marker.opens.then_some(marker.bytes));
            if marker.moved_by_others > marker.bytes || opened.is_some_and(|bytes| bytes != marker.bytes) {
                problems.push(function.problem_at(inst, "the sizes of this call sequence do not agree"));
            }
        }
        for next in function.successors(block) {
            open_on_entry[next] = open;
        }
    }
    problems
}

fn in_operands(function: &Function, inst: Inst) -> Option<&'static str> {
    let instr = function.instr(inst);
    let desc = function.desc(inst);
    let is_read = |def: &RegOperand| {
        let is_same = |used: &RegOperand| used.reg == def.reg && used.sub == def.sub;
        instr.uses().any(|used| is_same(used) && used.reads() && used.tie.is_none() && !used.is_implicit())
    };
    for (index, operand) in instr.operands.iter().enumerate() {
        if let Some(reg) = operand.reg() {
            if reg.flags.contains(RegFlags::INTERNAL)
                && !instr.flags.contains(InstFlags::BUNDLED)
                && instr.opcode != Opcode::BUNDLE
            {
                return Some("has an 'internal' operand, but is not in a bundle");
            } else if reg.is_def() && instr.is_debug() {
                return Some("is a debug instruction, and cannot define a register");
            } else if reg.is_def() && instr.opcode == Opcode::FAKE_USE {
                return Some("cannot define a register");
            } else if reg.is_early_clobber()
                && reg.tie.is_none()
                && !reg.is_implicit()
                && !instr.is_inline_asm()
                && is_read(reg)
            {
                return Some("overwrites a register early, and also reads it");
            }
        } else if operand.slot().is_some() && index >= desc.operand_count() && !desc.is(Property::Variadic) {
            return Some("cannot take a stack object there");
        }
    }
    in_parts(function, instr)
}

/// Of an instruction that puts a register together, or takes one apart.
fn in_parts(function: &Function, instr: InstrRef) -> Option<&'static str> {
    let composite = match instr.opcode {
        Opcode::SUBREG_TO_REG => {
            let result = instr.operands[0].reg()?.reg;
            let part = SubReg(instr.imm_at(3)? as u16);
            let has_part = |&reg: &PReg| function.machine.sub_register(reg, part).is_some();
            let is_there = match result.virt() {
                Some(reg) => function.machine.members(function.try_class(reg)?).iter().any(has_part),
                None => result.phys().as_ref().is_some_and(has_part),
            };
            return (!is_there).then_some("names a part that its result lacks");
        }
        Opcode::EXTRACT_SUBREG => 1,
        Opcode::INSERT_SUBREG | Opcode::REG_SEQUENCE => 0,
        _ => return None,
    };
    instr.operands[composite].virt().is_none().then_some("works on the parts of a virtual register only")
}

fn in_terminator(function: &Function, inst: Inst, gets_frame: bool) -> Option<&'static str> {
    if !function.is(inst, Property::Terminator) {
        return None;
    }
    let is_final_return = |inst: Inst| function.is(inst, Property::Return) && function.is(inst, Property::Barrier);
    let goes_on = || {
        function
            .following(inst)
            .filter(|&later| !function.instr(later).is_debug())
            .last()
            .is_some_and(|last| !is_final_return(last))
    };
    if is_final_return(inst) && goes_on() {
        Some("returns, but its block goes on")
    } else if function.is(inst, Property::Branch)
        && function.instr(inst).blocks().next().is_some()
        && !function.is(inst, Property::Barrier)
        && gets_frame
        && function.following(inst).any(is_final_return)
    {
        Some("branches out of a block that returns, which leaves no place for the epilogue")
    } else if function.is(inst, Property::Branch)
        && function.instr(inst).blocks().any(|to| function[to].is_landing_pad())
    {
        Some("branches to a landing pad, which only an exception can enter")
    } else if function.is(inst, Property::Branch)
        && function.instr(inst).blocks().any(|to| !function.has_edge(function.block_of(inst), to))
    {
        Some("branches to a block that is not a successor")
    } else {
        None
    }
}
