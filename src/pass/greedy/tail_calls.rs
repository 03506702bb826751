//! Refuses a tail call that no frame can serve: one that passes a new value in a register that the caller expects back.
//!
//! llc makes such a call only for `musttail`, under a convention that preserves the registers of its arguments.

use crate::machine::{PReg, UnitSet};
use crate::mir::{Function, Inst, Problem, Reg};
use crate::target::Backend;
use rustc_hash::FxHashMap;

/// For a virtual register, the physical ones of whose values on entry it may be a copy.
type EntryCopies = FxHashMap<Reg, UnitSet>;

pub fn check(function: &Function, backend: &dyn Backend) -> Result<(), Problem> {
    let arguments = preserved_arguments(function, backend)?;
    if arguments.is_empty() {
        return Ok(());
    }
    let machine = function.machine;
    let reserved = backend.reserved(function);
    let copies = entry_copies(function);
    for (call, argument) in arguments {
        if !reserved.meets(machine, argument) && !may_be_unchanged(function, &copies, call, argument) {
            let name = machine.reg_name(argument);
            let message = format!("this tail call passes a new value in ${name}, which its convention preserves");
            return Err(function.problem_at(call, message));
        }
    }
    Ok(())
}

/// The callee-saved registers in which tail calls pass something, each with its call.
fn preserved_arguments(function: &Function, backend: &dyn Backend) -> Result<Vec<(Inst, PReg)>, Problem> {
    let mut arguments = Vec::new();
    for call in function.tail_calls() {
        let sources = function.instr(call).uses().filter(|source| source.is_implicit() && source.reads());
        arguments.extend(sources.filter_map(|source| Some((call, source.reg.phys()?))));
    }
    if !arguments.is_empty() {
        let callee_saved = UnitSet::of(function.machine, backend.callee_saved(function)?);
        arguments.retain(|&(_, reg)| callee_saved.meets(function.machine, reg));
    }
    Ok(arguments)
}

fn entry_copies(function: &Function) -> EntryCopies {
    let machine = function.machine;
    let mut copies = EntryCopies::default();
    for inst in function.all_insts() {
        let Some((to, from)) = function.instr(inst).as_copy().filter(|(to, _)| to.reg.is_virtual()) else { continue };
        let origins = match from.reg.phys() {
            Some(reg) if function.block_of(inst) == function.entry() => Some(UnitSet::of(machine, [reg])),
            _ => copies.get(&from.reg).cloned(),
        };
        if let Some(origins) = origins {
            copies.entry(to.reg).and_modify(|known| known.union_with(&origins)).or_insert(origins);
        }
    }
    copies
}

/// Whether `argument` is not set for `call`, or is set from a copy of what it held on entry.
fn may_be_unchanged(function: &Function, copies: &EntryCopies, call: Inst, argument: PReg) -> bool {
    let is_argument = |reg: PReg| function.machine.overlap(reg, argument);
    let mut earlier = function.preceding(function.before(call)).map(|inst| function.instr(inst));
    let Some(setter) = earlier.find(|instr| instr.phys_defs().any(is_argument)) else { return true };
    let Some((_, source)) = setter.as_copy() else { return false };
    copies.get(&source.reg).is_some_and(|origins| origins.meets(function.machine, argument))
}
