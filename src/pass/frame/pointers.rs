//! Finds where a function's own code overwrites the frame or base pointer: in inline assembly, in a call that
//! preserves nothing, or in `__builtin_longjmp`. A frame that can do without the pointer must not use it; one that
//! cannot is refused.

use crate::machine::PReg;
use crate::mir::{Function, Inst, InstFlags, InstrRef, Problem};
use crate::target::{FrameShape, Frames};

/// Returns whether the frame pointer is overwritten while the frame is in use.
pub fn check(function: &Function, backend: &dyn Frames, shape: FrameShape) -> Result<bool, Problem> {
    let registers = backend.frame_registers();
    let clobberer = |is_present: bool, pointer: PReg| {
        is_present.then(|| function.all_insts().find(|&inst| clobbers(function, inst, pointer))).flatten()
    };
    for (is_present, pointer) in [(shape.has_frame_pointer, registers.frame), (shape.has_base_pointer, registers.base)]
    {
        if is_present && function.live_ins.iter().any(|&(argument, _)| function.machine.overlap(argument, pointer)) {
            let name = function.machine.reg_name(pointer);
            let message = format!("an argument arrives in ${name}, which the frame needs as a pointer");
            return Err(Problem::new(message).at(function.source));
        }
    }
    if let Some(inst) = clobberer(shape.has_base_pointer, registers.base) {
        return Err(refusal(function, inst, registers.base, "base"));
    }
    match clobberer(shape.has_frame_pointer, registers.frame) {
        Some(inst) if shape.loses_stack_pointer() => Err(refusal(function, inst, registers.frame, "frame")),
        found => Ok(found.is_some()),
    }
}

fn clobbers(function: &Function, inst: Inst, pointer: PReg) -> bool {
    let instr = function.instr(inst);
    let is_written = || instr.phys_defs().any(|def| function.machine.overlap(def, pointer));
    let names_slot =
        |instr: InstrRef| !instr.is_debug() && instr.operands.iter().any(|operand| operand.slot().is_some());
    let uses_frame_later = || function.following(inst).any(|later| names_slot(function.instr(later)));
    instr.is_inline_asm() && is_written()
        || instr.flags.contains(InstFlags::FRAME_DESTROY) && is_written() && uses_frame_later()
        || instr.masks().any(|mask| !function.mask(mask).preserves(pointer))
}

fn refusal(function: &Function, inst: Inst, pointer: PReg, role: &str) -> Problem {
    let name = function.machine.reg_name(pointer);
    function
        .problem_at(inst, format!("this clobbers ${name}, which the frame needs as its {role} pointer"))
        .help("use another register, or drop the over-aligned or variable-sized local")
}
