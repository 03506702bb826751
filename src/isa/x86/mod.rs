//! x86. The passes work on 32 and 64 bits; x32 code is only read, verified, checked and printed.

mod clearing;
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
mod width;
mod windows;

use super::Subtarget;
use super::common::{kept_by, listed_saves, named_registers, unallocatable_units, with_frame_registers};
use super::dependency::Subject;
use super::features::Features;
use crate::knobs::Settings;
use crate::machine::{Facts, Machine, PReg, UnitSet};
use crate::mir::{Function, InstrRef, Problem};
use crate::semantics::Semantics;
use crate::target::{Backend, Execution, Platform, Stage, Target, Warning};
use names::*;
use spills::Vectors;
use width::Width;

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/x86.rs"));

pub struct X86 {
    machine: Machine,
    has_wide_pointers: bool,
    width: &'static Width,
    vectors: Vectors,
    subtarget: Subtarget,
    platform: Platform,
    features: Features,
    reserved: UnitSet,
}

/// Those of the registers that the subtarget lacks, that have a special use, or that the user has reserved.
fn reserved_units(machine: Machine, features: &Features, is_64_bit: bool) -> UnitSet {
    let first_absent = |has_all: bool| {
        if !is_64_bit {
            8
        } else if has_all {
            32
        } else {
            16
        }
    };
    let absent = [("r", first_absent(features.has("egpr"))), ("xmm", first_absent(features.has("avx512f")))];
    let absent = absent.into_iter().flat_map(|(bank, first)| (first..32).map(move |number| format!("{bank}{number}")));
    let mut reserved = unallocatable_units(machine, Some(EFLAGS));
    for reg in named_registers(machine, absent)
        .chain(named_registers(machine, ["rsp", "rip", "ssp", "cs", "ds", "es", "fs", "gs", "ss"]))
        .chain(named_registers(machine, features.reserved_names()))
    {
        reserved.add(machine, reg);
    }
    reserved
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
        let reserved = reserved_units(machine, &features, is_64_bit);
        let platform = frames::platform(subtarget);
        let width = if is_64_bit { &width::WIDE } else { &width::NARROW };
        X86 { platform, machine, has_wide_pointers, width, vectors, subtarget: subtarget.clone(), features, reserved }
    }

    fn follows_microsoft(&self, function: &Function) -> bool {
        match function.attributes.convention.as_str() {
            "win64cc" => true,
            "x86_64_sysvcc" => false,
            _ => self.platform.is_windows(),
        }
    }

    /// The mask of what `function` preserves, where the facts have no list for it.
    fn saves_mask(&self, function: &Function) -> Option<String> {
        let has = |feature| self.features.has(feature);
        let attributes = &function.attributes;
        let bits = 8 * self.width.bytes;
        let system = if self.follows_microsoft(function) { "win64" } else { "64" };
        Some(match attributes.convention.as_str() {
            _ if attributes.has("no_callee_saved_registers") => "noregs".into(),
            _ if attributes.has("no_caller_saved_registers") || frames::is_handler(function) => {
                let plain = if bits == 64 { ["", "_nosse"] } else { ["_sse", ""] };
                let vectors = if has("avx512f") {
                    "_avx512"
                } else if has("avx") {
                    "_avx"
                } else {
                    plain[usize::from(!has("sse"))]
                };
                format!("{bits}_allregs{vectors}")
            }
            "ghccc" => "noregs".into(),
            "x86_regcallcc" => return None,
            _ if bits == 32 => "32".into(),
            "preserve_mostcc" if system == "win64" => "win64_rt_mostregs".into(),
            "preserve_mostcc" | "preserve_allcc" | "preserve_nonecc" => return None,
            "coldcc" => "64_mostregs".into(),
            _ if system == "win64" => if has("sse") { "win64" } else { "win64_nosse" }.into(),
            _ => "64".into(),
        })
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
        if self.width.bytes == 8 && !self.has_wide_pointers {
            let help = "such code can be read, verified, checked and printed: -passes=none or -passes=verify";
            return Err(Problem::new("the passes do not support x32").help(help));
        }
        Ok(self)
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

    /// Only some encodings reach APX's r16 to r31.
    fn trusts_operand_classes(&self) -> bool {
        !self.features.has("egpr")
    }

    /// A high byte rules out the REX prefix.
    fn can_pair(&self, instr: InstrRef, reg: PReg) -> bool {
        let mut regs = instr.regs().filter_map(|operand| operand.reg.phys()).chain([reg]);
        !regs.any(|reg| self.machine.contains(GR8_ABCD_H, reg))
    }

    fn check_supported(&self, function: &Function, stage: Stage) -> Result<(), Problem> {
        Subject::new(function, &self.subtarget, &self.features).check(dependencies::TABLES, stage)
    }

    fn warnings(&self, function: &Function) -> Vec<Warning> {
        Subject::new(function, &self.subtarget, &self.features).warnings(dependencies::TABLES)
    }

    fn convention_saves(&self, function: &Function) -> Result<Vec<PReg>, Problem> {
        let classes = [self.width.general, VR512, VR256X, VR128X, VK16];
        let mut saves = match self.saves_mask(function).as_deref() {
            Some("64" | "32") => self.machine.callee_saved("ccc").unwrap_or_default().to_vec(),
            Some(mask) => kept_by(self.machine, &format!("csr_{mask}"), &classes).unwrap_or_default(),
            None => listed_saves(function)?.to_vec(),
        };
        saves.retain(|&reg| !self.reserved.meets(self.machine, reg));
        Ok(saves)
    }

    fn tracks_lanes(&self, _: &Settings) -> bool {
        false
    }
}
