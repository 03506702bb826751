//! Functions, blocks, instructions, operands and frames, and the means to edit them.
//!
//! Identity is kept apart from order: an [`Inst`] or [`Block`] stays valid while code moves around
//! it, so analyses are dense side tables. What no pass reads stays as [`Text`].

mod attributes;
mod block;
mod bundles;
mod cfi;
pub mod debug_values;
mod frame;
mod function;
mod instruction;
mod memory;
mod operand;
mod properties;
mod record;
mod text;

pub use attributes::Attributes;
pub use block::{BlockData, BlockFlags, Edge, LiveIn, Probability};
pub use cfi::{Cfa, Cfi, UnwindRow, escaped_bytes};
pub use frame::{CalleeSave, DebugVariable, Frame, FrameObject, ObjectKind, SspLayout};
pub use function::{Function, FunctionFlags, Place, RegConstraint, VRegData};
pub use instruction::{AsmGroup, AsmKind, InstFlags, Instr, InstrMut, InstrRef, Notes, stack_map};
pub use memory::{MemBase, MemFlags, MemOperand};
pub use operand::{Mask, Operand, Reg, RegFlags, RegOperand, SymbolKind};
pub use record::{Record, Value};
pub use text::Text;

use cranelift_entity::entity_impl;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        entity_impl!($name);
    )*};
}

ids! {
    /// A basic block; its index is the number that it prints under.
    Block,
    Inst,
    /// A virtual register.
    VReg,
    /// A stack object, fixed or not.
    Slot,
}

/// A complaint about a function, located in its source text where that is known.
#[derive(Clone, Debug)]
pub struct Problem {
    pub message: String,
    /// A byte offset into the file.
    pub at: Option<u32>,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Problem { message: message.into(), at: None, help: None }
    }

    pub fn at(self, at: Option<u32>) -> Self {
        Problem { at, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Problem { help: Some(help.into()), ..self }
    }
}
