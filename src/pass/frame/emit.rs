//! Writes the code that a [`Lowering`] calls for: noreturn frames, separate saves, epilogues and the prologue, with their
//! call-frame information. It decides nothing about the frame, and may leave frame indices and scratch registers.

use super::noreturn::{NoreturnFrames, with_objects};
use super::plan::Lowering;
use super::separate::SeparateSave;
use super::unwinding::{self, SaveCode};
use crate::analysis::{is_live_at, live_in_list, live_in_units};
use crate::machine::PReg;
use crate::mir::{Block, Function, Inst, InstFlags, Place, Problem, RegOperand};
use crate::target::{Emitter, FramePlan, Frames};

pub fn frame_code(function: &mut Function, backend: &dyn Frames, plan: &Lowering) -> Result<(), Problem> {
    if let Some(frames) = &plan.noreturn {
        noreturn_prologues(function, backend, frames, &plan.arguments)?;
    }
    // Prologue and epilogues go in after the separate saves, at the very ends of their blocks, and so enclose them.
    let mut separate = Vec::new();
    for save in &plan.separate {
        separate.push(separate_save(function, backend, save)?);
    }
    if !function.attributes.has("naked") {
        keep_callers_values_live(function, backend, plan);
        for &inst in &plan.base_repairs {
            repair_base_pointer(function, backend, &plan.frame, inst)?;
        }
        for &block in &plan.region.restores {
            epilogue(function, backend, &plan.frame, block)?;
        }
        for &block in &plan.region.saves {
            prologue(function, backend, plan, block)?;
        }
    }
    unwinding::describe_separate_saves(function, backend, &separate);
    Ok(())
}

fn noreturn_prologues(
    function: &mut Function,
    backend: &dyn Frames,
    frames: &NoreturnFrames,
    arguments: &[PReg],
) -> Result<(), Problem> {
    with_objects(function, &mut frames.objects.clone(), |function| {
        for &block in &frames.blocks {
            let body = function.first(block);
            backend.prologue(&mut prologue_emitter(function, backend, block, arguments), &frames.frame)?;
            // The memory operands of the saves name slots that the function does not have.
            let prologue: Vec<Inst> = function.insts(block).take_while(|&inst| Some(inst) != body).collect();
            for inst in prologue {
                function.edit(inst, |instr| instr.memory.clear());
            }
        }
        Ok(())
    })
}

fn separate_save(function: &mut Function, backend: &dyn Frames, save: &SeparateSave) -> Result<SaveCode, Problem> {
    let transfer = |function: &mut Function, operand: RegOperand, place: Place| {
        let Some(instr) = backend.slot_transfer(function, operand, save.class, save.slot) else {
            return Err(Problem::new("a callee-saved register cannot be spilled").at(function.source));
        };
        Ok(function.insert(place, instr))
    };
    let mut code = SaveCode { reg: save.reg, slot: save.slot, saves: Vec::new(), restores: Vec::new() };
    for site in &save.sites {
        if site.saves {
            code.saves.push(transfer(function, RegOperand::read(save.reg), function.after_labels(site.block))?);
        }
        if site.restores {
            let place = function.before_terminators(site.block);
            code.restores.push(transfer(function, RegOperand::write(save.reg), place)?);
        }
    }
    Ok(code)
}

/// The caller's values stay in their registers up to the saves, and from the restores on.
fn keep_callers_values_live(function: &mut Function, backend: &dyn Frames, plan: &Lowering) {
    let reserved = backend.reserved(function);
    for block in plan.region.blocks_entered_without_frame(function).iter() {
        for &reg in &plan.saved {
            if !reserved.meets(function.machine, reg) {
                function[block].add_live_in(reg);
            }
        }
    }
}

/// Repeats the sum by which the prologue found the bottom of the frame.
fn repair_base_pointer(
    function: &mut Function,
    backend: &dyn Frames,
    frame: &FramePlan,
    after: Inst,
) -> Result<(), Problem> {
    let registers = backend.frame_registers();
    let mut emitter = Emitter::new(function, backend, function.after(after), InstFlags::FRAME_SETUP);
    let distance = frame.size_below(0) + frame.area.frame_pointer_offset.into();
    backend.add(&mut emitter, registers.base.into(), registers.frame, -distance);
    if frame.shape.is_realigned { backend.align_down(&mut emitter, registers.base, frame.alignment) } else { Ok(()) }
}

fn epilogue(function: &mut Function, backend: &dyn Frames, frame: &FramePlan, block: Block) -> Result<(), Problem> {
    let place = function.before_terminators(block);
    let mut emitter = Emitter::new(function, backend, place, InstFlags::FRAME_DESTROY);
    emitter.keeps_flags = flags_are_live(emitter.function, backend, place);
    emitter.cfa = Some(frame.cfa(backend.frame_registers()));
    emitter.scalable_cfa_offset = frame.scalable_cfa_offset();
    backend.epilogue(&mut emitter, frame).map_err(|problem| problem.at(emitter.function.source))?;
    debug_assert_eq!(emitter.cfa, Some(backend.entry_cfa()));
    Ok(())
}

fn prologue(function: &mut Function, backend: &dyn Frames, plan: &Lowering, save: Block) -> Result<(), Problem> {
    let mut emitter = prologue_emitter(function, backend, save, &plan.arguments);
    if emitter.probe_interval().is_some() {
        emitter.loop_scratch = free_at_save_point(emitter.function, backend, plan, save);
    }
    backend.prologue(&mut emitter, &plan.frame).map_err(|problem| problem.at(emitter.function.source))?;
    debug_assert_eq!(emitter.cfa, Some(plan.frame.cfa(backend.frame_registers())));
    for block in emitter.new_blocks.into_iter().rev() {
        function[block].live_ins = live_in_list(function, block, &backend.reserved(function));
    }
    Ok(())
}

fn prologue_emitter<'a>(
    function: &'a mut Function,
    backend: &'a dyn Frames,
    block: Block,
    arguments: &'a [PReg],
) -> Emitter<'a> {
    let place = function.start_of(block);
    let mut emitter = Emitter::new(function, backend, place, InstFlags::FRAME_SETUP);
    emitter.keeps_flags = flags_are_live(emitter.function, backend, place);
    emitter.cfa = Some(backend.entry_cfa());
    emitter.arguments = arguments;
    emitter
}

fn flags_are_live(function: &Function, backend: &dyn Frames, place: Place) -> bool {
    backend.flags_register().is_some_and(|flags| is_live_at(function, place, flags))
}

fn free_at_save_point(function: &Function, backend: &dyn Frames, plan: &Lowering, save: Block) -> Option<PReg> {
    let machine = function.machine;
    let mut taken = backend.reserved(function);
    taken.union_with(&live_in_units(function, save));
    for &reg in &plan.callee_saved {
        taken.add(machine, reg);
    }
    machine.raw_order(backend.frame_registers().class).iter().copied().find(|&reg| !taken.meets(machine, reg))
}
