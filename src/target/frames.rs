//! What frame lowering asks of a target, and the plan that it hands back for emission.

use super::{Backend, Emitter};
use crate::machine::{Class, PReg};
use crate::mir::{CalleeSave, Cfa, FrameObject, Function, Inst, Instr, InstrRef, ObjectKind, Problem, Reg, Slot};

#[derive(Clone, Copy)]
pub struct FrameRegisters {
    pub stack: PReg,
    pub frame: PReg,
    pub base: PReg,
    /// Where a call leaves the return address, if in a register.
    pub link: Option<PReg>,
    /// The class of addresses and of scratch registers.
    pub class: Class,
}

/// The choices that are made before allocation, since they reserve registers.
#[derive(Clone, Copy)]
pub struct FrameShape {
    pub has_frame_pointer: bool,
    pub is_realigned: bool,
    /// The function's own code moves SP by amounts that are not known.
    pub is_dynamic: bool,
    pub has_base_pointer: bool,
    /// Outgoing arguments are part of the frame, so SP stays still between prologue and epilogue.
    pub reserves_call_frame: bool,
    pub stack_alignment: u64,
}

impl FrameShape {
    /// Whether FP is kept from the allocator, which an attribute can ask for even where it is not set up.
    pub fn reserves_frame_pointer(&self, function: &Function) -> bool {
        self.has_frame_pointer || matches!(function.attributes.get("frame-pointer"), Some("non-leaf" | "reserved"))
    }

    /// Whether the epilogue must find its way back from FP.
    pub fn loses_stack_pointer(&self) -> bool {
        self.is_realigned || self.is_dynamic
    }

    /// The rules that all the CPU targets share.
    pub fn usual(function: &Function, stack_alignment: u64) -> Self {
        let (frame, attributes) = (&function.frame, &function.attributes);
        let wants_realignment =
            frame.max_alignment > stack_alignment || attributes.has("stackrealign") || attributes.has("alignstack");
        let is_realigned = wants_realignment && !attributes.has("no-realign-stack");
        let is_dynamic = frame.has_variable_sized_objects();
        let is_asked_for = match attributes.get("frame-pointer") {
            Some("all") => true,
            Some("non-leaf" | "non-leaf-no-reserve") => frame.has_calls,
            _ => false,
        };
        FrameShape {
            has_frame_pointer: is_asked_for || is_realigned || is_dynamic || frame.is_frame_address_taken,
            is_realigned,
            is_dynamic,
            has_base_pointer: is_realigned && is_dynamic,
            reserves_call_frame: !is_dynamic,
            stack_alignment,
        }
    }
}

/// The top of the frame, where a target has placed the callee saves.
#[derive(Default)]
pub struct SaveArea {
    /// Each saved register and its slot, whose offset is final.
    pub saves: Vec<(PReg, Slot)>,
    /// How far below the caller's SP the area ends.
    pub depth: u64,
    /// Where FP points, from the caller's SP.
    pub frame_pointer_offset: i64,
}

impl SaveArea {
    /// An empty area below the fixed objects, and below `depth` in any case.
    pub fn below_fixed_objects(function: &Function, depth: u64) -> Self {
        let tops = function
            .frame
            .objects
            .values()
            .filter(|object| object.is_fixed)
            .map(|object| object.offset.min(0).unsigned_abs());
        SaveArea { depth: tops.fold(depth, u64::max), ..SaveArea::default() }
    }

    /// Adds a slot for `reg` at the bottom, and returns its offset.
    pub fn push(&mut self, function: &mut Function, reg: PReg, size: u64, is_fixed: bool) -> i64 {
        let alignment = size.min(16);
        self.depth = (self.depth + size).next_multiple_of(alignment);
        let (offset, saves) = (-(self.depth as i64), Some(CalleeSave { reg, is_restored: true }));
        let object =
            FrameObject { kind: ObjectKind::Spill, is_fixed, offset, size, alignment, saves, ..FrameObject::default() };
        self.saves.push((reg, function.frame.add(object)));
        offset
    }
}

