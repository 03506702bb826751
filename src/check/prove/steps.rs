//! The checker's own form of a function: *steps* that read and write variables, in *runs* that end at each branch.

use super::keys::Key;
use super::storage::Chunk;
use crate::machine::PReg;
use crate::mir::{Cfi, Function, Inst, Slot};
use smallvec::SmallVec;
use std::ops::Range;

/// A stretch of one of the lists of a [`Program`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Span { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// An address that is fixed for a whole call of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// SP as the caller left it.
    Caller,
    /// What the prologue gets by realigning.
    Realigned,
    /// An object that has no offset yet. Both versions give it the same number.
    Object(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub origin: Origin,
    pub offset: i64,
}

impl Address {
    pub fn plus(self, bytes: i64) -> Self {
        Address { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

/// How freely an operation may move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It may be moved, repeated or dropped.
    None,
    /// It runs once, and may pass the others of its kind on which it does not depend: a plain store, or arithmetic
    /// that may raise an exception.
    Floating,
    /// It keeps its place among all effects: a call, a volatile access, a return.
    Barrier,
    /// It chooses the way on.
    Decision,
}

/// What else is known of an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Other,
    /// Of this many bytes, from input 0.
    Load(u16),
    /// Of input 1, to input 0.
    Store(u16),
    /// It touches memory at input 0, and does more.
    Access,
    Call,
    Return,
    AlignDown(u8),
    ShiftRight(u8),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Operation {
    pub key: Key,
    pub role: Role,
    pub effect: Effect,
    pub reads_memory: bool,
    /// It reads memory that never changes.
    pub is_invariant: bool,
    /// It writes memory, or loads must not pass it.
    pub writes_memory: bool,
    /// It runs while stack objects that may be pointed to lie below SP.
    pub is_outside_frame: bool,
    /// Its width is not known before it runs.
    pub is_scalable: bool,
    /// What the hardware demands of its address, unless that is known to hold.
    pub alignment: u16,
    /// Its entry in [`Program::clobbers`].
    pub mask: Option<u16>,
    /// The bytes of the stack arguments of a call in a call sequence, where a frame is being added.
    pub outgoing: Option<u32>,
}

impl Operation {
    pub fn pure(key: Key, role: Role) -> Self {
        Operation {
            key,
            role,
            effect: Effect::None,
            reads_memory: false,
            is_invariant: false,
            writes_memory: false,
            is_outside_frame: false,
            is_scalable: false,
            alignment: 1,
            mask: None,
            outgoing: None,
        }
    }

    pub fn has_address(&self) -> bool {
        matches!(self.role, Role::Load(_) | Role::Store(_) | Role::Access)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// Only its writes matter.
    Move,
    /// Of the inputs times their factors.
    Sum {
        constant: i64,
        bytes: u16,
    },
    Address(Address),
    Operation(Operation),
    /// The second input must equal the first, or this is wrong.
    Demand(&'static str),
    /// Each input must hold what it did on entry.
    Restored,
    Directive(Cfi),
    // The rest are replaced once the stack is known.
    Object(Slot),
    /// What a register points to on entry or, in code that has yet to get its frame, after the prologue.
    Pointer(PReg),
    CallFrame {
        opens: bool,
        bytes: u32,
        moved_by_others: u32,
    },
    /// Stands after each call, for what the callee adds to SP.
    Popped,
    Signature {
        is_signing: bool,
        key: u8,
    },
    /// Lowers SP, input 0, to input 1 in steps of this size, and touches the memory at each.
    ProbeLoop(i64),
}

#[derive(Clone, Copy)]
pub struct Input {
    pub chunks: Span,
    /// The register in which it must be, unless that is [`PReg::NONE`]. Such inputs come last.
    pub pin: PReg,
    pub factor: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Undefined,
    Call,
    /// It is a slot that nothing has been stored to.
    Unwritten,
    /// The live-in lists or kill flags say that the register holds nothing.
    NotLive,
    /// The slot lay below SP, or something else was stored over it.
    Overwritten,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Undefined(Cause),
    /// What this held just before the step.
    Copy(Chunk),
    /// Zero if this is zero, and otherwise undefined. A narrow copy leaves that above it, since it may become a move
    /// that clears those bytes, or no code at all.
    ZeroIf(Chunk),
    /// One of the step's results, from this byte on.
    Result(u16, u16),
}

/// Results from here on are numbered by the variable that they are in.
pub const IMPLICIT_RESULTS: u16 = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
pub struct Write {
    pub to: Chunk,
    pub source: Source,
    /// All other bytes of the variable become undefined.
    pub clears: bool,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub inst: Inst,
    pub work: Work,
    pub inputs: Span,
    /// All sources are read before any is written.
    pub writes: Span,
}

/// What tells the ways out of a run apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// The only way, or the way when the condition fails.
    Onward,
    /// By the position of a block among the instruction's operands, or of a landing pad among the successors.
    Taken(u32),
    /// A jump table and an index.
    Entry(u32, u32),
    /// By the name under which the block's address is taken.
    Named(i64),
    /// By the block's number, for want of anything better.
    Listed(u32),
}

#[derive(Clone, Default)]
pub struct Run {
    pub steps: Span,
    /// Sorted by label.
    pub exits: SmallVec<[(Label, u32); 2]>,
    /// It has a way out that depends on a value, or none at all.
    pub is_deciding: bool,
    pub source: Option<u32>,
}

impl Run {
    pub fn jump_target(&self) -> Option<u32> {
        if self.is_deciding { None } else { Some(self.exits[0].1) }
    }
}

#[derive(Clone)]
pub struct Program<'f> {
    pub function: &'f Function,
    /// The first is the entry, to which nothing leads.
    pub runs: Vec<Run>,
    pub steps: Vec<Step>,
    pub inputs: Vec<Input>,
    pub chunks: Vec<Chunk>,
    pub writes: Vec<Write>,
    /// For each register mask, what a call with it destroys.
    pub clobbers: Vec<Vec<Write>>,
    /// The jump tables whose entries are exactly the successors of an indirect branch, each with that branch's run.
    pub evident_tables: Vec<(u32, u32)>,
}

impl Program<'_> {
    pub fn steps_of(&self, run: u32) -> &[Step] {
        &self.steps[self.runs[run as usize].steps.range()]
    }

    pub fn inputs_of(&self, step: &Step) -> &[Input] {
        &self.inputs[step.inputs.range()]
    }

    pub fn chunks_of(&self, input: &Input) -> &[Chunk] {
        &self.chunks[input.chunks.range()]
    }

    pub fn writes_of(&self, step: &Step) -> &[Write] {
        &self.writes[step.writes.range()]
    }

    /// What the step's mask destroys. That happens before its own writes.
    pub fn clobbers_of(&self, step: &Step) -> &[Write] {
        match step.work {
            Work::Operation(Operation { mask: Some(mask), .. }) => &self.clobbers[usize::from(mask)],
            _ => &[],
        }
    }

    pub fn source_of(&self, step: &Step) -> Option<u32> {
        self.function.instr(step.inst).notes.source.or(self.function.source)
    }

    pub fn add_writes(&mut self, writes: impl IntoIterator<Item = Write>) -> Span {
        let start = self.writes.len();
        self.writes.extend(writes);
        Span::new(start, self.writes.len())
    }

    /// The runs that can be reached, each before those that it leads to, cycles aside.
    pub fn reverse_postorder(&self) -> Vec<u32> {
        super::dominance::reverse_postorder(self.runs.len(), |run, index| {
            self.runs[run as usize].exits.get(index).map(|&(_, to)| to)
        })
    }
}

impl Step {
    pub fn operation(&self) -> Option<&Operation> {
        if let Work::Operation(operation) = &self.work { Some(operation) } else { None }
    }

    pub fn effect(&self) -> Effect {
        self.operation().map_or(Effect::None, |operation| operation.effect)
    }
}

impl Source {
    pub fn copied(self) -> Option<Chunk> {
        if let Source::Copy(chunk) = self { Some(chunk) } else { None }
    }
}
