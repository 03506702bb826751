//! The greedy register allocator: the policy alone. [`crate::regalloc`] carries out what it decides.
//!
//! On CPUs, it first removes the [`copies`] that it can, and plans what goes to memory where registers are short. Last, and
//! without the editor, [`exits`] moves allocated code onto edges.
//!
//! Registers leave a priority queue one at a time and take a free physical register, evict lighter ones, shift others
//! aside, are split into siblings that queue again, or are spilled. The scheme is that of LLVM's greedy allocator, as are
//! stages, cascade numbers, splitting by edge bundles and last-chance recolouring.
//!
//! It ends because a register's stage only advances; the siblings of a split are of a later generation, and generations
//! are bounded; an eviction raises the victim's cascade number, and only a register that cannot be spilled may ignore
//! that; and the products of a spill are never evicted.

mod assign;
mod bypass;
mod copies;
mod evict;
mod exits;
mod gotos;
mod hints;
mod invariants;
mod operands;
mod options;
mod policy;
mod reassign;
mod recolor;
mod record;
mod saves;
mod spill;
mod split;
mod standing;
mod state;
mod tail_calls;
mod weights;

pub use options::{KNOBS, register_limit};

use crate::analysis::LiveIntervals;
use crate::context::decisions::Step;
use crate::context::{Context, counters};
use crate::mir::{Function, Problem, VReg};
use crate::regalloc::spill::hoist_stores;
use crate::regalloc::{Editor, rounds, trials};
use crate::target::Stage as Work;
use options::Options;
use state::{Outcome, State};
use std::collections::BinaryHeap;

counters! { "regalloc":
    ASSIGNED "NumAssigned" "Number of registers assigned",
}

/// What is to become of a function after allocation. Trials are judged by its result.
pub type Finish = fn(&mut Function, &mut Context) -> Result<(), Problem>;

/// Allocates the registers of the target's first `rounds` rounds. `known` is what earlier passes have handed on.
pub fn run(
    function: &mut Function,
    cx: &mut Context,
    known: Option<LiveIntervals>,
    rounds: usize,
    finish: Finish,
) -> Result<(), Problem> {
    if rounds == 1 && cx.backend.first_round().is_some() {
        cx.backend.check_supported(function, Work::FirstRound)?;
        return allocate(
            function,
            cx,
            known,
            Options { rounds, moves_to_edges: false, ..Options::new(cx.settings, false) },
        );
    }
    cx.backend.check_supported(function, Work::Allocation)?;
    if cx.frames_follow {
        cx.backend.check_supported(function, Work::AllocationWithFrames)?;
    }
    let runs_waves = cx.backend.waves().is_some();
    let given = Options { rounds, ..Options::new(cx.settings, runs_waves) };
    if runs_waves {
        return allocate(function, cx, None, given);
    }
    tail_calls::check(function, cx.backend)?;
    let options = trials::cheapest(function, cx, given, given.variants(), |function, cx, options| {
        allocate(function, cx, None, options)?;
        finish(function, cx)
    });
    allocate(function, cx, known, options)?;
    cx.backend.check_supported(function, Work::Allocated)
}

fn allocate(
    function: &mut Function,
    cx: &mut Context,
    known: Option<LiveIntervals>,
    options: Options,
) -> Result<(), Problem> {
    rounds::allocate(function, cx, known, options.rounds, options.register_limit, |editor| {
        allocate_round(editor, options)
    })?;
    if options.moves_to_edges && cx.backend.waves().is_none() {
        exits::run(function, cx);
    }
    gotos::run(function, cx.backend);
    Ok(())
}

fn allocate_round(editor: &mut Editor, options: Options) -> Result<(), Problem> {
    let mut state = State::new(editor, options);
    if !state.has_rounds() {
        copies::absorb_definitions(&mut state);
        split::follow_plan(&mut state);
    }
    drain_queue(&mut state)?;
    reassign::recolour_for_hints(&mut state);

    hoist_stores(state.editor);
    state.reweigh_rebuilt();
    // A wave's register holds a value only for the lanes that were active where it was set.
    if !state.has_rounds() {
        invariants::hoist(&mut state);
    }
    record::outcome(state.editor);
    Ok(())
}

fn drain_queue(state: &mut State) -> Result<(), Problem> {
    let mut queue = BinaryHeap::with_capacity(state.waiting.len());
    let mut splitter = split::Splitter::new(state);
    loop {
        while let Some(reg) = state.waiting.pop() {
            queue.push(state.rank(reg).key(reg));
        }
        let Some(key) = queue.pop() else { return Ok(()) };
        let reg = VReg::from_u32(!(key as u32));
        if !state.needs_register(reg) {
            continue;
        }
        state.editor.renumber_if_dense();
        if let Outcome::Register(chosen) = assign::select(state, &mut splitter, reg)? {
            record::step(state, reg, |_| Step::Takes(chosen));
            state.assign(reg, chosen);
            state.count(ASSIGNED);
        }
    }
}
