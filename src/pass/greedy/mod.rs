//! The greedy register allocator.
//!
//! Ranges leave a priority queue one at a time and take a free register, evict lighter ranges, shift
//! others aside, are split into pieces that queue again, or are spilled. Splitting and spilling edit the
//! code at once, with real copies, and intervals are then rebuilt from the code; so whatever a heuristic
//! plans, interference is always judged on what the code does.
//!
//! - *range*: a virtual register with its live interval, weight and stage.
//! - *family*: all the pieces of one register of the input. They share one stack slot.
//! - *remainder*: the piece of a split that was meant for no register in particular.
//! - *bundle*: edges that meet at a block's start or end, and must agree on where a value is.
//!
//! It ends because a range's stage only advances; a split's pieces are of a later generation, and
//! generations are bounded; an eviction raises the victim's cascade number, and only a range that
//! cannot be spilled may ignore that; and the products of a spill are never evicted.

mod assign;
mod attempts;
mod colouring;
mod debug;
mod edit;
mod evict;
mod exits;
mod hints;
mod hoist;
mod invariants;
mod matrix;
mod operands;
mod options;
mod parts;
mod policy;
mod recolor;
mod record;
mod registers;
mod rewrite;
mod rounds;
mod saves;
mod shift;
mod snapshots;
mod spill;
mod split;
mod state;
mod weights;

pub use options::KNOBS;

use super::Context;
use super::context::counters;
use super::decisions::Step;
use crate::mir::{Function, Problem, VReg};
use crate::target::Stage as Work;
use state::{Outcome, State};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const TOPIC: &str = "regalloc";

counters! { "regalloc":
    ASSIGNED "NumAssigned" "Number of registers assigned",
    EVICTED "NumEvicted" "Number of interferences evicted",
    SHIFTED "NumShifted" "Number of live ranges moved to a free register to make room",
    REGION_SPLITS "NumGlobalSplits" "Number of split global live ranges",
    HINT_SPLITS "NumHintSplits" "Number of live ranges split around a hint",
    BLOCK_SPLITS "NumBlockSplits" "Number of live ranges split by block",
    LOCAL_SPLITS "NumLocalSplits" "Number of split local live ranges",
    INSTRUCTION_SPLITS "NumInstructionSplits" "Number of live ranges split around instructions",
    SPLIT_COPIES "NumCopies" "Number of copies inserted for splitting",
    SPILLED_RANGES "NumSpilledRanges" "Number of spilled live ranges",
    SPILLS "NumSpills" "Number of spills inserted",
    SPILLS_REMOVED "NumSpillsRemoved" "Number of spills removed",
    SPILLS_HOISTED "NumSpillsHoisted" "Number of spills placed in a colder block",
    RELOADS "NumReloads" "Number of reloads inserted",
    FOLDED "NumFolded" "Number of folded stack accesses",
    REMATS "NumRemats" "Number of rematerialized defs",
    INVARIANTS_HOISTED "NumInvariantsHoisted" "Number of constants and reloads hoisted out of loops",
    DEAD_DEFS "NumDCEDeleted" "Number of instructions deleted by DCE",
    SLOTS "NumSpillSlots" "Number of spill slots allocated",
    RECOLORED "NumRecolored" "Number of live ranges placed by last-chance recoloring",
    HINTS_MENDED "NumHintsRecolored" "Number of live ranges recolored to mend a hint",
    PARTLY_DEAD "NumPartlyDead" "Number of instructions moved to the one edge that needs them",
    IDENTITY_COPIES "NumIdCopies" "Number of identity moves eliminated after rewriting",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    cx.backend.check_supported(function, Work::Allocation)?;
    if cx.frames_follow {
        cx.backend.check_supported(function, Work::AllocationWithFrames)?;
    }
    if let Some(waves) = cx.backend.waves() {
        return rounds::run(function, cx, waves);
    }
    let variant = attempts::choose(function, cx);
    run_variant(function, cx, variant)?;
    cx.backend.check_supported(function, Work::Allocated)
}

fn run_variant(function: &mut Function, cx: &mut Context, variant: attempts::Variant) -> Result<(), Problem> {
    let mut state = State::new(function, cx, None)?;
    variant(&mut state.options);
    run_once(&mut state)?;
    let moves_to_edges = state.options.moves_to_edges;
    rewrite::finish(function);
    if moves_to_edges {
        exits::run(function, cx);
    }
    Ok(())
}

fn run_once(state: &mut State) -> Result<(), Problem> {
    allocate(state)?;
    hints::mend(state);
    hoist::place_spills(state);
    // A wave's register holds a value only for the lanes that were active where it was set.
    if state.cx.backend.waves().is_none() {
        invariants::hoist(state);
    }
    record::outcome(state);
    rewrite::apply(state)
}

fn allocate(state: &mut State) -> Result<(), Problem> {
    let mut queue = BinaryHeap::<(u64, Reverse<VReg>)>::with_capacity(state.waiting.len());
    let mut splitter = split::Splitter::new(state);
    loop {
        while let Some(reg) = state.waiting.pop() {
            queue.push((state.options.priority.of(state, reg), Reverse(reg)));
        }
        let Some((_, Reverse(reg))) = queue.pop() else { return Ok(()) };
        if !state.ranges[reg].needs_register() {
            continue;
        }
        if state.numbering.is_crowded() {
            state.spread_points();
            splitter.forget_points();
        }
        if let Outcome::Register(chosen) = assign::select(state, &mut splitter, reg)? {
            record::step(state, reg, |_| Step::Takes(chosen));
            state.assign(reg, chosen);
            state.cx.count(ASSIGNED);
        }
    }
}
