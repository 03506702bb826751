//! The YAML fields of a function.

use super::Style;
use super::body::{slot_number, write_reg, write_slot};
use super::yaml::Scalar::{Flag, Number, Plain, Text};
use super::yaml::Yaml;
use crate::machine::PReg;
use crate::mir::{Block, Function, FunctionFlags, Inst, ObjectKind, Record, Reg, RegConstraint, Slot, VReg};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

/// The name of `reg`; empty for `$noreg`.
fn reg_name(function: &Function, reg: impl Into<Reg>) -> String {
    let mut name = String::new();
    let reg = reg.into();
    if reg != Reg::NONE {
        write_reg(&mut name, function, reg);
    }
    name
}

fn block_name(block: Block) -> String {
    format!("%bb.{}", block.as_u32())
}

pub fn write_header(out: &mut String, function: &Function, style: Style) {
    let yaml = &mut Yaml::new(out, function, style.is_simplified);
    yaml.always("name", Text(&function.name));
    yaml.always("alignment", Number(function.alignment.into()));
    let always = FunctionFlags::NO_PHIS | FunctionFlags::SSA | FunctionFlags::NO_VREGS | FunctionFlags::FAKE_USES;
    for (bit, key) in FunctionFlags::KEYS.into_iter().enumerate() {
        let flag = FunctionFlags::from_bits_retain(1 << bit);
        let is_set = function.flags.contains(flag);
        yaml.unless_default(key, Flag(is_set), !is_set && !always.contains(flag));
    }
    write_registers(yaml, function);
    yaml.nested("frameInfo", |yaml| write_frame_info(yaml, function));
    let slots = || function.frame.objects.keys();
    yaml.list("fixedStack", slots().rev().filter(|&slot| function[slot].is_fixed), |yaml, slot| {
        write_object(yaml, function, slot)
    });
    yaml.list("stack", slots().filter(|&slot| !function[slot].is_fixed), |yaml, slot| {
        write_object(yaml, function, slot)
    });
    yaml.list("entry_values", &function.entry_values, Yaml::value);
    write_per_call(yaml, function, "callSites", &function.call_sites);
    write_substitutions(yaml, function);
    yaml.list("constants", &function.constants, Yaml::value);
    if function.target_info != Record::default() {
        yaml.record("machineFunctionInfo", &function.target_info);
    }
    write_jump_tables(yaml, function);
    if !function.metadata.is_empty() {
        yaml.list("machineMetadataNodes", &function.metadata, Yaml::value);
    }
    if !function.called_globals.is_empty() {
        write_per_call(yaml, function, "calledGlobals", &function.called_globals);
    }
}

fn write_register(yaml: &mut Yaml, function: &Function, reg: VReg) {
    let data = &function.vregs[reg];
    let class = match data.constraint {
        RegConstraint::Class(class) => function.machine.class_name(class),
        RegConstraint::Bank(bank) => &function[bank],
        RegConstraint::Unknown => "_",
    };
    yaml.always("id", Number(reg.as_u32().into()));
    yaml.always("class", Plain(class));
    yaml.field("preferred-register", Text(&reg_name(function, data.hint)));
    if !(yaml.is_simplified && data.flags.is_empty()) {
        yaml.flow_list("flags", function[data.flags].split(", ").filter(|flag| !flag.is_empty()));
    }
}

/// llc numbers the listed registers first, and the others as it meets them. A named register cannot be listed, so the
/// list ends before the first one, if the code then brings in the rest in order. That keeps every number.
pub(super) fn listed_count(function: &Function) -> usize {
    let all = function.vregs.len();
    let Some(first_named) = function.vregs.values().position(|data| !data.name.is_empty()) else { return all };
    let operands = function.all_insts().flat_map(|inst| function.instr(inst).regs().filter_map(|op| op.reg.virt()));
    let mut met = first_named;
    for reg in operands {
        let data = &function.vregs[reg];
        let needs_entry = data.hint != Reg::NONE || !data.flags.is_empty();
        if reg.index() > met || reg.index() == met && needs_entry {
            return all;
        }
        met = met.max(reg.index() + 1);
    }
    let has_listed_receivers =
        function.live_ins.iter().filter_map(|entry| entry.1).all(|reg| reg.index() < first_named);
    if met == all && has_listed_receivers { first_named } else { all }
}

fn write_registers(yaml: &mut Yaml, function: &Function) {
    let listed = function.vregs.keys().take(listed_count(function));
    let unnamed = listed.filter(|&reg| function.vregs[reg].name.is_empty());
    yaml.list("registers", unnamed, |yaml, reg| yaml.braces(|yaml| write_register(yaml, function, reg)));
    yaml.list("liveins", &function.live_ins, |yaml, &(physical, receiver)| {
        yaml.braces(|yaml| {
            yaml.always("reg", Text(&reg_name(function, physical)));
            yaml.field("virtual-reg", Text(&reg_name(function, receiver.map_or(Reg::NONE, Reg::from))));
        });
    });
    if let Some(saved) = &function.callee_saved {
        yaml.flow_list("calleeSavedRegisters", saved.iter().map(|&reg| reg_name(function, reg)));
    }
}

