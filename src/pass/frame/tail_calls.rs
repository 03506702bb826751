//! Refuses a tail call whose target or argument the epilogue would overwrite.
//!
//! `greedy` asks the same of virtual registers, and refuses only what is surely new. Here all doubt is refused.

use crate::analysis::{Location, slots_accessed};
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{Function, Inst, ObjectKind, Operand, Place, Problem};
use crate::target::Frames;
use rustc_hash::FxHashSet;

pub fn check(function: &Function, backend: &dyn Frames, saved: &[PReg]) -> Result<(), Problem> {
    let machine = function.machine;
    let restored = UnitSet::of(machine, saved.iter().copied());
    let mut arguments = Vec::new();
    for call in function.tail_calls() {
        for source in function.instr(call).uses().filter(|source| source.reads()) {
            let Some(reg) = source.reg.phys().filter(|&reg| restored.meets(machine, reg)) else { continue };
            if !source.is_implicit() {
                let message =
                    format!("this tail call jumps by ${}, which the epilogue restores", machine.reg_name(reg));
                return Err(function.problem_at(call, message).help("let mirtool's greedy allocate the function"));
            }
            arguments.push((call, reg));
        }
    }
    check_arguments(function, backend, &arguments)
}

/// Restoring a register does no harm to an argument that is what the register held on entry.
fn check_arguments(function: &Function, backend: &dyn Frames, arguments: &[(Inst, PReg)]) -> Result<(), Problem> {
    if arguments.is_empty() {
        return Ok(());
    }
    let machine = function.machine;
    let reserved = backend.reserved(function);
    let mut tracer = Tracer { function, backend, seen: FxHashSet::default() };
    for &(call, reg) in arguments {
        if !reserved.meets(machine, reg) && !tracer.is_unchanged(call, reg) {
            let name = machine.reg_name(reg);
            let message = format!("this tail call may pass a new value in ${name}, which the epilogue restores");
            return Err(function.problem_at(call, message));
        }
    }
    Ok(())
}

/// Follows arguments back through copies, reloads and spills.
struct Tracer<'a> {
    function: &'a Function,
    backend: &'a dyn Frames,
    /// Each argument, with a place and where it is held there. The calls share this, since one failure ends the check.
    seen: FxHashSet<(PReg, Place, Location)>,
}

impl Tracer<'_> {
    /// Whether `argument` holds at `call`, on every path, what it held on entry.
    fn is_unchanged(&mut self, call: Inst, argument: PReg) -> bool {
        let function = self.function;
        let is_own = |holder| matches!(holder, Location::Reg(reg) if function.machine.overlap(reg, argument));
        let mut pending = vec![(function.before(call), Location::Reg(argument))];
        while let Some((place, holder)) = pending.pop() {
            if !self.seen.insert((argument, place, holder)) {
                continue;
            }
            match function.preceding(place).find(|&inst| self.writes(inst, holder)) {
                // Any value will do for an undefined one, but the rest of the register still counts.
                Some(writer) if function.instr(writer).opcode == Opcode::IMPLICIT_DEF => {
                    if !self.writes_all(writer, holder, argument) {
                        pending.push((function.before(writer), holder));
                    }
                }
                Some(writer) if !self.writes_all(writer, holder, argument) => return false,
                Some(writer) => {
                    let Some(source) = self.source_of(writer) else { return false };
                    pending.push((function.before(writer), source));
                }
                None if place.block == function.entry() && !is_own(holder) => return false,
                None => {
                    for &pred in function.predecessors(place.block) {
                        pending.push((function.departure(pred, place.block), holder));
                    }
                }
            }
        }
        true
    }

    fn writes(&self, inst: Inst, holder: Location) -> bool {
        match holder {
            Location::Reg(reg) => self.function.modifies(inst, reg),
            Location::Slot(slot) => slots_accessed(self.function, inst, Property::MayStore).any(|(to, _)| to == slot),
        }
    }

    /// Whether `inst`, which writes `holder`, replaces all that this holds of `argument`. A `KILL` moves nothing.
    fn writes_all(&self, inst: Inst, holder: Location, argument: PReg) -> bool {
        let machine = self.function.machine;
        let instr = self.function.instr(inst);
        match holder {
            Location::Reg(_) if instr.opcode == Opcode::KILL => true,
            Location::Reg(reg) => {
                let result = instr.operands.first().and_then(Operand::phys);
                result.is_some_and(|result| machine.index_within(result, reg).is_some())
            }
            Location::Slot(_) => {
                let stored = self.backend.slot_access(instr).and_then(|access| access.reg.reg.phys());
                stored.is_some_and(|stored| machine.reg_bytes(stored) >= machine.reg_bytes(argument))
            }
        }
    }

    /// Where `inst` takes its value from, if it only moves one.
    fn source_of(&self, inst: Inst) -> Option<Location> {
        let instr = self.function.instr(inst);
        if instr.as_copy().is_some() || instr.opcode == Opcode::KILL {
            return instr.uses().next()?.reg.phys().map(Location::Reg);
        }
        let access = self.backend.slot_access(instr)?;
        // Any other object may be written through a pointer.
        if self.function[access.slot].kind != ObjectKind::Spill {
            return None;
        }
        Some(if access.is_store { Location::Reg(access.reg.reg.phys()?) } else { Location::Slot(access.slot) })
    }
}
