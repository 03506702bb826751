//! Has the end of an allocated block read the source of a copy, so that only a successor needs the copy itself.
//!
//! An argument is often copied to a callee-saved register and then tested for an early exit. Once the test reads the
//! argument, the copy can leave the path that exits, and so can the frame.

use crate::machine::{Opcode, PReg, Property};
use crate::mir::{Block, Function, Inst, RegFlags};
use crate::target::Backend;
use smallvec::SmallVec;

/// How many of a block's last instructions are looked at. Our own bound on the search.
pub const REACH: usize = 24;

pub fn bypass_copies(function: &mut Function, backend: &dyn Backend, block: Block) {
    let has_copy = function.insts_reversed(block).any(|inst| function.instr(inst).opcode == Opcode::COPY);
    if !has_copy || !backend.trusts_operand_classes() {
        return;
    }
    let last: SmallVec<[Inst; REACH]> =
        function.insts_reversed(block).filter(|&inst| !function.instr(inst).is_debug()).take(REACH).collect();
    for (position, &copy) in last.iter().enumerate() {
        if function.is(copy, Property::Call) {
            return;
        }
        let Some((to, from)) = function.instr(copy).as_full_copy() else { continue };
        let Some((to, from)) = to.phys().zip(from.phys()) else { continue };
        let is_needed = |next: Block| function[next].live_ins.iter().any(|live| function.machine.overlap(live.reg, to));
        // A copy between overlapping tuples changes its own source.
        if function.machine.overlap(to, from)
            || function.instr(copy).operands.len() > 2
            || function.successors(block).filter(|&next| is_needed(next)).count() != 1
        {
            continue;
        }
        let Some(reads) =
            reads_to_redirect(function, backend, &last[..position], to, from).filter(|reads| !reads.is_empty())
        else {
            continue;
        };
        for &inst in &last[..=position] {
            let machine = function.machine;
            for operand in function
                .instr_mut(inst)
                .regs_mut()
                .filter(|operand| operand.reg.phys().is_some_and(|reg| machine.overlap(reg, from)))
            {
                operand.flags -= RegFlags::KILL;
            }
        }
        let is_renamable = function.instr(copy).reg_at(1).flags.contains(RegFlags::RENAMABLE);
        for (inst, index, part) in reads {
            let operand = function.instr_mut(inst).reg_at_mut(index);
            operand.reg = part.into();
            operand.flags -= RegFlags::KILL;
            operand.flags.set(RegFlags::RENAMABLE, is_renamable);
        }
    }
}

/// Each operand of `insts` that reads `to`, with the part of `from` that can stand for it. Absent unless all can, and both
/// registers keep their value.
fn reads_to_redirect(
    function: &Function,
    backend: &dyn Backend,
    insts: &[Inst],
    to: PReg,
    from: PReg,
) -> Option<SmallVec<[(Inst, usize, PReg); 4]>> {
    let machine = function.machine;
    let mut reads = SmallVec::new();
    for &inst in insts {
        let instr = function.instr(inst);
        if instr.masks().next().is_some()
            || instr.phys_defs().any(|def| machine.overlap(def, to) || machine.overlap(def, from))
        {
            return None;
        }
        for (index, operand) in instr.indexed_regs() {
            let Some(read) = operand.reg.phys().filter(|&read| machine.overlap(read, to)) else { continue };
            let part = if read == to { from } else { machine.sub_register(from, machine.index_within(to, read)?)? };
            let class = function.operand_class(instr, index)?;
            if operand.is_implicit()
                || !operand.flags.contains(RegFlags::RENAMABLE)
                || !machine.contains(class, part)
                || !machine.can_encode(part)
                || !backend.can_pair(instr, part)
                || machine.is_constant(from)
            {
                return None;
            }
            reads.push((inst, index, part));
        }
    }
    Some(reads)
}
