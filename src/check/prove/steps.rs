//! The checker's own form of a function: steps that compute, and a record of every write to storage.

use super::history::{Histories, History};
use super::storage::{Chunk, Location, Root};
use crate::mir::{Block, Function, Inst};
use crate::target::Extension;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// An address that is fixed for the whole function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    /// SP as the caller left it.
    Caller,
    /// SP after the prologue has realigned it.
    Realigned,
    /// An object that has no offset yet, by its place among the objects that are not fixed.
    Object(u32),
}

#[derive(Clone)]
pub struct Sum {
    pub origin: Option<Origin>,
    /// An empty location is undefined.
    pub terms: SmallVec<[(Location, i64, Extension); 1]>,
    pub constant: i64,
    pub bytes: u16,
}

/// One way to write an operation: its key, and the order in which it then takes the inputs.
#[derive(Clone)]
pub struct Variant {
    pub key: u32,
    pub order: SmallVec<[u8; 4]>,
}

#[derive(Clone)]
pub struct Operation {
    pub key: u32,
    /// Empty unless operands can be exchanged.
    pub variants: Vec<Variant>,
    /// An empty location is undefined.
    pub inputs: SmallVec<[Location; 2]>,
    pub has_side_effect: bool,
}

pub enum Work {
    /// Only its writes matter.
    Move,
    Sum(Box<Sum>),
    Operation(Box<Operation>),
    /// The value from each predecessor, sorted by block.
    Phi(Vec<(Block, Location)>),
}

impl From<Sum> for Work {
    fn from(sum: Sum) -> Self {
        Work::Sum(sum.into())
    }
}

impl From<Operation> for Work {
    fn from(operation: Operation) -> Self {
        Work::Operation(operation.into())
    }
}

pub struct Step {
    pub inst: Inst,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Source {
    Undefined,
    /// What this root held from this byte on, just before the step.
    Copy(Root, u16),
    /// One of the step's results, from this byte on.
    Result(u16, u16),
}

#[derive(Clone, Copy)]
pub struct Write {
    pub step: u32,
    pub start: u16,
    pub end: u16,
    pub source: Source,
}

/// The calls with one mask, and how many bytes of each root survive them.
pub struct Calls {
    pub preserved: FxHashMap<Root, u16>,
    pub steps: History<[u32; 1]>,
}

/// What must hold just before a step of framed code.
pub enum Demand {
    /// The location holds the result of this step.
    Holds(Location, u32),
    /// The location holds what it did on entry.
    Unchanged(Location),
    /// The location holds what the second does.
    Equals(Location, Location),
}

pub struct Program<'f> {
    pub function: &'f Function,
    pub steps: Vec<Step>,
    /// In order; of two writes by one step, the later wins.
    pub writes: Histories<[Write; 1]>,
    pub calls: Vec<Calls>,
    pub spans: SecondaryMap<Block, Range<u32>>,
    /// The steps that are side effects, in order.
    pub side_effects: Vec<u32>,
    /// Each block's part of `side effects`.
    pub side_effect_spans: SecondaryMap<Block, Range<u32>>,
    pub demands: Vec<(u32, Demand, &'static str)>,
    /// What SP holds on entry, where a frame is being checked.
    pub initial_stack: Option<(Chunk, Sum)>,
    /// The roots of registers that always read as zero.
    pub zeros: Vec<Root>,
}

impl Program<'_> {
    pub fn side_effects_in(&self, block: Block) -> &[u32] {
        &self.side_effects[self.side_effect_spans[block].start as usize..self.side_effect_spans[block].end as usize]
    }

    pub fn block_of(&self, step: u32) -> Block {
        self.function.block_of(self.steps[step as usize].inst)
    }

    pub fn source_of(&self, step: u32) -> Option<u32> {
        self.function.instr(self.steps[step as usize].inst).notes.source.or(self.function[self.block_of(step)].source)
    }

    /// The position in `from` at which control leaves it for `to`.
    pub fn departure(&self, from: Block, to: Block) -> u32 {
        let exit = self.function[to].is_entered_abnormally().then(|| self.function.early_exit(from)).flatten();
        let own_step =
            exit.and_then(|exit| self.spans[from].clone().rfind(|&step| self.steps[step as usize].inst == exit));
        own_step.map_or(self.spans[from].end, |step| step + 1)
    }

    /// The last write among `steps` to any byte of `chunk`; a call writes what it clobbers.
    pub fn last_write(&self, chunk: Chunk, steps: Range<u32>) -> Option<Write> {
        let writes = self.writes.of(chunk.root).map_or(&[][..], |writes| writes.early(|write| write.step < steps.end));
        let earlier = writes.iter().rev().take_while(|write| write.step >= steps.start);
        let written = earlier.copied().find(|write| write.start < chunk.end() && chunk.start < write.end);
        let Root::Physical(unit) = chunk.root else { return written };
        let clobbering =
            self.calls.iter().filter(|calls| calls.preserved.get(&chunk.root).is_none_or(|&kept| kept < chunk.end()));
        let last_call =
            clobbering.filter_map(|calls| calls.steps.early(|&call| call < steps.end).last().copied()).max();
        let clobber = last_call.filter(|&call| call >= steps.start && written.is_none_or(|write| write.step < call));
        clobber
            .map(|step| Write { step, start: 0, end: u16::MAX, source: Source::Result(CLOBBERED | unit, 0) })
            .or(written)
    }
}

/// Results from here on are numbered by the register unit that they are in.
pub const IMPLICIT: u16 = 1 << 14;
pub const MEMORY_RESULT: u16 = IMPLICIT - 1;
pub const CLOBBERED: u16 = 1 << 15;
