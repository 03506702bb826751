//! AMDGPU. Every GCN and RDNA chip is read, verified and printed; the passes take gfx6 to gfx12, but for gfx125x.
//!
//! A wave of 32 or 64 threads, its *lanes*, runs under the mask in `exec`. SGPRs hold one value for the
//! wave; VGPRs and AGPRs (*accumulators*) hold one a lane. The stack grows upwards.

mod abi;
mod budget;
mod chip;
pub mod dependencies;
mod forms;
mod frame;
mod info;
mod instructions;
mod lanes;
mod masks;
mod names;
mod opcodes;
mod registers;
mod restate;
mod rounds;
mod semantics;
mod user_sgprs;
mod waves;

use super::Subtarget;
use super::common::listed_saves;
use super::dependency::Subject;
use crate::knobs::{Knob, Settings};
use crate::machine::{Facts, Machine, PReg, UnitSet};
use crate::mir::{Function, Problem};
use crate::semantics::Semantics;
use crate::target::{Backend, Execution, Stage, Target, Warning};
use budget::Budget;
use chip::Chip;
use info::{Info, Role};
use names::*;
use registers::{agpr, sgpr, vgpr};

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/amdgpu.rs"));

pub const SPILL_TO_LANES: Knob =
    Knob::flag("amdgpu-spill-sgpr-to-vgpr", true, "AMDGPU: keep spilled SGPRs in the lanes of VGPRs, not in memory");
pub const SPILL_TO_ACCUMULATORS: Knob =
    Knob::flag("amdgpu-spill-vgpr-to-agpr", true, "AMDGPU: keep spilled VGPRs in unused AGPRs, and the reverse");

const PRIVATE_ADDRESS_SPACE: u32 = 5;
const SCALAR_STACK: &str = "sgpr-spill";
const WHOLE_WAVE_FLAG: &str = "WWM_REG";

/// The first VGPR that carries the arguments of a chain function; those below it are never preserved.
const FIRST_CHAIN_VGPR: u32 = 8;

pub struct AmdGpu {
    machine: Machine,
    subtarget: Subtarget,
    chip: Chip,
}

impl AmdGpu {
    pub fn new(subtarget: &Subtarget) -> Self {
        let chip = Chip::new(subtarget);
        AmdGpu { machine: Machine::new(&FACTS, chip.mode()), subtarget: subtarget.clone(), chip }
    }

    fn info(&self, function: &Function) -> Info {
        Info::of(&self.chip, function)
    }

    /// For a chip that the passes refuse, a budget that every function has.
    fn budget(&self, function: &Function, info: &Info) -> Budget {
        match self.chip.generation {
            Some(_) => self.chip.budget(function, info),
            None => Budget { sgprs: 96, vgprs: 256, agprs: 256 },
        }
    }

    /// [`Target::reserved`], for a caller that has parsed `info` already.
    fn reserved_given(&self, function: &Function, info: &Info) -> UnitSet {
        let machine = self.machine;
        let budget = self.budget(function, info);
        let mut reserved = UnitSet::all(machine);
        let general = (0..budget.sgprs).map(sgpr).chain((0..budget.vgprs).map(vgpr)).chain((0..budget.agprs).map(agpr));
        for reg in general.chain([VCC, SCC]) {
            reserved.subtract(machine, reg);
        }
        let special = [
            info.resource,
            Some(info.stack),
            info.frame,
            frame::is_realigned(function, info.role).then_some(BP),
            self.accumulator_helper(function, budget),
            info::register(function, info::EXEC_COPY),
            info::register(function, info::LONG_BRANCH),
        ];
        for reg in special.into_iter().flatten().chain(info::registers(function, info::WHOLE_WAVE)) {
            reserved.add(machine, reg);
        }
        reserved
    }

    /// The VGPR through which gfx908 moves accumulators to memory and to each other.
    fn accumulator_helper(&self, function: &Function, budget: Budget) -> Option<PReg> {
        let usual = || vgpr(budget.vgprs.saturating_sub(1));
        (self.chip.has_accumulators() && !self.chip.has_unified_file())
            .then(|| info::register(function, info::ACCUMULATOR_HELPER).unwrap_or_else(usual))
    }
}

impl Target for AmdGpu {
    fn name(&self) -> &'static str {
        "AMDGPU"
    }

    fn machine(&self) -> Machine {
        self.machine
    }

    fn reserved(&self, function: &Function) -> UnitSet {
        self.reserved_given(function, &self.info(function))
    }

    fn semantics(&self) -> &dyn Semantics {
        self
    }

    fn backend(&self) -> Result<&dyn Backend, Problem> {
        self.chip.generation.map(|_| self as &dyn Backend).ok_or_else(|| {
            Problem::new("the passes support only the AMDGPU chips from gfx6 to gfx12, without gfx125x")
                .help("name one with -mcpu; code for others can be read, verified and printed: -passes=none or -passes=verify")
        })
    }

    /// Defaults are left to llc, which derives many of them from the function.
    fn complete_function(&self, function: &mut Function) -> Result<(), String> {
        info::check(function)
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
        &[WHOLE_WAVE_FLAG]
    }
}

impl Backend for AmdGpu {
    fn execution(&self) -> Execution<'_> {
        Execution::Waves(self)
    }

    fn check_supported(&self, function: &Function, stage: Stage) -> Result<(), Problem> {
        self.convention_saves(function)?;
        Subject::new(function, &self.subtarget, &self.chip.features).check(dependencies::TABLES, stage)
    }

    fn warnings(&self, function: &Function) -> Vec<Warning> {
        Subject::new(function, &self.subtarget, &self.chip.features).warnings(dependencies::TABLES)
    }

    fn repair_for_llc(&self, function: &mut Function) {
        user_sgprs::state_padding(&self.chip, function);
    }

    fn convention_saves(&self, function: &Function) -> Result<Vec<PReg>, Problem> {
        match function.attributes.convention.as_str() {
            _ if info::role(function) == Role::Entry => Ok(Vec::new()),
            "amdgpu_cs_chain_preserve" => Ok((FIRST_CHAIN_VGPR..256).map(vgpr).collect()),
            "amdgpu_kernel" => Ok(Vec::new()),
            _ if info::is_shader(function) => Ok(Vec::new()),
            "coldcc" => Ok(self.machine.callee_saved("ccc").unwrap_or_default().to_vec()),
            _ => listed_saves(function).map(<[PReg]>::to_vec),
        }
    }

    fn tracks_lanes(&self, _: &Settings) -> bool {
        true
    }
}
