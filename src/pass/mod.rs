//! The passes, one folder each, and what they share. No pass imports another, a target or the text layer.

mod moving;
mod unwind_cost;

pub mod cleanup;
pub mod frame;
pub mod greedy;
pub mod out_of_ssa;
pub mod postra_sink;
pub mod shrink_wrap;
pub mod sink;

use crate::context;
pub use crate::context::{Context, Counter, Log, decisions};
use crate::mir::debug_values;
pub use crate::mir::debug_values::reserve_debug_numbers;
use crate::regalloc::remat;
