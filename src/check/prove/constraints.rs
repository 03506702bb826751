//! What the second version must satisfy by itself, as far as the first did: operands that must lie apart, reserved
//! registers and its constant pool.

use super::finding::Doubt;
use super::overlaps;
use crate::machine::{Machine, PReg, Property, UnitSet};
use crate::mir::{Function, Record, Value};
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
    overlaps::check(before, after, &semantics.system_registers(before))?;
    let untouchable = untouchable_units(machine, before, semantics, gets_frame);
    for inst in after.all_insts() {
        let instr = after.instr(inst);
        let at = instr.notes.source;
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
    let is_forced = ["stackrealign", "alignstack"].iter().any(|name| function.attributes.has(name));
    let is_realigned =
        (is_forced || frame.max_alignment > abi.alignment) && !function.attributes.has("no-realign-stack");
    let is_asked_for = match function.attributes.get("frame-pointer") {
        Some("all") => true,
        Some("non-leaf" | "non-leaf-no-reserve") => frame.has_calls,
        _ => false,
    };
    let mut pointers = Vec::new();
    if is_asked_for
        || abi.needs_frame_pointer
        || is_realigned
        || frame.has_variable_sized_objects()
        || frame.is_frame_address_taken
    {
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
