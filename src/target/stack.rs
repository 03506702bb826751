//! What every pass may ask about the stack, on any target: its registers, the shape of a frame, and the calls.

use crate::machine::{Class, PReg};
use crate::mir::{Block, Cfa, Frame, Function, Inst, InstrRef};
use smallvec::SmallVec;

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
        let frame = &function.frame;
        let attributes = &function.attributes;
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

    /// The markers of `block`, in order.
    fn call_frame_markers(&self, function: &Function, block: Block) -> SmallVec<[(Inst, CallFrameMarker); 4]> {
        let mut markers = SmallVec::new();
        for inst in function.insts(block) {
            if let Some(marker) = self.call_frame_marker(function.instr(inst)) {
                markers.push((inst, marker));
            }
        }
        markers
    }

    /// The markers of the whole function, in no order.
    fn all_call_frame_markers(&self, function: &Function) -> Vec<(Inst, CallFrameMarker)> {
        let mut markers = Vec::new();
        for inst in function.unordered_insts() {
            if let Some(marker) = self.call_frame_marker(function.instr(inst)) {
                markers.push((inst, marker));
            }
        }
        markers
    }

    /// How far an ordinary instruction, such as a push, lowers SP.
    fn stack_growth(&self, _instr: InstrRef) -> i64 {
        0
    }
}

/// An `ADJCALLSTACK` pseudo-instruction, which opens or closes a call sequence.
#[derive(Clone, Copy)]
pub struct CallFrameMarker {
    pub opens: bool,
    pub bytes: u64,
    /// The part that the sequence's own pushes, or the callee's pops, take care of.
    pub moved_by_others: u64,
}

/// What a function's call sequences ask of its frame.
#[derive(Default)]
pub struct Calls {
    has_sequences: bool,
    /// The most bytes of arguments that one passes on the stack.
    pub largest_frame: u64,
    /// Some call pushes its arguments. llc knows that from a flag which its text omits.
    pub push_arguments: bool,
}

impl Calls {
    pub fn measure(function: &Function, stack: &(impl Stack + ?Sized)) -> Self {
        let mut calls = Calls::default();
        for (_, marker) in stack.all_call_frame_markers(function) {
            calls.has_sequences = true;
            calls.largest_frame = calls.largest_frame.max(marker.bytes);
            calls.push_arguments |= marker.opens && marker.moved_by_others > 0;
        }
        calls
    }

    pub fn record(&self, frame: &mut Frame) {
        frame.adjusts_stack |= self.has_sequences;
        frame.max_call_frame_size = Some(self.largest_frame);
    }
}
