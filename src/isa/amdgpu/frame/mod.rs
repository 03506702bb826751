//! AMDGPU frames. The stack grows upwards from the frame's *base*, which lies at the incoming stack
//! arguments: FP where there is one, else SP, and address zero in a kernel. With buffer scratch, SP
//! and FP count the bytes of a whole wave.
//!
//! What to save and where each object lies is decided first. The body is then rewritten, with scratch
//! registers taken from those dead at each instruction, and the prologue and epilogues come last.

mod accumulators;
mod body;
mod callable;
mod indices;
mod kernel;
mod layout;
mod saves;
mod site;
mod spills;

use super::AmdGpu;
use super::abi::{STACK_ALIGNMENT, exits, makes_calls, preserved_for_caller, preserves_idle_lanes, takes_space};
use super::info::{self, Info, Role};
use super::lanes::{self, Lanes};
use super::names::*;
use super::registers::{keep_alive, modified_by, pin_operands};
use crate::isa::common::call_frame_marker;
use crate::knobs::Settings;
use crate::machine::{Opcode, PReg, UnitSet};
use crate::mir::{FrameObject, Function, Inst, InstrRef, MemBase, Operand, Problem, Reg, Slot};
use crate::target::{CallFrameMarker, FrameRegisters, FrameShape, Pointer, Stack};
use accumulators::AccumulatorSlots;
use saves::Saves;

/// All that has been decided about a frame.
struct Plan<'a> {
    gpu: &'a AmdGpu,
    info: Info,
    shape: FrameShape,
    saves: Saves,
    accumulator_slots: AccumulatorSlots,
    /// Where VGPRs wait while they serve as scratch registers.
    emergency_slots: Vec<Slot>,
    /// What may never be a scratch register.
    forbidden: UnitSet,
    accumulator_helper: Option<PReg>,
}

impl Plan<'_> {
    fn base_of(&self, object: &FrameObject) -> Option<PReg> {
        match object.is_fixed && self.shape.has_base_pointer {
            true => Some(BP),
            false => base_register(&self.info, self.shape),
        }
    }
}

fn base_register(info: &Info, shape: FrameShape) -> Option<PReg> {
    match info.frame {
        Some(frame) if shape.has_frame_pointer => Some(frame),
        _ if info.role == Role::Callable => Some(info.stack),
        _ => None,
    }
}

pub fn is_realigned(function: &Function, role: Role) -> bool {
    role == Role::Callable && FrameShape::usual(function, STACK_ALIGNMENT).is_realigned
}

/// How far realignment may move the base up.
pub fn realignment_gap(function: &Function, shape: FrameShape) -> u64 {
    if shape.is_realigned { function.frame.max_alignment.saturating_sub(STACK_ALIGNMENT) } else { 0 }
}

/// A callee's frame starts at SP, so a function with calls must move SP past its own objects, and then needs FP for them.
fn shape(function: &Function, role: Role, frame_pointer: Option<PReg>, has_saves: bool) -> FrameShape {
    let is_realigned = is_realigned(function, role);
    let is_dynamic = function.frame.has_variable_sized_objects();
    let is_asked_for = function.attributes.get("frame-pointer") == Some("all") || function.frame.is_frame_address_taken;
    let shields_objects = || (has_saves || function.frame.objects.values().any(takes_space)) && makes_calls(function);
    let wants_frame_pointer = is_asked_for || is_realigned || is_dynamic || role == Role::Callable && shields_objects();
    FrameShape {
        has_frame_pointer: wants_frame_pointer && frame_pointer.is_some() && role != Role::Chain,
        is_realigned,
        has_base_pointer: is_realigned,
        reserves_call_frame: !is_dynamic,
        is_dynamic,
        stack_alignment: STACK_ALIGNMENT,
    }
}

/// A debug expression cannot say where a lane's private memory lies, so such a location is dropped.
pub fn forget_slots(function: &mut Function, debug: Inst) {
    if function.instr(debug).opcode == Opcode::DBG_PHI {
        return function.remove(debug);
    }
    let slots = function.instr_mut(debug).operands.iter_mut().filter(|operand| operand.slot().is_some());
    for operand in slots {
        *operand = Operand::from(Reg::NONE);
    }
}

