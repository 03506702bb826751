//! Where a function hands the registers on, and which of them the other side expects back.

use super::AmdGpu;
use super::info::{Info, Role};
use super::names::*;
use super::registers::{Bank, words};
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Function, Inst, Problem};
use crate::target::Backend;

/// Whether `inst` hands the registers on to other code.
pub fn is_exit(function: &Function, inst: Inst) -> bool {
    function.is(inst, Property::Return) && function.instr(inst).opcode != S_ENDPGM
}

pub fn exits(function: &Function) -> Vec<Inst> {
    function.blocks().flat_map(|block| function.terminators(block)).filter(|&inst| is_exit(function, inst)).collect()
}

/// The words whose active lanes must be as they were at each exit, SP aside. Results are not among them.
pub fn preserved_for_caller(gpu: &AmdGpu, function: &Function, info: &Info) -> Result<Vec<PReg>, Problem> {
    let machine = gpu.machine;
    let results = UnitSet::of(machine, exits(function).into_iter().flat_map(|exit| function.instr(exit).phys_reads()));
    let listed = gpu.callee_saved(function)?.into_iter().chain((info.role == Role::Callable).then_some(RETURN_ADDRESS));
    let mut seen = UnitSet::of(machine, [info.stack]);
    let is_due = |&word: &PReg| {
        let is_new = !seen.meets(machine, word);
        seen.add(machine, word);
        is_new && (Bank::of(machine, word) == Bank::Scalar || !results.meets(machine, word))
    };
    Ok(listed.flat_map(|reg| words(machine, reg)).filter(is_due).collect())
}
