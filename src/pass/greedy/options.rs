//! The allocator's knobs.

use super::policy::{self, Eviction, Priority, QueueOrder};
use crate::knobs::{Knob, KnobKind, Settings};
use crate::regalloc::split::SpillMode;

/// One run of the entry block, in the unit of `-regalloc-csr-first-time-cost`.
const ENTRY_FREQUENCY: f64 = 16384.0;

/// Last-chance recolouring is exponential, and each operand of a full instruction may run it to its end. This many
/// attempts cover two levels of 32 registers. Giving up costs a spill, and never the allocation.
const RECOLOR_ATTEMPTS: usize = 2_000;
/// Under a second for one range.
const EXHAUSTIVE_ATTEMPTS: usize = 200_000;

/// The prices have settled long before this.
const MOST_PLAN_ROUNDS: usize = 1000;

/// A little over one run, so that a copy in and a copy out on one side of an even branch are the cheaper choice.
const FIRST_USE_COST: Knob = Knob::number(
    "regalloc-csr-first-time-cost",
    17000,
    "Cost of the first use of a callee-saved register; 16384 is one run of the entry block",
);
const SPILL_MODE: Knob = Knob {
    name: "split-spill-mode",
    kind: KnobKind::Choice(&["default", "size", "speed"]),
    default: 2,
    help: "Copies back into the remainder of a split: all stay (default), the fewest (size), or the coldest (speed)",
};
const RECOLOR_DEPTH: Knob = Knob::number("lcr-max-depth", 5, "How deep last-chance recolouring searches");
const RECOLOR_INTERFERENCE: Knob =
    Knob::number("lcr-max-interf", 8, "Last-chance recolouring skips a register with this many ranges in the way");
const EXHAUSTIVE: Knob = Knob::flag("exhaustive-register-search", false, "Lift both limits of last-chance recolouring");
const GROWTH_BUDGET: Knob =
    Knob::number("grow-region-complexity-budget", 10000, "How many block visits may go into growing one split region");
const REGION_BUDGET: Knob = Knob::number(
    "regalloc-region-budget",
    40,
    "How many block visits per instruction may go into all of a function's split regions; long ranges then split by block",
);
const HINT_SPLIT_THRESHOLD: Knob = Knob::number(
    "split-threshold-for-reg-with-hint",
    75,
    "Split around a hint if that costs less than this percentage of the copies saved",
);
const REVERSE_LOCAL: Knob =
    Knob::flag("greedy-reverse-local-assignment", false, "Allocate the ranges within a block from last to first");
const CLASS_FIRST: Knob = Knob::flag(
    "greedy-regclass-priority-trumps-globalness",
    false,
    "Queue by the class's priority before global against local",
);
const EVICTION_CUTOFF: Knob = Knob::number(
    "regalloc-eviction-max-interference-cutoff",
    10,
    "Do not evict from a register with this many ranges in the way, but as a last resort",
);
const LOCAL_REASSIGN: Knob =
    Knob::flag("enable-local-reassign", true, "Evict a local range for a cheaper register if another is free for it");
const SHIFT: Knob =
    Knob::flag("regalloc-shift", true, "Make room for a range by moving those in its way to registers that are free");
const MOVE_TO_EDGES: Knob =
    Knob::flag("regalloc-move-to-edges", true, "On CPUs, move allocated code to the one edge that needs its result");
const STRESS: Knob = Knob::number("stress-regalloc", 0, "Limit every class to this many registers; 0 is no limit");
const PRIORITY: Knob = Knob {
    name: "regalloc-priority",
    kind: KnobKind::Choice(&policy::PRIORITY_NAMES),
    default: 0,
    help: "The order in which ranges are allocated",
};
const EVICTION: Knob = Knob {
    name: "regalloc-eviction",
    kind: KnobKind::Choice(&policy::EVICTION_NAMES),
    default: 0,
    help: "Which ranges may evict which",
};

const PLAN_ROUNDS: Knob = Knob::number(
    "regalloc-plan-rounds",
    10,
    "On CPUs, how many rounds of prices go into choosing what to spill beforehand; 0 makes no plan",
);
const EFFORT: Knob = Knob::number(
    "regalloc-effort",
    1,
    "On CPUs, allocate a function that spills or saves in this many ways, up to 16, and keep the cheapest",
);

pub const KNOBS: &[&Knob] = &[
    &FIRST_USE_COST,
    &SPILL_MODE,
    &RECOLOR_DEPTH,
    &RECOLOR_INTERFERENCE,
    &EXHAUSTIVE,
    &GROWTH_BUDGET,
    &REGION_BUDGET,
    &HINT_SPLIT_THRESHOLD,
    &REVERSE_LOCAL,
    &CLASS_FIRST,
    &EVICTION_CUTOFF,
    &LOCAL_REASSIGN,
    &SHIFT,
    &MOVE_TO_EDGES,
    &STRESS,
    &PRIORITY,
    &EVICTION,
    &PLAN_ROUNDS,
    &EFFORT,
];

