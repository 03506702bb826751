//! All that the checker knows of a target: where registers lie, what instructions do, and what the ABI asks.
//!
//! No pass decides anything by these answers, and they do not come from the code of any pass. So a mistake in a pass
//! cannot hide behind the same mistake here.

mod meaning;

pub use meaning::{Access, Act, Cell, Computation, Meaning, Sum};

use crate::machine::{Class, Opcode, PReg, UnitSet};
use crate::mir::{Block, FrameObject, Function, Inst, Instr, InstrRef, Problem};
use smallvec::SmallVec;

/// Where a register that is no tuple lies in the hardware.
#[derive(Clone, Copy)]
pub struct Element {
    /// Registers lie in the same hardware if their holders have the same first unit.
    pub holder: PReg,
    pub start: u16,
    pub bytes: u16,
}

/// What a write does to the bytes above it in the same hardware register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    Kept,
    Undefined,
    /// They become zero, up to this byte.
    Zero(u16),
}

/// The rules of the stack for one function.
#[derive(Clone, Copy)]
pub struct Abi {
    /// The size of SP, in bytes.
    pub word: u16,
    pub stack_pointer: PReg,
    pub frame_pointer: PReg,
    pub base_pointer: PReg,
    /// The frame is sure to have one, for a reason of this target's own.
    pub needs_frame_pointer: bool,
    /// Absent where a call pushes the return address.
    pub link: Option<PReg>,
    /// What the unwinder sets for a landing pad.
    pub exception_registers: [PReg; 2],
    /// Of SP at a call.
    pub alignment: u64,
    /// The bytes below SP that no signal handler overwrites.
    pub red_zone: u64,
    /// How far a frame pointer points above the caller's saved one.
    pub frame_record_bias: i64,
    pub is_big_endian: bool,
    /// The unwinder reads call-frame information.
    pub has_dwarf_unwinding: bool,
    /// That information is meant to hold only at calls, whatever a function asks for.
    pub unwinds_only_calls: bool,
    /// Two opcodes of which llc makes one instruction where they are neighbours. No unwinder stops at the second.
    pub fused_pair: Option<[Opcode; 2]>,
}

impl Abi {
    /// SP on entry, from SP as the caller left it.
    pub fn entry_offset(&self) -> i64 {
        if self.link.is_some() { 0 } else { -i64::from(self.word) }
    }
}

/// Two versions of a function in that form.
pub struct Restated {
    pub versions: [Function; 2],
    /// Instructions of the second version whose two operands must be equal, and what is wrong if they are not.
    pub claims: Vec<(Inst, &'static str)>,
}

pub struct ShadowStack {
    pub pointer: PReg,
    pub link: PReg,
    pub push: Vec<Instr>,
    pub pop: Vec<Instr>,
}

/// A target on which `vscale` is known, so that scalable registers and steps have plain sizes.
pub struct VectorLength {
    pub vscale: u16,
    pub semantics: Box<dyn Semantics>,
    /// The DWARF number of the register that gives the length, and its value.
    pub register: (u64, i64),
}

/// Why two versions have not been restated.
pub enum Objection {
    Wrong(Problem),
    Unsupported(Problem),
}

pub trait Semantics {
    /// The separate registers that make up `reg`, in memory order; just `reg` unless it is a tuple.
    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]>;

    fn element(&self, reg: PReg) -> Element;

    /// Whether `reg` always reads as zero.
    fn is_zero(&self, _reg: PReg) -> bool {
        false
    }

    /// How many bytes a value of `class` has, where that may be fewer than its registers have.
    fn value_bytes(&self, _class: Class) -> Option<u16> {
        None
    }

    /// What `opcode` does to the rest of `element`, when it writes the bytes below `end`.
    fn rest(&self, opcode: Opcode, element: PReg, end: u16) -> Rest;

    /// The registers that belong to the system or to the user in any function. Calls keep them, but for those below.
    fn system_registers(&self, function: &Function) -> UnitSet;

    /// The modes that a callee may leave changed. Those of floating point count only if the program `heeds_environment`.
    fn modes(&self, _heeds_environment: bool) -> &'static [PReg] {
        &[]
    }

    /// What `opcode` is emitted as, if that does what [`Semantics::describe`] says only for some operands. No pass may
    /// bring in such an opcode.
    fn emitted_as(&self, _opcode: Opcode) -> Option<Opcode> {
        None
    }

    /// Adds what one of the target's own instructions does to `meaning`.
    fn describe(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning);

    /// The computations that give the same results with two arguments exchanged.
    fn commuted(&self, _computation: &Computation) -> Vec<Computation> {
        Vec::new()
    }

    /// Why the immediates of `instr` cannot be encoded, for the instructions in which passes change them.
    fn unencodable(&self, _instr: InstrRef) -> Option<String> {
        None
    }

    /// Absent for a target whose frames are checked by [`Semantics::restate`].
    fn abi(&self, function: &Function) -> Option<Abi>;

    /// What `function` must preserve for its caller, unless its convention is unknown.
    fn preserved(&self, function: &Function) -> Option<Vec<PReg>>;

    /// If all that `code` does is compare SP with a register, and branch unless they are equal: that register.
    fn loop_limit(&self, _code: &[InstrRef]) -> Option<PReg> {
        None
    }

    /// Instructions of `block` that have effects, and yet together change nothing.
    fn idle_code(&self, _function: &Function, _block: Block) -> Vec<Inst> {
        Vec::new()
    }

    /// The code that copies the return address to a shadow stack and takes it back, if the target has such a stack.
    fn shadow_stack(&self) -> Option<ShadowStack> {
        None
    }

    /// The target at some vector lengths that it may have, among them the least.
    fn at_vector_lengths(&self) -> Vec<VectorLength> {
        Vec::new()
    }

    /// The register that DWARF calls `number`, on a target with scalable registers.
    fn dwarf_register(&self, _number: u64) -> Option<PReg> {
        None
    }

    /// For code that is easier to compare in another form, above all that which runs many threads under a mask.
    fn restate(&self, _before: &Function, _after: &Function) -> Option<Result<Restated, Objection>> {
        None
    }
}

/// What the checker says where [`has_shrunk`] holds.
pub const SHRUNK_OBJECT: &str = "a stack object has lost size or alignment";

/// Whether `new` is too small or too loosely aligned to stand for `old`. Slots for registers are checked by their accesses.
pub fn has_shrunk(old: &FrameObject, new: &FrameObject) -> bool {
    !old.holds_registers() && (new.size < old.size || new.alignment < old.alignment)
}
