//! RISC-V, 32 and 64 bits.

mod comments;
pub mod dependencies;
mod frames;
mod instructions;
mod lists;
mod names;
mod opcodes;
mod pseudos;
mod scalable;
mod semantics;

use super::Subtarget;
use super::common::{named_registers, unallocatable_units, with_frame_registers};
use super::dependency::{Subject, unsupported_convention};
use super::features::Features;
use crate::knobs::{Knob, Settings};
use crate::machine::{Class, Facts, Machine, PReg, UnitSet};
use crate::mir::{Function, InstrRef, Problem, Record};
use crate::semantics::Semantics;
use crate::target::{Backend, Execution, Platform, Stage, Target, Warning};
use names::*;

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/riscv.rs"));

pub const SINK_FOLD: Knob = Knob::flag(
    "riscv-enable-sink-fold",
    true,
    "RISC-V: fold address arithmetic and cheap instructions into their users",
);

#[derive(Clone)]
pub struct RiscV {
    machine: Machine,
    is_64_bit: bool,
    is_compressed: bool,
    subtarget: Subtarget,
    platform: Platform,
    features: Features,
    abi: String,
    /// Reserved by the user, and so not even saved.
    fixed: Vec<PReg>,
    reserved: UnitSet,
    /// For the checker: the value of `vscale`, where it is taken to be known.
    vscale: Option<u16>,
}

impl RiscV {
    pub fn new(subtarget: &Subtarget) -> Self {
        let is_64_bit = subtarget.architecture() == "riscv64";
        let features = Features::new(&FACTS, subtarget, "generic");
        let is_compressed = features.has("c") || features.has("zca");
        let machine = Machine::new(
            &FACTS,
            [["rv32", "rv32c"], ["rv64", "rv64c"]][usize::from(is_64_bit)][usize::from(is_compressed)],
        );
        let fixed: Vec<PReg> = named_registers(machine, features.reserved_names()).collect();
        let mut reserved = unallocatable_units(machine, None);
        let count = if features.has("e") { 16 } else { 32 };
        let absent = (count..32).map(|number| format!("x{number}"));
        let special = named_registers(machine, ["x0_pair", "x2", "x3", "x4"]).chain(named_registers(machine, absent));
        for reg in special.chain(fixed.iter().copied()) {
            reserved.add(machine, reg);
        }
        let abi = Self::effective_abi(&subtarget.abi, &features);
        RiscV {
            machine,
            is_64_bit,
            is_compressed,
            subtarget: subtarget.clone(),
            platform: subtarget.platform(),
            features,
            abi,
            fixed,
            reserved,
            vscale: None,
        }
    }

    /// The ABI's last letter: `e`, `f`, `d`, or none. One that the features cannot carry is ignored, as in llc.
    fn effective_abi(asked: &str, features: &Features) -> String {
        let letter = asked.trim_start_matches("ilp32").trim_start_matches("lp64");
        let is_usable = !asked.is_empty() && (matches!(letter, "" | "e") || features.has(letter));
        let by_features = || ["e", "d", "f"].into_iter().find(|letter| features.has(letter)).unwrap_or_default();
        if is_usable { letter.to_owned() } else { by_features().to_owned() }
    }

    fn word_size(&self) -> u64 {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// The name of the mask of the registers that `function` preserves.
    fn convention_mask(&self, function: &Function) -> Result<String, Problem> {
        let embedded = if self.abi == "e" { "_rve" } else { "" };
        if function.attributes.has("interrupt") {
            let floats = if self.features.has("d") {
                "_f64"
            } else if self.features.has("f") {
                "_f32"
            } else {
                ""
            };
            let vectors = if self.features.has("zve32x") { "_v" } else { "" };
            let width = if floats.is_empty() && vectors.is_empty() { "" } else { "_xlen" };
            return Ok(format!(
                "csr{width}{floats}{vectors}_interrupt{}",
                if self.features.has("e") { "_rve" } else { "" }
            ));
        }
        let abi = &self.abi;
        match function.attributes.convention.as_str() {
            "" | "fastcc" | "coldcc" => Ok(format!("csr_ilp32{abi}_lp64{abi}")),
            "riscv_vector_cc" if abi != "e" => Ok(format!("csr_ilp32{abi}_lp64{abi}_v")),
            "preserve_mostcc" => Ok(format!("csr_rt_mostregs{embedded}")),
            "ghccc" => Ok("csr_noregs".into()),
            _ => Err(unsupported_convention(function)),
        }
    }
}

impl Target for RiscV {
    fn name(&self) -> &'static str {
        "RISC-V"
    }

