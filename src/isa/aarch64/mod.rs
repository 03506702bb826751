//! AArch64.

mod addressing;
pub mod dependencies;
mod families;
mod frames;
mod hardening;
mod instructions;
mod names;
mod opcodes;
mod saves;
mod scalable;
mod semantics;

use super::Subtarget;
use super::common::{listed_saves, named_registers, unallocatable_units, with_frame_registers};
use super::dependency::Subject;
use super::features::Features;
use crate::knobs::{Knob, Settings};
use crate::machine::{Facts, Machine, PReg, UnitSet};
use crate::mir::{Function, FunctionFlags, Problem};
use crate::semantics::Semantics;
use crate::target::{Backend, Calls, Execution, Platform, Stage, Target, UnwindFormat, Warning};
use names::*;

static FACTS: Facts = include!(concat!(env!("OUT_DIR"), "/aarch64.rs"));

pub const SINK_FOLD: Knob = Knob::flag(
    "aarch64-enable-sink-fold",
    true,
    "AArch64: fold address arithmetic and cheap instructions into their users",
);
pub const TRACK_LANES: Knob = Knob::flag(
    "aarch64-enable-subreg-liveness-tracking",
    false,
    "AArch64: allocate the parts of a register by their own liveness",
);

#[derive(Clone)]
pub struct AArch64 {
    machine: Machine,
    features: Features,
    subtarget: Subtarget,
    platform: Platform,
    pointer_bits: u32,
    /// Reserved by the user or the platform, and so not even saved.
    fixed: Vec<PReg>,
    reserved: UnitSet,
    /// For the checker: the value of `vscale`, where it is taken to be known.
    vscale: Option<u16>,
}

fn has_narrow_pointers(subtarget: &Subtarget) -> bool {
    subtarget.architecture().ends_with("_32") || subtarget.triple_mentions(&["gnu_ilp32"])
}

impl AArch64 {
    pub fn new(subtarget: &Subtarget) -> Self {
        let machine = Machine::new(&FACTS, "default");
        let features = Features::new(&FACTS, subtarget, "generic");
        let platform = subtarget.platform();
        // Darwin and Windows keep x18 and FP for themselves.
        let is_elf = platform.unwind_format == UnwindFormat::Dwarf;
        let keeps_x18 = !is_elf || subtarget.triple_mentions(&["android", "fuchsia", "ohos", "liteos"]);
        let fixed: Vec<PReg> =
            named_registers(machine, features.reserved_names().chain(keeps_x18.then_some("x18"))).collect();
        let mut reserved = unallocatable_units(machine, Some(NZCV));
        let others = [
            ("lr", features.has("reserve-lr-for-ra")),
            ("fp", !is_elf),
            ("ffr", true),
            ("vg", true),
            ("za", true),
            ("zt0", true),
        ];
        let others = named_registers(machine, others.into_iter().filter(|&(_, applies)| applies).map(|(name, _)| name));
        for reg in others.chain([SP, XZR]).chain(fixed.iter().copied()) {
            reserved.add(machine, reg);
        }
        let pointer_bits = if has_narrow_pointers(subtarget) { 32 } else { 64 };
        AArch64 {
            machine,
            features,
            subtarget: subtarget.clone(),
            platform,
            pointer_bits,
            fixed,
            reserved,
            vscale: None,
        }
    }
}

impl Target for AArch64 {
    fn name(&self) -> &'static str {
        "AArch64"
    }

    fn machine(&self) -> Machine {
        self.machine
    }

    fn reserved(&self, function: &Function) -> UnitSet {
        let mut reserved = with_frame_registers(self, function, &self.reserved);
        // A spill may yet bring a scalable area, and with it the need for a base pointer.
        let frame = &function.frame;
        if self.features.has("sve") && frame.has_variable_sized_objects() && !frame.is_callee_saved_info_valid {
            reserved.add(self.machine, BP);
        }
        if function.attributes.has("speculative_load_hardening") {
            reserved.add(self.machine, X16);
        }
        reserved
    }

    fn semantics(&self) -> &dyn Semantics {
        self
    }

    fn backend(&self) -> Result<&dyn Backend, Problem> {
        Ok(self)
    }

    /// Whether there is a frame pointer depends on the largest call frame, so llc measures that on reading.
    fn complete_function(&self, function: &mut Function) -> Result<(), String> {
        if function.frame.max_call_frame_size.is_none() {
            function.frame.max_call_frame_size = Some(Calls::measure(function, self).largest_frame);
        }
        if function.attributes.has("noredzone") && function.target_info.get("hasRedZone").is_none() {
            function.target_info.set("hasRedZone", false);
        }
        function.target_info.is_inline = function.target_info.fields.is_empty();
        Ok(())
    }

    fn pointer_bits(&self, address_space: u32) -> u32 {
        if matches!(address_space, 270 | 271) { 32 } else { self.pointer_bits }
    }
}

impl Backend for AArch64 {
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
        let is_scalable = self.has_scalable_convention(function);
        let mut listed = if is_scalable || function.attributes.convention == "coldcc" {
            self.machine.callee_saved("ccc").unwrap_or_default().to_vec()
        } else {
            listed_saves(function)?.to_vec()
        };
        listed.retain(|reg| !self.fixed.contains(reg));
        if is_scalable {
            listed.retain(|&reg| !self.machine.contains(FPR64, reg));
            listed.extend(self.scalable_callee_saved());
        }
        Ok(listed)
    }

    /// The text does not keep that a function has the SVE convention, and llc's later passes look for free registers.
    /// llc's reader also takes a guard in the scalable area to be misplaced; after frames, nothing needs to know of it.
    fn repair_for_llc(&self, function: &mut Function) {
        if function.frame.is_callee_saved_info_valid {
            function.frame.stack_protector =
                function.frame.stack_protector.filter(|&guard| !function[guard].is_scalable());
        }
        if function.callee_saved.is_none()
            && function.flags.contains(FunctionFlags::NO_VREGS)
            && self.has_scalable_convention(function)
        {
            function.callee_saved = self.convention_saves(function).ok();
        }
    }

    fn tracks_lanes(&self, settings: &Settings) -> bool {
        settings.flag(&TRACK_LANES)
    }
}