/// The changes that higher effort tries, each on the best options so far. The first have been seen to pay most often.
const VARIANTS: [fn(&mut Options); 15] = [
    |options| options.plan_rounds = MOST_PLAN_ROUNDS.min(4 * options.plan_rounds),
    |options| options.priority = policy::PRIORITIES[1],
    |options| options.first_use_cost *= 2.0,
    |options| options.plan_rounds /= 2,
    |options| options.queue_order.reverses_local ^= true,
    |options| options.first_use_cost /= 4.0,
    |options| options.plan_rounds = 0,
    |options| options.hint_split_share *= 1.33,
    |options| options.eviction = policy::EVICTIONS[1],
    |options| options.plan_rounds = MOST_PLAN_ROUNDS.min(options.plan_rounds + 7),
    |options| options.first_use_cost *= 3.0,
    |options| options.spill_mode = SpillMode::Partition,
    |options| options.hint_split_share /= 2.0,
    |options| options.eviction_cutoff = options.eviction_cutoff.saturating_mul(4),
    |options| options.plan_rounds = MOST_PLAN_ROUNDS.min(3 * options.plan_rounds),
];

#[derive(Clone, Copy)]
pub struct Options {
    /// In runs of the entry block.
    pub first_use_cost: f64,
    pub spill_mode: SpillMode,
    pub recolor_depth: usize,
    pub recolor_interference: usize,
    pub recolor_attempts: usize,
    pub growth_budget: usize,
    /// For each instruction of the function.
    pub region_visits: usize,
    pub hint_split_share: f64,
    pub queue_order: QueueOrder,
    pub eviction_cutoff: usize,
    pub reassigns_local: bool,
    pub shifts: bool,
    pub moves_to_edges: bool,
    pub register_limit: usize,
    pub priority: &'static dyn Priority,
    pub eviction: &'static dyn Eviction,
    /// How many of the target's rounds are run.
    pub rounds: usize,
    pub plan_rounds: usize,
    pub effort: usize,
}

/// How many registers of each class may be used.
pub fn register_limit(settings: &Settings) -> usize {
    match settings.number(&STRESS) {
        0 => usize::MAX,
        limit => limit as usize,
    }
}

impl Options {
    /// Waves have wide tuples, which must be placed before single registers leave no room.
    pub fn new(settings: &Settings, runs_waves: bool) -> Self {
        let count = |knob| settings.number(knob) as usize;
        let limit = |knob| if settings.flag(&EXHAUSTIVE) { usize::MAX } else { count(knob) };
        Options {
            first_use_cost: settings.number(&FIRST_USE_COST) as f64 / ENTRY_FREQUENCY,
            spill_mode: [SpillMode::Partition, SpillMode::Size, SpillMode::Speed][count(&SPILL_MODE)],
            recolor_depth: limit(&RECOLOR_DEPTH),
            recolor_interference: limit(&RECOLOR_INTERFERENCE),
            recolor_attempts: if settings.flag(&EXHAUSTIVE) { EXHAUSTIVE_ATTEMPTS } else { RECOLOR_ATTEMPTS },
            growth_budget: count(&GROWTH_BUDGET),
            region_visits: count(&REGION_BUDGET),
            hint_split_share: settings.number(&HINT_SPLIT_THRESHOLD) as f64 / 100.0,
            queue_order: QueueOrder {
                reverses_local: settings.flag(&REVERSE_LOCAL),
                puts_class_first: settings.given(&CLASS_FIRST).map_or(runs_waves, |given| given != 0),
            },
            eviction_cutoff: count(&EVICTION_CUTOFF),
            reassigns_local: settings.flag(&LOCAL_REASSIGN),
            shifts: settings.flag(&SHIFT),
            moves_to_edges: settings.flag(&MOVE_TO_EDGES),
            register_limit: register_limit(settings),
            priority: policy::PRIORITIES[count(&PRIORITY)],
            eviction: policy::EVICTIONS[count(&EVICTION)],
            rounds: usize::MAX,
            plan_rounds: count(&PLAN_ROUNDS).min(MOST_PLAN_ROUNDS),
            effort: count(&EFFORT),
        }
    }

    /// The changes that the effort allows to be tried.
    pub fn variants(self) -> &'static [fn(&mut Options)] {
        &VARIANTS[..VARIANTS.len().min(self.effort.saturating_sub(1))]
    }
}
