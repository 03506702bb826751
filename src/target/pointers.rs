//! The frame and base pointers, which a function's own code must leave alone.

use crate::machine::PReg;
use crate::mir::{Function, Inst, Problem};

/// A register through which a frame is reached.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub reg: PReg,
    role: &'static str,
}

impl Pointer {
    pub fn frame(reg: PReg) -> Self {
        Pointer { reg, role: "frame" }
    }

    pub fn base(reg: PReg) -> Self {
        Pointer { reg, role: "base" }
    }

    /// Whether an operand of `inst` writes the pointer. Register masks do not count.
    pub fn is_written_by(self, function: &Function, inst: Inst) -> bool {
        function.instr(inst).phys_defs().any(|def| function.machine.overlap(def, self.reg))
    }

    /// Refuses the function at the first instruction that `clobbers` the pointer.
    pub fn check_survives(self, function: &Function, clobbers: impl Fn(Inst) -> bool) -> Result<(), Problem> {
        let Some(inst) = function.all_insts().find(|&inst| clobbers(inst)) else { return Ok(()) };
        let name = function.machine.reg_name(self.reg);
        Err(function
            .problem_at(inst, format!("this clobbers ${name}, which the frame needs as its {} pointer", self.role)))
    }
}
