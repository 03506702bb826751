//! Operands of one instruction that must not share a register: two results, or an early result and a source.
//!
//! The values cannot show these faults, since they model an instruction as reading all first, and then writing in order.

use super::finding::Doubt;
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{Function, Inst, Operand, RegOperand};
use rustc_hash::FxHashMap;

/// An overlap, by what stays the same from one version to the next.
#[derive(PartialEq, Eq, Hash)]
struct Site<'f> {
    opcode: Opcode,
    assembly: &'f str,
    operands: [usize; 2],
}

struct Overlap<'f> {
    site: Site<'f>,
    reg: PReg,
    complaint: &'static str,
}

/// An overlap that the first version has too is no fault of the second: llc may put an early result on an undefined half
/// of a source, and assembly may name its registers itself.
pub fn check(before: &Function, after: &Function, system: &UnitSet) -> Result<(), Doubt> {
    let mut inherited = None;
    for inst in after.all_insts() {
        for overlap in overlaps(after, inst).into_iter().filter(|overlap| !system.meets(after.machine, overlap.reg)) {
            let excuses = inherited.get_or_insert_with(|| count_sites(before)).get_mut(&overlap.site);
            if let Some(left @ 1..) = excuses {
                *left -= 1;
                continue;
            }
            let message = format!("${} {}", after.machine.reg_name(overlap.reg), overlap.complaint);
            // A pass may have copied the instruction that had it.
            return Err(Doubt::wrong(message, None, after.instr(inst).notes.source).only_if(excuses.is_none()));
        }
    }
    Ok(())
}

fn count_sites(function: &Function) -> FxHashMap<Site<'_>, usize> {
    let mut counts = FxHashMap::default();
    for overlap in function.all_insts().flat_map(|inst| overlaps(function, inst)) {
        *counts.entry(overlap.site).or_default() += 1;
    }
    counts
}

fn overlaps(function: &Function, inst: Inst) -> Vec<Overlap<'_>> {
    let instr = function.instr(inst);
    let mut found = Vec::new();
    if function.is(inst, Property::Meta) {
        return found;
    }
    let assembly = match instr.operands.first() {
        Some(&Operand::Symbol(_, text)) if instr.is_inline_asm() => &function[text],
        _ => "",
    };
    // Other implicit operands, early ones apart, only restate liveness, or are the same wherever the opcode stands.
    let in_groups = instr.asm_groups().last().map_or(0, |group| group.operands().end);
    let is_named = |index: usize, operand: &RegOperand| !operand.is_implicit() || index < in_groups;
    for (first, result) in instr.indexed_regs().filter(|(_, operand)| operand.is_def()) {
        let Some(reg) = result.reg.phys() else { continue };
        if !is_named(first, result) && !result.is_early_clobber() {
            continue;
        }
        let is_rival = |second: usize, other: &RegOperand| other.is_use() || second > first && is_named(first, result);
        for (second, other) in
            instr.indexed_regs().filter(|&(second, other)| is_named(second, other) && is_rival(second, other))
        {
            if let Some(complaint) = conflict(result, other)
                && other.reg.phys().is_some_and(|other| function.machine.overlap(reg, other))
            {
                let site = Site { opcode: instr.opcode, assembly, operands: [first, second] };
                found.push(Overlap { site, reg, complaint });
            }
        }
    }
    found
}

/// What it would mean if the two shared a register, unless they may.
fn conflict(result: &RegOperand, other: &RegOperand) -> Option<&'static str> {
    if other.is_def() {
        return Some("takes two results");
    }
    (result.is_early_clobber() && other.reads() && other.tie.is_none()).then_some("is written early, and is also read")
}
