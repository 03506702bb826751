//! Prologue and epilogue insertion, in two steps.
//!
//! 1. [`plan`] decides everything: the frame's shape, which registers are saved and where, which noreturn blocks get
//!    frames of their own, and every object's offset. It adds stack objects, and changes no instruction.
//! 2. [`emit`] writes the code that the plan calls for, and changes no offset. Frame indices then become registers and
//!    offsets, the scratch registers that this took are scavenged, and the unwind table is made safe from llc's
//!    block placement.
//!
//! A target that runs waves has a stack that grows upwards, and takes both steps itself.

mod block_rows;
mod clearing;
mod destinations;
mod emit;
mod extent;
mod indices;
mod layout;
mod noreturn;
mod plan;
mod pointers;
mod region;
mod saves;
mod scalable;
mod scavenge;
mod separate;
mod tail_calls;
mod unused;
mod unwinding;
mod variables;

use crate::context::{Context, counters};
use crate::mir::{Function, FunctionFlags, Problem};
use crate::target::{Execution, Frames, Stage};
use plan::Lowering;

counters! { "prologepilog":
    FRAMED "NumFuncSeen" "Number of functions seen in PEI",
    SAVED "NumCalleeSaves" "Number of callee-saved registers saved",
    SAVED_SEPARATELY "NumSavedApart" "Number of callee-saved registers saved apart from the prologue",
    NORETURN_FRAMES "NumDeadEndFrames" "Number of frames made for a call that does not return",
    UNUSED "NumUnusedLocals" "Number of stack objects dropped since nothing names them",
    SCAVENGED "NumScavengedRegs" "Number of frame index regs scavenged",
    EMERGENCY_SPILLS "NumEmergencySpills" "Number of registers spilled to make a scratch register",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    cx.backend.check_supported(function, Stage::Frames)?;
    match cx.backend.execution() {
        Execution::Threads(backend) => lower(function, cx, backend)?,
        Execution::Waves(waves) => {
            let saved = waves.lower_frame(function, cx.settings)?;
            cx.add(SAVED, saved);
        }
    }
    function.frame.is_callee_saved_info_valid = true;
    function.frame.save_points.clear();
    function.frame.restore_points.clear();
    function.flags |= FunctionFlags::NO_VREGS;
    warn_of_size(function, cx);
    cx.count(FRAMED);
    Ok(())
}

fn lower(function: &mut Function, cx: &mut Context, backend: &dyn Frames) -> Result<(), Problem> {
    // On its own, the pass keeps every object, since tests make large frames that way.
    if function.frame.follows_shrink_wrap {
        cx.add(UNUSED, unused::drop_unused_locals(function));
    }
    let plan = Lowering::new(function, backend, cx)?;
    cx.add(SAVED, plan.saved.len());
    cx.add(SAVED_SEPARATELY, plan.separate.len());
    cx.add(NORETURN_FRAMES, plan.noreturn.as_ref().map_or(0, |frames| frames.blocks.len()));

    emit::frame_code(function, backend, &plan)?;
    indices::eliminate(function, backend, &plan.frame, &cx.flow(function).order)?;
    variables::restate_addresses(function, backend, &plan.frame);
    let scavenged = scavenge::assign_scratch(function, backend, &plan)?;
    cx.add(SCAVENGED, scavenged.registers);
    cx.add(EMERGENCY_SPILLS, scavenged.emergency_spills);
    clearing::clear_at_returns(function, backend, &plan.callee_saved);
    block_rows::state_unwind_rows(function, backend)
}

fn warn_of_size(function: &Function, cx: &mut Context) {
    let size = function.frame.stack_size;
    if let Some(limit) = function.attributes.get("warn-stack-size")
        && let Ok(limit) = limit.parse::<u64>()
        && size > limit
    {
        let message = format!("stack frame size ({size}) exceeds limit ({limit}) in function '{}'", function.name);
        cx.log.warnings.push(Problem::new(message).at(function.source));
    }
}
