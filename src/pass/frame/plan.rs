//! Decides all about a function's frames. Planning adds stack objects and gives each its offset, but leaves the
//! instructions as they are.

use super::noreturn::NoreturnFrames;
use super::region::FramedBlocks;
use super::separate::SeparateSave;
use super::{layout, pointers, saves, scalable, separate, tail_calls};
use crate::context::Context;
use crate::machine::PReg;
use crate::mir::{Function, Inst, Problem, Slot};
use crate::target::{Calls, FramePlan, Frames};

pub struct Lowering {
    /// The function's own frame.
    pub frame: FramePlan,
    /// Where that frame is set up and taken down.
    pub region: FramedBlocks,
    /// The registers whose values on entry the function may read.
    pub arguments: Vec<PReg>,
    /// All the registers that the caller expects back.
    pub callee_saved: Vec<PReg>,
    /// The registers that the prologue saves.
    pub saved: Vec<PReg>,
    /// The registers that are saved on just the paths that use them.
    pub separate: Vec<SeparateSave>,
    pub noreturn: Option<NoreturnFrames>,
    /// One for each scratch register that may be needed at once.
    pub emergency_slots: Vec<Slot>,
    /// The base pointer is set anew after each of these.
    pub base_repairs: Vec<Inst>,
}

impl Lowering {
    pub fn new(function: &mut Function, backend: &dyn Frames, cx: &Context) -> Result<Lowering, Problem> {
        let inst_count = function.inst_count();
        let calls = Calls::measure(function, backend);
        calls.record(&mut function.frame);
        let mut shape = backend.frame_shape(function);
        shape.reserves_call_frame &= !calls.push_arguments;
        let is_frame_pointer_clobbered = pointers::check(function, backend, shape)?;
        let base_repairs = if shape.has_base_pointer { pointers::base_repairs(function, backend)? } else { Vec::new() };

        let callee_saved = backend.callee_saved(function)?;
        let region = FramedBlocks::of(function)?;
        let noreturn = NoreturnFrames::plan(function, backend, shape, &region)?;
        let mut saved = saves::choose(function, backend, shape, &callee_saved);
        tail_calls::check(function, backend, &saved)?;
        let separate = separate::plan(function, backend, shape, &region, &saved, cx);
        saved.retain(|&reg| separate.iter().all(|save| save.reg != reg));

        let mut spare = None;
        if !function.attributes.has("naked") {
            backend.complete_saves(function, shape, &mut saved);
            spare = saves::spare(function, backend, shape, &saved);
            saved.extend(spare);
        }
        let mut fixed_size = saved.clone();
        let scalable = scalable::place_objects(function, backend, &mut fixed_size)?;
        let area = backend.place_saves(function, shape, &fixed_size)?;
        let (mut frame, emergency_slots) =
            layout::place_objects(function, backend, shape, (area, scalable), &separate, spare.is_some())?;
        frame.is_frame_pointer_clobbered = is_frame_pointer_clobbered;
        debug_assert_eq!(function.inst_count(), inst_count, "planning emits nothing");
        let arguments = arguments(function);
        Ok(Lowering {
            frame,
            region,
            arguments,
            callee_saved,
            saved,
            separate,
            noreturn,
            emergency_slots,
            base_repairs,
        })
    }
}

/// Hand-written MIR often lists them in the entry block alone.
fn arguments(function: &Function) -> Vec<PReg> {
    let in_header = function.live_ins.iter().map(|&(reg, _)| reg);
    let in_entry = function[function.entry()].live_ins.iter().map(|live| live.reg);
    in_header.chain(in_entry).collect()
}
