//! The steps that take from a function's instructions, operands and frame.

use super::case::Removals;
use crate::machine::{Opcode, Property};
use crate::mir::{
    AsmKind, DebugVariable, Function, Inst, InstFlags, MemBase, Notes, Operand, Reg, RegFlags, Slot, SymbolKind, Text,
    VReg,
};
use crate::target::Target;
use cranelift_entity::SecondaryMap;

pub type Step = (&'static str, fn(&Function, &dyn Target) -> Removals);

/// Whether `inst` opens a call sequence or closes one, if it does either.
fn opens_call(function: &Function, target: &dyn Target, inst: Inst) -> Option<bool> {
    Some(target.backend().ok()?.call_frame_marker(function.instr(inst))?.opens)
}

/// Branches go with their edges, and the end of a call sequence with its start.
pub fn instructions(function: &Function, target: &dyn Target) -> Removals {
    let may_go =
        |&inst: &Inst| !function.is(inst, Property::Terminator) && opens_call(function, target, inst) != Some(false);
    Removals::of(function.all_insts().filter(may_go).collect(), |function, target, insts| {
        for &inst in insts {
            if opens_call(function, target, inst) == Some(true) {
                let end = function.following(inst).find(|&later| opens_call(function, target, later).is_some());
                // In malformed input the next marker may open another sequence, and is then an item of its own.
                if let Some(end) = end.filter(|&end| opens_call(function, target, end) == Some(false)) {
                    function.remove(end);
                }
            }
            function.remove(inst);
        }
    })
}

/// Removes an instruction, and lets one of its sources stand for its result. That keeps a value alive.
pub fn values(function: &Function, _: &dyn Target) -> Removals {
    let mut items: Vec<(Inst, VReg, VReg)> = Vec::new();
    for inst in function.all_insts().filter(|&inst| !function.is(inst, Property::Terminator)) {
        let instr = function.instr(inst);
        let Some(result) = instr.defs().find_map(|def| def.reg.virt()) else { continue };
        let sources = instr
            .uses()
            .filter(|source| source.reads() && source.sub.is_whole())
            .filter_map(|source| source.reg.virt());
        items.extend(sources.filter(|&source| source != result).map(|source| (inst, result, source)));
    }
    Removals::of(items, |function, _, items| {
        for &(inst, result, source) in items {
            let classes = function.try_class(result).zip(function.try_class(source));
            let Some(class) = classes.and_then(|(a, b)| function.machine.common_subclass(a, b)) else { continue };
            if !function.is_removed(inst) && function.instr(inst).reads(source) {
                function.remove(inst);
                function.set_class(source, class);
                for other in function.all_inst_list() {
                    function.instr_mut(other).rename(result, source);
                }
            }
        }
    })
}

/// Removes an implicit operand that the opcode does not need, or leaves a source undefined.
pub fn operands(function: &Function, _: &dyn Target) -> Removals {
    let mut items = Vec::new();
    for inst in function.all_insts() {
        for (index, operand) in function.instr(inst).indexed_regs() {
            if is_extra(function, inst, index) || operand.is_use() && operand.reads() && operand.reg.is_virtual() {
                items.push((inst, index));
            }
        }
    }
    Removals::of(items, |function, _, items| {
        for &(inst, index) in items.iter().rev() {
            if is_extra(function, inst, index) {
                function.edit(inst, |instr| instr.operands.remove(index));
            } else {
                function.instr_mut(inst).reg_at_mut(index).flags |= RegFlags::UNDEF;
            }
        }
    })
}

fn is_extra(function: &Function, inst: Inst, index: usize) -> bool {
    let instr = function.instr(inst);
    let operand = instr.reg_at(index);
    let desc = function.desc(inst);
    let own = if operand.is_def() { desc.implicit_defs() } else { desc.implicit_uses() };
    // Assembly and ties count operands.
    let is_counted =
        instr.is_inline_asm() || instr.indexed_regs().any(|(at, other)| at >= index && other.tie.is_some());
    operand.is_implicit() && !is_counted && !own.iter().any(|&reg| operand.reg == reg)
}

/// The clobbers of inline assembly come after all that its text and its ties count.
pub fn clobbers(function: &Function, _: &dyn Target) -> Removals {
    let mut items = Vec::new();
    for inst in function.all_insts() {
        let groups = function.instr(inst).asm_groups().filter(|group| group.kind() == Some(AsmKind::Clobber));
        items.extend(groups.map(|group| (inst, group.flag_index..group.operands().end)));
    }
    Removals::of(items, |function, _, items| {
        for (inst, operands) in items.iter().rev() {
            function.edit(*inst, |instr| drop(instr.operands.drain(operands.clone())));
        }
    })
}

/// Takes from an instruction its flags, its memory operands and what it says of liveness.
pub fn flags(function: &Function, _: &dyn Target) -> Removals {
    Removals::of(function.all_inst_list(), |function, _, insts| {
        for &inst in insts {
            function.edit(inst, |instr| {
                instr.flags &= InstFlags::BUNDLED | InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY;
                instr.memory.retain(|access| matches!(access.base, MemBase::Slot(_)));
                for operand in instr.regs_mut() {
                    operand.flags -= RegFlags::KILL | RegFlags::RENAMABLE;
                }
            });
        }
    })
}

pub fn stack_objects(function: &Function, _: &dyn Target) -> Removals {
    let named = function.named_slots();
    let unnamed: Vec<Slot> = function.frame.objects.keys().filter(|&slot| !named.contains(slot)).collect();
    Removals::of(unnamed, |function, _, slots| function.retain_slots(|slot| !slots.contains(&slot)))
}

/// Numbers the virtual registers in the order of the code, which drops those that it no longer names.
pub fn registers(_: &Function, _: &dyn Target) -> Removals {
    Removals::of(vec![()], |function, _, _| {
        let old = std::mem::take(&mut function.vregs);
        let mut renumbered = SecondaryMap::<VReg, Option<VReg>>::new();
        for inst in function.all_inst_list() {
            for reg in function.instr(inst).regs().filter_map(|operand| operand.reg.virt()).collect::<Vec<_>>() {
                renumbered[reg].get_or_insert_with(|| function.vregs.push(old[reg].clone()));
            }
            for operand in function.instr_mut(inst).regs_mut() {
                operand.reg = operand.reg.virt().and_then(|reg| renumbered[reg]).map_or(operand.reg, Reg::from);
            }
        }
        for data in function.vregs.values_mut() {
            data.hint = data.hint.virt().map_or(data.hint, |hint| renumbered[hint].map_or(Reg::NONE, Reg::from));
        }
        for (_, receiver) in &mut function.live_ins {
            *receiver = receiver.and_then(|reg| renumbered[reg]);
        }
    })
}

/// First the debug information, then the names of values and blocks.
pub fn ir_references(_: &Function, _: &dyn Target) -> Removals {
    let strips: Vec<fn(&mut Function)> = vec![strip_names, strip_debug_information];
    Removals::of(strips, |function, _, strips| {
        for strip in strips {
            strip(function);
        }
    })
}

fn strip_debug_information(function: &mut Function) {
    for inst in function.all_inst_list() {
        let notes = function.instr_mut(inst).notes;
        *notes = Notes { annotations: notes.annotations, ..Notes::NONE };
        if function.instr(inst).is_debug() || function.instr(inst).opcode == Opcode::JUMP_TABLE_DEBUG_INFO {
            function.remove(inst);
        }
    }
    for object in function.frame.objects.values_mut() {
        object.debug = DebugVariable::default();
    }
    function.call_sites.clear();
    function.entry_values.clear();
    function.debug_substitutions.clear();
}

fn strip_names(function: &mut Function) {
    for block in function.block_list() {
        let attributes = function[function[block].attributes].to_owned();
        let kept: Vec<&str> = attributes.split(", ").filter(|attribute| !attribute.contains("%ir-block")).collect();
        function[block].attributes = function.keep(&kept.join(", "));
        function[block].name = Text::EMPTY;
    }
    for inst in function.all_inst_list() {
        let mut memory = function.instr(inst).memory.to_vec();
        for access in &mut memory {
            let space =
                function[access.tail].split_once(", addrspace").map(|(_, number)| format!(", addrspace{number}"));
            access.tail = function.keep(&space.unwrap_or_default());
            if let MemBase::Value(_) = access.base {
                *access = access.without_base();
            }
        }
        let has_source_location = function.instr(inst).is_inline_asm();
        function.edit(inst, |instr| {
            instr.memory = memory;
            if has_source_location {
                instr.operands.retain(|operand| !matches!(operand, Operand::Symbol(SymbolKind::Metadata, _)));
            }
        });
    }
    for object in function.frame.objects.values_mut() {
        object.name = Text::EMPTY;
    }
    function.metadata.clear();
}
