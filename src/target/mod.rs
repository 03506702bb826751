//! The few traits through which shared code asks a target for an answer or an instruction.
//!
//! Every target can be read, verified and printed, which is what [`Target`] covers. One that the
//! passes support also has a [`Backend`].

mod branches;
pub mod dwarf;
mod emitter;
mod frame_plan;
mod frames;
mod instructions;
mod local_block;
mod platform;
mod pointers;
mod probes;
mod residency;
mod scalable;
mod stack;
mod stack_offset;
mod waves;

pub use branches::{Branch, Exits, can_split_edge, redirect, split_edges};
pub use emitter::{Emitter, FrameCode, Scaling};
pub use frame_plan::{FramePlan, SaveArea, ScalableArea, ScalableSave};
pub use frames::{Clearable, Frames, UnwindRepair, transfer_at};
pub use instructions::{Instructions, PairPosition, SlotAccess, is_self_contained};
pub use local_block::LocalBlock;
pub use platform::{Platform, UnwindFormat};
pub use pointers::Pointer;
pub use residency::Residency;
pub use stack::{CallFrameMarker, Calls, FrameRegisters, FrameShape, Stack};
pub use stack_offset::{Base, StackOffset};
pub use waves::{MaskChange, Round, RoundEnd, Waves};

use crate::knobs::Settings;
use crate::machine::{Class, Machine, PReg, UnitSet};
use crate::mir::{Function, InstrRef, Problem};
use crate::semantics::Semantics;

pub trait Target: Send + Sync {
    fn name(&self) -> &'static str;

    fn machine(&self) -> Machine;

    /// The units of the registers that `function` may neither allocate nor expect liveness for.
    fn reserved(&self, function: &Function) -> UnitSet;

    /// The checker's view of the target.
    fn semantics(&self) -> &dyn Semantics;

    /// The passes' view of the target, or why they cannot work on it.
    fn backend(&self) -> Result<&dyn Backend, Problem>;

    /// Checks the target's own fields of a function that has just been read, and fills in their defaults.
    fn complete_function(&self, function: &mut Function) -> Result<(), String>;

    fn pointer_bits(&self, address_space: u32) -> u32;

    fn stack_address_space(&self) -> u32 {
        0
    }

    /// The words that a virtual register's `flags` may hold.
    fn register_flags(&self) -> &'static [&'static str] {
        &[]
    }

    /// The comment that llc prints after an immediate of the target's operand kind `kind`.
    fn immediate_comment(&self, _kind: u16, _value: i64) -> Option<String> {
        None
    }
}

/// The work that is about to be done on a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Allocation,
    /// Allocating the registers that llc needs allocated before some pass of its own.
    FirstRound,
    /// Handing on what allocation has made.
    Allocated,
    /// Allocation and then frames, with no turn for llc between them.
    AllocationWithFrames,
    Frames,
}

/// What llc loses from code that it reads as text, told apart by the way round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// The label that an `asm goto` names.
    GotoLabel,
    /// The names of instructions' labels.
    LabelNames,
    /// That calls push their arguments, which matters if llc builds the frame.
    PushedArguments,
    /// The addresses of variables while arguments are pushed.
    OffsetsDuringPushes,
    /// That the function keeps more registers than a lazily bound call does. This directive says so.
    VariantConvention(&'static str),
    /// Only a change to the program or its flags helps.
    Lasting,
}

pub struct Warning {
    pub loss: Loss,
    pub problem: Problem,
    /// Those that it applies to.
    pub functions: Vec<String>,
}

/// How a target runs code, with the hooks that go with that.
#[derive(Clone, Copy)]
pub enum Execution<'a> {
    Threads(&'a dyn Frames),
    Waves(&'a dyn Waves),
}

pub trait Backend: Target + Instructions + Stack {
    fn execution(&self) -> Execution<'_>;

    fn waves(&self) -> Option<&dyn Waves> {
        if let Execution::Waves(waves) = self.execution() { Some(waves) } else { None }
    }

    /// Refuses what mirtool cannot do right, and what llc's own passes must do first.
    fn check_supported(&self, function: &Function, stage: Stage) -> Result<(), Problem>;

    /// What llc will lose when it resumes from `function`, and the requests that the passes have left unmet.
    fn warnings(&self, function: &Function) -> Vec<Warning>;

    /// Spells out for llc what it would lose from its own text, where there is a way to.
    fn repair_for_llc(&self, _function: &mut Function) {}

    /// Expands the pseudo-instructions that llc expands between sinking and allocation.
    fn expand_early_pseudos(&self, _function: &mut Function) {}

    /// The registers that the calling convention makes `function` preserve, in save order.
    fn convention_saves(&self, function: &Function) -> Result<Vec<PReg>, Problem>;

    /// On a CPU that allocates in two rounds: whether `class` belongs to the first.
    fn first_round(&self) -> Option<fn(Machine, Class) -> bool> {
        None
    }

    /// Whether the parts of a register are allocated by their own liveness.
    fn tracks_lanes(&self, settings: &Settings) -> bool;

    /// Whether an operand can take every register of the class that its opcode states. If not, it must keep to the class
    /// that it has in the input.
    fn trusts_operand_classes(&self) -> bool {
        true
    }

    /// Whether `reg` can be encoded beside the other registers of `instr`.
    fn can_pair(&self, _instr: InstrRef, _reg: PReg) -> bool {
        true
    }

    /// Whether [`Backend::short_form`] need be asked.
    fn has_short_forms(&self) -> bool {
        false
    }

    /// For an instruction with a shorter encoding when its result reuses a source register: how many
    /// sources qualify, and the class that all its registers must then be in.
    fn short_form(&self, _instr: InstrRef) -> Option<(usize, Option<Class>)> {
        None
    }

    fn callee_saved(&self, function: &Function) -> Result<Vec<PReg>, Problem> {
        function.callee_saved.clone().map_or_else(|| self.convention_saves(function), Ok)
    }
}
