//! A function's `machineFunctionInfo`: checking it, reading what the passes need, and writing it back.

use super::chip::{Chip, System};
use super::names::*;
use super::registers::{Bank, words};
use crate::machine::{Machine, PReg};
use crate::mir::{Function, Record, Value};

pub const RESOURCE: &str = "scratchRSrcReg";
const FRAME_POINTER: &str = "frameOffsetReg";
const STACK_POINTER: &str = "stackPtrOffsetReg";
pub const ACCUMULATOR_HELPER: &str = "vgprForAGPRCopy";
pub const EXEC_COPY: &str = "sgprForEXECCopy";
pub const LONG_BRANCH: &str = "longBranchReservedReg";
pub const WHOLE_WAVE: &str = "wwmReservedRegs";
pub const LANE_HOLDERS: &str = "spillPhysVGPRs";

/// The fields that name a register, with the class that it must be in and the word for none.
const REGISTER_FIELDS: [(&str, &str, &str); 6] = [
    (RESOURCE, "sgpr_128", "$private_rsrc_reg"),
    (FRAME_POINTER, "sgpr_32", "$fp_reg"),
    (STACK_POINTER, "sgpr_32", "$sp_reg"),
    (ACCUMULATOR_HELPER, "", ""),
    (EXEC_COPY, "", ""),
    (LONG_BRANCH, "", ""),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A kernel or shader, which the hardware starts.
    Entry,
    /// Reached by a jump, with an empty stack, and never returns.
    Chain,
    Callable,
}

/// The fields that stay the same throughout a pass, which parses them once and hands them down. The registers that a
/// pass sets aside as it goes are read with [`register`] and [`registers`].
#[derive(Clone, Copy)]
pub struct Info {
    pub role: Role,
    /// The descriptor through which buffer instructions reach the stack.
    pub resource: Option<PReg>,
    pub stack: PReg,
    pub frame: Option<PReg>,
    pub may_set_scratch_base: bool,
    /// One more than the highest SGPR that holds an argument.
    pub preloaded_sgprs: u32,
}

pub fn is_graphics_stage(function: &Function) -> bool {
    let stage = function.attributes.convention.strip_prefix("amdgpu_");
    matches!(stage, Some("vs" | "ls" | "hs" | "es" | "gs" | "ps"))
}

pub fn is_shader(function: &Function) -> bool {
    is_graphics_stage(function) || function.attributes.convention.starts_with("amdgpu_cs")
}

fn parse(machine: Machine, name: &str) -> Option<PReg> {
    machine.reg_named(name.strip_prefix('$')?)
}

pub fn register(function: &Function, key: &str) -> Option<PReg> {
    let name = function.target_info.text(key)?;
    if REGISTER_FIELDS.iter().any(|&(.., none)| none == name) {
        return None;
    }
    parse(function.machine, name)
}

fn names<'a>(info: &'a Record, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = if let Some(Value::List(items)) = info.get(key) { &items[..] } else { &[] };
    items.iter().map(|item| item.as_str().unwrap_or_default())
}

pub fn registers(function: &Function, key: &str) -> Vec<PReg> {
    names(&function.target_info, key).filter_map(|name| parse(function.machine, name)).collect()
}

pub fn stack_pointer(function: &Function) -> PReg {
    register(function, STACK_POINTER).unwrap_or(SP)
}

pub fn frame_pointer(function: &Function, role: Role) -> Option<PReg> {
    register(function, FRAME_POINTER).or((role != Role::Entry).then_some(FP))
}

pub fn flag(function: &Function, key: &str) -> bool {
    function.target_info.text(key) == Some("true")
}

/// Each field of `argumentInfo` that names a register, with that name.
fn arguments(function: &Function) -> impl Iterator<Item = (&str, &str)> {
    let fields =
        if let Some(Value::Record(all)) = function.target_info.get("argumentInfo") { &all.fields[..] } else { &[] };
    fields.iter().filter_map(|(key, value)| match value {
        Value::Record(argument) => Some((key.as_str(), argument.text("reg")?)),
        _ => None,
    })
}

pub fn argument(function: &Function, key: &str) -> Option<PReg> {
    parse(function.machine, arguments(function).find(|&(name, _)| name == key)?.1)
}

fn has_entry_convention(function: &Function) -> bool {
    matches!(function.attributes.convention.as_str(), "amdgpu_kernel" | "spir_kernel" | "amdgpu_cs")
        || is_graphics_stage(function)
}

pub fn role(function: &Function) -> Role {
    if function.attributes.convention.starts_with("amdgpu_cs_chain") {
        Role::Chain
    } else if flag(function, "isEntryFunction")
        || has_entry_convention(function) && function.target_info.fields.is_empty()
    {
        Role::Entry
    } else {
        Role::Callable
    }
}

