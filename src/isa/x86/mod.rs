//! x86. The passes work on x86-64; 32-bit code is read, verified, checked and printed.

mod compares;
pub mod dependencies;
mod folding;
mod frames;
mod instructions;
mod names;
mod opcodes;
mod semantics;
mod spills;
mod untying;

use super::Subtarget;
use super::common::{listed_saves, named_registers, unallocatable_units, with_frame_registers};
use super::dependency::Subject;
use super::features::Features;
use crate::knobs::Settings;
use crate::machine::{Facts, Machine, PReg, UnitSet};
use crate::mir::{Function, Problem};
use crate::semantics::Semantics;
use crate::target::{Backend, Execution, Platform, Stage, Target, Warning};
use names::*;
use spills::Vectors;

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/x86.rs"));

pub struct X86 {
    machine: Machine,
    has_wide_pointers: bool,
    vectors: Vectors,
    subtarget: Subtarget,
    platform: Platform,
    features: Features,
    /// Reserved by the user, and so not even saved.
    fixed: Vec<PReg>,
    reserved: UnitSet,
}

impl X86 {
    pub fn new(subtarget: &Subtarget) -> Self {
        let is_64_bit = subtarget.architecture().contains("64");
        let features = Features::new(&FACTS, subtarget, if is_64_bit { "x86-64" } else { "i686" });
        let (vectors, vector_mode) =
            match ["avx512vl", "avx512f", "avx"].into_iter().position(|feature| features.has(feature)) {
                Some(0) => (Vectors::Avx512, "avx512"),
                Some(1) => (Vectors::Avx512WithoutVl, "avx512-no-vl"),
                Some(_) => (Vectors::Avx, "avx"),
                None => (Vectors::Sse, "sse"),
            };
        let has_wide_pointers = is_64_bit && !subtarget.triple.ends_with("x32");
        let machine = Machine::new(
            &FACTS,
            if has_wide_pointers {
                vector_mode
            } else if is_64_bit {
                "x32"
            } else {
                "i386"
            },
        );
        let fixed: Vec<PReg> = named_registers(machine, features.reserved_names()).collect();
        let absent = [("r", !features.has("egpr")), ("xmm", !features.has("avx512f"))]
            .into_iter()
            .filter(|&(_, is_absent)| is_absent);
        let absent = absent.flat_map(|(bank, _)| (16..32).map(move |number| format!("{bank}{number}")));
        let mut reserved = unallocatable_units(machine, Some(EFLAGS));
        for reg in named_registers(machine, absent)
            .chain(named_registers(machine, ["rsp", "rip", "ssp", "cs", "ds", "es", "fs", "gs", "ss"]))
            .chain(fixed.iter().copied())
        {
            reserved.add(machine, reg);
        }
        let platform = frames::platform(subtarget);
        X86 { platform, machine, has_wide_pointers, vectors, subtarget: subtarget.clone(), features, fixed, reserved }
    }
}

impl Target for X86 {
    fn name(&self) -> &'static str {
        "x86"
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
        let refusal = || {
            Problem::new("the passes do not support 32-bit x86 or x32")
                .help("such code can be read, verified and printed: -passes=none or -passes=verify")
        };
        if self.has_wide_pointers { Ok(self) } else { Err(refusal()) }
    }

    fn complete_function(&self, function: &mut Function) -> Result<(), String> {
        function.target_info = std::mem::take(&mut function.target_info).completed(&[("amxProgModel", "None")])?;
        Ok(())
    }

    fn pointer_bits(&self, address_space: u32) -> u32 {
        if address_space == 272 || self.has_wide_pointers && !matches!(address_space, 270 | 271) { 64 } else { 32 }
    }
}

impl Backend for X86 {
    fn execution(&self) -> Execution<'_> {
        Execution::Threads(self)
    }

    fn check_supported(&self, function: &Function, stage: Stage) -> Result<(), Problem> {
        Subject::new(function, &self.subtarget, &self.features).check(dependencies::TABLES, stage)
    }

    fn warnings(&self, function: &Function) -> Vec<Warning> {
        Subject::new(function, &self.subtarget, &self.features).warnings(dependencies::TABLES)
    }

    fn convention_saves(&self, function: &Function) -> Result<Vec<PReg>, Problem> {
        Ok(listed_saves(function)?.iter().copied().filter(|reg| !self.fixed.contains(reg)).collect())
    }

    fn tracks_lanes(&self, _: &Settings) -> bool {
        false
    }
}
