//! What the shared frame lowering asks of a CPU target: first the facts and choices that go into a plan, then the code.

use super::{Backend, Base, Emitter, FrameCode, FramePlan, FrameShape, SaveArea};
use crate::machine::{Class, PReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Problem, RegOperand, Slot};

/// An unwind table is read in address order, and llc orders the blocks only after frame lowering. This says who
/// makes each block start with the right row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnwindRepair {
    /// llc follows every directive along the edges (`cfi-instr-inserter`).
    AlongEdges,
    /// llc brings back the prologue's row after an epilogue (`cfi-fixup`). Any other row, a block must state itself.
    AfterEpilogues,
    /// llc does nothing, so blocks state their rows.
    ByBlocks,
    /// llc does nothing, and the table need only be right at calls, so it may ignore epilogues.
    CallsOnly,
}

#[derive(Clone, Copy)]
pub struct Clearable {
    pub reg: PReg,
    pub is_general: bool,
    /// The convention may pass an argument in it.
    pub is_argument: bool,
}

/// The hooks of the shared frame lowering, whose stack grows downwards.
pub trait Frames: Backend + FrameCode {
    /// The largest offset that every access to a stack object can hold.
    fn sure_reach(&self, function: &Function) -> u64;

    /// The class by which `reg` can be saved separately from the prologue, if it can.
    fn save_class(&self, reg: PReg) -> Option<Class>;

    /// A register is saved separately only if that costs less than this share of a save in the prologue. The margin
    /// is a judgement, since branch probabilities are estimates.
    fn save_share(&self, _function: &Function) -> f64 {
        0.9
    }

    /// What a first local slot adds to prologue and epilogue, counted in saves, given how many saves there are.
    fn price_of_a_slot(&self, _function: &Function, _saves: usize) -> f64 {
        0.0
    }

    /// Adds the registers that are saved only because an instruction or an unwind format takes them with the others.
    fn complete_saves(&self, _function: &Function, _shape: FrameShape, _saved: &mut Vec<PReg>) {}

    /// A callee-saved register that is better saved, for use as a scratch register, than an emergency slot is made.
    /// One register must be enough to reach any object.
    fn spare_register(&self, _function: &Function, _shape: FrameShape, _saved: &[PReg]) -> Option<PReg> {
        None
    }

    /// Creates the slots of `saved`, which is in the convention's order and holds FP, BP and the link
    /// register where the shape needs them.
    fn place_saves(&self, function: &mut Function, shape: FrameShape, saved: &[PReg]) -> Result<SaveArea, Problem>;

    fn unwind_repair(&self, function: &Function) -> UnwindRepair;

    /// Whether llc will add rules or blocks to `function` that rows stated by its blocks would be at odds with. Its
    /// frame must then keep to a shape that llc describes: one prologue, at the entry, that saves all.
    fn needs_plain_frame(&self, _function: &Function) -> bool {
        false
    }

    /// Whether llc takes a scalable area to lie below the locals, if FP reaches them.
    fn keeps_locals_by_frame_pointer(&self) -> bool {
        false
    }

    /// Clears the low bits of `reg`, which may change the flags.
    fn align_down(&self, emitter: &mut Emitter, reg: PReg, alignment: u64) -> Result<(), Problem>;

    /// The registers that `zero-call-used-regs` may clear, each as wide as it can be.
    fn clearable(&self, _function: &Function) -> Vec<Clearable> {
        Vec::new()
    }

    /// Sets these of [`Frames::clearable`] to zero.
    fn clear(&self, _emitter: &mut Emitter, _regs: &[PReg]) {}

    /// May rearrange a frame once every object has its offset.
    fn adjust_offsets(&self, _function: &mut Function, _plan: &mut FramePlan) {}

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem>;

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem>;

    /// `instr` with `base` in place of the frame index at `operand`, if it can hold the offset.
    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr>;

    /// Replaces the frame index at `operand` where [`Frames::rebased`] cannot. The emitter stands before `inst`.
    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem>;
}

/// Emits the store of `reg` to `slot`, or its load, through `base`.
pub fn transfer_at(
    backend: &dyn Frames,
    emitter: &mut Emitter,
    reg: RegOperand,
    (class, slot): (Class, Slot),
    base: Base,
) -> Result<(), Problem> {
    let transfer = backend.slot_transfer(emitter.function, reg, class, slot);
    let transfer = transfer.ok_or_else(|| Problem::new("a callee-saved register cannot be spilled"))?;
    let operand = transfer.operands.iter().position(|operand| operand.slot().is_some()).unwrap_or(0);
    if let Some(rebased) = backend.rebased(emitter.function, transfer.view(), operand, base) {
        emitter.push(rebased);
        return Ok(());
    }
    let inst = emitter.push(transfer);
    let place = std::mem::replace(&mut emitter.place, emitter.function.before(inst));
    let result = backend.rebase_far(emitter, inst, operand, base);
    emitter.place = place;
    result
}
