//! x86. The passes work on x86-64; 32-bit code is read, verified and printed.

mod compares;
mod folding;
mod frames;
mod instructions;
mod names;
mod semantics;
mod spills;
mod untying;

use super::Subtarget;
use super::common::{
    check_common, listed_saves, named_registers, unallocatable_units, unsupported_at, with_frame_registers,
};
use super::features::Features;
use crate::knobs::Settings;
use crate::machine::{Facts, Machine, PReg, Property, UnitSet};
use crate::mir::{Function, Inst, Problem, Reg};
use crate::target::{Backend, Execution, Stage, Target};
use names::*;
use spills::Vectors;

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/x86.rs"));

pub struct X86 {
    machine: Machine,
    has_wide_pointers: bool,
    vectors: Vectors,
    platform: Option<&'static str>,
    /// Reserved by the user, and so not even saved.
    fixed: Vec<PReg>,
    reserved: UnitSet,
    /// Whether each register, by number, is part of the x87 or AMX registers.
    is_out_of_scope: Vec<bool>,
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
        named_registers(machine, absent)
            .chain(named_registers(machine, ["rsp", "rip", "ssp", "cs", "ds", "es", "fs", "gs", "ss"]))
            .chain(fixed.iter().copied())
            .for_each(|reg| reserved.add(machine, reg));
        let out_of_scope = UnitSet::of(machine, machine.members(RFP80).iter().chain(machine.members(TILE)).copied());
        X86 {
            machine,
            has_wide_pointers,
            vectors,
            platform: subtarget.foreign_platform(),
            fixed,
            reserved,
            is_out_of_scope: [false]
                .into_iter()
                .chain(machine.regs().map(|reg| out_of_scope.meets(machine, reg)))
                .collect(),
        }
    }

    fn check_instruction(
        &self,
        function: &Function,
        inst: Inst,
        stage: Stage,
        has_odd_class: bool,
    ) -> Result<(), Problem> {
        const PAST_THEM: &str = "llc lowers it before `livevars`: use `llc -stop-before=livevars`";
        let instr = &function[inst];
        let member =
            |reg: Reg| reg.virt().map_or(reg.phys(), |reg| self.machine.members(function.class(reg)).first().copied());
        let mut named = instr
            .regs()
            .filter(|operand| !operand.is_implicit() && (has_odd_class || !operand.reg.is_virtual()))
            .filter_map(|operand| member(operand.reg));
        match named.find(|&reg| self.is_out_of_scope[reg.index()]).filter(|_| !instr.is_debug()) {
            Some(reg) if self.machine.contains(TILE, reg) => Err(unsupported_at(function, inst, "AMX")),
            Some(_) if !instr.is_inline_asm() => {
                let help = "let llc allocate such a function, and give mirtool its frame: `llc -stop-before=postra-machine-sink`";
                Err(unsupported_at(function, inst, "x87 code before llc's x86-fp-stackifier").help(help))
            }
            _ if instr.as_copy().is_some() && instr.mentions(EFLAGS) => {
                Err(unsupported_at(function, inst, "a copy of EFLAGS").help(PAST_THEM))
            }
            _ if instr.opcode == DYN_ALLOCA_64 => Err(unsupported_at(function, inst, "DYN_ALLOCA_64").help(PAST_THEM)),
            _ if stage == Stage::Frames && self.moves_return_address(function, inst) => {
                Err(unsupported_at(function, inst, "a guaranteed tail call that moves the arguments"))
            }
            _ => Ok(()),
        }
    }

    fn moves_return_address(&self, function: &Function, inst: Inst) -> bool {
        let shift = || function[inst].imm_at(function.desc(inst).operand_count() - 1);
        function.is(inst, Property::Return)
            && function.opcode_name(inst).starts_with("TCRETURN")
            && !function.opcode_name(inst).ends_with("cc")
            && shift() != Some(0)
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
        check_common(function, stage, self.platform, &["no_caller_saved_registers", "no_callee_saved_registers"])?;
        let first_members =
            function.vregs.keys().filter_map(|reg| self.machine.members(function.try_class(reg)?).first());
        let has_odd_class = first_members.into_iter().any(|reg| self.is_out_of_scope[reg.index()]);
        function.all_insts().try_for_each(|inst| self.check_instruction(function, inst, stage, has_odd_class))
    }

    fn convention_saves(&self, function: &Function) -> Result<Vec<PReg>, Problem> {
        Ok(listed_saves(function)?.iter().copied().filter(|reg| !self.fixed.contains(reg)).collect())
    }

    fn tracks_lanes(&self, _: &Settings) -> bool {
        false
    }
}