/// Gives the accesses to stack objects that a pass has made their address space.
pub fn mark_private(function: &mut Function) {
    let private = function.keep(&format!(", addrspace {}", super::PRIVATE_ADDRESS_SPACE));
    for inst in function.all_inst_list() {
        let new = function
            .instr_mut(inst)
            .memory
            .iter_mut()
            .filter(|access| matches!(access.base, MemBase::Slot(_)) && access.tail.is_empty());
        for access in new {
            access.tail = private;
        }
    }
}

impl Stack for AmdGpu {
    fn frame_registers(&self) -> FrameRegisters {
        FrameRegisters { stack: SP, frame: FP, base: BP, link: Some(RETURN_ADDRESS), class: SGPR_32 }
    }

    fn frame_shape(&self, function: &Function) -> FrameShape {
        let role = info::role(function);
        shape(function, role, info::frame_pointer(function, role), false)
    }

    fn call_frame_marker(&self, instr: InstrRef) -> Option<CallFrameMarker> {
        let marker = call_frame_marker(instr, [ADJCALLSTACKUP, ADJCALLSTACKDOWN], usize::MAX)?;
        Some(CallFrameMarker { moved_by_others: 0, ..marker })
    }
}

pub fn lower(gpu: &AmdGpu, function: &mut Function, settings: &Settings) -> Result<usize, Problem> {
    if function.frame.max_call_frame_size.is_some()
        && function.frame.stack_size > 0
        && function.frame.is_callee_saved_info_valid
    {
        return Err(Problem::new("pei cannot take a function that already has its frame").at(function.source));
    }
    let info = gpu.info(function);
    info.write_defaults(function);
    super::masks::demote_terminators(function);
    let mut lanes = Lanes::new(gpu, function, &info, settings);
    let scalars = lanes::save_callee_saved(gpu, function, &info, &mut lanes)?;
    let plan = plan(gpu, function, info, settings, &mut lanes)?;
    body::rewrite(function, &plan)?;
    match plan.info.role {
        _ if function.attributes.has("naked") => {}
        Role::Entry => kernel::set_up(function, &plan)?,
        Role::Chain | Role::Callable => callable::emit(function, &plan)?,
    }
    keep_alive(function, &plan.saves.copies().chain(plan.accumulator_slots.registers()).collect::<Vec<_>>());
    // A kernel's prologue may have added arguments, which count against its budget.
    let info = if info.role == Role::Entry { gpu.info(function) } else { info };
    lanes::lower_whole_wave_registers(gpu, function, &info);
    pin_operands(function, &gpu.reserved_given(function, &info));
    mark_private(function);
    Ok(scalars + plan.saves.count())
}

fn plan<'a>(
    gpu: &'a AmdGpu,
    function: &mut Function,
    info: Info,
    settings: &Settings,
    lanes: &mut Lanes,
) -> Result<Plan<'a>, Problem> {
    let mut forbidden = gpu.reserved_given(function, &info);
    forbidden.union_with(&UnitSet::of(gpu.machine, preserved_for_caller(gpu, function, &info)?));
    let accumulator_helper = saves::lower_helpers(gpu, function, &info, &mut forbidden);
    let accumulator_slots = AccumulatorSlots::new(gpu, function, settings, &mut forbidden);
    lanes.avoid(function, &accumulator_slots.registers().chain(accumulator_helper).collect::<Vec<_>>());
    let own_objects = function.frame.objects.next_key();
    let (saves, shape) = Saves::choose(gpu, function, &info, lanes, &mut forbidden)?;
    check_pointers_survive(function, &info, shape)?;
    let emergency_slots = layout::place_objects(gpu, function, shape, own_objects)?;
    Ok(Plan { gpu, info, shape, saves, accumulator_slots, emergency_slots, forbidden, accumulator_helper })
}

fn check_pointers_survive(function: &Function, info: &Info, shape: FrameShape) -> Result<(), Problem> {
    let mut pointers = Vec::new();
    if shape.has_frame_pointer
        && let Some(reg) = info.frame
    {
        pointers.push(Pointer::frame(reg));
    }
    if shape.has_base_pointer {
        pointers.push(Pointer::base(BP));
    }
    let is_modified = modified_by(function);
    for pointer in pointers {
        // Only operands count: every convention preserves the two, though the mask of some does not say so.
        if is_modified(pointer.reg) {
            pointer.check_survives(function, |inst| pointer.is_written_by(function, inst))?;
        }
    }
    Ok(())
}

/// Whether a kernel must set SP up.
fn needs_stack_pointer(function: &Function, plan: &Plan) -> bool {
    makes_calls(function) || !plan.shape.reserves_call_frame
}
