//! Instructions: an opcode, operands and notes.
//!
//! An [`Instr`] stands alone, while it is being built. A function keeps its instructions in pools, and lends them out
//! as [`InstrRef`] to read and as [`InstrMut`] to change in place.

mod asm;
mod flags;
mod owned;
pub mod stack_map;
mod view;

pub use asm::{AsmGroup, AsmKind};
pub use flags::InstFlags;
pub use owned::{Instr, InstrMut, Notes};
pub use view::{Header, InstrRef};
