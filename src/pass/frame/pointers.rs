//! Finds where a function's own code overwrites the frame or base pointer: in inline assembly, in a call that
//! preserves nothing, or in `__builtin_longjmp`. The base pointer is then worked out anew from FP. A frame that can
//! do without FP must not use it; one that cannot is refused.

use crate::analysis::is_live_at;
use crate::machine::{PReg, Property};
use crate::mir::{Function, Inst, InstFlags, InstrRef, Problem, RegFlags, RegOperand};
use crate::target::{FrameShape, Frames, Pointer};
use rustc_hash::FxHashSet;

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

/// The stretch of one block in which a call or assembly has the base pointer's register.
struct Loan {
    /// From the instruction after the one that first writes it.
    insts: Vec<Inst>,
    last: Inst,
}

fn reads(function: &Function, inst: Inst, pointer: Pointer) -> bool {
    let mut sources = function.instr(inst).uses().filter_map(|operand| operand.reg.phys());
    !function.instr(inst).is_debug() && sources.any(|reg| function.machine.overlap(reg, pointer.reg))
}

impl Loan {
    /// It ends after the last reader of the borrower's result, where the flags are dead.
    fn new(function: &Function, backend: &dyn Frames, pointer: Pointer, borrower: Inst) -> Self {
        let keeps_it = |inst: &Inst| !pointer.is_written_by(function, *inst) && !clobbers(function, *inst, pointer);
        let mut insts = Vec::new();
        if reads(function, borrower, pointer) {
            insts.extend(function.preceding(function.before(borrower)).take_while(keeps_it));
        }
        // A call reads its target before it runs.
        if reads(function, borrower, pointer) || function.instr(borrower).is_inline_asm() {
            insts.push(borrower);
        }
        let readers = function.following(borrower).take_while(keeps_it).filter(|&inst| reads(function, inst, pointer));
        let mut last =
            if pointer.is_written_by(function, borrower) { readers.last().unwrap_or(borrower) } else { borrower };
        while backend.flags_register().is_some_and(|flags| is_live_at(function, function.after(last), flags))
            && let Some(next) = function.next(last)
        {
            last = next;
        }
        insts.extend(function.following(borrower).take_while(|&inst| function.previous(inst) != Some(last)));
        Loan { insts, last }
    }

    fn can_be_repaired(&self, function: &Function) -> bool {
        let mut successors = function.successors(function.block_of(self.last));
        !successors.any(|next| function[next].is_entered_abnormally())
            && !function.is(self.last, Property::Terminator)
            && !function.instr(self.last).flags.contains(InstFlags::FRAME_DESTROY)
            && !self.insts.iter().any(|&inst| names_slot(function.instr(inst)))
    }
}

/// The instructions after which the base pointer must be set anew.
pub fn base_repairs(function: &Function, backend: &dyn Frames) -> Result<Vec<Inst>, Problem> {
    let pointer = Pointer::base(backend.frame_registers().base);
    let refuse_at = |is_culprit: &dyn Fn(Inst) -> bool| {
        pointer.check_survives(function, is_culprit).map_err(|problem| problem.help(WAY_ROUND))
    };
    // llc does not reserve the register where assembly names it.
    let is_allocated = |operand: &RegOperand| {
        operand.flags.contains(RegFlags::RENAMABLE)
            && operand.reg.phys().is_some_and(|reg| function.machine.overlap(reg, pointer.reg))
    };
    refuse_at(&|inst| function.instr(inst).defs().any(is_allocated))?;
    let borrows = |&inst: &Inst| {
        let may_take_it = function.instr(inst).is_inline_asm() || function.is(inst, Property::Call);
        !function.is(inst, Property::Return)
            && (clobbers(function, inst, pointer) || may_take_it && reads(function, inst, pointer))
    };
    let mut repairs = Vec::new();
    let mut lent = FxHashSet::default();
    let mut has_results = false;
    for borrower in function.all_insts().filter(borrows) {
        let loan = Loan::new(function, backend, pointer, borrower);
        if !loan.can_be_repaired(function) {
            refuse_at(&|inst| inst == borrower)?;
        }
        has_results |= pointer.is_written_by(function, borrower);
        repairs.push(loan.last);
        lent.extend(loan.insts);
    }
    // llc may leave a result in a reserved register for other blocks to read.
    refuse_at(&|inst| has_results && reads(function, inst, pointer) && !lent.contains(&inst))?;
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
        || !function.masks_preserve(instr, pointer.reg)
}
