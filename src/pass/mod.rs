//! The passes, one folder each, and what they share. No pass imports another, a target or the text layer.

mod moving;
mod unwind_cost;

pub mod bundles;
pub mod cleanup;
pub mod frame;
pub mod greedy;
pub mod out_of_ssa;
pub mod postra_sink;
pub mod shrink_wrap;
pub mod sink;
pub mod slot_coloring;
