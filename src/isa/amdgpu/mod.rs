//! AMDGPU (GCN and later): read, verified and printed. The passes refuse it.

use super::Subtarget;
use super::common::named_registers;
use super::features::Features;
use crate::machine::{Facts, Machine, UnitSet};
use crate::mir::{Function, Problem, Record, Value};
use crate::target::{Backend, Target};

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/amdgpu.rs"));

const PRIVATE_ADDRESS_SPACE: u32 = 5;

/// The fields of `machineFunctionInfo` that name a register, with the class that it must be in.
const REGISTER_FIELDS: [(&str, &str, &str); 6] = [
    ("scratchRSrcReg", "sgpr_128", "$private_rsrc_reg"),
    ("frameOffsetReg", "sgpr_32", "$fp_reg"),
    ("stackPtrOffsetReg", "sgpr_32", "$sp_reg"),
    ("vgprForAGPRCopy", "", ""),
    ("sgprForEXECCopy", "", ""),
    ("longBranchReservedReg", "", ""),
];
const REGISTER_LISTS: [&str; 2] = ["wwmReservedRegs", "spillPhysVGPRs"];

pub struct AmdGpu {
    machine: Machine,
}

impl AmdGpu {
    pub fn new(subtarget: &Subtarget) -> Self {
        let features = Features::new(&FACTS, subtarget, "generic");
        let is_wave32 =
            features.has("wavefrontsize32") || features.has("gfx10-insts") && !features.has("wavefrontsize64");
        let mode = match (is_wave32, features.has("vgpr-align2")) {
            (false, false) => "wave64",
            (true, false) => "wave32",
            (false, true) => "wave64-aligned",
            (true, true) => "wave32-aligned",
        };
        AmdGpu { machine: Machine::new(&FACTS, mode) }
    }

    fn check_register(&self, key: &str, name: &str, class: &str) -> Result<(), String> {
        let reg = name
            .strip_prefix('$')
            .and_then(|name| self.machine.reg_named(name))
            .ok_or_else(|| format!("'{key}' must name a register"))?;
        match self.machine.class_named(class) {
            Some(required) if !self.machine.contains(required, reg) => {
                Err(format!("'{key}' must be a register of class {class}"))
            }
            _ => Ok(()),
        }
    }

    fn check_arguments(&self, arguments: &Record) -> Result<(), String> {
        for (key, value) in &arguments.fields {
            let class = match key.as_str() {
                "privateSegmentBuffer" => "sgpr_128",
                "dispatchPtr" | "queuePtr" | "kernargSegmentPtr" | "dispatchID" | "flatScratchInit"
                | "implicitArgPtr" | "implicitBufferPtr" => "sreg_64",
                _ if key.starts_with("workItemID") => "vgpr_32",
                _ => "sgpr_32",
            };
            if let Value::Record(argument) = value {
                argument.text("reg").map_or(Ok(()), |name| self.check_register(key, name, class))?;
            }
        }
        Ok(())
    }
}

fn list<'a>(info: &'a Record, key: &str) -> impl Iterator<Item = &'a str> {
    let items = if let Some(Value::List(items)) = info.get(key) { &items[..] } else { &[] };
    items.iter().map(|item| item.as_str().unwrap_or_default())
}

impl Target for AmdGpu {
    fn name(&self) -> &'static str {
        "AMDGPU"
    }

    fn machine(&self) -> Machine {
        self.machine
    }

    /// Errs towards more: llc also reserves what lies beyond the function's register budget.
    fn reserved(&self, function: &Function) -> UnitSet {
        let (machine, info) = (self.machine, &function.target_info);
        let members =
            |class| machine.class_named(class).map_or(&[][..], |class| machine.members(class)).iter().copied();
        let mut reserved = UnitSet::all(machine);
        let general = members("sgpr_32").take(96).chain(members("vgpr_32").take(256)).chain(members("agpr_32"));
        general.chain(named_registers(machine, ["vcc_lo", "scc"])).for_each(|reg| reserved.subtract(machine, reg));
        let named = REGISTER_FIELDS
            .iter()
            .filter_map(|(key, ..)| info.text(key))
            .chain(REGISTER_LISTS.iter().flat_map(|key| list(info, key)));
        let by_convention = ["sgpr0_sgpr1_sgpr2_sgpr3", "sgpr32", "sgpr33", "sgpr34"]
            .into_iter()
            .filter(|_| info.text("isEntryFunction") != Some("true"));
        named_registers(machine, named.map(|name| name.trim_start_matches('$')).chain(by_convention))
            .for_each(|reg| reserved.add(machine, reg));
        reserved
    }

    fn backend(&self) -> Result<&dyn Backend, Problem> {
        Err(Problem::new("the passes do not support AMDGPU")
            .help("AMDGPU code can be read, verified and printed: -passes=none or -passes=verify"))
    }

    /// Defaults are left to llc, which derives many of them from the function.
    fn complete_function(&self, function: &mut Function) -> Result<(), String> {
        let info = &function.target_info;
        for (key, class, placeholder) in REGISTER_FIELDS {
            info.text(key)
                .filter(|&name| name != placeholder)
                .map_or(Ok(()), |name| self.check_register(key, name, class))?;
        }
        for key in REGISTER_LISTS {
            list(info, key).try_for_each(|name| self.check_register(key, name, ""))?;
        }
        if info.get("scavengeFI").is_some_and(|value| !matches!(value, Value::Slot(_))) {
            return Err("'scavengeFI' must name a stack object".into());
        }
        if let Some(Value::Record(arguments)) = info.get("argumentInfo") {
            self.check_arguments(arguments)
        } else {
            Ok(())
        }
    }

    fn pointer_bits(&self, address_space: u32) -> u32 {
        match address_space {
            2 | 3 | 5 | 6 => 32,
            7 => 160,
            8 => 128,
            9 => 192,
            _ => 64,
        }
    }

    fn stack_address_space(&self) -> u32 {
        PRIVATE_ADDRESS_SPACE
    }

    fn register_flags(&self) -> &'static [&'static str] {
        &["WWM_REG"]
    }
}