    fn machine(&self) -> Machine {
        self.machine
    }

    fn reserved(&self, function: &Function) -> UnitSet {
        with_frame_registers(self, function, &self.reserved)
    }

    fn semantics(&self) -> &dyn Semantics {
        self
    }

    fn backend(&self) -> Result<&dyn Backend, Problem> {
        Ok(self)
    }

    fn complete_function(&self, function: &mut Function) -> Result<(), String> {
        let given = std::mem::take(&mut function.target_info);
        function.target_info = given.completed(&[("varArgsFrameIndex", "0"), ("varArgsSaveSize", "0")])?;
        let is_number = |info: &Record, key| info.integer(key).is_some_and(|number| i32::try_from(number).is_ok());
        if is_number(&function.target_info, "varArgsSaveSize") {
            Ok(())
        } else {
            Err("'varArgsSaveSize' must be a number".into())
        }
    }

    fn pointer_bits(&self, _address_space: u32) -> u32 {
        self.word_size() as u32 * 8
    }

    fn immediate_comment(&self, kind: u16, value: i64) -> Option<String> {
        comments::vector_operand(self.machine, kind, value)
    }
}

impl Backend for RiscV {
    fn execution(&self) -> Execution<'_> {
        Execution::Threads(self)
    }

    fn check_supported(&self, function: &Function, stage: Stage) -> Result<(), Problem> {
        Subject::new(function, &self.subtarget, &self.features).check(dependencies::TABLES, stage)
    }

    fn warnings(&self, function: &Function) -> Vec<Warning> {
        Subject::new(function, &self.subtarget, &self.features).warnings(dependencies::TABLES)
    }

    fn expand_early_pseudos(&self, function: &mut Function) {
        pseudos::expand_addresses(function, self.is_64_bit);
    }

    fn convention_saves(&self, function: &Function) -> Result<Vec<PReg>, Problem> {
        let machine = self.machine;
        let mask =
            machine.mask_named(&self.convention_mask(function)?).ok_or_else(|| unsupported_convention(function))?;
        let floats = if machine.members(FPR64).iter().any(|&reg| mask.preserves(reg)) { FPR64 } else { FPR32 };
        let mut saved = Vec::new();
        for class in [GPR, floats, VR] {
            let start = saved.len();
            saved.extend(
                machine
                    .members(class)
                    .iter()
                    .filter(|&&reg| mask.preserves(reg) && reg != ZERO && !self.fixed.contains(&reg)),
            );
            saved[start..].sort_by_key(|&reg| machine.encoding(reg));
        }
        // The return address is not the caller's to keep, but the function must keep it for itself.
        if !saved.contains(&RA) && !saved.is_empty() {
            saved.insert(0, RA);
        }
        Ok(saved)
    }

    /// llc inserts `vsetvli` once the vector registers are allocated, and that takes scalar ones.
    fn first_round(&self) -> Option<fn(Machine, Class) -> bool> {
        Some(scalable::is_vector_class)
    }

    fn tracks_lanes(&self, _: &Settings) -> bool {
        true
    }

    fn has_short_forms(&self) -> bool {
        self.is_compressed
    }

    fn short_form(&self, instr: InstrRef) -> Option<(usize, Option<Class>)> {
        let is_small = || instr.imm_at(2).is_some_and(|value| (-32..32).contains(&value));
        match instr.opcode {
            ADD => Some((2, None)),
            SLLI => Some((1, None)),
            ADDI | ADDIW if is_small() => Some((1, None)),
            AND | OR | XOR | ADDW => Some((2, Some(GPRC))),
            SUB | SUBW | SRAI | SRLI => Some((1, Some(GPRC))),
            ANDI if is_small() => Some((1, Some(GPRC))),
            _ => None,
        }
    }
}