fn write_frame_info(yaml: &mut Yaml, function: &Function) {
    let frame = &function.frame;
    let slot_name = |slot: Option<Slot>| {
        let mut name = String::new();
        if let Some(slot) = slot {
            write_slot(&mut name, function, slot);
        }
        name
    };
    yaml.field("isFrameAddressTaken", Flag(frame.is_frame_address_taken));
    yaml.field("isReturnAddressTaken", Flag(frame.is_return_address_taken));
    yaml.field("hasStackMap", Flag(frame.has_stack_map));
    yaml.field("hasPatchPoint", Flag(frame.has_patch_point));
    yaml.field("stackSize", Number(frame.stack_size.into()));
    yaml.field("offsetAdjustment", Number(frame.offset_adjustment.into()));
    yaml.always("maxAlignment", Number(frame.max_alignment.into()));
    yaml.field("adjustsStack", Flag(frame.adjusts_stack));
    yaml.field("hasCalls", Flag(frame.has_calls));
    yaml.field("stackProtector", Text(&slot_name(frame.stack_protector)));
    yaml.field("functionContext", Text(&slot_name(frame.function_context)));
    let call_frame = frame.max_call_frame_size;
    yaml.unless_default("maxCallFrameSize", Number(call_frame.unwrap_or(u32::MAX.into()).into()), call_frame.is_none());
    yaml.field("cvBytesOfCalleeSavedRegisters", Number(frame.codeview_saved_bytes.into()));
    yaml.field("hasOpaqueSPAdjustment", Flag(frame.has_opaque_sp_adjustment));
    yaml.field("hasVAStart", Flag(frame.has_va_start));
    yaml.field("hasMustTailInVarArgFunc", Flag(frame.has_must_tail_in_var_arg));
    yaml.field("hasTailCall", Flag(frame.has_tail_call));
    yaml.field("isCalleeSavedInfoValid", Flag(frame.is_callee_saved_info_valid));
    yaml.field("localFrameSize", Number(frame.local_frame_size.into()));
    write_frame_points(yaml, function, "savePoint", &frame.save_points);
    write_frame_points(yaml, function, "restorePoint", &frame.restore_points);
}

fn write_frame_points(yaml: &mut Yaml, function: &Function, key: &str, points: &[(Block, Vec<PReg>)]) {
    if points.is_empty() {
        return;
    }
    yaml.list(key, points, |yaml, (block, regs)| {
        yaml.always("point", Text(&block_name(*block)));
        yaml.list("registers", regs, |yaml, &reg| yaml.value(&crate::mir::Value::Text(reg_name(function, reg))));
    });
}

fn write_object(yaml: &mut Yaml, function: &Function, slot: Slot) {
    let object = &function[slot];
    let kind = match object.kind {
        ObjectKind::Default => "default",
        ObjectKind::Spill => "spill-slot",
        ObjectKind::VariableSized => "variable-sized",
    };
    yaml.braces(|yaml| {
        yaml.always("id", Number(slot_number(function, slot).into()));
        if !object.is_fixed {
            yaml.field("name", Text(&function[object.name]));
        }
        yaml.field("type", Plain(kind));
        yaml.field("offset", Number(object.offset.into()));
        if object.kind != ObjectKind::VariableSized {
            yaml.unless_default("size", Number(object.size.into()), object.is_fixed && object.size == 0);
        }
        yaml.always("alignment", Number(object.alignment.into()));
        yaml.field("stack-id", Plain(object.stack_id.unwrap_or("default")));
        if object.is_fixed && object.kind != ObjectKind::Spill {
            yaml.field("isImmutable", Flag(object.is_immutable));
            yaml.field("isAliased", Flag(object.is_aliased));
        }
        yaml.field(
            "callee-saved-register",
            Text(&reg_name(function, object.saves.map_or(PReg::NONE, |save| save.reg))),
        );
        let is_restored = object.saves.is_none_or(|save| save.is_restored);
        yaml.unless_default("callee-saved-restored", Flag(is_restored), is_restored);
        if let Some(offset) = object.local_offset {
            yaml.always("local-offset", Number(offset.into()));
        }
        yaml.field("debug-info-variable", Text(&function[object.debug.variable]));
        yaml.field("debug-info-expression", Text(&function[object.debug.expression]));
        yaml.field("debug-info-location", Text(&function[object.debug.location]));
    });
}

/// Entries that name a call by its block and its offset there.
fn write_per_call(yaml: &mut Yaml, function: &Function, key: &str, entries: &[(Inst, Record)]) {
    let records: FxHashMap<Inst, &Record> = entries.iter().map(|(call, record)| (*call, record)).collect();
    let mut placed = Vec::new();
    for block in function.blocks().take_while(|_| !records.is_empty()) {
        placed.extend(
            function.insts(block).enumerate().filter_map(|(offset, inst)| Some((block, offset, *records.get(&inst)?))),
        );
    }
    placed.sort_by_key(|&(block, offset, _)| (block, offset));
    // llc looks a block up by its position in the layout.
    let positions: FxHashMap<Block, usize> = function.blocks().take_while(|_| !placed.is_empty()).zip(0..).collect();
    yaml.list(key, placed, |yaml, (block, offset, record)| {
        let fields = |yaml: &mut Yaml| {
            yaml.always("bb", Number(positions[&block] as i128));
            yaml.always("offset", Number(offset as i128));
            yaml.fields(record);
        };
        if key == "callSites" { yaml.braces(fields) } else { fields(yaml) }
    });
}

fn write_substitutions(yaml: &mut Yaml, function: &Function) {
    yaml.list("debugValueSubstitutions", &function.debug_substitutions, |yaml, numbers| {
        let fields = ["srcinst", "srcop", "dstinst", "dstop", "subreg"].into_iter().zip(numbers);
        yaml.braces(|yaml| {
            for (key, &number) in fields {
                yaml.always(key, Number(number.into()));
            }
        });
    });
}

fn write_jump_tables(yaml: &mut Yaml, function: &Function) {
    let Some(kind) = &function.jump_table_kind else { return };
    yaml.nested("jumpTable", |yaml| {
        yaml.always("kind", Plain(kind));
        yaml.list("entries", function.jump_tables.iter().zip(0..), |yaml, (blocks, id)| {
            yaml.always("id", Number(id));
            yaml.flow_list("blocks", blocks.iter().copied().map(block_name));
        });
    });
}