impl Info {
    /// A register that the text leaves open is the one of the calling convention.
    pub fn of(chip: &Chip, function: &Function) -> Self {
        let machine = function.machine;
        let role = role(function);
        let usual_resource = match role {
            _ if chip.has_flat_scratch => None,
            Role::Entry => None,
            Role::Chain => Some(CHAIN_RESOURCE),
            Role::Callable => Some(CALL_RESOURCE),
        };
        let uses_flat_pointers = matches!(chip.system, System::Hsa | System::Mesa)
            && !is_shader(function)
            && !function.attributes.has("amdgpu-no-flat-scratch-init");
        let passed = arguments(function).filter_map(|(_, name)| parse(machine, name));
        let preloaded = passed
            .chain(function.live_ins.iter().map(|&(reg, _)| reg))
            .flat_map(|reg| words(machine, reg))
            .filter(|&word| Bank::of(machine, word) == Bank::Scalar && machine.contains(SGPR_32, word));
        Info {
            role,
            resource: register(function, RESOURCE).or(usual_resource),
            stack: stack_pointer(function),
            frame: frame_pointer(function, role),
            may_set_scratch_base: has_entry_convention(function)
                && !chip.presets_scratch()
                && (chip.has_flat_scratch || uses_flat_pointers),
            preloaded_sgprs: preloaded.map(|word| u32::from(word.0 - SGPR0.0) + 1).max().unwrap_or(0),
        }
    }

    /// Spells out what [`Info::of`] assumed, since llc assumes otherwise once any field is given.
    pub fn write_defaults(&self, function: &mut Function) {
        if function.target_info.fields.is_empty() {
            set(function, "isEntryFunction", Value::Plain((self.role == Role::Entry).to_string()));
        }
        for (key, reg) in [(RESOURCE, self.resource), (FRAME_POINTER, self.frame), (STACK_POINTER, Some(self.stack))] {
            if reg.is_some() {
                set_register(function, key, reg);
            }
        }
    }
}

pub fn set(function: &mut Function, key: &str, value: Value) {
    let info = &mut function.target_info;
    info.is_inline = false;
    match info.fields.iter_mut().find(|(name, _)| name == key) {
        Some(field) => field.1 = value,
        None => info.fields.push((key.to_owned(), value)),
    }
}

pub fn set_flag(function: &mut Function, key: &str) {
    set(function, key, Value::Plain("true".into()));
}

fn spelled(machine: Machine, reg: PReg) -> Value {
    Value::Text(format!("${}", machine.reg_name(reg)))
}

pub fn set_register(function: &mut Function, key: &str, reg: Option<PReg>) {
    let value = reg.map_or(Value::Text(String::new()), |reg| spelled(function.machine, reg));
    set(function, key, value);
}

pub fn set_registers(function: &mut Function, key: &str, regs: &[PReg]) {
    if !regs.is_empty() {
        let list = regs.iter().map(|&reg| spelled(function.machine, reg)).collect();
        set(function, key, Value::List(list));
    }
}

pub fn add_register(function: &mut Function, key: &str, reg: PReg) {
    let mut regs = registers(function, key);
    if !regs.contains(&reg) {
        regs.push(reg);
    }
    set_registers(function, key, &regs);
}

fn check_register(machine: Machine, key: &str, name: &str, class: &str) -> Result<(), String> {
    let reg = parse(machine, name).ok_or_else(|| format!("'{key}' must name a register"))?;
    match machine.class_named(class) {
        Some(required) if !machine.contains(required, reg) => {
            Err(format!("'{key}' must be a register of class {class}"))
        }
        _ => Ok(()),
    }
}

pub fn check(function: &Function) -> Result<(), String> {
    let machine = function.machine;
    let info = &function.target_info;
    for (key, class, none) in REGISTER_FIELDS {
        if let Some(name) = info.text(key)
            && name != none
        {
            check_register(machine, key, name, class)?;
        }
    }
    for key in [WHOLE_WAVE, LANE_HOLDERS] {
        for name in names(info, key) {
            check_register(machine, key, name, "")?;
        }
    }
    if info.get("scavengeFI").is_some_and(|value| !matches!(value, Value::Slot(_))) {
        return Err("'scavengeFI' must name a stack object".into());
    }
    for (key, name) in arguments(function) {
        let class = match key {
            "privateSegmentBuffer" => "sgpr_128",
            "dispatchPtr" | "queuePtr" | "kernargSegmentPtr" | "dispatchID" | "flatScratchInit" | "implicitArgPtr"
            | "implicitBufferPtr" => "sreg_64",
            _ if key.starts_with("workItemID") => "vgpr_32",
            _ => "sgpr_32",
        };
        check_register(machine, key, name, class)?;
    }
    Ok(())
}
