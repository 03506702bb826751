//! What the second version must satisfy by itself, as far as the first did: early clobbers, reserved registers and its
//! constant pool.

use super::finding::Doubt;
use crate::machine::{Machine, PReg, Property, UnitSet};
use crate::mir::{Function, InstrRef, Record, Value};
use crate::semantics::{Abi, Semantics};

pub fn check(before: &Function, after: &Function, semantics: &dyn Semantics, gets_frame: bool) -> Result<(), Doubt> {
    check_constants(before, after)?;
    let partial = |function: &Function| {
        function.all_insts().filter(|&inst| semantics.emitted_as(function.instr(inst).opcode).is_some()).count()
    };
    if partial(after) > partial(before) {
        return Err(Doubt::unsupported(
            "an instruction has been added that is right only for some operands",
            None,
            after.source,
        ));
    }
    let machine = after.machine;
    let system = semantics.system_registers(before);
    let untouchable = untouchable_units(machine, before, semantics, gets_frame);
    for inst in after.all_insts() {
        let instr = after.instr(inst);
        let at = instr.notes.source;
        if let Some(reg) = early_clobber_conflict(after, instr)
            && !system.meets(machine, reg)
            && !is_inherited(before, instr)
        {
            return Err(Doubt::wrong(
                format!("${} is written early, and is also read", machine.reg_name(reg)),
                None,
                at,
            ));
        }
        // What an opcode always writes shows in the values.
        let own = after.desc(inst).implicit_defs();
        let is_forbidden =
            |&reg: &PReg| untouchable.meets(machine, reg) && !semantics.is_zero(reg) && !own.contains(&reg);
        if let Some(reg) = instr.phys_defs().find(is_forbidden)
            && !after.is(inst, Property::Meta)
        {
            let message = format!("${} is reserved, and is written here", machine.reg_name(reg));
            return Err(Doubt::wrong(message, None, at).only_if(machine.is_allocatable(reg)));
        }
    }
    Ok(())
}

/// The reserved registers that the second version may not write.
fn untouchable_units(machine: Machine, before: &Function, semantics: &dyn Semantics, gets_frame: bool) -> UnitSet {
    let mut untouchable = semantics.system_registers(before);
    if let Some(abi) = semantics.abi(before) {
        untouchable.subtract(machine, abi.stack_pointer);
        if !gets_frame {
            for reg in pointers_to_come(before, abi) {
                untouchable.add(machine, reg);
            }
        }
    } else if gets_frame {
        // A wave's prologue sets up such registers, and is checked by their values.
        untouchable = UnitSet::new(machine);
    }
    for reg in before.all_insts().flat_map(|inst| before.instr(inst).phys_defs()) {
        untouchable.subtract(machine, reg);
    }
    untouchable
}

/// The registers that the frame of `function` is sure to need, if it has yet to get one.
fn pointers_to_come(function: &Function, abi: Abi) -> Vec<PReg> {
    let frame = &function.frame;
    if frame.is_callee_saved_info_valid {
        return Vec::new();
    }
    let is_realigned = frame.max_alignment > abi.alignment && !function.attributes.has("no-realign-stack");
    let is_asked_for = match function.attributes.get("frame-pointer") {
        Some("all") => true,
        Some("non-leaf") => frame.has_calls,
        _ => false,
    };
    let mut pointers = Vec::new();
    if is_asked_for || is_realigned || frame.has_variable_sized_objects() || frame.is_frame_address_taken {
        pointers.push(abi.frame_pointer);
    }
    if is_realigned && frame.has_variable_sized_objects() {
        pointers.push(abi.base_pointer);
    }
    pointers
}

/// Instructions name constants by position alone.
fn check_constants(before: &Function, after: &Function) -> Result<(), Doubt> {
    let [old, new] = [before, after].map(|function| {
        let records =
            function.constants.iter().map(|entry| if let Value::Record(entry) = entry { Some(entry) } else { None });
        records.collect::<Vec<Option<&Record>>>()
    });
    let value = |entry: &Option<&Record>| entry.and_then(|entry| entry.text("value").map(str::to_owned));
    let alignment = |entry: &Option<&Record>| entry.and_then(|entry| entry.integer("alignment"));
    if !old.iter().map(value).eq(new.iter().take(old.len()).map(value)) {
        return Err(Doubt::unsupported("the constant pools differ", before.source, after.source));
    } else if old.iter().zip(&new).any(|(old, new)| alignment(new) < alignment(old)) {
        return Err(Doubt::wrong("a constant has lost its alignment", before.source, after.source));
    }
    Ok(())
}

/// llc may put an early result on an undefined half of a source, and later passes are not to blame for that.
fn is_inherited(before: &Function, instr: InstrRef) -> bool {
    let mut olds = before.all_insts().map(|old| before.instr(old));
    olds.any(|old| old.opcode == instr.opcode && early_clobber_conflict(before, old).is_some())
}

fn early_clobber_conflict(function: &Function, instr: InstrRef) -> Option<PReg> {
    let is_tied_input = |reg: PReg| instr.uses().any(|source| source.tie.is_some() && source.reg == reg);
    let is_read = |&early: &PReg| {
        let sources = instr.uses().filter(|source| source.reads() && source.tie.is_none() && !source.is_implicit());
        sources
            .filter_map(|source| source.reg.phys())
            .any(|source| function.machine.overlap(source, early) && !is_tied_input(source))
    };
    let early = instr.defs().filter(|def| def.is_early_clobber() && (!def.is_implicit() || instr.is_inline_asm()));
    early.filter_map(|def| def.reg.phys()).find(is_read)
}
