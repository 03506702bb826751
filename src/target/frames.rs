//! What the shared frame lowering asks of a CPU target: first the facts and choices that go into a plan, then the code.

use super::{Backend, Emitter, FrameCode, FramePlan, FrameShape, SaveArea, StackOffset};
use crate::machine::{Class, PReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Problem};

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

/// A register and offset through which a stack object can be reached.
#[derive(Clone, Copy)]
pub struct Base {
    pub reg: PReg,
    pub offset: StackOffset,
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

    /// Creates the slots of `saved`, which is in the convention's order and holds FP, BP and the link
    /// register where the shape needs them.
    fn place_saves(&self, function: &mut Function, shape: FrameShape, saved: &[PReg]) -> Result<SaveArea, Problem>;

    fn unwind_repair(&self, function: &Function) -> UnwindRepair;

    /// Whether llc will add rules or blocks to `function` that rows stated by its blocks would be at odds with. Its
    /// frame must then keep to a shape that llc describes: one prologue, at the entry, that saves all.
    fn needs_plain_frame(&self, _function: &Function) -> bool {
        false
    }

    /// May rearrange a frame once every object has its offset.
    fn adjust_offsets(&self, _function: &mut Function, _plan: &mut FramePlan) {}

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem>;

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan);

    /// `instr` with `base` in place of the frame index at `operand`, if it can hold the offset.
    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr>;

    /// Replaces the frame index at `operand` where [`Frames::rebased`] cannot. The emitter stands before `inst`.
    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem>;
}
