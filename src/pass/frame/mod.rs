//! Prologue and epilogue insertion. The frame is planned in full (its shape, the registers to save,
//! every object's offset) before any code is emitted; then frame indices become registers and
//! offsets, and the scratch registers that this took are scavenged.

mod apart;
mod block_rows;
mod dead_ends;
mod destinations;
mod indices;
mod layout;
mod pointers;
mod saves;
mod scavenge;
mod unwinding;

use super::Context;
use super::context::counters;
use crate::analysis::{is_live_at, live_in_list, live_in_units};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, InstFlags, Place, Problem};
use crate::target::{Emitter, Execution, FramePlan, FrameShape, Frames, Stage};

counters! { "prologepilog":
    FRAMED "NumFuncSeen" "Number of functions seen in PEI",
    SAVED "NumCalleeSaves" "Number of callee-saved registers saved",
    SAVED_APART "NumSavedApart" "Number of callee-saved registers saved apart from the prologue",
    DEAD_ENDS "NumDeadEndFrames" "Number of frames made for a call that does not return",
    SCAVENGED "NumScavengedRegs" "Number of frame index regs scavenged",
    EMERGENCY_SPILLS "NumEmergencySpills" "Number of registers spilled to make a scratch register",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    cx.backend.check_supported(function, Stage::Frames)?;
    match cx.backend.execution() {
        Execution::Threads(backend) => lower(function, cx, backend)?,
        Execution::Waves(waves) => (0..waves.lower_frame(function, cx.settings)?).for_each(|_| cx.count(SAVED)),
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
    let pushes_arguments = measure_calls(function, backend);
    let usual = backend.frame_shape(function);
    let shape = FrameShape { reserves_call_frame: usual.reserves_call_frame && !pushes_arguments, ..usual };
    let is_frame_pointer_clobbered = pointers::check(function, backend, shape)?;
    let callee_saved = backend.callee_saved(function)?;
    let mut saved = saves::choose(function, backend, shape, &callee_saved);
    (0..dead_ends::insert(function, backend, shape)?).for_each(|_| cx.count(DEAD_ENDS));
    let apart = apart::insert(function, backend, shape, &mut saved, cx.settings)?;
    apart.iter().for_each(|_| cx.count(SAVED_APART));
    let area = backend.place_saves(function, shape, &saved)?;
    let (plan, emergency_slots) = layout::plan(function, backend, shape, area)?;
    let plan = FramePlan { is_frame_pointer_clobbered, ..plan };
    saved.iter().for_each(|_| cx.count(SAVED));
    let unsaved = UnitSet::of(function.machine, callee_saved.iter().copied().filter(|reg| !saved.contains(reg)));
    if !function.attributes.has("naked") {
        emit_frame(function, backend, &plan, &saved, &callee_saved)?;
    }
    unwinding::describe_separate_saves(function, backend, &apart);
    indices::eliminate(function, backend, &plan)?;
    scavenge::assign_scratch(function, cx, backend, &plan, &unsaved, &emergency_slots)?;
    block_rows::survive_layout(function, backend)
}

/// Returns whether any call pushes its arguments. llc knows that from a flag which its text omits.
fn measure_calls(function: &mut Function, backend: &dyn Frames) -> bool {
    let markers: Vec<_> =
        function.all_insts().filter_map(|inst| backend.call_frame_marker(function.instr(inst))).collect();
    function.frame.adjusts_stack |= !markers.is_empty();
    function.frame.max_call_frame_size = Some(markers.iter().map(|marker| marker.bytes).max().unwrap_or(0));
    markers.iter().any(|marker| marker.opens && marker.moved_by_others > 0)
}

fn emit_frame(
    function: &mut Function,
    backend: &dyn Frames,
    plan: &FramePlan,
    saved: &[PReg],
    callee_saved: &[PReg],
) -> Result<(), Problem> {
    let (save_block, restore_blocks) = saves::frame_blocks(function)?;
    saves::keep_alive_outside(function, backend, saved, save_block, &restore_blocks);
    let keeps_flags = |function: &Function, place: Place| {
        backend.flags_register().is_some_and(|flags| is_live_at(function, place, flags))
    };
    for block in restore_blocks {
        let place = function.before_terminators(block);
        let keeps_flags = keeps_flags(function, place);
        let cfa = Some(plan.cfa(backend.frame_registers()));
        let mut emitter =
            Emitter { keeps_flags, cfa, ..Emitter::new(function, backend, place, InstFlags::FRAME_DESTROY) };
        backend.epilogue(&mut emitter, plan);
        debug_assert_eq!(emitter.cfa, Some(backend.entry_cfa()));
    }
    let place = function.start_of(save_block);
    let (keeps_flags, loop_scratch) =
        (keeps_flags(function, place), free_on_entry(function, backend, save_block, callee_saved));
    let cfa = Some(backend.entry_cfa());
    let mut emitter =
        Emitter { keeps_flags, loop_scratch, cfa, ..Emitter::new(function, backend, place, InstFlags::FRAME_SETUP) };
    backend.prologue(&mut emitter, plan).map_err(|problem| problem.at(emitter.function.source))?;
    debug_assert_eq!(emitter.cfa, Some(plan.cfa(backend.frame_registers())));
    let (new_blocks, reserved) = (emitter.new_blocks, backend.reserved(function));
    for block in new_blocks.into_iter().rev() {
        function[block].live_ins = live_in_list(function, block, &reserved);
    }
    Ok(())
}

fn free_on_entry(function: &Function, backend: &dyn Frames, block: Block, callee_saved: &[PReg]) -> Option<PReg> {
    let mut taken = backend.reserved(function);
    taken.union_with(&live_in_units(function, block));
    callee_saved.iter().for_each(|&reg| taken.add(function.machine, reg));
    function
        .machine
        .raw_order(backend.frame_registers().class)
        .iter()
        .copied()
        .find(|&reg| !taken.meets(function.machine, reg))
}

fn warn_of_size(function: &Function, cx: &mut Context) {
    let size = function.frame.stack_size;
    if let Some(limit) = function
        .attributes
        .get("warn-stack-size")
        .and_then(|limit| limit.parse().ok())
        .filter(|&limit: &u64| size > limit)
    {
        let message = format!("stack frame size ({size}) exceeds limit ({limit}) in function '{}'", function.name);
        cx.log.warnings.push(Problem::new(message).at(function.source));
    }
}