pub struct FramePlan {
    pub shape: FrameShape,
    pub area: SaveArea,
    /// How far below the caller's SP the prologue leaves SP, realignment aside.
    pub depth: u64,
    pub alignment: u64,
    /// The function's own code overwrites FP, so no object is reached through it.
    pub is_frame_pointer_clobbered: bool,
}

impl FramePlan {
    pub fn unwinds_by_frame_pointer(&self) -> bool {
        self.shape.has_frame_pointer && !self.is_frame_pointer_clobbered
    }

    /// The rule for the canonical frame address between prologue and epilogue, outside call sequences.
    pub fn cfa(&self, registers: FrameRegisters) -> Cfa {
        if self.unwinds_by_frame_pointer() {
            Cfa { reg: registers.frame, offset: -self.area.frame_pointer_offset }
        } else {
            Cfa { reg: registers.stack, offset: self.depth as i64 }
        }
    }
}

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
    pub offset: i64,
}

/// What every pass may ask about the stack.
pub trait Stack {
    fn frame_registers(&self) -> FrameRegisters;

    fn frame_shape(&self, function: &Function) -> FrameShape;

    /// The bytes that a call pushes.
    fn return_address_size(&self) -> u64 {
        0
    }

    /// The rule for the canonical frame address at a function's first instruction.
    fn entry_cfa(&self) -> Cfa {
        Cfa { reg: self.frame_registers().stack, offset: self.return_address_size() as i64 }
    }

    /// The bytes below SP that `function` may use without allocating them.
    fn red_zone(&self, _function: &Function) -> u64 {
        0
    }

    /// The call sequence that `instr` opens or closes.
    fn call_frame_marker(&self, instr: InstrRef) -> Option<CallFrameMarker>;

    /// How far an ordinary instruction, such as a push, lowers SP.
    fn stack_growth(&self, _instr: InstrRef) -> i64 {
        0
    }
}

/// The hooks of the shared frame lowering, whose stack grows downwards.
pub trait Frames: Backend {
    /// The largest offset that every access to a stack object can hold.
    fn sure_reach(&self, function: &Function) -> u64;

    /// The class by which `reg` can be saved apart from the prologue, if it can.
    fn save_class(&self, reg: PReg) -> Option<Class>;

    /// A register is saved apart only if that costs less than this share of a save in the prologue.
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
    fn refine(&self, _function: &mut Function, _plan: &mut FramePlan) {}

    fn prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem>;

    fn epilogue(&self, emitter: &mut Emitter, plan: &FramePlan);

    /// Emits `to = from + amount`. Any scratch register is a new virtual one. Each instruction that adds to a
    /// register in place goes through [`Emitter::push_step`].
    fn add(&self, emitter: &mut Emitter, to: Reg, from: PReg, amount: i64);

    /// A store to the memory at SP.
    fn probe(&self) -> Instr;

    /// Emits a branch to the start of the emitter's block, taken while SP differs from `limit`.
    fn repeat_until(&self, emitter: &mut Emitter, limit: PReg);

    /// `instr` with `base` in place of the frame index at `operand`, if it can hold the offset.
    fn rebased(&self, function: &Function, instr: InstrRef, operand: usize, base: Base) -> Option<Instr>;

    /// Replaces the frame index at `operand` where [`Frames::rebased`] cannot. The emitter stands before `inst`.
    fn rebase_far(&self, emitter: &mut Emitter, inst: Inst, operand: usize, base: Base) -> Result<(), Problem>;
}

#[derive(Clone, Copy)]
pub struct CallFrameMarker {
    pub opens: bool,
    pub bytes: u64,
    /// The part that the sequence's own pushes, or the callee's pops, take care of.
    pub moved_by_others: u64,
}
