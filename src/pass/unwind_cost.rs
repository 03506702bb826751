//! What it costs when the blocks of a function must state their own unwind rules.
//!
//! On targets where llc cannot follow call-frame information along edges, that is so for any frame other than one
//! prologue at the entry. The statements take room, and the fences that protect them keep llc from merging tails
//! and from removing blocks that it has emptied. Shrink-wrapping and separate saves must gain more than that.

use crate::analysis::Frequencies;
use crate::knobs::{Knob, Settings};
use crate::mir::Function;
use crate::target::{Frames, UnwindRepair};

/// The estimates below are cautious: half of them gives up to 0.7% fewer executed instructions, for 0.5% more code.
pub const SCALE: Knob = Knob::number(
    "shrink-wrap-unwind-cost",
    50,
    "RISC-V and AArch64: the price, in percent, of the unwind rules that a shrink-wrapped frame needs",
);

/// What an instruction that runs once a call is worth, in instructions of size. This is frame lowering's trade of speed
/// against size: a judgement, not a measurement.
pub const RUN_TO_SIZE: f64 = 48.0;
/// A block's statement and the tail merging that it forgoes come to about one instruction of size.
const COST_OF_A_BLOCK: f64 = 1.0 / RUN_TO_SIZE;
/// The share by which executed instructions grow: from 0% to 0.8% on Lua, bzip2 and LZ4.
const SLOWDOWN: f64 = 0.005;

/// In executed instructions a call. It is the same with and without debug information.
pub fn of_stated_rows(function: &Function, backend: &dyn Frames, frequency: &Frequencies, settings: &Settings) -> f64 {
    let is_free = matches!(backend.unwind_repair(function), UnwindRepair::AlongEdges | UnwindRepair::ByBlocks);
    if is_free || !function.attributes.needs_unwind_table() {
        return 0.0;
    }
    let mut cost = 0.0;
    for block in function.blocks() {
        let length = function.insts(block).filter(|&inst| !function.instr(inst).is_debug()).count();
        cost += COST_OF_A_BLOCK + SLOWDOWN * frequency[block] * length as f64;
    }
    cost * settings.number(&SCALE) as f64 / 100.0
}
