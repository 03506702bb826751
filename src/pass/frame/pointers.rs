//! Finds where a function's own code overwrites the frame or base pointer: in inline assembly, in a call that
//! preserves nothing, or in `__builtin_longjmp`. The base pointer is then worked out anew from FP. A frame that can
//! do without FP must not use it; one that cannot is refused.

use crate::analysis::is_live_at;
use crate::machine::{PReg, Property};
use crate::mir::{Function, Inst, InstFlags, InstrRef, Problem};
use crate::target::{FrameShape, Frames, Pointer};

const WAY_ROUND: &str = "use another register, or drop the over-aligned or variable-sized local";

/// Returns whether the frame pointer is overwritten while the frame is in use.
pub fn check(function: &Function, backend: &dyn Frames, shape: FrameShape) -> Result<bool, Problem> {
    let registers = backend.frame_registers();
    if shape.has_frame_pointer {
        check_holds_no_argument(function, registers.frame)?;
    }
    if shape.has_base_pointer {
        check_holds_no_argument(function, registers.base)?;
    }
    if !shape.has_frame_pointer {
        return Ok(false);
    }
    let frame_pointer = Pointer::frame(registers.frame);
    if shape.loses_stack_pointer() {
        check_survives(function, frame_pointer)?;
        return Ok(false);
    }
    Ok(function.unordered_insts().any(|inst| clobbers(function, inst, frame_pointer)))
}

/// The instructions after which the base pointer's register is free again, once a call or assembly has had it.
pub fn base_repairs(function: &Function, backend: &dyn Frames) -> Result<Vec<Inst>, Problem> {
    let pointer = Pointer::base(backend.frame_registers().base);
    let reads_it = |inst: Inst| {
        let mut sources = function.instr(inst).uses().filter_map(|operand| operand.reg.phys());
        !function.instr(inst).is_debug() && sources.any(|reg| function.machine.overlap(reg, pointer.reg))
    };
    let takes_it =
        |inst: Inst| reads_it(inst) && (function.instr(inst).is_inline_asm() || function.is(inst, Property::Call));
    let mut repairs = Vec::new();
    for user in function.all_insts().filter(|&inst| clobbers(function, inst, pointer) || takes_it(inst)) {
        let is_written = |&inst: &Inst| pointer.is_written_by(function, inst);
        let mut span: Vec<Inst> = Vec::new();
        if takes_it(user) {
            span.extend(function.preceding(function.before(user)).take_while(|inst| !is_written(inst)));
        }
        let readers =
            function.following(user).take_while(|inst| !is_written(inst) && !clobbers(function, *inst, pointer));
        let mut last = readers.filter(|&inst| reads_it(inst) && is_written(&user)).last().unwrap_or(user);
        while backend.flags_register().is_some_and(|flags| is_live_at(function, function.after(last), flags))
            && let Some(next) = function.next(last)
        {
            last = next;
        }
        span.extend(function.following(user).take_while(|&inst| function.previous(inst) != Some(last)));
        // A call reads its target before it runs.
        span.extend((function.instr(user).is_inline_asm() || takes_it(user)).then_some(user));
        let block = function.block_of(user);
        let may_leave = function.successors(block).any(|next| function[next].is_entered_abnormally());
        let is_stuck = may_leave
            || function.is(last, Property::Terminator)
            || function.instr(user).flags.contains(InstFlags::FRAME_DESTROY);
        if function.is(user, Property::Return) {
            continue;
        } else if is_stuck || span.iter().any(|&inst| names_slot(function.instr(inst))) {
            pointer.check_survives(function, |inst| inst == user).map_err(|problem| problem.help(WAY_ROUND))?;
        }
        repairs.push(last);
    }
    Ok(repairs)
}

fn names_slot(instr: InstrRef) -> bool {
    !instr.is_debug() && instr.operands.iter().any(|operand| operand.slot().is_some())
}

fn check_holds_no_argument(function: &Function, pointer: PReg) -> Result<(), Problem> {
    if !function.live_ins.iter().any(|&(argument, _)| function.machine.overlap(argument, pointer)) {
        return Ok(());
    }
    let name = function.machine.reg_name(pointer);
    Err(Problem::new(format!("an argument arrives in ${name}, which the frame needs as a pointer")).at(function.source))
}

fn check_survives(function: &Function, pointer: Pointer) -> Result<(), Problem> {
    pointer
        .check_survives(function, |inst| clobbers(function, inst, pointer))
        .map_err(|problem| problem.help(WAY_ROUND))
}

fn clobbers(function: &Function, inst: Inst, pointer: Pointer) -> bool {
    let instr = function.instr(inst);
    let is_written = || pointer.is_written_by(function, inst);
    let uses_frame_later = || function.following(inst).any(|later| names_slot(function.instr(later)));
    instr.is_inline_asm() && is_written()
        || instr.flags.contains(InstFlags::FRAME_DESTROY) && is_written() && uses_frame_later()
        || instr.masks().any(|mask| !function.mask(mask).preserves(pointer.reg))
}
