//! What any register allocator needs, with none of its policy.
//!
//! An allocator reads the code, its intervals and the assignments from an [`Editor`], and changes them only through it.
//! It decides; this layer carries out a [`split::SplitPlan`], [spills](spill) a register, and [rewrites](Editor::rewrite) the
//! code at the end. Edits put real instructions in the code at once, and the intervals that they touch are built again
//! from that code. So interference is always judged on what the code does, and a poor decision gives poor code but
//! never wrong code.
//!
//! docs/architecture.md has the glossary, and follows one value through a split.

pub mod colouring;
pub mod crowding;
mod editor;
mod fixed_ranges;
mod matrix;
mod original;
mod registers;
pub mod remat;
pub mod rounds;
mod slots;
mod snapshots;
pub mod spill;
pub mod split;
pub mod trials;
mod turn;
mod unit_map;

pub use editor::{Edit, Editor, Freedom, Interferers};
pub use matrix::Crossed;
pub use registers::Registers;

/// The topic of the allocator's statistics and trace.
pub const TOPIC: &str = "regalloc";
pub use slots::NO_SLOT_SHARING;
