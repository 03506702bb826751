//! From SSA to the form that the allocator takes: no PHIs, each tied pair in one register, no
//! sub-register pseudo-instructions, and as few copies as coalescing leaves.
//!
//! Each public module is a row of the pass table. `dead_code`, `compares`, `constants` and `load_pairs` prepare the
//! code and keep SSA form; `phis`, `two_address` and `coalesce` then leave it.

pub mod coalesce;
pub mod compares;
pub mod constants;
pub mod dead_code;
pub mod load_pairs;
pub mod phis;
pub mod two_address;

mod analyses;
mod groups;
mod rename;
mod reorder;
mod reserved_copies;
mod subregs;
mod ties;
mod values;

pub use analyses::Analyses;
