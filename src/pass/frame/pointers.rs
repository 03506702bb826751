//! Finds where a function's own code overwrites the frame or base pointer: in inline assembly, in a call that
//! preserves nothing, or in `__builtin_longjmp`. A frame that can do without the pointer must not use it; one that
//! cannot is refused.

use crate::machine::PReg;
use crate::mir::{Function, Inst, InstFlags, InstrRef, Problem};
use crate::target::{FrameShape, Frames, Pointer};

/// Returns whether the frame pointer is overwritten while the frame is in use.
pub fn check(function: &Function, backend: &dyn Frames, shape: FrameShape) -> Result<bool, Problem> {
    let registers = backend.frame_registers();
    if shape.has_frame_pointer {
        check_holds_no_argument(function, registers.frame)?;
    }
    if shape.has_base_pointer {
        check_holds_no_argument(function, registers.base)?;
        check_survives(function, Pointer::base(registers.base))?;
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
        .map_err(|problem| problem.help("use another register, or drop the over-aligned or variable-sized local"))
}

fn clobbers(function: &Function, inst: Inst, pointer: Pointer) -> bool {
    let instr = function.instr(inst);
    let is_written = || pointer.is_written_by(function, inst);
    let names_slot =
        |instr: InstrRef| !instr.is_debug() && instr.operands.iter().any(|operand| operand.slot().is_some());
    let uses_frame_later = || function.following(inst).any(|later| names_slot(function.instr(later)));
    instr.is_inline_asm() && is_written()
        || instr.flags.contains(InstFlags::FRAME_DESTROY) && is_written() && uses_frame_later()
        || instr.masks().any(|mask| !function.mask(mask).preserves(pointer.reg))
}
